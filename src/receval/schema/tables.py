"""The tables of a run, and their stored schemas."""

from dataclasses import dataclass, field, fields
from typing import get_args

from receval.schema.rows import (
    AmongServedRow,
    ComparisonRow,
    DiagnosticsRow,
    FunnelRow,
    ItemSegmentRow,
    PositionRow,
    ResultRow,
    SegmentComparisonRow,
    SegmentRow,
    SensitivityRow,
    ServedComparisonRow,
    SummaryRow,
)

PER_USER = "per_user"
ITEMS = "items"


@dataclass
class ResultTables:
    """The tables of a run whose size does not depend on the number of users or items."""

    summary: list[SummaryRow] = field(default_factory=list)
    comparisons: list[ComparisonRow] = field(default_factory=list)
    segments: list[SegmentRow] = field(default_factory=list)
    segment_comparisons: list[SegmentComparisonRow] = field(default_factory=list)
    served_comparisons: list[ServedComparisonRow] = field(default_factory=list)
    funnel: list[FunnelRow] = field(default_factory=list)
    among_served: list[AmongServedRow] = field(default_factory=list)
    item_segments: list[ItemSegmentRow] = field(default_factory=list)
    diagnostics: list[DiagnosticsRow] = field(default_factory=list)
    positions: list[PositionRow] = field(default_factory=list)
    sensitivity: list[SensitivityRow] = field(default_factory=list)
    item_segment_comparisons: list[SegmentComparisonRow] = field(default_factory=list)

    def to_dict(self) -> dict[str, list[ResultRow]]:
        """Return each table by its stored name. The lists are not copies."""
        return {name: getattr(self, name) for name in ROW_TYPES}

    @property
    def non_empty_names(self) -> list[str]:
        """The names of the tables that have rows."""
        return [name for name, rows in self.to_dict().items() if rows]


# The row type of each result table, by the table's stored name.
ROW_TYPES: dict[str, type[ResultRow]] = {table.name: get_args(table.type)[0] for table in fields(ResultTables)}
SMALL_TABLES = tuple(ROW_TYPES)
# The SQL type of each column, for every table but the per-user and per-item ones.
TABLE_SCHEMAS = {name: row_type.get_column_types() for name, row_type in ROW_TYPES.items()} | {
    "runs": {
        "name": "string",
        "date": "date",
        "written_at": "timestamp",
        "complete": "boolean",
        "passed": "boolean",
        "format_version": "int",
        "record": "string",
    },
    "accepted": {"accepted_at": "timestamp"},
    "attempts": {"name": "string", "date": "date"},
    "report_data": {"html": "string"},
}


def get_column_types(table: str) -> dict[str, str]:
    """Return the SQL type of each column of `table`."""
    return dict(TABLE_SCHEMAS[table])


def get_stored_column_types(table: str) -> dict[str, str]:
    """Return the columns of `table` as stored. A result table also has `line`, which preserves its row order."""
    column_types = get_column_types(table)
    if table in ROW_TYPES:
        column_types["line"] = "int"
    return column_types


def format_table_ddl(table: str) -> str:
    """Return the stored columns of `table` as a DDL string."""
    return ", ".join(f"{name} {sql_type}" for name, sql_type in get_stored_column_types(table).items())
