import pytest

import receval
from receval.config.outputs import parse_outputs
from receval.schema.tables import TABLE_SCHEMAS
from receval.storage.jdbc_types import DIALECT_TYPES, get_sql_types

DATABASE = {"tables": "eval", "jdbc": {"url": "jdbc:derby:memory:unused"}}


def test_get_sql_types_replaces_only_the_defaults_that_lose_data():
    assert get_sql_types("runs", "postgresql", {}) is None
    assert get_sql_types("runs", "oracle", {})["record"] == "clob"
    assert get_sql_types("summary", "oracle", {})["value"] == "binary_double"
    assert get_sql_types("runs", "snowflake", {})["passed"] == "boolean"
    sql_types = get_sql_types("runs", "oracle", {"boolean": "char(1)", "passed": "smallint"})
    assert (sql_types["complete"], sql_types["passed"]) == ("char(1)", "smallint")
    for dialect in DIALECT_TYPES:
        assert all("run_id" in get_sql_types(table, dialect, {"int": "integer"}) for table in TABLE_SCHEMAS)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (DATABASE | {"column_types": {"recrod": "clob"}}, '"recrod" is neither a stored column'),
        (DATABASE | {"column_types": {"record": "clob, extra int"}}, "is not an SQL type"),
        ({"tables": "eval", "format": "delta"}, "apply to a database"),
        ({"path": "runs", "column_types": {"record": "clob"}}, "apply to a database"),
    ],
)
def test_parse_outputs_rejects_invalid_database_settings(output, message):
    with pytest.raises(receval.ConfigError, match=message):
        parse_outputs(output)


def test_parse_outputs_accepts_sql_types_with_arguments():
    column_types = {"record": "nvarchar(max)", "timestamp": "timestamp(6) with time zone", "double": "number(38, 20)"}
    assert parse_outputs(DATABASE | {"column_types": column_types})[0].column_types == column_types
