"""Explain why a metric changed between two stored runs."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from receval.api.stored_runs import load_artifacts
from receval.api.types import DateLike, OutputLocation
from receval.attribution.queries import SnapshotTables, find_changed_items
from receval.errors import ConfigError, StoreError
from receval.execution.artifacts import RunArtifacts
from receval.execution.change_explanation import compute_metric_change, select_snapshot_tables
from receval.report.blocks import Block
from receval.report.page import build_change_page
from receval.report.text import capture_output, print_blocks, render_markdown_blocks
from receval.schema.json_values import replace_non_finite
from receval.schema.metadata import ChangeCause, MetricChange
from receval.schema.run import RUN_ID_PATTERN, Run
from receval.spark.progress import run_step
from receval.storage.current_runs import select_current_runs
from receval.storage.lookup import find_run
from receval.storage.store import Store, translate_store_errors


class Diff:
    """The change of a metric between two stored runs, and its causes. `receval.diff` returns it.

    Attributes:
        metric: The metric's name, or "score".
        before: Its value in the reference run.
        after: Its value in the explained run.
        change: `after` minus `before`.
        notes: Sentences on the model names, settings, inputs and counts that differ between the runs.
    """

    def __init__(self, metric_change: MetricChange, before: SnapshotTables, after: SnapshotTables) -> None:
        self._metric_change = metric_change
        self._tables_before = before
        self._tables_after = after
        self.metric = metric_change.metric
        self.before = metric_change.before
        self.after = metric_change.after
        self.change = metric_change.after - metric_change.before
        self.notes = metric_change.notes

    @property
    def causes(self) -> pd.DataFrame:
        """The columns `cause`, `detail` and `effect`, largest effect first. It is empty if no cause is significant."""
        rows = [cause.model_dump() for cause in self._metric_change.causes]
        return pd.DataFrame(rows, columns=list(ChangeCause.model_fields)).astype({"effect": float})

    @cached_property
    def items(self) -> pd.DataFrame:
        """The items whose exposure, ground truth count or hits changed most. The first access runs Spark jobs.

        The column `moved` names the quantity, and the others are `item`, `title`, `before` and `after`.
        """
        return find_changed_items(self._tables_before, self._tables_after)

    def to_dict(self) -> dict[str, Any]:
        """Convert the explanation to JSON-compatible values.

        Returns:
            What `receval diff --json` prints. An undefined number is None.
        """
        values = self._metric_change.model_dump() | {"change": self.change, "items": self.items.to_dict("records")}
        return dict(replace_non_finite(values))

    def to_markdown(self) -> str:
        """Render the explanation for a pull request or a chat.

        Returns:
            The change, its causes, the changed items and the notes, as Markdown.
        """
        return render_markdown_blocks(self._build_page())

    def __repr__(self) -> str:
        return capture_output(lambda console: print_blocks(self._build_page(), console))

    def _build_page(self) -> list[Block]:
        return build_change_page(self._tables_after.snapshot.run, self._metric_change, self.items)


def diff(
    output: OutputLocation,
    date: DateLike = None,
    against: DateLike = None,
    metric: str | None = None,
    *,
    model: str | None = None,
    name: str | None = None,
    run_id: str | None = None,
) -> Diff:
    """Explain the change of a metric between two stored runs of a job, without reading any input again.

    Args:
        output: The output that holds the runs.
        date: The date of the run to explain. Defaults to the latest run.
        against: The date or id of the reference run. Defaults to the previous run.
        metric: The metric, with its objective if the runs have several, as in "orders.recall@20". Defaults to the
            primary metric.
        model: The model, if the run has several. Defaults to the best one, or else the first that is not a baseline.
        name: The job's name, if several jobs share the output.
        run_id: The id of the run to explain, in place of `date`.

    Returns:
        The change and its causes.

    Raises:
        StoreError: The output lacks one of the two runs.
        ConfigError: A run lacks the model or the metric, or `against` is the explained run itself.

    Example:
        >>> diff("runs", "2026-12-08", against="2026-12-01").causes  # doctest: +SKIP
    """
    artifacts = load_artifacts(output, date, run_id, name, require_single_job=True)
    run = artifacts.run
    store = artifacts.store
    assert store is not None
    with translate_store_errors(store):
        earlier_runs = _list_earlier_runs(store, run)
        reference = _find_reference(store, run, against, earlier_runs)
        store.load_tables([reference])
    if reference.id == run.id:
        raise ConfigError(f"against: it is the same run, {run.label}. Give another date.")
    with run_step(store.spark, f"Comparing {run.label} with {reference.label}"):
        reference_artifacts = RunArtifacts.from_store(store, reference)
        before, after = select_snapshot_tables(reference_artifacts, artifacts, _select_model(run, model), metric)
        return Diff(compute_metric_change(before, after, earlier_runs), before, after)


def _list_earlier_runs(store: Store, run: Run) -> list[Run]:
    """Return the job's current runs before `run`, without those of its own date."""
    return [
        other
        for other in select_current_runs(store.list_runs())
        if other.metadata.name == run.metadata.name and other.sort_key < run.sort_key and other.label != run.label
    ]


def _find_reference(store: Store, run: Run, against: DateLike, earlier_runs: Sequence[Run]) -> Run:
    if against is None:
        if not earlier_runs:
            raise StoreError(f"{store.name} holds no run of this job before {run.label}. Name one with `against`.")
        return earlier_runs[-1]
    if not isinstance(against, dt.date) and RUN_ID_PATTERN.fullmatch(against):
        return find_run(store, date=None, run_id=against, name=None)
    return find_run(store, date=against, run_id=None, name=run.metadata.name)


def _select_model(run: Run, model: str | None) -> str | None:
    if model is None:
        return run.primary_model
    if model not in run.models:
        raise ConfigError(f'model: {run.label} has no model "{model}". It has: {", ".join(map(str, run.models))}.')
    return model
