"""Assemble each model's data quality counters for the run's record."""

from __future__ import annotations

from collections import defaultdict

from receval.ranking.catalog_misses import count_catalog_misses
from receval.ranking.checks.runner import DataCheckResult
from receval.ranking.pipeline import RankingPipeline
from receval.ranking.sums import EVALUATED_TRUTH_ITEMS, RANKED_USERS, get_undefined_key, list_partial_metrics
from receval.schema.quality_counters import DENOMINATOR_COUNTERS, GATEABLE_COUNTERS, UNDEFINED_PREFIX, QualityCounter
from receval.stats.keys import EVALUATED_COUNT, MISMATCHED_PAIRS_COUNT, CounterSum, SumKey
from receval.stats.spec import AggregationSpec
from receval.stats.sums import SufficientStatistics


def collect_model_counters(
    pipeline: RankingPipeline, spec: AggregationSpec, statistics: SufficientStatistics, check_result: DataCheckResult
) -> list[dict[str, float | None]]:
    """Return the counters of each of `spec.models`. A counter that the run does not compute is absent."""
    catalog_counts = count_catalog_misses(pipeline)
    excluded_counts = _count_excluded_rows(pipeline)
    sum_keys = _get_sum_keys(pipeline, spec)
    counters_by_model = []
    for model in spec.models:
        counters: dict[str, float | None] = {**catalog_counts.get(model, {}), **excluded_counts}
        counters |= {counter: statistics.get_model_count(model, key) for counter, key in sum_keys.items()}
        counters[QualityCounter.SHARE_WITHOUT_PREDICTIONS] = _compute_unserved_fraction(pipeline, statistics, model)
        counters[QualityCounter.NO_ITEM_IN_COMMON] = int(model in check_result.models_without_shared_items)
        counters_by_model.append({str(counter): count for counter, count in counters.items()})
    return counters_by_model


def _count_excluded_rows(pipeline: RankingPipeline) -> dict[str, int]:
    """Count the rows that the inputs excluded before the main pass, over all folds."""
    counts: dict[str, int] = defaultdict(int)
    for fold in pipeline.folds:
        for table in fold.inputs.all_inputs:
            for counter, rows in table.excluded_rows.items():
                counts[counter] += rows.count()
    return counts


def _get_sum_keys(pipeline: RankingPipeline, spec: AggregationSpec) -> dict[str, SumKey]:
    """Return the key of each counter that is a sum of the main aggregation."""
    case_counters = pipeline.case_counters
    keys: dict[str, SumKey] = {
        counter: CounterSum(counter)
        for counter in (*GATEABLE_COUNTERS, *DENOMINATOR_COUNTERS)
        if counter in case_counters
    }
    for metric in list_partial_metrics(spec):
        keys[UNDEFINED_PREFIX + metric.name] = get_undefined_key(metric)
    if spec.compares_ratings:
        keys[QualityCounter.USERS_WITH_OTHER_PAIRS] = MISMATCHED_PAIRS_COUNT
    keys[QualityCounter.USERS] = EVALUATED_COUNT
    keys[QualityCounter.TRUTH_ITEMS] = EVALUATED_TRUTH_ITEMS
    return keys


def _compute_unserved_fraction(
    pipeline: RankingPipeline, statistics: SufficientStatistics, model: str | None
) -> float | None:
    """Return the fraction of the users with ground truth who have no list, whether or not those are evaluated."""
    unserved_count = statistics.get_model_count(model, CounterSum(QualityCounter.USERS_WITHOUT_PREDICTIONS))
    user_count = statistics.get_model_count(model, RANKED_USERS)
    if pipeline.settings.convention.no_predictions == "drop":
        user_count += unserved_count
    return unserved_count / user_count if user_count else None
