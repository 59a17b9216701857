"""List the sums that the estimators read, which every aggregation must therefore compute."""

from __future__ import annotations

from receval.stats.keys import (
    EVALUATED_COUNT,
    MISMATCHED_PAIRS_COUNT,
    REPEATED_UNIT_COUNT,
    Outcome,
    OutcomeCount,
    PairedCount,
    Subset,
    SubsetSum,
    SumKey,
    UnitCount,
    list_products,
    list_terms,
)
from receval.stats.spec import AggregationSpec


def list_row_sums(spec: AggregationSpec) -> list[SumKey]:
    """Return the sums over rows, which do not depend on the sampling unit."""
    if spec.compares_ratings:
        return [EVALUATED_COUNT, MISMATCHED_PAIRS_COUNT]
    return [EVALUATED_COUNT]


def list_subset_sums(spec: AggregationSpec) -> list[SubsetSum]:
    """Return the sums over rows that give each metric's value among the users with a list."""
    keys: list[SumKey] = [term for metric in spec.per_user_metrics for term in list_terms(metric)]
    keys.append(EVALUATED_COUNT)
    return [SubsetSum(subset, key) for subset in list_subsets(spec) for key in keys]


def list_subsets(spec: AggregationSpec) -> list[Subset]:
    """Return the proper subsets of the rows that have sums of their own."""
    if spec.has_comparisons:
        return [Subset.SERVED, Subset.SERVED_BY_ALL]
    return [Subset.SERVED]


def list_unit_sums(spec: AggregationSpec) -> list[SumKey]:
    """Return the sums over sampling units that give each metric's value, variance and comparison."""
    keys: list[SumKey] = []
    for metric in spec.per_user_metrics:
        terms = list_terms(metric)
        keys += terms
        keys.append(UnitCount(metric.name))
        if spec.has_intervals:
            keys += list_products(terms, terms)
        if spec.has_intervals and spec.has_comparisons:
            keys += list_products(terms, list_terms(metric, is_baseline=True))
        if spec.has_comparisons:
            keys += [OutcomeCount(metric.name, outcome) for outcome in Outcome]
            keys.append(PairedCount(metric.name))
    return keys


def list_score_sums(spec: AggregationSpec) -> list[SumKey]:
    """Return the sums that combine a sampling unit's objectives, for the score's variance and comparison."""
    metric = spec.score_metric
    if metric is None or not spec.pairs_objectives:
        return []
    keys: list[SumKey] = [REPEATED_UNIT_COUNT]
    if spec.has_intervals:
        for is_baseline in list_baseline_flags(spec):
            for objective in list_paired_objectives(spec, is_baseline):
                keys += list_products(list_terms(metric), list_terms(metric, is_baseline, objective))
    if spec.has_comparisons:
        keys += [OutcomeCount(metric.name, outcome, is_score=True) for outcome in Outcome]
    return keys


def list_baseline_flags(spec: AggregationSpec) -> list[bool]:
    """Return the values of `is_baseline` that terms have: False for the model, and True if there is a baseline."""
    return [False, True] if spec.has_comparisons else [False]


def list_paired_objectives(spec: AggregationSpec, is_baseline: bool) -> list[str]:
    """Return the objectives whose terms are multiplied with those of other objectives.

    Within one model a product is symmetric, so each objective is paired only with earlier ones, and none with the last.
    """
    objectives = list(spec.weights)
    return objectives if is_baseline else objectives[:-1]
