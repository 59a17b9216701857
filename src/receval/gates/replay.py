"""Replay a job's history through a drop detector, to decide which earlier runs are references for a drop gate."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from scipy.special import ndtri

from receval.config.gates import parse_gate
from receval.gates.check import GateCheck
from receval.gates.comparability import QUALITY, find_changed_settings
from receval.gates.detectors import DropDetector, PointDropDetector, SignificantDropDetector
from receval.gates.evidence import Proportion, has_fallen
from receval.gates.history import list_failed_gates
from receval.gates.pooled_drop import Observation
from receval.schema.metadata import GateResult
from receval.schema.quality_counters import QualityCounter
from receval.schema.run import Run

# A backfill that is written after this many runs of later dates does not reopen their results.
SETTLED_RUN_COUNT = 7


@dataclass(frozen=True)
class Replay:
    """A `detector` that has seen the job's history. `changed_settings` excluded runs since its oldest reference."""

    detector: DropDetector
    changed_settings: list[str]


def replay_history(check: GateCheck) -> Replay:
    """Feed the job's comparable runs to a detector in date order, whatever order they were run in."""
    gate = check.gate
    complete_runs = _select_complete_runs(check)
    metric = QUALITY if gate.is_on_quality else gate.metric
    changes_by_label = {
        run.label: find_changed_settings(check.run, run, metric, check.objective) for run in complete_runs
    }
    comparable_runs = [run for run in complete_runs if not changes_by_label[run.label]]
    first_gated_run = next((run for run in complete_runs if _find_stored_result(check, run)), None)
    detector = _create_detector(check)
    _add_runs(detector, check, _exclude_late_backfills(comparable_runs), first_gated_run)
    return Replay(detector, _list_recent_changes(detector, changes_by_label))


def make_observation(check: GateCheck, run: Run) -> Observation | None:
    """Return the gated value of `run` for a detector, or None if it has none."""
    value = check.get_value(run)
    if value is None:
        return None
    sampling_variance = 0.0
    user_count = 1
    if estimate := check.get_estimate(run):
        # The confidence interval allows for small samples, which the standard error does not.
        endpoints = [endpoint for endpoint in (estimate.low, estimate.high) if math.isfinite(endpoint)]
        margin = max((abs(endpoint - value) for endpoint in endpoints), default=0.0)
        sampling_variance = float(margin / ndtri((1 + run.metadata.confidence) / 2)) ** 2
        user_count = estimate.users or 1
    stratum = date.fromisoformat(run.effective_date).weekday() if check.gate.by_weekday else 0
    return Observation(run.label, check.direction * value, sampling_variance, user_count, stratum)


def _create_detector(check: GateCheck) -> DropDetector:
    def is_large_drop(drop: float, reference: float) -> bool:
        return not check.is_within_bound(check.to_bound_unit(drop, reference))

    if check.gate.function == "significant_drop":
        return SignificantDropDetector(check.gate.reference_count, is_large_drop)
    return PointDropDetector(check.gate.reference_count, is_large_drop)


def _add_runs(detector: DropDetector, check: GateCheck, runs: Sequence[Run], first_gated_run: Run | None) -> None:
    """Give `detector` each of `runs`, as an accepted run, as a reference or as a run to test again.

    A stored pass is not enough to make a reference. The run may have been skipped, have run without this gate, or
    have been compared with a run that turned out to be a regression, so such a run is tested again. Runs from before
    `first_gated_run` are references if they failed no gate.
    """
    last_written_at = ""
    for run in runs:
        stored_result = _find_stored_result(check, run)
        # An earlier date that was written later did not exist when this run was tested.
        saw_all_earlier_runs = last_written_at <= run.metadata.written_at
        last_written_at = max(last_written_at, run.metadata.written_at)
        observation = make_observation(check, run)
        if observation is None:
            continue
        if run.accepted:
            detector.accept_run(observation)
            continue
        if stored_result is None or stored_result.status in ("failed", "skipped"):
            observation = _adjust_for_missing_lists(check, run, observation)
        precedes_gate = first_gated_run is None or run.sort_key < first_gated_run.sort_key
        has_final_pass = saw_all_earlier_runs and _is_final_pass(check, stored_result)
        if (precedes_gate or has_final_pass) and run.passed:
            detector.add_reference(observation)
        else:
            detector.replay_run(observation, can_be_reference=_can_be_reference(check, run))


