"""Run Python functions on executors that have neither receval nor the user's modules installed."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import pandas as pd
from pyspark.sql import Column
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.types import DoubleType

from receval.spark.serialization import serialize_function


def serialize_batch_function(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap a function of batches, for `mapInArrow` or `mapInPandas`, so that it is pickled by value."""
    serialized_function = serialize_function(function)
    return lambda batches: pickle.loads(serialized_function)(batches)


def create_batch_udf(function: Callable[..., Any], *packages: str) -> Callable[..., Column]:
    """Create a pandas UDF from a `function` of Series that returns one number per row. NaN becomes null.

    The code of receval and of `packages` is pickled by value.
    """
    serialized_function = serialize_function(function, *packages)

    def call_function(*columns: pd.Series) -> pd.Series:
        return pd.Series(pickle.loads(serialized_function)(*columns), dtype="float64")

    # Spark infers the UDF type from the annotations, which must be classes. In this module they would be strings.
    call_function.__annotations__ = {"columns": pd.Series, "return": pd.Series}
    udf: Callable[..., Column] = pandas_udf(call_function, DoubleType())  # type: ignore[call-overload]
    return udf
