"""Apply each gate to the models and objectives that it covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from receval.config.gates import Gate, parse_gate
from receval.gates.check import CheckOutcome, GateCheck
from receval.gates.evidence import find_missing_evidence
from receval.gates.functions import check_bound, check_drop, check_gain, detect_drop
from receval.gates.replay import replay_history
from receval.schema.metadata import GateResult
from receval.schema.rows import SCORE
from receval.schema.run import Run

GATE_FUNCTIONS = {None: check_bound, "gain": check_gain, "drop": check_drop, "significant_drop": check_drop}
UNRESOLVED_NOTE = (
    "This gate failed in the earlier run of this date, and applies until a run passes it or `receval accept` is used."
)


class FailedDrop:
    """A drop gate that failed for one `model` and `objective`."""

    def __init__(self, check: GateCheck, outcome: CheckOutcome) -> None:
        self.gate = check.gate
        self.model = check.model
        self.objective = check.objective
        self._check = check
        self._reference_labels = outcome.reference_labels

    @cached_property
    def reference(self) -> Run | None:
        """The latest run that the drop was measured against, or else the job's latest run."""
        check = self._check
        labels = self._reference_labels
        if labels is None:
            # The gate failed for lack of evidence, before it replayed the history.
            labels = detect_drop(check, replay_history(check)).reference_labels
        references = [run for run in check.history if run.label in labels] or check.history
        return references[-1] if references else None


@dataclass(frozen=True)
class GateEvaluation:
    """The outcome of each check of a run's gates, in the order of the gates."""

    outcomes: list[tuple[GateCheck, CheckOutcome]]

    @cached_property
    def results(self) -> list[GateResult]:
        """The outcomes as a run's metadata stores them."""
        return [_build_result(check, outcome) for check, outcome in self.outcomes]

    def find_failed_drop(self) -> FailedDrop | None:
        """Return the failed drop gate to explain. One on the primary metric comes first, and one on a counter last."""
        failures = [
            (check, outcome)
            for check, outcome in self.outcomes
            if outcome.status == "failed" and check.gate.is_drop and check.model in check.run.models
        ]
        if not failures:
            return None
        check, outcome = min(failures, key=lambda failure: _get_explanation_rank(failure[0]))
        return FailedDrop(check, outcome)


def check_gates(
    gates: Sequence[Gate], run: Run, history: Sequence[Run], unresolved_gates: Sequence[Gate] = ()
) -> GateEvaluation:
    """Check each gate for each model and objective that it covers.

    Args:
        gates: The configured gates.
        run: The run to check.
        history: The job's earlier runs, latest last.
        unresolved_gates: The gates that failed in the run that `run` supersedes. They apply even if not configured.

    Returns:
        At least one outcome for each gate.
    """
    outcomes = []
    for gate in gates:
        outcomes += _check_gate(gate, run, history)
    # The text of a gate may be spaced differently, and `tune` fills in its model.
    configured_gates = {replace(parse_gate(gate.text), text="") for gate in gates}
    for gate in unresolved_gates:
        if replace(gate, text="") in configured_gates:
            continue
        for check, outcome in _check_gate(gate, run, history):
            if outcome.status == "failed":
                outcome = replace(outcome, message=f"{outcome.message} {UNRESOLVED_NOTE}")
            outcomes.append((check, outcome))
    return GateEvaluation(outcomes)


def _check_gate(gate: Gate, run: Run, history: Sequence[Run]) -> list[tuple[GateCheck, CheckOutcome]]:
    checks = [
        GateCheck(gate, run, history, model, objective)
        for model in _select_models(gate, run, history)
        for objective in _select_objectives(gate, run, history)
    ]
    if checks:
        return [(check, _run_check(check)) for check in checks]
    model_names = ", ".join(map(str, run.models))
    message = f"was checked for no model: the run has only {model_names}, and a gate skips baselines."
    return [(GateCheck(gate, run, history, model=None, objective=None), CheckOutcome("failed", message))]


def _run_check(check: GateCheck) -> CheckOutcome:
    value = check.get_value(check.run)
    if value is None:
        return CheckOutcome("failed", "has no value in this run.")
    if reason := find_missing_evidence(check):
        return CheckOutcome("failed", f"is {value:.4g}, {reason}")
    return GATE_FUNCTIONS[check.gate.function](check, value)


def _build_result(check: GateCheck, outcome: CheckOutcome) -> GateResult:
    model_label = f"{check.model}:" if check.model else None
    words = (model_label, check.objective, check.gate.metric, outcome.message)
    return GateResult(
        gate=check.gate.text,
        model=check.model,
        objective=check.objective,
        metric=check.gate.metric,
        status=outcome.status,
        value=check.get_value(check.run),
        message=" ".join(word for word in words if word),
        reference=outcome.reference,
        noise=outcome.noise,
    )


def _get_explanation_rank(check: GateCheck) -> tuple[bool, bool]:
    return check.gate.is_on_quality, check.gate.metric != check.run.primary_metric


def _select_models(gate: Gate, run: Run, history: Sequence[Run]) -> list[str | None]:
    """Return the gate's model, or else every model but the baseline, including any that a `model` column has lost."""
    if gate.model:
        return [gate.model]
    has_one_predictions_input = list(run.metadata.settings["predictions"]) == [""]
    has_model_column = has_one_predictions_input and run.user_models != [None]
    baseline = _find_skipped_baseline(gate, run, has_model_column)
    models = [model for model in run.user_models if model is None or model != baseline]
    previous_run = _find_latest_valid_run(history)
    if has_model_column and previous_run and len(previous_run.user_models) > len(run.user_models):
        models += [model for model in previous_run.user_models if model not in run.models]
    return models


def _find_skipped_baseline(gate: Gate, run: Run, has_model_column: bool) -> str | None:
    """Return the baseline that `gate` does not cover, if there is one.

    A gate on a data quality counter covers the baseline too, since a gain over a broken baseline means nothing.
    """
    metadata = run.metadata
    is_only_input = len(run.models) == 1 and not has_model_column
    named_baseline: str | None = metadata.settings["baseline"]
    if named_baseline and not gate.is_on_quality and not is_only_input:
        return named_baseline
    is_baseline_compared = any(row.model == metadata.baseline for row in run.tables.comparisons)
    if gate.function == "gain" and not is_baseline_compared:
        return metadata.baseline
    return None


def _select_objectives(gate: Gate, run: Run, history: Sequence[Run]) -> list[str | None]:
    """Return the gate's objective, or else every objective that the run has or was expected to have."""
    if gate.is_on_quality or gate.metric == SCORE:
        return [None]
    if gate.objective:
        return [gate.objective]
    settings = run.metadata.settings
    objective_mapping = settings["objectives"] or {}
    objectives = [*run.metadata.objectives, *(settings["weights"] or {}), *objective_mapping.values()]
    previous_run = _find_latest_valid_run(history)
    if previous_run and not objective_mapping:
        objectives += previous_run.metadata.objectives
    return list(dict.fromkeys(objectives))


def _find_latest_valid_run(history: Sequence[Run]) -> Run | None:
    return next((run for run in reversed(history) if run.is_valid_reference), None)
