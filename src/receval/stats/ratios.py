"""Compute a metric's value, and its gradient, from the sums of its terms."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from receval.metrics.definitions import MetricAtK, RatioAggregation

_COMPLEX_STEP = 1e-30
_MACRO_AVERAGE = RatioAggregation()


def get_aggregation(metric: MetricAtK) -> RatioAggregation:
    """Return how the sums of `metric` combine. A macro-average is the plain ratio of its two sums."""
    return metric.metric.aggregation or _MACRO_AVERAGE


def compute_value(metric: MetricAtK, sums: NDArray[Any]) -> NDArray[Any]:
    """Return the value of `metric`, or NaN where it is undefined. `sums` is a vector, or has a row per replicate."""
    aggregation = get_aggregation(metric)
    terms = sums.T
    numerator, denominator = aggregation.to_ratio(*terms)
    with np.errstate(all="ignore"):
        is_defined = denominator.real > np.real(aggregation.zero_tolerance(*terms))
        return np.asarray(aggregation.finalize(np.where(is_defined, numerator / denominator, np.nan)))


def compute_gradient(metric: MetricAtK, sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the derivative of the value with respect to each of `sums`.

    Complex-step differentiation is exact to rounding, so no metric has to define its own gradient.
    """
    perturbed_sums = sums + 1j * _COMPLEX_STEP * np.eye(len(sums))
    gradient: NDArray[np.float64] = compute_value(metric, perturbed_sums).imag / _COMPLEX_STEP
    return np.where(np.isfinite(gradient), gradient, 0.0)


def compute_contribution_factor(metric: MetricAtK, sums: NDArray[np.float64]) -> float:
    """Return the factor that converts a first term to its contribution to the value, or NaN if it is not additive."""
    numerator = sums[0]
    total_weight = sums[-1]
    if not get_aggregation(metric).is_additive or not total_weight:
        return np.nan
    if not numerator:
        return float(1 / total_weight)
    return float(compute_value(metric, sums) / numerator)
