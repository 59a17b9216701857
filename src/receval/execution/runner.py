"""The sequence of steps that every kind of run shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from pyspark.sql import SparkSession

from receval.config.gates import Gate
from receval.config.job import JobSettings
from receval.config.outputs import Output, parse_outputs
from receval.execution.artifacts import RunArtifacts
from receval.execution.change_explanation import explain_gate_failure
from receval.execution.failed_steps import record_step_failure
from receval.execution.publishing import publish_run
from receval.execution.report_data import RENDERING_STEP, render_report
from receval.gates.evaluation import check_gates
from receval.gates.history import find_unresolved_gates, select_history
from receval.schema.run import Run, generate_run_id, get_utc_timestamp
from receval.spark.error_translation import translate_session_errors
from receval.spark.progress import run_step
from receval.storage.factory import open_store
from receval.storage.locations import validate_output_locations
from receval.storage.store import Store, translate_store_errors

# Computes a run, given the primary store and the run id. What it caches stays cached until its context exits.
Computation = Callable[[Store | None, str], AbstractContextManager[RunArtifacts]]

EXPLANATION_STEP = "Explaining the drop"


def execute_job(
    spark: SparkSession,
    settings: JobSettings,
    gates: Sequence[Gate],
    outputs: Sequence[Output],
    compute: Computation,
    run_id: str | None = None,
) -> RunArtifacts:
    """Compute a run with `compute`, evaluate `gates`, render the report and publish the run to `outputs`.

    If the computation or a gate raises an exception, the rows that were already written are deleted.
    """
    outputs = parse_outputs(outputs)
    validate_output_locations(spark, outputs, settings)
    store = open_store(spark, outputs[0]) if outputs else None
    earlier_runs, unresolved_gates = _load_history(store, settings, gates)
    run_id = run_id or generate_run_id(settings.name)
    try:
        with translate_session_errors(spark), compute(store, run_id) as artifacts:
            artifacts = replace(artifacts, earlier_runs=earlier_runs)
            artifacts = _apply_gates(artifacts, gates, unresolved_gates)
            if settings.report and store:
                artifacts = _attach_report(artifacts)
    except BaseException:
        # The rows have no record yet. If they cannot be deleted now, `prune` finds them.
        if store:
            with suppress(Exception):
                store.discard(run_id)
        raise
    artifacts.run.metadata.written_at = get_utc_timestamp()
    # Without the lists, a stored result does not keep the inputs' plans and checkpoints alive.
    return publish_run(replace(artifacts, list_rows=None), outputs, settings.mlflow)


def _load_history(store: Store | None, settings: JobSettings, gates: Sequence[Gate]) -> tuple[list[Run], list[Gate]]:
    """Return the job's earlier runs, and the gates that failed in the run that the new one supersedes."""
    if store is None:
        return [], []
    run_date = str(settings.date) if settings.date else None
    with translate_store_errors(store), run_step(store.spark, "Reading earlier runs"):
        store.prepare()
        if not (gates or settings.report or run_date):
            return [], []
        runs = store.list_runs()
        today, _, _ = get_utc_timestamp().partition("T")
        history = select_history(runs, settings.name, run_date, today)
        unresolved_gates = find_unresolved_gates(runs, settings.name, run_date)
        all_gates = [*gates, *unresolved_gates]
        if all_gates or settings.report:
            has_segment_gate = any(gate.segment for gate in all_gates)
            store.load_tables(history, ["summary", "segments"] if has_segment_gate else ["summary"])
    return history, unresolved_gates


def _apply_gates(artifacts: RunArtifacts, gates: Sequence[Gate], unresolved_gates: Sequence[Gate]) -> RunArtifacts:
    """Record the gate results in the run's metadata, with an explanation of the first failed drop gate."""
    run = artifacts.run
    evaluation = check_gates(gates, run, artifacts.earlier_runs, unresolved_gates)
    run.metadata.gates = evaluation.results
    failed_steps = list(artifacts.failed_steps)
    if failed_drop := evaluation.find_failed_drop():
        with record_step_failure(failed_steps, EXPLANATION_STEP), run_step(artifacts.spark, EXPLANATION_STEP):
            run.metadata.change = explain_gate_failure(artifacts, failed_drop)
    return replace(artifacts, failed_steps=failed_steps)


def _attach_report(artifacts: RunArtifacts) -> RunArtifacts:
    failed_steps = list(artifacts.failed_steps)
    report_html = None
    with record_step_failure(failed_steps, RENDERING_STEP), run_step(artifacts.spark, RENDERING_STEP):
        report_html = render_report(artifacts, artifacts.list_rows)
    return replace(artifacts, report_html=report_html, failed_steps=failed_steps)
