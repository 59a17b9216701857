"""The settings that say where a run is stored."""

from __future__ import annotations

import os
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from receval import redaction
from receval.config.base import Section
from receval.config.sources import Options, PathText
from receval.errors import ConfigError
from receval.schema.columns import Columns
from receval.schema.tables import TABLE_SCHEMAS, get_stored_column_types

SQL_TYPE_PATTERN = re.compile(r"[a-zA-Z][\w ]*(\([\w ,]+\)[\w ]*)?")


def _validate_column_types(column_types: dict[str, str]) -> dict[str, str]:
    stored_types: dict[str, str] = {}
    for table in TABLE_SCHEMAS:
        stored_types |= get_stored_column_types(table)
    spark_types = sorted(set(stored_types.values()))
    for key, sql_type in column_types.items():
        if key not in (*stored_types, Columns.RUN_ID, *spark_types):
            raise ValueError(
                f'column_types: "{key}" is neither a stored column, such as record, nor one of the types '
                f"{', '.join(spark_types)}"
            )
        if not SQL_TYPE_PATTERN.fullmatch(sql_type):
            raise ValueError(f'column_types: "{sql_type}" for {key} is not an SQL type, such as clob or varchar(4000)')
    return column_types


class Output(Section):
    """A store for runs: a directory, tables in Spark's catalog, or tables in a JDBC database."""

    path: PathText | None = None
    """The directory in which runs are stored as Parquet. One directory holds the runs of all dates."""
    tables: str | None = Field(default=None, pattern=r"^\w+(\.\w+){0,2}$")
    """The prefix of the table names, such as `db.eval` for `db.eval_runs` and `db.eval_summary`."""
    jdbc: Options | None = Field(default=None, repr=False)
    """The connection options of a database that holds `tables`. A database does not store the per-user rows."""
    format: str = Field(default="jdbc", min_length=1)
    """The Spark data source that reads and writes the database's tables."""
    column_types: Annotated[dict[str, str], AfterValidator(_validate_column_types)] = {}
    """The SQL types of new database tables, by column name or by Spark type. A column name takes precedence."""
    views: bool = True
    """Whether to create views of the current runs beside the tables."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | os.PathLike) else value

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        if bool(self.path) == bool(self.tables) or (self.jdbc and not self.tables):
            raise ValueError("give either path or tables. A jdbc output also needs tables, as its prefix")
        if not self.jdbc and (self.format != "jdbc" or self.column_types):
            raise ValueError("format and column_types apply to a database. Give its connection options as jdbc")
        redaction.validate_path(self.path or "")
        return self


def parse_outputs(value: Any) -> list[Output]:
    """Parse the `output` setting, with the primary store first. Raise ConfigError if it is invalid."""
    entries = value if isinstance(value, list | tuple) else [value]
    try:
        outputs = [Output.model_validate(entry) for entry in entries]
    except ValidationError as failure:
        raise ConfigError(*(f"output: {error['msg']}." for error in failure.errors())) from None
    # A database cannot hold the per-user rows, so it is the primary store only if there is no other.
    return sorted(outputs, key=lambda output: output.jdbc is not None)
