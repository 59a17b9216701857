"""Compare models on their comparable users, to distinguish better lists from a difference in who was served.

A user is comparable if the baseline has a usable list for them, and every model has a value of the metric.
"""

from __future__ import annotations

import math
from dataclasses import replace

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from receval.ranking.filters import is_model
from receval.ranking.rollouts import are_separate_populations
from receval.ranking.sums import SERVED_USERS, SHARED_USERS, build_indicator, list_partial_metrics, read_counter
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import ComparisonRow, SegmentComparisonRow, ServedComparisonRow
from receval.schema.tables import ResultTables
from receval.stats.keys import NamedSum, SumKey
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec
from receval.stats.summarize import summarize_rows
from receval.stats.sums import ALL_USERS, Segment, SufficientStatistics

# In a usable list, most items have an id, and most have a score or rank.
_HAS_USABLE_LIST = (
    f"list_length > 2 * greatest(0, {read_counter(QualityCounter.NULL_PREDICTED_ITEMS)}, "
    f"{read_counter(QualityCounter.UNORDERED_PREDICTIONS)})"
)
UNUSABLE_LISTS = NamedSum("unusable_lists")


def build_served_sums(spec: AggregationSpec) -> dict[SumKey, str]:
    """Return the sums that `compare_on_served_users` reads from the main aggregation."""
    if not spec.has_user_baseline:
        return {}
    is_unusable = f"evaluated and list_length > 0 and not {_HAS_USABLE_LIST}"
    return {UNUSABLE_LISTS: build_indicator(is_unusable), **_build_unpaired_sums(spec)}


def compare_on_served_users(
    rows: DataFrame, spec: AggregationSpec, statistics: SufficientStatistics, tables: ResultTables
) -> list[ServedComparisonRow]:
    """Repeat each comparison with the baseline in `tables` on the comparable users. One without any has no values.

    The result is empty if all users are comparable, if the models are arms of an experiment, or if the baseline is
    built in and so lacks lists by design.
    """
    if not spec.has_user_baseline or not _has_incomparable_users(spec, statistics):
        return []
    models = [model for model in spec.models if model not in spec.baselines]
    served_spec = replace(spec, metrics=spec.per_user_metrics, models=models, baselines=[])
    served_rows = _select_comparable_users(rows.where(F.col(Columns.MODEL).isin(models)), served_spec)
    summary = summarize_rows(served_rows, served_spec)
    served_by_key = {_get_key(row): row for row in (*summary.comparisons, *summary.segment_comparisons)}
    # An item-level metric has no user count, and no value on a subset of the users.
    return [
        _build_served_row(row, served_by_key.get(_get_key(row)))
        for row in (*tables.comparisons, *tables.segment_comparisons)
        if row.baseline == spec.baseline and row.users is not None
    ]


def _build_unpaired_sums(spec: AggregationSpec) -> dict[SumKey, str]:
    """Return the counts of users who are evaluated, or have a value, under only one of the model and the baseline."""
    conditions = {NamedSum("unpaired_users"): f"evaluated != {BASELINE_PREFIX}evaluated"}
    for metric in list_partial_metrics(spec):
        column = metric.presence_column
        key = NamedSum("unpaired_users", metric=metric.name)
        conditions[key] = f"isnull({column}) != isnull({BASELINE_PREFIX}{column})"
    return {key: build_indicator(condition) for key, condition in conditions.items()}


def _has_incomparable_users(spec: AggregationSpec, statistics: SufficientStatistics) -> bool:
    baseline_count = statistics.get_model_count(spec.baseline, SERVED_USERS)
    incomparable_count = statistics.get_model_count(spec.baseline, UNUSABLE_LISTS)
    for model in spec.candidates:
        served_count = statistics.get_model_count(model, SERVED_USERS)
        shared_count = statistics.get_model_count(model, SHARED_USERS)
        if are_separate_populations(shared_count, [served_count, baseline_count]):
            return False
        incomparable_count += served_count - shared_count
        incomparable_count += sum(statistics.get_model_count(model, key) for key in _build_unpaired_sums(spec))
    return incomparable_count > 0


def _select_comparable_users(rows: DataFrame, spec: AggregationSpec) -> DataFrame:
    all_models = Window.partitionBy(Columns.USER, Columns.OBJECTIVE)
    model_count = len(spec.models)
    is_usable = F.col(Columns.EVALUATED) & (~is_model(spec.baseline) | F.expr(_HAS_USABLE_LIST))
    columns = {"_is_comparable": F.count_if(is_usable).over(all_models) == model_count}
    for metric in spec.per_user_metrics:
        is_paired = F.count(metric.presence_column).over(all_models) == model_count
        columns |= {name: F.when(is_paired, F.col(name)) for name in (metric.column, *metric.term_columns)}
    return rows.repartition(Columns.USER).withColumns(columns).where(F.col("_is_comparable"))


def _get_segment(row: ComparisonRow) -> Segment:
    return Segment(row.segment, row.segment_value) if isinstance(row, SegmentComparisonRow) else ALL_USERS


def _get_key(row: ComparisonRow) -> tuple[str | None, str | None, str, Segment]:
    return row.model, row.objective, row.metric, _get_segment(row)


def _build_served_row(row: ComparisonRow, served_row: ComparisonRow | None) -> ServedComparisonRow:
    """Return the counterpart of `row` on the comparable users: `served_row`, or an undefined one without it."""
    segment = _get_segment(row)
    if served_row:
        segment_columns = {Columns.SEGMENT: segment.name, Columns.SEGMENT_VALUE: segment.value}
        return ServedComparisonRow.from_stored(served_row.to_dict() | segment_columns)
    return ServedComparisonRow(
        model=row.model,
        objective=row.objective,
        metric=row.metric,
        segment=segment.name,
        segment_value=segment.value,
        baseline=row.baseline,
        value=math.nan,
        baseline_value=math.nan,
        difference=math.nan,
        lift=math.nan,
        users=0,
    )
