"""Confidence intervals and hypothesis tests from a few statistics of a sample.

Student's t needs a reliable estimate of the variance. A sample is small if it cannot give one: it has few sampling
units, few of them differ, or they do not vary at all. Small samples get wider intervals and a stricter test.

A difference's p-value is below 1 - confidence exactly when its confidence interval excludes 0. Whatever widens an
interval therefore raises the p-value, and `align_interval` carries the result of any other test over to the interval.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betainc, ndtr, ndtri, stdtr, stdtrit

# A sample is small if it has at most this effective size, or at most this many units that differ.
SMALL_SAMPLE_UNIT_COUNT = 30
SMALL_SAMPLE_DIFFERING_COUNT = 10
# Tail probabilities below this are not resolved.
MIN_TAIL = 1e-100
# An interval that must contain 0 passes it by this factor, since an endpoint at 0 would satisfy `gain >= 0`.
MIN_OVERSHOOT = 1.001
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Component:
    """One objective's part of a value or of a difference, with the objective's weight applied.

    Attributes:
        value: The point estimate.
        variance: The variance of the point estimate.
        unit_count: The number of sampling units.
        effective_size: Kish's effective sample size.
        min_value: The lower bound of the value's range, which may be infinite.
        max_value: The upper bound of the value's range, which may be infinite.
        scale: The magnitude of a typical unit's value, which replaces an infinite bound.
        differing_count: The approximate number of units that differ from the rest, or between the two models.
    """

    value: float
    variance: float
    unit_count: float
    effective_size: float
    min_value: float
    max_value: float
    scale: float
    differing_count: float

    @property
    def is_small(self) -> bool:
        return (
            self.effective_size <= SMALL_SAMPLE_UNIT_COUNT + _ROUNDING_TOLERANCE
            or self.differing_count <= SMALL_SAMPLE_DIFFERING_COUNT
            or not self.variance
        )

    def compute_unobserved_margin(self, is_upper: bool, tail: float) -> float:
        """Return how far the value could move if a kind of unit that a small sample missed were at a bound."""
        if not self.is_small:
            return 0.0
        bound = self.max_value if is_upper else self.min_value
        distance = abs(bound - self.value)
        if math.isinf(distance) and self.scale and self.unit_count > 1:
            distance = abs(self.value) + self.scale
        max_unobserved_fraction: float = 1 - tail ** (1 / self.effective_size)
        return max_unobserved_fraction * distance


@dataclass(frozen=True)
class Sample:
    """An estimate `value`, which is the sum of `components`, with its `variance`."""

    components: Sequence[Component]
    value: float
    variance: float
    degrees_of_freedom: float

    @property
    def is_small(self) -> bool:
        return not self.variance or any(component.is_small for component in self.components)

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance) if self.degrees_of_freedom > 0 else math.inf

    def compute_interval(self, confidence: float) -> tuple[float, float]:
        """Return Student's confidence interval, widened if the sample is small."""
        tail = (1 - confidence) / 2
        low = self.value - self._compute_margin(is_upper=False, tail=tail)
        high = self.value + self._compute_margin(is_upper=True, tail=tail)
        return self.clip_interval(low, high)

    def clip_interval(self, low: float, high: float) -> tuple[float, float]:
        """Restrict an interval to the metric's range, extended to include `value`."""
        min_value = min(sum(component.min_value for component in self.components), self.value)
        max_value = max(sum(component.max_value for component in self.components), self.value)
        return float(max(low, min_value)), float(min(high, max_value))

    def compute_p_value(self, differing_count: float) -> float:
        """Test a difference against 0. `differing_count` is the number of units on which the models do not tie."""
        if self.degrees_of_freedom <= 0 or not self.value or differing_count < 1:
            return 1.0
        return float(min(1.0, max(self._invert_interval(), self._compute_sign_test_p_value(differing_count))))

    def _compute_margin(self, is_upper: bool, tail: float) -> float:
        """Compute the distance from `value` to the upper or lower endpoint of the interval."""
        student_margin = math.inf
        if self.degrees_of_freedom > 0:
            student_margin = -stdtrit(self.degrees_of_freedom, tail) * self.standard_error
        unobserved_margin = sum(component.compute_unobserved_margin(is_upper, tail) for component in self.components)
        return math.hypot(student_margin, unobserved_margin)

    def _compute_sign_test_p_value(self, differing_count: float) -> float:
        """Return a lower bound on the p-value: even if all differing units favor one model, that can be chance."""
        net_win_count = differing_count
        if self.is_small:
            # A second moment about 0 cannot vanish by chance. The difference is then treated as a sum of equal steps.
            joint_moment = self.value**2 / max(component.effective_size for component in self.components)
            separate_moment = sum(component.value**2 / component.effective_size for component in self.components)
            biased_variance = self.variance * self.degrees_of_freedom / (self.degrees_of_freedom + 1)
            second_moment = biased_variance + max(joint_moment, separate_moment)
            net_win_count = min(differing_count, abs(self.value) * math.sqrt(differing_count / second_moment))
        win_count = (differing_count + net_win_count) / 2
        return float(2 * betainc(win_count, differing_count - win_count + 1, 0.5))

    def _invert_interval(self) -> float:
        """Find the significance level at which the interval ends at 0. Unless the sample is small, it is the t-test."""
        student_tail = 0.0
        if self.variance:
            student_tail = float(stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))
        if not self.is_small:
            return 2 * student_tail

        def compute_overshoot(log_tail: float) -> float:
            return self._compute_margin(is_upper=self.value < 0, tail=math.exp(log_tail)) - abs(self.value)

        min_log_tail = math.log(max(student_tail, MIN_TAIL))
        max_log_tail = math.log(0.5)
        if compute_overshoot(max_log_tail) >= 0:
            return 1.0
        if compute_overshoot(min_log_tail) <= 0:
            return 2 * student_tail
        return 2 * math.exp(brentq(compute_overshoot, min_log_tail, max_log_tail))