def _list_recent_changes(detector: DropDetector, changes_by_label: Mapping[str, list[str]]) -> list[str]:
    """Return the settings that excluded a run since the oldest reference, or any run if a window is not full."""
    labels = list(changes_by_label)
    windows = [references[-detector.window_size :] for references in detector.references.values()]
    if windows and all(len(window) == detector.window_size for window in windows):
        oldest_index = min(labels.index(window[0].label) for window in windows)
        labels = labels[oldest_index:]
    return list(dict.fromkeys(name for label in labels for name in changes_by_label[label]))


def _select_complete_runs(check: GateCheck) -> list[Run]:
    """Return the earlier runs that are complete or accepted.

    A job that never has ground truth for some weighted objective has no complete run. Its runs are compared with those
    that lack the same objectives.
    """
    has_complete_reference = any(run.is_valid_reference and run.metadata.complete for run in check.history)
    allowed_empty_objectives = None if has_complete_reference else check.run.metadata.empty_objectives
    return [
        run
        for run in check.history
        if run.accepted or run.metadata.complete or run.metadata.empty_objectives == allowed_empty_objectives
    ]


def _exclude_late_backfills(runs: Sequence[Run]) -> list[Run]:
    """Return `runs` without those that were written after SETTLED_RUN_COUNT runs of later dates, unless accepted."""
    kept_runs = []
    later_write_times: list[str] = []
    for run in reversed(runs):
        preceding_count = bisect.bisect_left(later_write_times, run.metadata.written_at)
        if run.accepted or preceding_count < SETTLED_RUN_COUNT:
            kept_runs.append(run)
        bisect.insort(later_write_times, run.metadata.written_at)
    kept_runs.reverse()
    return kept_runs


def _find_stored_result(check: GateCheck, run: Run) -> GateResult | None:
    """Return the result of `run` for this gate, or else for the same function with another window or bound."""
    subject = (check.get_model(run), check.objective, check.gate.metric)
    results = [
        result
        for result in run.metadata.gates
        if (result.model, result.objective, result.metric) == subject
        and parse_gate(result.gate).has_function_and_segment_of(check.gate)
    ]
    return min(results, key=lambda result: result.gate != check.gate.text, default=None)


def _is_final_pass(check: GateCheck, result: GateResult | None) -> bool:
    """Return whether a stored `result` is a pass that needs no new test, as it does not under a new bound.

    `significant_drop` replays the passes under its own bound, since those runs may still be in its pool.
    """
    if result is None or result.status != "passed":
        return False
    return check.gate.function == "drop" or parse_gate(result.gate).bound != check.gate.bound


def _can_be_reference(check: GateCheck, run: Run) -> bool:
    """Return whether `run` failed no gate, apart from a noisy `drop` on a metric, which `significant_drop` overrules.

    Otherwise the low runs would be missing from its references, which would bias them upwards.
    """
    failed_gates = list_failed_gates(run)
    if check.gate.function != "significant_drop":
        return not failed_gates
    return all(gate.function == "drop" and not gate.is_on_quality for gate in failed_gates)


def _adjust_for_missing_lists(check: GateCheck, run: Run, observation: Observation) -> Observation:
    """Raise an untested reference that lacked many lists to what it would have been with the checked run's lists.

    Its missing lists scored 0, so any regression would pass against it.
    """
    estimate = check.get_estimate(run)
    if estimate is None or not math.isfinite(estimate.value_among_served):
        return observation
    served_in_reference = _get_served_proportion(run, check.get_model(run))
    served_now = _get_served_proportion(check.run, check.model)
    if not has_fallen(served_now, served_in_reference):
        return observation
    shortfall = max(check.direction * estimate.value_among_served - observation.value, 0)
    added_fraction = served_now.fraction - served_in_reference.fraction
    return replace(
        observation, value=observation.value + shortfall * added_fraction / (1 - served_in_reference.fraction)
    )


def _get_served_proportion(run: Run, model: str | None) -> Proportion:
    """Return the proportion of the users who got a list from `model`."""
    counters = run.quality_by_model.get(model, {})
    unserved_fraction = counters.get(QualityCounter.SHARE_WITHOUT_PREDICTIONS) or 0
    return Proportion(1 - unserved_fraction, counters.get(QualityCounter.USERS) or 0)
