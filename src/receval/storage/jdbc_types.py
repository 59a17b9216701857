"""The SQL types of the columns of a database output, for databases on which Spark's defaults fail or lose data."""

from __future__ import annotations

from collections.abc import Mapping

from receval.schema.tables import get_stored_column_types

# Spark would make these columns CLOBs, which some databases cannot compare.
KEY_COLUMN_TYPES = {"run_id": "varchar(64)", "name": "varchar(1000)"}
# Each key is a column name or a Spark type.
STANDARD_TYPES = {
    **KEY_COLUMN_TYPES,
    "record": "clob",
    "html": "clob",
    "string": "varchar(4000)",
    "double": "double precision",
    "int": "integer",
    "bigint": "bigint",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
}
# The differences from the standard, by the subprotocol of the JDBC URL.
MYSQL_TYPES = {"string": "text", "record": "longtext", "html": "longtext", "timestamp": "datetime(6)"}
DIALECT_TYPES = {
    # Spark binds a null string as a CLOB, which Derby rejects for a VARCHAR column.
    "derby": {"string": "clob"},
    "mariadb": MYSQL_TYPES,
    "mysql": MYSQL_TYPES,
    "oracle": {"double": "binary_double", "int": "number(10)", "bigint": "number(19)", "boolean": "number(1)"},
    "postgresql": {"string": "text", "record": "text", "html": "text", "timestamp": "timestamptz"},
    "snowflake": {"record": "varchar", "html": "varchar"},
}
# Spark limits Oracle's text to 255 bytes and rounds its numbers to 4 decimals. Spark 3.5 gives Snowflake BIT(1).
DIALECTS_WITH_WRONG_DEFAULTS = ("oracle", "snowflake")


def get_sql_types(table: str, dialect: str, overrides: Mapping[str, str]) -> dict[str, str] | None:
    """Return the SQL type of each column of `table`, or None if Spark is to choose them.

    A key of `overrides` is a column name or a Spark type. A column name takes precedence.
    """
    if not overrides and dialect not in DIALECTS_WITH_WRONG_DEFAULTS:
        return None
    defaults = STANDARD_TYPES | DIALECT_TYPES.get(dialect, {})
    sql_types = defaults | dict(overrides)
    columns = get_stored_column_types(table) | {"run_id": "string"}
    return {column: sql_types.get(column) or sql_types[spark_type] for column, spark_type in columns.items()}
