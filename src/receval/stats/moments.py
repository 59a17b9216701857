"""Point estimates, variances and covariances from sufficient statistics, by the delta method."""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from receval.metrics.definitions import MetricAtK
from receval.stats.estimands import Estimand
from receval.stats.inference import Component
from receval.stats.keys import (
    REPEATED_UNIT_COUNT,
    Outcome,
    OutcomeCount,
    PairedCount,
    SumKey,
    TermProduct,
    UnitCount,
    list_products,
    list_terms,
)
from receval.stats.ratios import compute_gradient, compute_value
from receval.stats.sums import TIE_TOLERANCE, Group, SufficientStatistics


class Moments:
    """The first and second moments of each model's estimates, and of their differences from `baseline`.

    Intermediate results are cached, because each is needed many times, and for every model that shares the baseline.
    """

    def __init__(self, statistics: SufficientStatistics, baseline: str | None) -> None:
        self._statistics = statistics
        self._baseline = baseline
        self._values: dict[tuple[str, Group], float] = {}
        self._gradients: dict[tuple[str, Group], NDArray[np.float64]] = {}
        self._variances: dict[Hashable, float] = {}
        self._paired_variances: dict[Hashable, float] = {}
        self._components: dict[Hashable, Component] = {}

    def sum_over_objectives(self, estimand: Estimand, model: str | None, key: SumKey) -> float:
        """Return the sum `key` over all objectives of `estimand`, without their weights."""
        return sum(self._statistics.get_sum(group, key) for group in estimand.list_groups(model))

    def count_units(self, estimand: Estimand, model: str | None) -> float:
        """Count the sampling units that have a value in any objective of `estimand`."""
        unit_count = self.sum_over_objectives(estimand, model, UnitCount(estimand.metric.name))
        if estimand.is_score:
            unit_count -= self.sum_over_objectives(estimand, model, REPEATED_UNIT_COUNT)
        return unit_count

    def count_outcome(self, estimand: Estimand, model: str | None, outcome: Outcome) -> int:
        """Count the sampling units on which `model` has `outcome` against the baseline."""
        key = OutcomeCount(estimand.metric.name, outcome, estimand.is_score)
        return int(self.sum_over_objectives(estimand, model, key))

    def count_paired_units(self, estimand: Estimand, model: str | None) -> float:
        """Count the sampling units that have a value under both `model` and the baseline."""
        if estimand.is_score:
            return sum(self.count_outcome(estimand, model, outcome) for outcome in Outcome)
        return self.sum_over_objectives(estimand, model, PairedCount(estimand.metric.name))

    def compute_value(self, estimand: Estimand, model: str | None) -> float:
        """Return the point estimate, which is NaN if an objective with a weight has no value."""
        groups = estimand.list_weighted_groups(model)
        return sum((weight * self._compute_group_value(estimand.metric, group) for group, weight in groups), 0.0)

    def compute_variance(self, estimand: Estimand, model: str | None) -> float:
        """Return the variance of the point estimate."""
        cache_key = _make_cache_key(estimand, model)
        if cache_key not in self._variances:
            variance = self._compute_covariance(estimand, model, with_baseline=False)
            unit_count = self.count_units(estimand, model)
            # If no unit differs from another, the variance is only rounding error.
            rounding_error = TIE_TOLERANCE * self.compute_value(estimand, model) ** 2
            has_variation = unit_count > 1 and variance * unit_count > rounding_error
            self._variances[cache_key] = variance * _get_bessel_factor(unit_count) if has_variation else 0.0
        return self._variances[cache_key]

    def compute_paired_variance(self, estimand: Estimand, model: str | None) -> float:
        """Return the variance of the difference: the paired t-test's for shared units, and Welch's for the rest."""
        cache_key = _make_cache_key(estimand, model)
        if cache_key not in self._paired_variances:
            models = (model, self._baseline)
            independent_variance = sum(self.compute_variance(estimand, name) for name in models)
            bessel_factor = math.sqrt(
                math.prod(_get_bessel_factor(self.count_units(estimand, name)) for name in models)
            )
            covariance = self._compute_covariance(estimand, model, with_baseline=True)
            variance = independent_variance - 2 * bessel_factor * covariance
            exceeds_rounding_error = variance > TIE_TOLERANCE * independent_variance > 0
            self._paired_variances[cache_key] = variance if exceeds_rounding_error else 0.0
        return self._paired_variances[cache_key]

    def compute_pooled_variance(self, estimand: Estimand, model: str | None) -> float:
        """Return the variance that unpaired units add to one objective's difference if both arms have one variance.

        A small arm's own variance can be far too low by chance.
        """
        candidate = self.build_component(estimand, model)
        baseline = self.build_component(estimand, self._baseline)
        total_count = candidate.unit_count + baseline.unit_count
        unpaired_count = total_count - 2 * self.count_paired_units(estimand, model)
        sum_of_squares = sum(arm.variance * arm.unit_count * (arm.unit_count - 1) for arm in (candidate, baseline))
        unit_variance = sum_of_squares / max(total_count - 2, 1)
        return unit_variance * unpaired_count / (candidate.unit_count * baseline.unit_count)

    def build_component(self, estimand: Estimand, model: str | None) -> Component:
        """Describe the sample of an `estimand` with one objective."""
        cache_key = _make_cache_key(estimand, model)
        if cache_key in self._components:
            return self._components[cache_key]
        (objective_weight,) = estimand.weights.values()
        min_value, max_value = (objective_weight * bound for bound in estimand.metric.metric.value_range)
        value = self.compute_value(estimand, model)
        variance = self.compute_variance(estimand, model)
        unit_count = self.count_units(estimand, model)
        weight_term = list_terms(estimand.metric)[-1]
        total_weight = self.sum_over_objectives(estimand, model, weight_term)
        total_squared_weight = self.sum_over_objectives(estimand, model, TermProduct(weight_term, weight_term))
        # As for the count of a rare event: about how many units keep the value from the nearer bound of its range.
        distance_to_bound = min(value - min_value, max_value - value)
        self._components[cache_key] = Component(
            value=value,
            variance=variance,
            unit_count=unit_count,
            effective_size=total_weight**2 / total_squared_weight,
            min_value=min_value,
            max_value=max_value,
            scale=math.sqrt(value**2 + unit_count * variance),
            differing_count=distance_to_bound**2 / variance if variance else 0,
        )
        return self._components[cache_key]

    def build_difference_component(self, estimand: Estimand, model: str | None) -> Component:
        """Describe the sample of the difference from the baseline, for an `estimand` with one objective."""
        candidate = self.build_component(estimand, model)
        baseline = self.build_component(estimand, self._baseline)
        paired_count = self.count_paired_units(estimand, model)
        if paired_count:
            tied_count = self.count_outcome(estimand, model, Outcome.TIED)
            differing_count = candidate.unit_count + baseline.unit_count - paired_count - tied_count
        else:
            # Each independent arm has to show the variation among its own units.
            differing_count = min(candidate.differing_count, baseline.differing_count)
        range_width = candidate.max_value - candidate.min_value
        return Component(
            value=candidate.value - baseline.value,
            variance=self.compute_paired_variance(estimand, model),
            unit_count=min(candidate.unit_count, baseline.unit_count),
            effective_size=min(candidate.effective_size, baseline.effective_size),
            min_value=-range_width,
            max_value=range_width,
            scale=max(candidate.scale, baseline.scale),
            differing_count=differing_count,
        )

    def _compute_group_value(self, metric: MetricAtK, group: Group) -> float:
        cache_key = (metric.name, group)
        if cache_key not in self._values:
            self._values[cache_key] = float(compute_value(metric, self._statistics.get_term_sums(group, metric)))
        return self._values[cache_key]

    def _compute_gradients(self, estimand: Estimand, model: str | None) -> list[NDArray[np.float64]]:
        """Return, for each objective, the gradient of the estimate with respect to that objective's sums of terms."""
        metric = estimand.metric
        gradients = []
        for group in estimand.list_groups(model):
            cache_key = (metric.name, group)
            if cache_key not in self._gradients:
                self._gradients[cache_key] = compute_gradient(metric, self._statistics.get_term_sums(group, metric))
            gradients.append(estimand.weights[group.objective] * self._gradients[cache_key])
        return gradients

    def _compute_covariance(self, estimand: Estimand, model: str | None, with_baseline: bool) -> float:
        """Sum, over sampling units, the product of a unit's influence on two estimates.

        The first estimate is that of `model`. The second is the same one, or with `with_baseline` the baseline's.
        """
        terms = list_terms(estimand.metric)
        gradients = self._compute_gradients(estimand, model)
        other_gradients = self._compute_gradients(estimand, self._baseline) if with_baseline else gradients
        covariance = 0.0
        for index, group in enumerate(estimand.list_groups(model)):
            for other_index, other_objective in enumerate(estimand.weights):
                is_same_objective = other_index == index
                # Within one model the products are symmetric, so only those with earlier objectives were summed.
                is_symmetric = not with_baseline and not is_same_objective
                if is_symmetric and other_index > index:
                    continue
                other_terms = list_terms(estimand.metric, with_baseline, None if is_same_objective else other_objective)
                products = self._statistics.get_sums(group, list_products(terms, other_terms)).reshape(len(terms), -1)
                summand = float(gradients[index] @ products @ other_gradients[other_index])
                covariance += 2 * summand if is_symmetric else summand
        return covariance


def _make_cache_key(estimand: Estimand, model: str | None) -> Hashable:
    return (model, estimand.metric.name, estimand.is_score, estimand.segment, *estimand.weights.items())


def _get_bessel_factor(unit_count: float) -> float:
    return unit_count / (unit_count - 1) if unit_count > 1 else 1.0
