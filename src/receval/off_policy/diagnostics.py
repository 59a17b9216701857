"""Decide from a policy's importance weights whether the log supports a hypothesis test for it."""

from __future__ import annotations

from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import LogCounter
from receval.schema.rows import DiagnosticsRow

MIN_EFFECTIVE_SAMPLE_SIZE = 100
MIN_SUPPORT = 0.9
# A deviation of more than this many standard errors is statistically significant.
SIGNIFICANT_Z_SCORE = 3
# The mean weight may deviate from 1 by up to the first, and by up to the second if the deviation is significant.
MAX_MEAN_WEIGHT_DEVIATION = 0.2
MAX_SIGNIFICANT_MEAN_WEIGHT_DEVIATION = 0.05


def diagnose_policy(context: EstimationContext, policy_index: int, name: str) -> DiagnosticsRow:
    """Return the diagnostics of a policy, with the reason if its weights rule out a hypothesis test."""
    totals = context.totals
    weight_sum = totals.policies[policy_index].weight
    squared_weight_sum = totals.counters.get_total(LogCounter.SQUARED_WEIGHT_SUM, policy_index)
    mean_weight, standard_error = totals.estimate_mean_weight(policy_index)
    support, listed_fraction = totals.get_support(policy_index)
    row = DiagnosticsRow(
        model=name,
        effective_sample_size=weight_sum**2 / squared_weight_sum if squared_weight_sum else 0.0,
        mean_weight=mean_weight,
        max_weight=totals.counters.get_total(LogCounter.MAX_WEIGHT, policy_index),
        support=min(1.0, support),
        withheld=None,
    )
    uses_propensities = context.estimator != "position"
    row.withheld = _find_withholding_reason(row, standard_error, 1 - listed_fraction, uses_propensities)
    return row


def _find_withholding_reason(
    row: DiagnosticsRow, mean_weight_error: float, unlisted_fraction: float, uses_propensities: bool
) -> str | None:
    """Return the most specific reason for not testing the policy of `row`, or None."""
    margin = SIGNIFICANT_Z_SCORE * mean_weight_error
    if unlisted_fraction > 1 - MIN_SUPPORT:
        return f"it has no list for {unlisted_fraction:.0%} of the requests. Give it one for each, or exclude those."
    if not uses_propensities and row.support < MIN_SUPPORT:
        return (
            f"only {row.support:.0%} of what it would show was shown in the same request, and the log has no data on "
            "the reward of the rest. Show its items to a small fraction of the traffic."
        )
    if uses_propensities and row.support < min(MIN_SUPPORT, 1 - margin):
        return (
            f"its importance weights average {row.mean_weight:.2f} where they should average 1: the logging policy "
            "rarely shows much of what it would, or the propensities are wrong. Give every item some probability at "
            'every position, and log that probability. For a log of one fixed order, use estimator = "position".'
        )
    if row.effective_sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        return (
            f"its effective sample size is only {row.effective_sample_size:.0f}, and a hypothesis test needs "
            f"{MIN_EFFECTIVE_SAMPLE_SIZE}. Use a longer period, or randomize more of the traffic."
        )
    max_deviation = min(MAX_MEAN_WEIGHT_DEVIATION, max(MAX_SIGNIFICANT_MEAN_WEIGHT_DEVIATION, margin))
    if uses_propensities and (row.support < MIN_SUPPORT or abs(row.mean_weight - 1) > max_deviation):
        return (
            f"its importance weights average {row.mean_weight:.2f} where they should average 1. Use a longer period, "
            "log each item's propensity at its position as it is served, and check the policy's probabilities and "
            "`clip`."
        )
    return None
