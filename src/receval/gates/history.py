"""Select from the stored runs what a job's gates depend on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from receval.config.gates import Gate, parse_gate
from receval.schema.run import Run
from receval.storage.current_runs import select_current_runs


def select_history(runs: Sequence[Run], name: str, run_date: str | None, today: str) -> list[Run]:
    """Return the current runs of the job `name` from before `run_date`, and an accepted run of that date.

    Acceptance belongs to a date: a rerun that passed against an accepted run is accepted too. The history of an
    undated run ends `today`.
    """
    job_runs = [run for run in runs if run.metadata.name == name]
    accepted_runs = {run.label: run for run in job_runs if run.accepted}
    last_date = run_date or today
    history = []
    for run in select_current_runs(job_runs):
        if run.label == run_date or run.effective_date > last_date:
            continue
        inherits_acceptance = run.label in accepted_runs and run.is_valid_reference
        history.append(replace(run, accepted=True) if inherits_acceptance else run)
    if run_date in accepted_runs:
        history.append(accepted_runs[run_date])
    return history


def find_unresolved_gates(runs: Sequence[Run], name: str, run_date: str | None) -> list[Gate]:
    """Return the gates that failed in the run that a new run of `run_date` supersedes, unless it was accepted."""
    if not run_date:
        return []
    same_date_runs = [run for run in runs if run.metadata.name == name and run.metadata.date == run_date]
    if not same_date_runs or same_date_runs[-1].accepted:
        return []
    return list_failed_gates(same_date_runs[-1])


def list_failed_gates(run: Run) -> list[Gate]:
    """Return each gate that failed in `run`, for any model or objective."""
    failed_texts = (result.gate for result in run.metadata.gates if result.status == "failed")
    return [parse_gate(text) for text in dict.fromkeys(failed_texts)]
