"""Store a run that has already been computed or loaded."""

from __future__ import annotations

from collections.abc import Sequence

from receval.config.outputs import Output
from receval.errors import StoreError
from receval.execution.artifacts import RunArtifacts
from receval.execution.attempts import start_attempt
from receval.execution.publishing import copy_rows, publish_run
from receval.execution.ranking_run import run_pipeline
from receval.execution.report_data import get_report_html
from receval.execution.row_sources import PipelineRowSource
from receval.gates.history import find_unresolved_gates
from receval.schema.run import Run
from receval.storage.factory import open_store
from receval.storage.store import Store, translate_store_errors


def save_run(artifacts: RunArtifacts, outputs: Sequence[Output]) -> RunArtifacts:
    """Store the run in `outputs`, and return it as stored.

    A ranking run that had no output is executed again under a new id, so that its gates see the output's history.
    Any other run is copied.
    """
    source = artifacts.source
    if isinstance(source, PipelineRowSource) and artifacts.store is None:
        source.verify_inputs()
        run_id = start_attempt(artifacts.spark, source.pipeline.settings, outputs)
        return run_pipeline(source.pipeline, outputs, run_id=run_id)
    store = open_store(artifacts.spark, outputs[0])
    _validate_superseded_gates(artifacts.run, store)
    report_html = get_report_html(artifacts) if artifacts.run.metadata.settings["report"] else None
    copy = RunArtifacts(
        artifacts.spark,
        copy_rows(artifacts, store),
        store=store,
        earlier_runs=artifacts.earlier_runs,
        report_html=report_html,
    )
    return publish_run(copy, outputs)


def _validate_superseded_gates(run: Run, store: Store) -> None:
    """Raise StoreError if a copy of `run` would hide a failed gate in `store` that `run` has not evaluated."""
    with translate_store_errors(store):
        store.prepare()
        unresolved_gates = find_unresolved_gates(store.list_runs(), run.metadata.name, run.metadata.date)
    evaluated_gates = {gate_result.gate for gate_result in run.metadata.gates if gate_result.status != "skipped"}
    if missing_gates := [gate.text for gate in unresolved_gates if gate.text not in evaluated_gates]:
        raise StoreError(
            f"output: the run of {run.label} in {store.name} failed {', '.join(missing_gates)}, and this run would "
            "supersede it without that test. Evaluate again with this output, or `receval accept` that run first."
        )
