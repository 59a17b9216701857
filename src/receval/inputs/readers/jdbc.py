"""Read from a database, with timestamps that do not depend on the JVM's time zone or the Spark version."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampNTZType

from receval.spark.sql import quote_identifier

# Without preferTimestampNTZ, a timestamp without a time zone is read in the JVM's zone.
DEFAULT_OPTIONS = {"preferTimestampNTZ": "true", "fetchsize": "10000"}
# The options that describe the query, as opposed to the connection.
QUERY_OPTIONS = ("dbtable", "query", "partitioncolumn", "lowerbound", "upperbound", "numpartitions", "customschema")


def read_jdbc(spark: SparkSession, user_options: dict[str, str]) -> DataFrame:
    """Read the table or query in `user_options`, working around two timestamp bugs of Spark 3.5."""
    options = DEFAULT_OPTIONS | user_options
    frame = spark.read.format("jdbc").options(**options).load()
    if not (_list_ntz_columns(frame) and spark.version.startswith("3.")):
        return frame
    if _get_option(options, "url").startswith("jdbc:postgresql"):
        frame = _restore_postgresql_time_zones(spark, options, frame)
    # The casts prevent filter pushdown. Spark 3.5 would send a timestamp literal without its quotes (SPARK-46077).
    casts = {
        name: F.col(quote_identifier(name)).cast("string").cast("timestamp_ntz") for name in _list_ntz_columns(frame)
    }
    return frame.withColumns(casts) if casts else frame


def _get_option(options: dict[str, str], lowercase_key: str) -> str:
    """Return the option `lowercase_key` in any letter case, or an empty string if it is not set."""
    return {key.lower(): value for key, value in options.items()}.get(lowercase_key, "")


def _list_ntz_columns(frame: DataFrame) -> list[str]:
    return [field.name for field in frame.schema if isinstance(field.dataType, TimestampNTZType)]


def _restore_postgresql_time_zones(spark: SparkSession, options: dict[str, str], frame: DataFrame) -> DataFrame:
    """Read `frame` again with its timestamptz columns as instants.

    Spark 3.5 maps timestamptz to timestamp_ntz (SPARK-47390), so the column types are queried from PostgreSQL.
    """
    column_names = _list_ntz_columns(frame)
    relation = _get_option(options, "dbtable") or f"({_get_option(options, 'query')}) as source_query"
    type_expressions = []
    for index, name in enumerate(column_names):
        identifier = '"' + name.replace('"', '""') + '"'
        type_expressions.append(f"pg_typeof((select {identifier} from {relation} limit 0))::text as c{index}")
    type_query = f"select {', '.join(type_expressions)}"
    connection_options = {key: value for key, value in options.items() if key.lower() not in QUERY_OPTIONS}
    type_names = spark.read.format("jdbc").options(**connection_options, query=type_query).load().collect()[0]

    schema_fields = [
        f"{quote_identifier(name)} timestamp"
        for name, type_name in zip(column_names, type_names, strict=True)
        if "with time zone" in type_name
    ]
    if not schema_fields:
        return frame
    if custom_schema := _get_option(options, "customschema"):
        schema_fields.append(custom_schema)
    return spark.read.format("jdbc").options(**options).option("customSchema", ", ".join(schema_fields)).load()
