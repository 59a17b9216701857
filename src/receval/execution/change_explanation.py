"""Run the attribution of a metric's change on the artifacts of two runs."""

from __future__ import annotations

from collections.abc import Sequence

from receval.attribution.explanation import explain_change
from receval.attribution.metric_snapshot import select_snapshots
from receval.attribution.queries import SnapshotTables, load_item_evidence, load_snapshot
from receval.errors import ConfigError
from receval.execution.artifacts import RunArtifacts
from receval.gates.evaluation import FailedDrop
from receval.schema.metadata import MetricChange
from receval.schema.run import Run
from receval.storage.store import translate_store_errors


def select_snapshot_tables(
    before: RunArtifacts, after: RunArtifacts, model: str | None, metric: str | None
) -> tuple[SnapshotTables, SnapshotTables]:
    """Return both runs' tables for `model` and `metric`, or raise ConfigError if a run has no such value."""
    snapshot_before, snapshot_after = select_snapshots(before.run, after.run, model, metric)
    return (
        SnapshotTables(snapshot_before, before.find_rows(), before.find_items()),
        SnapshotTables(snapshot_after, after.find_rows(), after.find_items()),
    )


def compute_metric_change(
    before: SnapshotTables, after: SnapshotTables, earlier_runs: Sequence[Run], has_failed_gate: bool = False
) -> MetricChange:
    """Query the tables of both runs, and explain the change between them."""
    return explain_change(
        load_snapshot(before),
        load_snapshot(after),
        load_item_evidence(before, after),
        earlier_runs=earlier_runs,
        has_failed_gate=has_failed_gate,
    )


def explain_gate_failure(artifacts: RunArtifacts, failed_drop: FailedDrop) -> MetricChange | None:
    """Explain the change since the reference of `failed_drop`. Return None unless both runs have the gated metric.

    For a gate on a data quality counter, the change is that of the primary metric.
    """
    store = artifacts.store
    reference = failed_drop.reference
    if store is None or reference is None:
        return None
    with translate_store_errors(store):
        store.load_tables([reference])
    is_metric_gate = not failed_drop.gate.is_on_quality
    metric = ".".join(filter(None, (failed_drop.objective, failed_drop.gate.metric))) if is_metric_gate else None
    reference_artifacts = RunArtifacts.from_store(store, reference)
    try:
        before, after = select_snapshot_tables(reference_artifacts, artifacts, failed_drop.model, metric)
    except ConfigError:
        return None
    return compute_metric_change(before, after, artifacts.earlier_runs, has_failed_gate=is_metric_gate)
