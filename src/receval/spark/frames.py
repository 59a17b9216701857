"""Add SQL columns to DataFrames, and move small tables between the driver and Spark."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from receval.spark.sql import quote_identifier

_TEMPORAL_TYPES = ("date", "timestamp")
_PANDAS_DTYPES = {"int": "Int64", "bigint": "Int64", "double": "float64", "string": object}


def add_sql_columns(frame: DataFrame, **expressions: str) -> DataFrame:
    """Add or replace a column for each SQL expression. Every expression reads the original columns of `frame`."""
    if not expressions:
        return frame
    return frame.withColumns({name: F.expr(sql) for name, sql in expressions.items()})


def select_sql_columns(frame: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    """Select each SQL expression under its key, which must be a valid unquoted column name."""
    return frame.selectExpr(*(f"{sql} as {name}" for name, sql in expressions.items()))


def create_small_frame(spark: SparkSession, rows: Sequence[Mapping[str, Any]], schema: Mapping[str, str]) -> DataFrame:
    """Create a single-partition DataFrame, without the Python workers that `createDataFrame` would start.

    Args:
        spark: The session.
        rows: JSON-compatible values, so neither NaN nor infinity. Dates and timestamps are ISO 8601 strings.
        schema: The SQL type of each column. Other keys of `rows` are ignored.
    """
    # Dates and timestamps are parsed as strings and cast, because the JSON parser depends on the session's settings.
    json_types = {name: "string" if sql_type in _TEMPORAL_TYPES else sql_type for name, sql_type in schema.items()}
    json_fields = ", ".join(f"{name} {sql_type}" for name, sql_type in json_types.items())
    document = json.dumps(rows, allow_nan=False)
    parsed_rows = F.from_json(F.lit(document), f"array<struct<{json_fields}>>", {"mode": "FAILFAST"})
    frame = spark.range(0, 1, 1, 1).select(F.inline(parsed_rows))
    casts = {
        quote_identifier(name): f"cast({quote_identifier(name)} as {sql_type})" for name, sql_type in schema.items()
    }
    return select_sql_columns(frame, casts)


def collect_to_pandas(frame: DataFrame) -> pd.DataFrame:
    """Collect a small `frame` through Python values. `toPandas` would convert 64-bit ids beside a null to floats."""
    rows = frame.collect()
    # pandas infers the other types, unless there are no values.
    default_dtype = None if rows else object
    columns = {
        name: pd.Series([row[name] for row in rows], dtype=_PANDAS_DTYPES.get(sql_type, default_dtype))
        for name, sql_type in frame.dtypes
    }
    return pd.DataFrame(columns)
