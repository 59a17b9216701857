"""Estimate metrics and compare models, from sums over sampling units."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from receval.metrics.requirements import RATINGS
from receval.schema.rows import AmongServedRow, ComparisonRow, SummaryRow
from receval.stats.estimands import Estimand
from receval.stats.inference import Sample, align_interval, compute_randomization_p_value, invert_percentile_interval
from receval.stats.keys import (
    EVALUATED_COUNT,
    MISMATCHED_PAIRS_COUNT,
    Outcome,
    Subset,
    SubsetSum,
    SumKey,
    UnitCount,
    list_terms,
)
from receval.stats.moments import Moments
from receval.stats.ratios import compute_contribution_factor, compute_value
from receval.stats.replicates import Replicates
from receval.stats.spec import AggregationSpec
from receval.stats.sums import ALL_USERS, TIE_TOLERANCE, Group, SufficientStatistics

Floats = NDArray[np.float64]


class Estimator:
    """Builds result rows for per-user metrics and the score.

    Args:
        spec: What is estimated, and by which methods.
        statistics: The sums of the per-user rows, paired with `spec.baseline`.
        bootstrap: The bootstrap replicates, if intervals are to come from them.
        swaps: The replicates of the randomization test, if p-values are to come from them.
    """

    def __init__(
        self,
        spec: AggregationSpec,
        statistics: SufficientStatistics,
        bootstrap: Replicates | None = None,
        swaps: Replicates | None = None,
    ) -> None:
        self._spec = spec
        self._statistics = statistics
        self._bootstrap = bootstrap
        self._swaps = swaps
        self._moments = Moments(statistics, spec.baseline)

    def estimate(self, estimand: Estimand, model: str | None) -> SummaryRow:
        """Return the point estimate of `estimand` for `model`, with its confidence interval."""
        moments = self._moments
        row = SummaryRow(
            model=model,
            objective=estimand.objective,
            metric=estimand.name,
            value=moments.compute_value(estimand, model),
        )
        if self._spec.pairs_objectives or not estimand.is_score:
            row.users = int(moments.count_units(estimand, model))
        if self._has_unserved_users(estimand, model):
            row.value_among_served = self._compute_subset_value(estimand, model, Subset.SERVED)
        if math.isnan(row.value) or not self._spec.has_intervals:
            return row

        sample = Sample(
            components=[moments.build_component(part, model) for part in estimand.split_by_objective()],
            value=row.value,
            variance=moments.compute_variance(estimand, model),
            degrees_of_freedom=moments.count_units(estimand, model) - 1,
        )
        replicates = self._compute_bootstrap_values(estimand, model) if self._uses_bootstrap(sample) else None
        self._set_interval(row, sample, replicates)
        return row

    def estimate_among_served(self, estimand: Estimand, model: str | None) -> AmongServedRow:
        """Return the value on the users whom every model gave a list. `users` counts rows, so the score has none."""
        row_count_key = SubsetSum(Subset.SERVED_BY_ALL, EVALUATED_COUNT)
        return AmongServedRow(
            model=model,
            objective=estimand.objective,
            metric=estimand.name,
            value=self._compute_subset_value(estimand, model, Subset.SERVED_BY_ALL),
            users=None if estimand.is_score else int(self._moments.sum_over_objectives(estimand, model, row_count_key)),
        )

    def compare(self, estimand: Estimand, model: str | None) -> ComparisonRow:
        """Return the difference of `model` from the baseline, with its confidence interval and unadjusted p-value."""
        moments = self._moments
        baseline = self._spec.baseline
        value = moments.compute_value(estimand, model)
        baseline_value = moments.compute_value(estimand, baseline)
        difference = value - baseline_value
        if abs(difference) <= TIE_TOLERANCE * abs(baseline_value):
            difference = 0.0
        paired_count = moments.count_paired_units(estimand, model)
        unit_count = moments.count_units(estimand, model) + moments.count_units(estimand, baseline) - paired_count
        tied_count = moments.count_outcome(estimand, model, Outcome.TIED)
        row = ComparisonRow(
            model=model,
            objective=estimand.objective,
            metric=estimand.name,
            baseline=baseline,
            value=value,
            baseline_value=baseline_value,
            difference=difference,
            lift=difference / abs(baseline_value) if baseline_value else math.nan,
            users=int(unit_count),
            won=moments.count_outcome(estimand, model, Outcome.WON),
            tied=tied_count,
            lost=moments.count_outcome(estimand, model, Outcome.LOST),
        )
        if math.isnan(difference) or not self._spec.has_intervals or self._has_mismatched_pairs(estimand, model):
            return row

        sample = self._build_difference_sample(estimand, model, difference)
        replicates = None
        if self._uses_bootstrap(sample):
            baseline_replicates = self._compute_bootstrap_values(estimand, baseline)
            replicates = self._compute_bootstrap_values(estimand, model) - baseline_replicates
        if self._swaps:
            null_differences = self._compute_null_differences(estimand, model)
            is_paired = paired_count == unit_count
            row.p_value = compute_randomization_p_value(difference, null_differences, is_symmetric=is_paired)
        else:
            differing_counts = [unit_count - tied_count, *(part.differing_count for part in sample.components)]
            row.p_value = sample.compute_p_value(min(unit_count, max(differing_counts)))
            if replicates is not None:
                row.p_value = max(row.p_value, invert_percentile_interval(difference, replicates))
        self._set_interval(row, sample, replicates)
        confidence = self._spec.statistics.confidence
        row.low, row.high = align_interval(difference, (row.low, row.high), row.p_value, confidence)
        return row

    def compute_contribution(self, estimand: Estimand, model: str | None) -> float:
        """Return the segment's part of the value over all users. The parts of one segment column sum to that value."""
        metric = estimand.metric
        contribution = 0.0
        for group, weight in estimand.list_weighted_groups(model):
            overall_sums = self._statistics.get_term_sums(group._replace(segment=ALL_USERS), metric)
            numerator = self._statistics.get_sum(group, list_terms(metric)[0])
            contribution += weight * compute_contribution_factor(metric, overall_sums) * numerator
        return contribution

    def _has_unserved_users(self, estimand: Estimand, model: str | None) -> bool:
        weight_term = list_terms(estimand.metric)[-1]
        total_weight = self._moments.sum_over_objectives(estimand, model, weight_term)
        served_weight = self._moments.sum_over_objectives(estimand, model, SubsetSum(Subset.SERVED, weight_term))
        return served_weight < total_weight * (1 - TIE_TOLERANCE)

    def _has_mismatched_pairs(self, estimand: Estimand, model: str | None) -> bool:
        if RATINGS not in estimand.metric.metric.requirements:
            return False
        return self._moments.sum_over_objectives(estimand, model, MISMATCHED_PAIRS_COUNT) > 0

    def _compute_subset_value(self, estimand: Estimand, model: str | None, subset: Subset) -> float:
        def get_sums(group: Group) -> Floats:
            return self._statistics.get_term_sums(group, estimand.metric, subset)

        return float(_combine_objectives(estimand, model, get_sums))

    def _build_difference_sample(self, estimand: Estimand, model: str | None, difference: float) -> Sample:
        moments = self._moments
        parts = estimand.split_by_objective()
        pooled_variance = sum(moments.compute_pooled_variance(part, model) for part in parts)
        min_unit_count = min(moments.count_units(estimand, model), moments.count_units(estimand, self._spec.baseline))
        return Sample(
            components=[moments.build_difference_component(part, model) for part in parts],
            value=difference,
            variance=max(moments.compute_paired_variance(estimand, model), pooled_variance),
            degrees_of_freedom=min_unit_count - 1,
        )

    def _uses_bootstrap(self, sample: Sample) -> bool:
        """Exclude small samples, since the bootstrap can only resample the units that were observed."""
        return self._bootstrap is not None and not sample.is_small

    def _compute_bootstrap_values(self, estimand: Estimand, model: str | None) -> Floats:
        bootstrap = self._bootstrap
        assert bootstrap
        terms = list_terms(estimand.metric)
        return _combine_objectives(estimand, model, lambda group: bootstrap.get_sums(group, terms))

    def _set_interval(self, row: SummaryRow | ComparisonRow, sample: Sample, replicates: Floats | None) -> None:
        """Set the standard error and the interval of `row`, from the bootstrap `replicates` if there are any."""
        confidence = self._spec.statistics.confidence
        if replicates is None:
            row.standard_error = sample.standard_error
            row.low, row.high = sample.compute_interval(confidence)
        else:
            tail = (1 - confidence) / 2
            row.standard_error = float(np.nanstd(replicates, ddof=1))
            row.low, row.high = sample.clip_interval(*np.nanquantile(replicates, [tail, 1 - tail]))

    def _compute_null_differences(self, estimand: Estimand, candidate: str | None) -> Floats:
        """Return the difference between `candidate` and the baseline in each replicate of the randomization test."""
        swaps = self._swaps
        assert swaps
        metric = estimand.metric
        terms = list_terms(metric)

        def get_swapped_sums(group: Group, keys: Sequence[SumKey] = terms) -> Floats:
            gains = swaps.get_sums(group._replace(model=candidate), keys)
            observed_sums = self._statistics.get_sums(group, keys)
            return observed_sums + gains if group.model == candidate else observed_sums - gains

        # An arm's size varies between replicates, so each difference is rescaled to the variance at the observed sizes.
        observed_variance_factor = 0.0
        variance_factors = np.zeros(swaps.replicate_count)
        count_key = UnitCount(metric.name)
        for model in (candidate, self._spec.baseline):
            for group, weight in estimand.list_weighted_groups(model):
                unit_counts = get_swapped_sums(group, [count_key])[:, 0]
                variance_factors += weight**2 / np.where(unit_counts > 0.5, unit_counts, np.nan)
                observed_variance_factor += weight**2 / self._statistics.get_sum(group, count_key)
        candidate_values = _combine_objectives(estimand, candidate, get_swapped_sums)
        baseline_values = _combine_objectives(estimand, self._spec.baseline, get_swapped_sums)
        return (candidate_values - baseline_values) * np.sqrt(observed_variance_factor / variance_factors)


def _combine_objectives(estimand: Estimand, model: str | None, get_sums: Callable[[Group], Floats]) -> Floats:
    """Return the weighted sum of the objectives' values, which is NaN if an objective with a weight has none."""
    groups = estimand.list_weighted_groups(model)
    return np.asarray(sum((weight * compute_value(estimand.metric, get_sums(group)) for group, weight in groups), 0.0))
