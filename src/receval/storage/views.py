"""Define the views of current runs, in SQL that both Spark and databases accept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from receval.schema.columns import Columns
from receval.schema.tables import PER_USER
from receval.storage.store import RUNS

Quote = Callable[[str], str]


@dataclass(frozen=True)
class View:
    """The definition of an SQL view."""

    name: str
    columns: list[str]
    query: str


def build_current_views(prefix: str, columns_by_table: Mapping[str, Sequence[str]], quote: Quote) -> list[View]:
    """Return a view for each table. The view of `runs` comes first, because the others read it.

    `quote` quotes a column name in the store's SQL dialect.
    """
    views = [_build_runs_view(prefix, columns_by_table[RUNS], quote)]
    for table, columns in columns_by_table.items():
        if table != RUNS:
            views.append(_build_table_view(prefix, table, columns, quote))
    return views


def _build_runs_view(prefix: str, columns: Sequence[str], quote: Quote) -> View:
    name = quote("name")
    date = quote("date")
    written_at = quote("written_at")
    run_id = quote(Columns.RUN_ID)
    is_same_job_and_date = f"later.{name} = r.{name} and later.{date} = r.{date}"
    is_written_later = (
        f"later.{written_at} > r.{written_at} or (later.{written_at} = r.{written_at} and later.{run_id} > r.{run_id})"
    )
    superseding_runs = f"select 1 from {prefix}_runs later where {is_same_job_and_date} and ({is_written_later})"
    query = f"select {_format_columns('r', columns, quote)} from {prefix}_runs r where not exists ({superseding_runs})"
    return View(f"{prefix}_current_runs", list(columns), query)


def _build_table_view(prefix: str, table: str, columns: Sequence[str], quote: Quote) -> View:
    run_id = quote(Columns.RUN_ID)
    run_columns = f"r.{quote('name')} as {quote(Columns.RUN_NAME)}, r.{quote('date')} as {quote(Columns.RUN_DATE)}"
    query = (
        f"select {run_columns}, {_format_columns('t', columns, quote)} "
        f"from {prefix}_{table} t join {prefix}_current_runs r on t.{run_id} = r.{run_id}"
    )
    if table == PER_USER:
        query += " where t.evaluated"
    return View(f"{prefix}_current_{table}", [Columns.RUN_NAME, Columns.RUN_DATE, *columns], query)


def _format_columns(alias: str, columns: Sequence[str], quote: Quote) -> str:
    return ", ".join(f"{alias}.{quote(column)}" for column in columns)
