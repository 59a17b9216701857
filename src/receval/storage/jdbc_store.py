"""Store a run's record and result tables in a JDBC database."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from receval.errors import StoreError
from receval.redaction import expand_options
from receval.schema.columns import Columns
from receval.schema.run import RUN_ID_PATTERN
from receval.schema.tables import SMALL_TABLES, TABLE_SCHEMAS, get_stored_column_types
from receval.spark.frames import create_small_frame
from receval.storage.attempts import Attempt
from receval.storage.jdbc_types import KEY_COLUMN_TYPES, get_sql_types
from receval.storage.store import ACCEPTED, ATTEMPTS, RUNS, Store
from receval.storage.views import build_current_views

DIALECTS_WITH_BACKTICKS = ("mysql", "mariadb", "databricks")
# `_execute_statement` reads this table, so Spark must create it.
BOOTSTRAP_TABLE = ACCEPTED


class JdbcStore(Store):
    """Tables with the prefix `name` in a database.

    A run's rows for one table are a single partition, so they are written in one transaction.
    """

    supports_per_user_rows = False

    def __init__(
        self,
        spark: SparkSession,
        name: str,
        options: Mapping[str, str],
        source_format: str,
        column_types: Mapping[str, str],
    ) -> None:
        super().__init__(spark, name)
        self._options = expand_options(options)
        self._source_format = source_format
        self._column_types = column_types
        subprotocol = re.match(r"jdbc:(\w+)", self._options.get("url", ""), re.IGNORECASE)
        self._dialect = (subprotocol[1] if subprotocol else source_format).lower()

    def prepare(self) -> None:
        for table in TABLE_SCHEMAS:
            self._create_if_missing(table)

    def append(self, table: str, run_id: str, frame: DataFrame) -> None:
        table_name = self._get_table_name(table)
        sql_types = get_sql_types(table, self._dialect, self._column_types)
        if sql_types and table != BOOTSTRAP_TABLE and not self._has_table(table_name):
            self._create_if_missing(BOOTSTRAP_TABLE)
            columns = ", ".join(f"{self._quote_column(column)} {sql_type}" for column, sql_type in sql_types.items())
            self._execute_statement(f"create table {table_name} ({columns})")
        frame = frame.withColumn(Columns.RUN_ID, F.lit(run_id))
        options = self._options | {"dbtable": table_name}
        # Databricks' named connectors reject this option on serverless compute.
        if self._source_format == "jdbc":
            key_types = [f"{name} {sql_type}" for name, sql_type in KEY_COLUMN_TYPES.items() if name in frame.columns]
            options = {"createTableColumnTypes": ", ".join(key_types)} | options
        frame.write.format(self._source_format).options(**options).mode("append").save()

    def read(self, table: str, run_id: str | None = None) -> DataFrame | None:
        if table not in TABLE_SCHEMAS:
            return None
        # A database may return a boolean as a number, or an integer as a decimal.
        columns = [F.col(column).cast(spark_type) for column, spark_type in get_stored_column_types(table).items()]
        frame = self._open_table(self._get_table_name(table)).select(*columns, Columns.RUN_ID)
        return frame if run_id is None else frame.where(F.col(Columns.RUN_ID) == run_id)

    def read_attempts(self) -> list[Attempt]:
        """Create the table first: an earlier release's output lacks it, and a failed read does not prove absence."""
        self._create_if_missing(ATTEMPTS)
        return super().read_attempts()

    def list_run_ids(self, table: str) -> set[str]:
        frame = self.read(table)
        if frame is None:
            return set()
        return {row.run_id for row in frame.select(Columns.RUN_ID).distinct().collect()}

    def delete(self, table: str, run_id: str) -> None:
        if not RUN_ID_PATTERN.fullmatch(run_id):
            raise StoreError(f'"{run_id}" is not a run id.')
        if table in TABLE_SCHEMAS:
            condition = f"{self._quote_column(Columns.RUN_ID)} = '{run_id}'"
            self._execute_statement(f"delete from {self._get_table_name(table)} where {condition}")

    def create_views(self) -> None:
        """Create missing views. These tables never gain a column, so an existing view keeps its query and grants."""
        columns_by_table = {table: [*get_stored_column_types(table), Columns.RUN_ID] for table in (RUNS, *SMALL_TABLES)}
        for view in build_current_views(self.name, columns_by_table, self._quote_column):
            if not self._has_table(view.name):
                self._execute_statement(f"create view {view.name} as {view.query}")

    def _create_if_missing(self, table: str) -> None:
        """Append no rows, which creates a missing table on any database."""
        self.append(table, "", create_small_frame(self.spark, [], get_stored_column_types(table)))

    def _has_table(self, table_name: str) -> bool:
        try:
            self._open_table(table_name).schema  # noqa: B018
        except Exception:
            # Each database has its own error for a missing table. After any other error, creating the table fails too.
            return False
        return True

    def _get_table_name(self, table: str) -> str:
        return f"{self.name}_{table}"

    def _quote_column(self, column: str) -> str:
        """Quote `column` as Spark does when it creates a table. A database may fold an unquoted name to upper case."""
        return f"`{column}`" if self._dialect in DIALECTS_WITH_BACKTICKS else f'"{column}"'

    def _open_table(self, table_name: str, **extra_options: str) -> DataFrame:
        options = self._options | extra_options | {"dbtable": table_name}
        return self.spark.read.format(self._source_format).options(**options).load()

    def _execute_statement(self, statement: str) -> None:
        """Execute `statement` on the database. Spark runs a caller's SQL only when it opens a connection to read."""
        self._open_table(self._get_table_name(BOOTSTRAP_TABLE), sessionInitStatement=statement).count()
