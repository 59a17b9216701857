"""The evidence that every gate needs in order to pass, whatever its function and bound.

A gate passes only if it checked something, on enough of the data, against a healthy reference, and selection did not
bias it. `find_missing_evidence` decides the first two for every gate. The gate functions take their references from
`select_baseline_comparisons` and `replay.replay_history`, and correct for selection with the functions at the end.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import ndtri, stdtrit

from receval.gates.check import ACCEPT_ADVICE, GateCheck
from receval.gates.comparability import find_changed_settings
from receval.schema.metadata import MetricCoverage, OffPolicyMetadata
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import SCORE, ComparisonRow
from receval.schema.run import Run

# A missing prediction is the model's fault. A value may be undefined by nature, as `auc` is for a list without a hit.
DEFAULT_MIN_COVERAGE = {"pairs": 0.8, "lists": 0.8, "defined": 0.2}
COVERAGE_PHRASES = {
    "pairs": "of the ground truth ratings have a prediction",
    "lists": "of the users have a list",
    "defined": "of the users have a defined value",
}
# A proportion has fallen if it is below this fraction of the earlier one, by more than FALL_Z_SCORE standard errors.
MIN_RETAINED_COVERAGE = 0.9
FALL_Z_SCORE = 3.5
# The sample has collapsed if it has under this fraction of the users of a run with at least MIN_EARLIER_USER_COUNT.
MIN_RETAINED_USERS = 0.1
MIN_EARLIER_USER_COUNT = 100


class Proportion(NamedTuple):
    """A `fraction` that was observed among `user_count` users."""

    fraction: float
    user_count: float


def find_missing_evidence(check: GateCheck) -> str | None:
    """Return why `check` cannot pass, as a clause that follows the gated value, or None."""
    reason = _find_withheld_test(check) or _find_incomplete_score(check)
    if reason or check.gate.is_on_quality:
        return reason
    if reason := _find_low_coverage(check):
        return reason
    previous_run = _find_previous_run(check)
    if previous_run is None:
        return None
    return (
        _find_stale_log(check, previous_run)
        or _find_fallen_coverage(check, previous_run)
        or _find_collapsed_sample(check, previous_run)
    )


def _find_withheld_test(check: GateCheck) -> str | None:
    metadata = check.run.metadata
    models: list[str | None] = []
    if check.gate.function == "gain":
        models = [check.model, metadata.baseline]
    elif isinstance(metadata, OffPolicyMetadata) and not check.gate.is_on_quality:
        # Off-policy values are estimates that need the log's support. The values of ranking metrics are exact.
        models = [check.model]
    for model in models:
        if model in metadata.withheld:
            return f"but gets no verdict: {metadata.withheld[model]}"
    return None


def _find_incomplete_score(check: GateCheck) -> str | None:
    """Reject a score that lacks an objective if a low score passes, since that objective adds 0."""
    gate = check.gate
    metadata = check.run.metadata
    if gate.metric != SCORE or metadata.complete:
        return None
    is_upper_bound = gate.function is None and gate.operator in ("<", "<=")
    is_drop_in_error = gate.is_drop and check.direction < 0
    if is_upper_bound or is_drop_in_error:
        return f"but only without {' and '.join(metadata.empty_objectives)}, which had no ground truth."
    return None


def _find_low_coverage(check: GateCheck) -> str | None:
    """Check the gated model, and for `gain` also the baselines that are not built in."""
    run = check.run
    models = [check.model]
    if check.gate.function == "gain":
        baselines = [comparison.baseline for comparison in select_baseline_comparisons(check)]
        models += [baseline for baseline in baselines if baseline not in run.metadata.baselines]
    for model in dict.fromkeys(models):
        for coverage in check.select_coverage(run, model):
            min_coverage = _get_min_coverage(run, coverage)
            if coverage.fraction < min_coverage:
                suggested_minimum = math.floor(coverage.fraction * 100) / 100
                model_phrase = "" if model == check.model else f"for {model} "
                return (
                    f"but {model_phrase}only {_describe_coverage(coverage)}, and the metric skips the rest. A gate "
                    f"needs {min_coverage:.0%}. If that is as intended, set min_coverage = {suggested_minimum}."
                )
    return None


def _get_min_coverage(run: Run, coverage: MetricCoverage) -> float:
    configured_minimum = run.metadata.settings.get("min_coverage")
    return DEFAULT_MIN_COVERAGE[coverage.kind] if configured_minimum is None else float(configured_minimum)


def _find_previous_run(check: GateCheck) -> Run | None:
    """Return the job's latest run that is a valid reference and has the same settings."""
    # Undated runs may share an output without being a series, unless a drop gate says that they are one.
    if not (check.run.metadata.date or check.gate.is_drop):
        return None
    for run in reversed(check.history):
        if run.is_valid_reference and not find_changed_settings(check.run, run, check.gate.metric, check.objective):
            return run
    return None


