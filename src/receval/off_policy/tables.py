"""Complete the result tables of an off-policy evaluation. Nothing here queries Spark."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import LogCounter
from receval.off_policy.diagnostics import diagnose_policy
from receval.off_policy.support import extend_for_missing_support
from receval.off_policy.totals import PolicySupport
from receval.off_policy.uncertainty import add_bias_estimation_error, build_sensitivity_table, merge_intervals
from receval.schema.rows import ComparisonRow, PositionRow
from receval.schema.tables import ResultTables
from receval.stats.sums import Segment
from receval.stats.tables import withhold_p_values

ASSUMED_BIAS_REASON = (
    "the estimate depends on an assumed position bias. Give `position_bias`, or shuffle a small fraction of the "
    "requests and name their flag as `randomised`."
)


def finalize_tables(
    tables_by_curve: Sequence[ResultTables],
    context: EstimationContext,
    support_by_segment: Mapping[Segment, Sequence[PolicySupport]],
) -> ResultTables:
    """Return the rows of the first of `tables_by_curve`, updated with the uncertainty beyond sampling error.

    `tables_by_curve` are the results of `stats` under each position bias curve, or one result if there is none. This
    adds the tables of positions, diagnostics and sensitivity, and removes the tests that the log does not support.
    """
    primary, *alternatives = tables_by_curve
    bias = context.bias
    # A user's requests are not served or skipped together, so the values among served users are omitted.
    tables = ResultTables(
        summary=primary.summary,
        segments=primary.segments,
        comparisons=primary.comparisons,
        segment_comparisons=primary.segment_comparisons,
    )
    for estimate in (*tables.summary, *tables.segments):
        estimate.value_among_served = math.nan
    if bias.log_variances is not None and context.spec.has_intervals:
        add_bias_estimation_error(tables, context, bias.log_variances)
    if alternatives:
        tables.sensitivity = build_sensitivity_table(dict(zip(bias.curves, tables_by_curve, strict=True)))
        merge_intervals(tables, alternatives)
    overturned_rows = extend_for_missing_support(tables, context, support_by_segment)

    tables.positions = _build_position_table(context)
    for policy_index, name in enumerate(context.settings.policies):
        diagnostics = diagnose_policy(context, policy_index, name)
        if not diagnostics.withheld:
            diagnostics.withheld = _explain_missing_test(name, tables, context, overturned_rows)
        tables.diagnostics.append(diagnostics)
    withhold_p_values(tables, get_withholding_reasons(tables))
    return tables


def get_withholding_reasons(tables: ResultTables) -> dict[str, str]:
    """Return the reason for each policy that has no hypothesis test."""
    return {str(row.model): row.withheld for row in tables.diagnostics if row.withheld}


def _explain_missing_test(
    policy_name: str, tables: ResultTables, context: EstimationContext, overturned_rows: list[ComparisonRow]
) -> str | None:
    """Explain why none of a policy's comparisons in the primary metric has a test, or return None."""
    if context.bias.origin == "assumed":
        return ASSUMED_BIAS_REASON
    rows = [row for row in tables.comparisons if row.model == policy_name]
    if context.spec.weights:
        rows = [row for row in rows if row.objective is None]
    has_test = any(not math.isnan(row.p_adjusted) for row in rows)
    is_overturned = any(row is overturned_row for row in rows for overturned_row in overturned_rows)
    if has_test or not is_overturned:
        return None
    clipping = ", or whose weight `clip` reduced" if context.settings.clip else ""
    return (
        f"the difference could come from the part of its lists that the log has no data on{clipping}. Show those "
        "items, at those positions, to more of the traffic."
    )


def _build_position_table(context: EstimationContext) -> list[PositionRow]:
    curve = context.bias.known_curve
    rows = []
    for reward_index, name in enumerate(context.rewards):
        reward_sums = context.totals.counters.get_by_position(LogCounter.REWARD_SUM, reward_index=reward_index)
        for position, impression_count in context.totals.impressions.items():
            row = PositionRow(
                objective=name,
                position=position,
                impressions=int(impression_count),
                reward=reward_sums.get(position, 0) / impression_count,
                position_bias=math.nan if curve is None else float(curve[position - context.first_position]),
            )
            rows.append(row)
    return rows
