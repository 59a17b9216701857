"""Measure how much of the data each metric was computed on, for the gates."""

from __future__ import annotations

from collections.abc import Iterator

from receval.metrics.definitions import MetricAtK
from receval.metrics.requirements import RATINGS
from receval.ranking.plan import RankingPlan
from receval.ranking.sums import RANKED_USERS, get_skipped_key, get_skipped_without_list_key
from receval.schema.metadata import CoverageKind, MetricCoverage
from receval.schema.quality_counters import QualityCounter
from receval.stats.keys import EVALUATED_COUNT, CounterSum
from receval.stats.spec import AggregationSpec
from receval.stats.sums import ALL_USERS, Group, Segment, SufficientStatistics


def measure_coverage(
    plan: RankingPlan, spec: AggregationSpec, statistics: SufficientStatistics
) -> list[MetricCoverage]:
    """Return the coverage of each metric that can skip users or pairs, over all users and in each gated segment."""
    segments = {ALL_USERS, *(Segment(gate.segment, gate.segment_value) for gate in plan.gates)}
    coverages: list[MetricCoverage] = []
    for group in statistics.groups:
        if group.segment in segments and statistics.get_sum(group, EVALUATED_COUNT):
            for metric in spec.metrics:
                coverages.extend(_measure_metric(plan, metric, statistics, group))
    return coverages


def _measure_metric(
    plan: RankingPlan, metric: MetricAtK, statistics: SufficientStatistics, group: Group
) -> Iterator[MetricCoverage]:
    ranked_count = statistics.get_sum(group, RANKED_USERS)
    unserved_count = statistics.get_sum(group, CounterSum(QualityCounter.USERS_WITHOUT_PREDICTIONS))
    drops_unserved = plan.settings.convention.no_predictions == "drop"
    user_count = ranked_count + unserved_count if drops_unserved else ranked_count
    is_partial = not (metric.metric.family.is_always_defined or metric.metric.is_item_level)
    reads_ratings = RATINGS in metric.metric.requirements

    # For each kind of coverage, the number that the metric skips and the total.
    counts: dict[CoverageKind, tuple[float, float]] = {}
    if reads_ratings:
        user_count = statistics.get_sum(group, EVALUATED_COUNT)
        unpredicted_count = statistics.get_sum(group, CounterSum(QualityCounter.PAIRS_WITHOUT_PREDICTION))
        counts["pairs"] = (unpredicted_count, statistics.get_sum(group, CounterSum(QualityCounter.RATED_PAIRS)))
    elif drops_unserved or metric.metric.is_item_level:
        counts["lists"] = (unserved_count, user_count)
    elif is_partial:
        counts["lists"] = (statistics.get_sum(group, get_skipped_without_list_key(metric)), user_count)
    if is_partial:
        eligible_count = user_count if reads_ratings else ranked_count
        counts["defined"] = (statistics.get_sum(group, get_skipped_key(metric)), eligible_count)

    for kind, (skipped_count, total_count) in counts.items():
        if total_count:
            yield MetricCoverage(
                model=group.model,
                objective=group.objective,
                metric=metric.name,
                segment=group.segment.name,
                segment_value=group.segment.value,
                kind=kind,
                fraction=1 - skipped_count / total_count,
                user_count=int(user_count),
            )
