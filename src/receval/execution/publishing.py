"""Commit a computed run to its outputs, create their views and log it to MLflow."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

from receval.config.job import Tracking
from receval.config.outputs import Output
from receval.errors import ConfigError, Notice
from receval.execution.artifacts import RunArtifacts
from receval.execution.export import export_run
from receval.execution.failed_steps import record_step_failure
from receval.execution.report_data import get_report_html
from receval.execution.row_sources import RowSource, StoredRowSource
from receval.report.text import render_markdown
from receval.report.tracking import log_to_mlflow
from receval.schema.tables import ITEMS, PER_USER
from receval.spark.progress import run_step
from receval.storage.factory import open_store
from receval.storage.per_user_columns import to_stored
from receval.storage.store import Store, translate_store_errors


def publish_run(artifacts: RunArtifacts, outputs: Sequence[Output], mlflow: bool | Tracking = False) -> RunArtifacts:
    """Commit the run to `artifacts.store`, which is the first of `outputs` and has its rows, and copy it to the others.

    Only a failure to commit to the primary store is raised. Every later failure becomes a Notice and an entry of
    `failed_steps`.
    """
    if artifacts.store:
        artifacts = _publish_to_stores(artifacts, artifacts.store, outputs)
    if mlflow:
        failed_steps = list(artifacts.failed_steps)
        with record_step_failure(failed_steps, "Logging to MLflow"):
            report_html = get_report_html(artifacts)
            artifacts = replace(artifacts, report_html=report_html)
            log_run_to_mlflow(artifacts, report_html, mlflow.experiment if isinstance(mlflow, Tracking) else None)
        artifacts = replace(artifacts, failed_steps=failed_steps)
    for message in artifacts.failed_steps:
        warnings.warn(message, Notice, stacklevel=2)
    return artifacts


def log_run_to_mlflow(artifacts: RunArtifacts, report_html: str, experiment: str | None) -> str:
    """Log the run's metrics, settings and reports, and return the id of the MLflow run."""
    run = artifacts.run
    return log_to_mlflow(run, report_html, render_markdown(run), export_run(artifacts), experiment)


def copy_rows(artifacts: RunArtifacts, store: Store) -> RowSource:
    """Prepare `store` for the run, and copy its per-user and per-item rows if `store` can hold them.

    Returns:
        A source that reads the copy, or the run's own source if no rows were copied.
    """
    run = artifacts.run
    with translate_store_errors(store), run_step(store.spark, f"Copying the run to {store.name}"):
        store.prepare()
        if store.find_recorded_ids({run.id}):
            raise ConfigError(f"output: {store.name} already holds the run {run.id}.")
        rows = artifacts.get_rows() if store.supports_per_user_rows else None
        # An interrupted copy may have left some of the rows.
        store.discard(run.id)
        if rows is None:
            return artifacts.source
        store.append(PER_USER, run.id, to_stored(rows, run.metadata))
        if run.metadata.item_rows is not None:
            store.append(ITEMS, run.id, artifacts.get_items())
        return StoredRowSource(run, store, store.read_per_user_rows(run))


def _publish_to_stores(artifacts: RunArtifacts, primary_store: Store, outputs: Sequence[Output]) -> RunArtifacts:
    primary_output, *secondary_outputs = outputs
    failed_steps = list(artifacts.failed_steps)
    report_path = _commit_run(artifacts, primary_store, failed_steps)
    committed = [(primary_store, primary_output)]
    for output in secondary_outputs:
        store = open_store(artifacts.spark, output)
        with record_step_failure(failed_steps, f"Storing the run in {store.name}"):
            copy_rows(artifacts, store)
            copied_report_path = _commit_run(artifacts, store, failed_steps)
            report_path = report_path or copied_report_path
            committed.append((store, output))
    for store, output in committed:
        if output.views:
            _create_views(store, failed_steps)
    return replace(artifacts, report_path=report_path, failed_steps=failed_steps)


def _commit_run(artifacts: RunArtifacts, store: Store, failed_steps: list[str]) -> str | None:
    """Write the report, the result tables and finally the record. Return the report's path, if it is a file."""
    report_path = None
    with run_step(store.spark, f"Storing the run in {store.name}"):
        if artifacts.report_html:
            with record_step_failure(failed_steps, "Saving the report"), translate_store_errors(store):
                report_path = store.save_report(artifacts.run.id, artifacts.report_html)
        with translate_store_errors(store):
            store.commit(artifacts.run)
    return report_path


def _create_views(store: Store, failed_steps: list[str]) -> None:
    remedy = "If the output does not support views, set views = false in it."
    with (
        record_step_failure(failed_steps, f"Creating the views of {store.name}", remedy),
        translate_store_errors(store),
    ):
        store.create_views()
