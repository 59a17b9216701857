"""Everything that a run has produced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from receval.errors import NotStored
from receval.execution.row_sources import RowSource, StoredRowSource
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.run import Run
from receval.storage.store import Store


@dataclass(frozen=True)
class RunArtifacts:
    """A computed or loaded run, with its large tables and its report.

    Attributes:
        spark: The session that computed or loaded the run.
        source: The source of the per-user and per-item rows.
        list_rows: Rows with `top` and `hits` for the report's examples, if the run has computed them anyway.
        store: The primary store, if the run has an output. A database holds the run but not its rows.
        earlier_runs: The job's history, if the run has loaded it.
        report_html: The report, if it has been rendered.
        report_path: The path of the saved report, if a store could write it as a file.
        failed_steps: A message for each step that failed after the metrics were computed.
    """

    spark: SparkSession
    source: RowSource
    list_rows: DataFrame | None = None
    store: Store | None = None
    earlier_runs: Sequence[Run] = ()
    report_html: str | None = None
    report_path: str | None = None
    failed_steps: Sequence[str] = ()

    @classmethod
    def from_store(cls, store: Store, run: Run) -> RunArtifacts:
        """Return the artifacts of `run` in `store`. The rows are read at their first use."""
        return cls(store.spark, StoredRowSource(run, store), store=store)

    @property
    def run(self) -> Run:
        return self.source.run

    @property
    def per_user_location(self) -> str | None:
        return self.store.get_per_user_location(self.run.id) if self.store else None

    def get_rows(self) -> DataFrame:
        """Return the per-user rows. Raise NotStored if they were pruned or never stored."""
        return self.source.get_rows()

    def get_items(self) -> DataFrame:
        """Return the per-item table. Raise NotStored if it was pruned, or if the run has none."""
        if isinstance(self.run.metadata, OffPolicyMetadata):
            raise NotStored("A run on an impression log has no per-item table.")
        return self.source.get_items()

    def find_rows(self) -> DataFrame | None:
        """Return the per-user rows, or None if they were pruned or never stored."""
        try:
            return self.get_rows()
        except NotStored:
            return None

    def find_items(self) -> DataFrame | None:
        """Return the per-item table, or None if it was pruned or the run has none."""
        try:
            return self.get_items()
        except NotStored:
            return None