def compute_randomization_p_value(
    difference: float, null_differences: NDArray[np.float64], is_symmetric: bool
) -> float:
    """Compute the two-sided p-value of `difference` among the differences of randomly reassigned units.

    Unequal arms give a skewed null distribution. Doubling one tail then keeps each direction at half the error rate.
    """
    if not difference:
        return 1.0
    defined = null_differences[~np.isnan(null_differences)]
    oriented = np.abs(defined) if is_symmetric else defined * np.sign(difference)
    extreme_fraction = (1 + np.sum(oriented >= abs(difference) * (1 - _ROUNDING_TOLERANCE))) / (1 + len(defined))
    return float(extreme_fraction if is_symmetric else min(1.0, 2 * extreme_fraction))


def invert_percentile_interval(difference: float, replicates: NDArray[np.float64]) -> float:
    """Find the significance level at which the percentile interval of the bootstrap `replicates` ends at 0."""
    # Oriented so that the difference is positive.
    ordered = np.sort(replicates[~np.isnan(replicates)] * np.sign(difference))
    crossing_count = int(np.searchsorted(ordered, 0, "right"))
    if crossing_count == len(ordered):
        return 1.0
    if not crossing_count:
        return 0.0
    below, above = ordered[crossing_count - 1 : crossing_count + 1]
    # np.quantile interpolates linearly between order statistics.
    return float(min(1.0, 2 * (crossing_count - 1 - below / (above - below)) / (len(ordered) - 1)))


def invert_normal_interval(distance: float, margin: float, confidence: float) -> float:
    """Compute the p-value of an estimate `distance` beyond 0 whose interval at `confidence` has that `margin`."""
    if distance <= 0:
        return 1.0
    return float(2 * ndtr(ndtri((1 - confidence) / 2) * distance / margin)) if margin > 0 else 0.0


def align_interval(
    difference: float, interval: tuple[float, float], p_value: float, confidence: float
) -> tuple[float, float]:
    """Return an interval that excludes 0 exactly if `p_value` is below 1 - `confidence`.

    An `interval` that agrees is returned unchanged. In any other, the endpoint that faces 0 moves to where a normal
    estimate with this p-value has it (a test-based limit), but no further than to -`difference`.
    """
    if difference < 0:
        low, high = align_interval(-difference, (-interval[1], -interval[0]), p_value, confidence)
        return -high, -low
    low, high = interval
    is_significant = p_value < 1 - confidence
    agrees = low > 0 if is_significant else low < 0 < high
    if agrees:
        return interval
    z_score = float(-ndtri(max(p_value / 2, MIN_TAIL)))
    relative_margin = float(-ndtri((1 - confidence) / 2)) / z_score if z_score else math.inf
    if is_significant:
        return difference * (1 - min(relative_margin, 1 / MIN_OVERSHOOT)), max(high, difference)
    return min(low, difference * (1 - min(max(relative_margin, MIN_OVERSHOOT), 2))), max(high, difference)


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, which control the family-wise error rate. A NaN is not part of the family."""
    adjusted = np.array(p_values, dtype=float)
    test_count = np.count_nonzero(~np.isnan(adjusted))
    ascending_indices = np.argsort(adjusted)[:test_count]
    scaled = adjusted[ascending_indices] * np.arange(test_count, 0, -1)
    adjusted[ascending_indices] = np.minimum(1, np.maximum.accumulate(scaled))
    return [float(p_value) for p_value in adjusted]