def _find_stale_log(check: GateCheck, previous_run: Run) -> str | None:
    """Reject a test window at the end of the log that has not moved since an earlier date."""
    metadata = check.run.metadata
    split_settings = metadata.settings.get("split") or {}
    follows_log_end = split_settings.get("last") and not (split_settings["at"] or split_settings["until"])
    is_new_date = metadata.date and previous_run.label != metadata.date
    if not (follows_log_end and is_new_date and previous_run.metadata.splits):
        return None
    if previous_run.metadata.splits[-1].window != metadata.splits[-1].window:
        return None
    return (
        f"but on the same test window as {previous_run.label}, so the log is stale. To test on a fixed window, give "
        "the split `at` or `until`."
    )


def _find_fallen_coverage(check: GateCheck, previous_run: Run) -> str | None:
    previous_proportions = {
        (coverage.objective, coverage.segment, coverage.kind): Proportion(coverage.fraction, coverage.user_count)
        for coverage in check.select_coverage(previous_run, check.get_model(previous_run))
    }
    for coverage in check.select_coverage(check.run, check.model):
        previous = previous_proportions.get((coverage.objective, coverage.segment, coverage.kind))
        if previous and has_fallen(previous, Proportion(coverage.fraction, coverage.user_count)):
            return (
                f"but only {_describe_coverage(coverage)}, against {previous.fraction:.1%} ({previous_run.label}), and "
                f"the metric skips the rest. {ACCEPT_ADVICE}"
            )
    return None


def _find_collapsed_sample(check: GateCheck, previous_run: Run) -> str | None:
    user_count = check.get_user_count(check.run)
    previous_count = check.get_user_count(previous_run)
    if previous_count >= MIN_EARLIER_USER_COUNT and user_count < MIN_RETAINED_USERS * previous_count:
        return f"but on only {user_count:,} users, against {previous_count:,} ({previous_run.label}). {ACCEPT_ADVICE}"
    return None


def _describe_coverage(coverage: MetricCoverage) -> str:
    description = f"{coverage.fraction:.1%} {COVERAGE_PHRASES[coverage.kind]}"
    if coverage.segment:
        description += f" in {coverage.segment} = {coverage.segment_value}"
    return description


def has_fallen(before: Proportion, after: Proportion) -> bool:
    """Return whether a proportion fell by more than both MIN_RETAINED_COVERAGE and sampling error allow."""
    if not (before.user_count and after.user_count):
        return False
    total_count = before.user_count + after.user_count
    pooled_fraction = (before.fraction * before.user_count + after.fraction * after.user_count) / total_count
    variance = pooled_fraction * (1 - pooled_fraction) * (1 / before.user_count + 1 / after.user_count)
    is_significant = before.fraction - after.fraction > FALL_Z_SCORE * math.sqrt(variance)
    return is_significant and after.fraction < MIN_RETAINED_COVERAGE * before.fraction


def select_baseline_comparisons(check: GateCheck) -> list[ComparisonRow]:
    """Return the comparisons that a `gain` gate must hold in: with the named baseline, or else with each."""
    tables = check.run.tables
    return _select_gated_comparisons(check, tables.segment_comparisons if check.gate.segment else tables.comparisons)


def select_served_comparisons(check: GateCheck) -> list[ComparisonRow]:
    """Return the same comparisons on the comparable users, if those are not all users."""
    return _select_gated_comparisons(check, check.run.tables.served_comparisons)


def _select_gated_comparisons(check: GateCheck, table: Sequence[ComparisonRow]) -> list[ComparisonRow]:
    """Exclude a baseline without a single list, such as `repeat` under `exclude_seen`, which is no reference."""
    named_baseline = check.run.metadata.settings["baseline"]
    counters = check.run.quality_by_model
    return [
        comparison
        for comparison in check.select_rows(table, check.model)
        if named_baseline in (None, comparison.baseline)
        and counters.get(comparison.baseline, {}).get(QualityCounter.SHARE_WITHOUT_PREDICTIONS) != 1
    ]


def compute_worst_case_gain(check: GateCheck, comparison: ComparisonRow) -> float | None:
    """Return the worse endpoint of the improvement's confidence interval, with a Bonferroni correction for selection.

    The result is None if the comparison has no interval.
    """
    metadata = check.run.metadata
    endpoint = comparison.low if check.direction > 0 else comparison.high
    if not math.isfinite(endpoint):
        return None
    margin = abs(comparison.difference - endpoint)
    if metadata.candidate_count > 1:
        tail = (1 - metadata.confidence) / 2
        degrees_of_freedom = max((comparison.users or 0) - 1, 1)
        margin *= stdtrit(degrees_of_freedom, tail / metadata.candidate_count) / stdtrit(degrees_of_freedom, tail)
    return float(check.direction * comparison.difference - margin)


def compute_selection_margin(check: GateCheck) -> float:
    """Return how much better than its true value the best of several equal models can look. It is 0 without selection.

    With this margin the best one exceeds its true value with probability 1/2 at most, as a single model does.
    """
    estimate = check.get_estimate(check.run)
    if estimate is None or not math.isfinite(estimate.standard_error):
        return 0.0
    return float(abs(ndtri(0.5 / check.run.metadata.candidate_count)) * estimate.standard_error)
