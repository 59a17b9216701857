"""Find the best of several models, and those that are not significantly different from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from receval.metrics.definitions import MetricAtK
from receval.schema.metadata import BestModel
from receval.schema.rows import SCORE, ComparisonRow
from receval.schema.tables import ResultTables
from receval.stats.spec import AggregationSpec
from receval.stats.summarize import summarize_rows


def has_many_models(spec: AggregationSpec) -> bool:
    """Return whether `spec` tests more than two models, so that the best one may need comparisons of its own."""
    return spec.has_comparisons and spec.has_intervals and len(spec.models) > 2


def find_best_models(rows: DataFrame, spec: AggregationSpec, tables: ResultTables) -> list[BestModel]:
    """Return the best model in the score, or else the best in the primary metric for each objective.

    `rows` are aggregated again only if `tables` do not compare the best model with every other.
    """
    metric = spec.primary_metric or spec.score_metric
    assert metric
    if not has_many_models(spec) or metric.metric.is_item_level or metric.metric.better == "neither":
        return []
    metric_name = metric.name if spec.primary_metric else SCORE
    estimates = [row for row in tables.summary if row.metric == metric_name and math.isfinite(row.value)]
    significance_level = 1 - spec.statistics.confidence
    comparisons_by_baseline: dict[str, list[ComparisonRow]] = {}
    best_models = []
    for objective in dict.fromkeys(row.objective for row in estimates):
        ranking = [row for row in estimates if row.objective == objective]
        ranking.sort(key=lambda row: row.value, reverse=metric.metric.better == "higher")
        best, *others = (str(row.model) for row in ranking)
        p_values = _get_p_values(tables.comparisons, best, metric_name, objective)
        if any(model not in p_values for model in others):
            if best not in comparisons_by_baseline:
                comparisons_by_baseline[best] = _compare_with_model(rows, spec, metric, best)
            p_values = _get_p_values(comparisons_by_baseline[best], best, metric_name, objective) | p_values
        # A comparison without a test has a NaN p-value, which is not significant.
        not_different = [model for model in others if not p_values[model] < significance_level]
        best_models.append(BestModel(objective=objective, best=best, alike=not_different))
    return best_models


def _compare_with_model(rows: DataFrame, spec: AggregationSpec, metric: MetricAtK, model: str) -> list[ComparisonRow]:
    comparison_spec = replace(spec, metrics=[metric], baseline=model, baselines=[], segments=[])
    if spec.primary_metric:
        comparison_spec = replace(comparison_spec, score_metric=None, weights={})
    return summarize_rows(rows, comparison_spec).comparisons


def _get_p_values(
    comparisons: Sequence[ComparisonRow], model: str, metric: str, objective: str | None
) -> dict[str | None, float]:
    """Return the adjusted p-value of each comparison that involves `model`, by the other model's name."""
    p_values = {}
    for row in comparisons:
        if row.metric != metric or row.objective != objective:
            continue
        if row.model == model:
            p_values[row.baseline] = row.p_adjusted
        elif row.baseline == model:
            p_values[row.model] = row.p_adjusted
    return p_values
