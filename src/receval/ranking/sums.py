"""The sums that a ranking run adds to the main aggregation, each as a typed key with its SQL."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from receval.metrics.definitions import MetricAtK
from receval.metrics.requirements import RATINGS
from receval.ranking.filters import get_ranked_condition
from receval.ranking.plan import RankingPlan
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter
from receval.stats.keys import CounterSum, NamedSum, SumKey
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec

# A "user" in these keys is a per-user row, so with objectives it is a user-objective pair.
RANKED_USERS = NamedSum("ranked_users")
SERVED_USERS = NamedSum("served_users")
# Users with a list from both the model and the baseline.
SHARED_USERS = NamedSum("shared_users")
MULTI_ITEM_LISTS = NamedSum("multi_item_lists")
MULTI_ITEM_TRUTH_USERS = NamedSum("multi_item_truth_users")
USERS_WITH_HISTORY = NamedSum("users_with_history")
HITS = NamedSum("hits")
EVALUATED_TRUTH_ITEMS = NamedSum("evaluated_truth_items")
ALL_TRUTH_ITEMS = NamedSum("all_truth_items")
UNSEEN_TRUTH_ITEMS = NamedSum("unseen_truth_items")
TRUTH_ROWS = NamedSum("truth_rows")
SQUARED_TRUTH_ROWS = NamedSum("squared_truth_rows")


def read_counter(counter: str) -> str:
    """Return SQL for a per-user row's value of `counter`, which is null in place of 0."""
    return f"try_element_at(quality, '{counter}')"


# A user's relevant items, and the rows that repeat an item.
TRUTH_ROWS_SQL = f"if(evaluated, truth_size + coalesce({read_counter(QualityCounter.REPEATED_TRUTH)}, 0L), 0L)"


def build_indicator(condition: str) -> str:
    """Return SQL whose sum is the number of rows that meet `condition`."""
    return f"if({condition}, 1, 0)"


def get_undefined_key(metric: MetricAtK) -> SumKey:
    """Return the key of the users with relevant items and no value of `metric`, which the record stores."""
    return NamedSum("undefined_users", metric=metric.name)


def get_skipped_key(metric: MetricAtK) -> SumKey:
    """Return the key of the users to whom `metric` applies, with or without relevant items, and who have no value."""
    return NamedSum("skipped_users", metric=metric.name)


def get_skipped_without_list_key(metric: MetricAtK) -> SumKey:
    """Return the key of the skipped users who have no list."""
    return NamedSum("skipped_users_without_list", metric=metric.name)


def list_partial_metrics(spec: AggregationSpec) -> list[MetricAtK]:
    """Return the per-user metrics that can be undefined for an evaluated user."""
    return [metric for metric in spec.per_user_metrics if not metric.metric.family.is_always_defined]


def build_counter_sums(counters: Iterable[str]) -> dict[SumKey, str]:
    """Return the sum of each of `counters`."""
    return {CounterSum(counter): read_counter(counter) for counter in counters}


def build_check_sums(columns: Collection[str], counters: Iterable[str], spec: AggregationSpec) -> dict[SumKey, str]:
    """Return the sums that the data checks read, for per-user rows with `columns` and `counters`."""
    sums: dict[SumKey, str] = {
        SERVED_USERS: build_indicator("evaluated and list_length > 0"),
        MULTI_ITEM_LISTS: build_indicator("evaluated and list_length > 1"),
        HITS: "if(evaluated, truth_found, 0)",
        TRUTH_ROWS: TRUTH_ROWS_SQL,
        SQUARED_TRUTH_ROWS: f"pow({TRUTH_ROWS_SQL}, 2)",
    }
    if spec.has_comparisons:
        sums[SHARED_USERS] = build_indicator(f"evaluated and list_length > 0 and {BASELINE_PREFIX}list_length > 0")
    if spec.segments:
        sums[MULTI_ITEM_TRUTH_USERS] = build_indicator("evaluated and truth_size > 1")
    if Columns.HISTORY_SIZE in columns:
        sums[USERS_WITH_HISTORY] = build_indicator("history_size > 0")
        sums[UNSEEN_TRUTH_ITEMS] = Columns.NEW_TRUTH
        sums[ALL_TRUTH_ITEMS] = Columns.TRUTH_SIZE
    return sums | build_counter_sums(counters)


def build_coverage_sums(plan: RankingPlan, spec: AggregationSpec) -> dict[SumKey, str]:
    """Return the sums, beside the counters, that tell how many users and items each metric was computed on."""
    is_ranked = get_ranked_condition(plan.settings.convention.empty_truth)
    sums: dict[SumKey, str] = {
        RANKED_USERS: build_indicator(is_ranked),
        EVALUATED_TRUTH_ITEMS: "if(evaluated, truth_size, 0)",
    }
    for metric in list_partial_metrics(spec):
        is_eligible = Columns.EVALUATED if RATINGS in metric.metric.requirements else is_ranked
        populations = {
            get_undefined_key(metric): "evaluated and truth_size > 0",
            get_skipped_key(metric): is_eligible,
            get_skipped_without_list_key(metric): f"{is_eligible} and list_length = 0",
        }
        for key, condition in populations.items():
            sums[key] = build_indicator(f"{condition} and {metric.presence_column} is null")
    return sums
