"""Cache and coalesce DataFrames where the session allows it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame

from receval.spark.versions import is_connect


@contextmanager
def persist_temporarily(frame: DataFrame) -> Iterator[DataFrame]:
    """Cache `frame` for the block. A DataFrame that is already cached stays cached afterwards.

    Nothing is cached on Spark Connect, because serverless compute does not support caching.
    """
    if is_connect(frame.sparkSession) or frame.storageLevel.useDisk or frame.storageLevel.useMemory:
        yield frame
        return
    try:
        yield frame.persist()
    finally:
        frame.unpersist()


def coalesce_to_cores(frame: DataFrame) -> DataFrame:
    """Coalesce `frame` to one partition per core, except on Spark Connect, which does not report the core count."""
    spark = frame.sparkSession
    return frame if is_connect(spark) else frame.coalesce(spark.sparkContext.defaultParallelism)
