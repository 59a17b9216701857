"""Build a run's result tables from its sufficient statistics."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from receval.schema.json_values import replace_non_finite
from receval.schema.metadata import MetricMetadata, ScoreContribution, SummaryMetadata
from receval.schema.rows import SCORE, AmongServedRow, ComparisonRow, SegmentComparisonRow, SegmentRow, SummaryRow
from receval.schema.tables import ResultTables
from receval.stats.estimands import Estimand
from receval.stats.estimators import Estimator
from receval.stats.inference import adjust_p_values
from receval.stats.keys import EVALUATED_COUNT, SumKey, UnitCount
from receval.stats.ratios import compute_contribution_factor
from receval.stats.replicates import Replicates
from receval.stats.spec import AggregationSpec
from receval.stats.sums import ALL_USERS, Group, Segment, SufficientStatistics

# The values of the item-level metrics, by group and metric column.
ItemValues = Mapping[Group, Mapping[str, float | None]]


def build_tables(
    spec: AggregationSpec,
    statistics: SufficientStatistics,
    *,
    item_values: ItemValues | None = None,
    min_segment_size: int = 0,
    bootstrap: Replicates | None = None,
    swaps: Mapping[str | None, Replicates] | None = None,
) -> ResultTables:
    """Build the tables `summary`, `segments`, `comparisons`, `segment_comparisons` and `among_served`.

    Args:
        spec: What is estimated.
        statistics: The sums of the per-user rows.
        item_values: The values of the item-level metrics of `spec`.
        min_segment_size: A segment with fewer sampling units is marked as `small`.
        bootstrap: The bootstrap replicates, if intervals are to come from them.
        swaps: The replicates of the randomization test by reference model, if p-values are to come from them.

    Returns:
        The tables. Each table of comparisons is one family for Holm's correction.
    """
    builders = []
    for reference, reference_statistics in {spec.baseline: statistics, **statistics.by_reference}.items():
        reference_spec = replace(spec, baseline=reference)
        estimator = Estimator(reference_spec, reference_statistics, bootstrap, swaps[reference] if swaps else None)
        builders.append(
            _TableBuilder(reference_spec, reference_statistics, estimator, item_values or {}, min_segment_size)
        )

    tables = ResultTables(summary=builders[0].build_summary(), segments=builders[0].build_segments())
    has_unserved_users = any(not math.isnan(row.value_among_served) for row in tables.summary)
    if spec.has_comparisons and has_unserved_users:
        tables.among_served = builders[0].build_among_served()
    for builder in builders:
        tables.comparisons += builder.build_comparisons()
        tables.segment_comparisons += builder.build_segment_comparisons()
    apply_holm_correction(tables.comparisons)
    apply_holm_correction(tables.segment_comparisons)
    return tables


class _TableBuilder:
    """Builds the rows that belong to one baseline, ordered by segment, then model, then estimand."""

    def __init__(
        self,
        spec: AggregationSpec,
        statistics: SufficientStatistics,
        estimator: Estimator,
        item_values: ItemValues,
        min_segment_size: int,
    ) -> None:
        self._spec = spec
        self._statistics = statistics
        self._estimator = estimator
        self._item_values = item_values
        self._min_segment_size = min_segment_size
        self._objectives = list_objectives(statistics, spec)
        segments = {group.segment for group in statistics.groups} - {ALL_USERS}
        self._segments = sorted(segments, key=lambda segment: get_segment_sort_key(segment, spec))

    def build_summary(self) -> list[SummaryRow]:
        cells = self._list_cells([ALL_USERS], self._spec.models)
        return [self._estimate(estimand, model) for estimand, model in cells]

    def build_among_served(self) -> list[AmongServedRow]:
        return [
            self._estimator.estimate_among_served(estimand, model)
            for estimand, model in self._list_cells([ALL_USERS], self._spec.models)
            if not estimand.metric.metric.is_item_level
        ]

    def build_segments(self) -> list[SegmentRow]:
        return [
            SegmentRow(
                **self._estimate(estimand, model).to_dict(),
                segment=estimand.segment.name,
                segment_value=estimand.segment.value,
                small=self._is_small(estimand, model),
            )
            for estimand, model in self._list_cells(self._segments, self._spec.models)
        ]

    def build_comparisons(self) -> list[ComparisonRow]:
        cells = self._list_cells([ALL_USERS], self._spec.candidates)
        return [self._compare(estimand, model) for estimand, model in cells]

    def build_segment_comparisons(self) -> list[SegmentComparisonRow]:
        return [
            SegmentComparisonRow(
                **self._compare(estimand, model).to_dict(),
                segment=estimand.segment.name,
                segment_value=estimand.segment.value,
                contribution=self._compute_difference_contribution(estimand, model),
                small=self._is_small(estimand, model),
            )
            for estimand, model in self._list_cells(self._segments, self._spec.candidates)
        ]

    def _list_cells(
        self, segments: Sequence[Segment], models: Sequence[str | None]
    ) -> list[tuple[Estimand, str | None]]:
        """Return the estimand and the model of each row of a table."""
        cells = []
        for segment in segments:
            estimands = self._list_estimands(segment)
            cells += [(estimand, model) for model in models for estimand in estimands]
        return cells

    def _list_estimands(self, segment: Segment) -> list[Estimand]:
        spec = self._spec
        estimands = []
        if spec.score_metric and spec.weights:
            weights: dict[str | None, float] = {
                objective: weight for objective, weight in spec.weights.items() if objective in self._objectives
            }
            estimands.append(Estimand(spec.score_metric, weights, segment, is_score=True))
        for objective in self._objectives:
            if any(Group(model, objective, segment) in self._statistics.groups for model in spec.models):
                estimands += [Estimand(metric, {objective: 1.0}, segment) for metric in spec.metrics]
        return estimands

    def _estimate(self, estimand: Estimand, model: str | None) -> SummaryRow:
        if not estimand.metric.metric.is_item_level:
            return self._estimator.estimate(estimand, model)
        (group,) = estimand.list_groups(model)
        value = self._item_values.get(group, {}).get(estimand.metric.column)
        return SummaryRow(
            model=model,
            objective=estimand.objective,
            metric=estimand.name,
            value=math.nan if value is None else value,
            users=int(self._statistics.get_sum(group, EVALUATED_COUNT)),
        )

    def _compare(self, estimand: Estimand, model: str | None) -> ComparisonRow:
        if not estimand.metric.metric.is_item_level:
            return self._estimator.compare(estimand, model)
        value = self._estimate(estimand, model).value
        baseline_value = self._estimate(estimand, self._spec.baseline).value
        return ComparisonRow(
            model=model,
            objective=estimand.objective,
            metric=estimand.name,
            baseline=self._spec.baseline,
            value=value,
            baseline_value=baseline_value,
            difference=value - baseline_value,
            lift=(value - baseline_value) / baseline_value if baseline_value else math.nan,
        )

    def _compute_difference_contribution(self, estimand: Estimand, model: str | None) -> float:
        if estimand.metric.metric.is_item_level:
            return math.nan
        baseline_contribution = self._estimator.compute_contribution(estimand, self._spec.baseline)
        return self._estimator.compute_contribution(estimand, model) - baseline_contribution

    def _is_small(self, estimand: Estimand, model: str | None) -> bool:
        metric = estimand.metric
        count_key: SumKey = EVALUATED_COUNT if metric.metric.is_item_level else UnitCount(metric.name)
        counts = [self._statistics.get_sum(group, count_key) for group in estimand.list_groups(model)]
        return min(counts, default=0) < self._min_segment_size


def list_objectives(statistics: SufficientStatistics, spec: AggregationSpec) -> list[str | None]:
    """Return the objectives that have ground truth: those of `spec.weights` in their order, then the rest by name."""
    objectives = {group.objective for group in statistics.groups if statistics.get_sum(group, EVALUATED_COUNT)}
    weighted_objectives = [objective for objective in spec.weights if objective in objectives]
    return [*weighted_objectives, *sorted(objectives - set(spec.weights), key=str)]


def get_segment_sort_key(segment: Segment, spec: AggregationSpec) -> tuple[int, bool, float, str]:
    """Order segments by column, with numeric buckets in numeric order and placeholders such as (unknown) last."""
    value = str(segment.value)
    column_index = spec.segments.index(str(segment.name))
    is_placeholder = value.startswith("(")
    leading_number = re.match(r"\d+", value)
    return column_index, is_placeholder, int(leading_number[0]) if leading_number else math.inf, value


def apply_holm_correction(family: Sequence[ComparisonRow]) -> None:
    """Set `p_adjusted` in each comparison of `family`."""
    adjusted_p_values = adjust_p_values([row.p_value for row in family])
    for row, p_adjusted in zip(family, adjusted_p_values, strict=True):
        row.p_adjusted = p_adjusted


def withhold_p_values(tables: ResultTables, models: Collection[str | None]) -> None:
    """Remove the p-values of every comparison that involves one of `models`."""
    comparisons = [
        *tables.comparisons,
        *tables.segment_comparisons,
        *tables.served_comparisons,
        *tables.item_segment_comparisons,
    ]
    for row in comparisons:
        if row.model in models or row.baseline in models:
            row.p_value = math.nan
            row.p_adjusted = math.nan


def describe_contents(spec: AggregationSpec, statistics: SufficientStatistics, tables: ResultTables) -> SummaryMetadata:
    """Return the part of a run's metadata that describes its `tables`."""
    objectives = list_objectives(statistics, spec)
    score_metric = spec.score_metric if spec.has_score else None
    metrics = [
        MetricMetadata(
            name=metric.name,
            better=metric.metric.better,
            family=metric.metric.family.name,
            definition=metric.metric.doc,
        )
        for metric in spec.metrics
    ]
    return SummaryMetadata(
        models=spec.models,
        baseline=spec.baseline if spec.has_comparisons else None,
        baselines=spec.baselines,
        objectives=objectives,
        weights=spec.weights or None,
        score_metric=score_metric.name if score_metric else None,
        primary_metric=spec.primary_metric.name if spec.primary_metric else SCORE,
        metrics=metrics,
        contribution=_describe_score_contribution(spec, statistics, objectives),
        tables=tables.non_empty_names,
    )


def _describe_score_contribution(
    spec: AggregationSpec, statistics: SufficientStatistics, objectives: Sequence[str | None]
) -> ScoreContribution | None:
    metric = spec.score_metric
    if metric is None or not spec.weights:
        return None
    factors: list[tuple[str | None, str | None, float | None]] = []
    for model in spec.models:
        for objective, weight in spec.weights.items():
            if objective in objectives:
                factor = compute_contribution_factor(metric, statistics.get_term_sums(Group(model, objective), metric))
                factors.append((model, objective, replace_non_finite(weight * factor)))
    return ScoreContribution(column=metric.presence_column, is_weighted=spec.has_user_weights, factors=factors)
