"""Open the store for an `output` setting."""

from __future__ import annotations

from pyspark.sql import SparkSession

from receval.config.outputs import Output
from receval.spark.paths import resolve_path
from receval.storage.catalog_store import CatalogStore
from receval.storage.jdbc_store import JdbcStore
from receval.storage.parquet_store import ParquetStore
from receval.storage.store import Store


def open_store(spark: SparkSession, output: Output) -> Store:
    """Return the store that `output` describes, without accessing it."""
    if output.path:
        return ParquetStore(spark, resolve_path(spark, output.path))
    assert output.tables
    if output.jdbc:
        return JdbcStore(spark, output.tables, output.jdbc, output.format, output.column_types)
    return CatalogStore(spark, output.tables)
