"""Bound the reward that a policy may have where the log has no support, or where `clip` reduced its weights."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import LogCounter
from receval.off_policy.diagnostics import MIN_SUPPORT, SIGNIFICANT_Z_SCORE
from receval.off_policy.totals import PolicySupport
from receval.off_policy.uncertainty import extend_interval, remove_p_values
from receval.schema.rows import ComparisonRow, SegmentComparisonRow
from receval.schema.tables import ResultTables
from receval.stats.sums import ALL_USERS, TIE_TOLERANCE, Segment
from receval.stats.tables import apply_holm_correction


def extend_for_missing_support(
    tables: ResultTables, context: EstimationContext, support_by_segment: Mapping[Segment, Sequence[PolicySupport]]
) -> list[ComparisonRow]:
    """Extend each comparison's interval over all values that are consistent with the log.

    A segment with too little support loses its interval and its test. Return the comparisons that were statistically
    significant and whose interval now contains 0. They lose their test too.
    """
    confidence = context.settings.statistics.confidence
    overall_values = {(row.model, row.objective): row.value for row in tables.summary}
    overturned_rows = []
    for row in (*tables.comparisons, *tables.segment_comparisons):
        segment = Segment(row.segment, row.segment_value) if isinstance(row, SegmentComparisonRow) else ALL_USERS
        coverage = support_by_segment[segment][context.get_policy_index(row)]
        overall_value = overall_values[row.model, row.objective]
        if segment != ALL_USERS and min(coverage.support, coverage.listed_fraction) < MIN_SUPPORT:
            _remove_inference(row)
        elif coverage.support and overall_value:
            factors = _list_plausible_factors(context, row, coverage, overall_value)
            low_shift = (min(1, *factors) - 1) * row.value
            high_shift = (max(1, *factors) - 1) * row.value
            # The adjusted p-value is still that of the original interval.
            was_significant = row.p_adjusted < 1 - confidence
            extend_interval(row, low_shift, high_shift, confidence)
            if was_significant and high_shift - low_shift > TIE_TOLERANCE and row.low <= 0 <= row.high:
                overturned_rows.append(row)
    apply_holm_correction(tables.comparisons)
    apply_holm_correction(tables.segment_comparisons)
    for row in overturned_rows:
        remove_p_values(row)
    return overturned_rows


def _remove_inference(row: ComparisonRow) -> None:
    row.standard_error = math.nan
    row.low = math.nan
    row.high = math.nan
    remove_p_values(row)


def _list_plausible_factors(
    context: EstimationContext, row: ComparisonRow, coverage: PolicySupport, overall_value: float
) -> list[float]:
    """Return the factors by which the true value may differ from the estimate in `row`.

    Where weight is missing, ips assumes no reward and snips assumes the mean reward. Either may be right.
    """
    if context.estimator == "position":
        return [1 / coverage.support]
    totals = context.totals
    policy_index = context.get_policy_index(row)
    mean_weight, standard_error = totals.estimate_mean_weight(policy_index)
    unclipped_mean_weight = totals.policies[policy_index].supported_exposure / totals.row_count
    clipped_reward = sum(
        weight * totals.counters.get_total(LogCounter.CLIPPED_REWARD, policy_index, reward_index)
        for reward_index, weight in context.get_reward_weights(row).items()
    )
    # These two factors convert the estimate to that of unclipped ips, and of unclipped snips.
    ips_factor = mean_weight if context.estimator == "snips" else 1
    ips_factor += clipped_reward / totals.request_count / overall_value
    snips_factor = ips_factor / unclipped_mean_weight

    if context.estimator == "snips":
        factors = [snips_factor, coverage.listed_fraction]
        other_estimator_factor = ips_factor
    else:
        factors = [ips_factor, 1 / coverage.listed_fraction]
        other_estimator_factor = snips_factor
    if abs(unclipped_mean_weight - 1) > SIGNIFICANT_Z_SCORE * standard_error:
        factors.append(other_estimator_factor)
    return factors
