"""The gate functions: a plain bound, `gain`, `drop` and `significant_drop`."""

from __future__ import annotations

import math
from dataclasses import replace

from receval.gates.check import ACCEPT_ADVICE, CheckOutcome, GateCheck
from receval.gates.detectors import DropResult
from receval.gates.evidence import (
    compute_selection_margin,
    compute_worst_case_gain,
    select_baseline_comparisons,
    select_served_comparisons,
)
from receval.gates.pooled_drop import PooledDrop
from receval.gates.replay import Replay, make_observation, replay_history
from receval.schema.rows import ComparisonRow


def check_bound(check: GateCheck, value: float) -> CheckOutcome:
    """Compare `value`, corrected for selection among several models, with the gate's bound."""
    margin = compute_selection_margin(check)
    is_lower_bound = check.gate.operator in (">", ">=")
    corrected_value = value - margin if is_lower_bound else value + margin
    message = f"is {check.format_amount(value)}"
    if margin:
        message += f", or {check.format_amount(corrected_value)} {_describe_selection(check)}"
    return _make_bound_outcome(check, corrected_value, message)


def check_gain(check: GateCheck, value: float) -> CheckOutcome:
    """Require the gain on all users, and also on those with a usable baseline list and a value under both models."""
    overall_outcomes = [_check_comparison(check, row, "") for row in select_baseline_comparisons(check)]
    if not overall_outcomes:
        return CheckOutcome("failed", f"is {value:.4g}, and is compared with no model that has lists.")
    served_outcomes = [
        _check_comparison(check, row, " on the comparable users") for row in select_served_comparisons(check)
    ]
    outcomes = overall_outcomes + served_outcomes
    failures = [outcome for outcome in outcomes if outcome.status == "failed"]
    message = " It ".join(outcome.message for outcome in failures or outcomes)
    if failures and all(outcome.status == "passed" for outcome in overall_outcomes):
        message += " A user is comparable if the baseline has a usable list, and both models have a value."
    return CheckOutcome("failed" if failures else "passed", message)


def _check_comparison(check: GateCheck, comparison: ComparisonRow, scope: str) -> CheckOutcome:
    """Check one `comparison`. `scope` is a phrase that names its users, or empty for all users."""
    if not (math.isfinite(comparison.value) and math.isfinite(comparison.baseline_value)):
        return CheckOutcome("failed", f"has no value to compare with {comparison.baseline}{scope}.")
    message = f"is {comparison.value:.4g} against {comparison.baseline_value:.4g} for {comparison.baseline}{scope}"
    worst_case_gain = compute_worst_case_gain(check, comparison)
    if worst_case_gain is None:
        return CheckOutcome(
            "failed", f"{message}, with no confidence interval to bound the gain. See the notes on the data."
        )
    gain = check.to_bound_unit(worst_case_gain, comparison.baseline_value)
    message += "; the confidence interval's worst case"
    if check.run.metadata.candidate_count > 1:
        message += f", {_describe_selection(check)},"
    return _make_bound_outcome(check, gain, f"{message} is a gain of {check.format_amount(gain)}")


def _make_bound_outcome(check: GateCheck, measured: float, description: str) -> CheckOutcome:
    message = f"{description}; it {check.describe_bound(measured)}."
    return CheckOutcome("passed" if check.is_within_bound(measured) else "failed", message)


def _describe_selection(check: GateCheck) -> str:
    return f"allowing for the choice among {check.run.metadata.candidate_count} settings"


def check_drop(check: GateCheck, value: float) -> CheckOutcome:
    """Check `drop` or `significant_drop` against the job's references."""
    if not check.history:
        return CheckOutcome("skipped", f"is {value:.4g}, with no earlier run to compare with.")
    replay = replay_history(check)
    settings_note = ""
    if replay.changed_settings:
        settings_note = f"Runs with a different {', '.join(replay.changed_settings)} were not compared."
    if not replay.detector.references:
        cause = settings_note or "The earlier runs failed a gate, were incomplete or lack this metric."
        message = f"is {value:.4g}, and no earlier run is comparable. {cause} {ACCEPT_ADVICE}"
        return CheckOutcome("failed", message, reference_labels=[])
    result = detect_drop(check, replay)
    if result.single is None:
        return CheckOutcome("skipped", f"is {value:.4g}, with no earlier run on this weekday to compare with.")

    reference = check.direction * result.single.reference
    message = f"is {value:.4g} against {reference:.4g} ({_describe_references(check, result)})"
    if settings_note:
        message += f" [{settings_note}]"
    if compute_selection_margin(check):
        message += f", {_describe_selection(check)}"
    message += f", {_describe_change(check, result.single)}."
    if check.gate.function == "drop":
        return CheckOutcome(result.status, message, reference_labels=result.reference_labels)
    if result.status != "passed":
        message += f" {_describe_significance(check, result)}"
    return CheckOutcome(result.status, message, reference, result.single.margin, result.reference_labels)


def detect_drop(check: GateCheck, replay: Replay) -> DropResult:
    """Test the run of `check` after the replayed history. This advances the detector of `replay`."""
    observation = make_observation(check, check.run)
    if observation is None:
        return DropResult("skipped")
    return replay.detector.check_run(replace(observation, value=observation.value - compute_selection_margin(check)))


def _describe_references(check: GateCheck, result: DropResult) -> str:
    if len(result.references) == 1:
        return result.references[0].label
    average = "median" if check.gate.function == "drop" else "mean"
    return f"the {average} of {len(result.references)} runs"


def _describe_change(check: GateCheck, single: PooledDrop) -> str:
    drop = check.to_bound_unit(single.drop, single.reference)
    if drop >= 0 and check.direction > 0:
        return f"a drop of {check.format_amount(drop)}; it {check.describe_bound(drop)}"
    movement = "rise" if check.direction * drop < 0 else "fall"
    return f"a {movement} of {check.format_amount(abs(drop))}; the change for the worse {check.describe_bound(drop)}"


def _describe_significance(check: GateCheck, result: DropResult) -> str:
    """Compare a drop that exceeds the gate's bound with its margin of error."""
    pooled = result.pooled
    tested = pooled or result.single
    assert tested

    def format_drop(drop: float) -> str:
        return check.format_amount(check.to_bound_unit(drop, tested.reference))

    margin = format_drop(tested.margin)
    if pooled:
        return (
            f"The last {pooled.run_count} runs together are {format_drop(pooled.drop)} worse than their reference, "
            f"which exceeds the margin of error of {margin}."
        )
    if result.status == "failed":
        return f"That exceeds the margin of error of {margin}."
    return (
        f"That is within the margin of error of {margin}. At this sample size, the smallest drop that one run can "
        f"detect is about {format_drop(tested.detectable_drop)}. If it lasts, the following runs add to the evidence."
    )
