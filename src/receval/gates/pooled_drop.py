"""Measure the drop of a pool of runs from their references, and its margin of error."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from scipy.special import ndtri, stdtrit

# One-sided levels. A run is tested once for each pool size, and these keep the false alarm rate per run under 1%.
SAMPLING_LEVEL = 0.0005
VARIATION_LEVEL = 0.0005
POWER = 0.8
# Each further run in a pool adds this many older references, so that a few high references cannot decide alone.
REFERENCES_PER_POOLED_RUN = 3
# The variation between runs has at least these degrees of freedom. A short history is padded with PRIOR_VARIATION.
MIN_DEGREES_OF_FREEDOM = 6
PRIOR_VARIATION = 0.025
LONG_DEGREES_OF_FREEDOM = 20
# References form two levels if a gap between them is this large against their spread, and against their value.
MIN_GAP_IN_DEVIATIONS = 4
MIN_RELATIVE_GAP = 0.1

_SAMPLING_Z_SCORE = float(-ndtri(SAMPLING_LEVEL))


@dataclass(frozen=True)
class Observation:
    """One run's metric value, negated if lower is better. Only runs of one `stratum` (a weekday) are compared."""

    label: str
    value: float
    sampling_variance: float = 0.0
    user_count: int = 1
    stratum: int = 0


@dataclass(frozen=True)
class PooledDrop:
    """The mean `drop` of the latest `run_count` runs from `reference`.

    Attributes:
        margin: The margin of error. A larger drop is statistically significant.
        standard_error: The larger of `sampling_error` and the error from the variation between runs.
        sampling_error: The standard error from the sampling of users.
    """

    run_count: int
    reference: float
    drop: float
    margin: float = 0.0
    standard_error: float = 0.0
    sampling_error: float = 0.0

    @property
    def is_significant(self) -> bool:
        return self.drop > self.margin

    @property
    def detectable_drop(self) -> float:
        """The smallest true drop that exceeds `margin` with probability POWER."""
        return self.margin + float(ndtri(POWER)) * self.standard_error


# Runs by stratum, earliest first.
RunsByStratum = Mapping[int, Sequence[Observation]]


class Pool:
    """Runs whose mean is compared with the latest references of their strata.

    Args:
        runs: The pooled runs.
        window_size: The number of references for a pool of one run.
    """

    def __init__(self, runs: Sequence[Observation], window_size: int) -> None:
        self._run_count = len(runs)
        self._mean = _compute_mean_value(runs)
        self._runs_by_stratum = _group_by_stratum(runs)
        self._min_window_size = window_size
        self._window_sizes = {
            stratum: window_size + REFERENCES_PER_POOLED_RUN * (len(stratum_runs) - 1)
            for stratum, stratum_runs in self._runs_by_stratum.items()
        }

    def measure_point_drop(self, references: RunsByStratum) -> PooledDrop:
        """Return the drop from `references` without its errors, which cost far more to compute."""
        reference = self._compute_reference(references)
        return PooledDrop(self._run_count, reference, reference - self._mean)

    def measure_drop(self, references: RunsByStratum, earlier_runs: Sequence[Observation] = ()) -> PooledDrop:
        """Return the drop from `references`, with its errors.

        The variation between runs is estimated twice, and the smaller margin counts. A short history gives an uncertain
        estimate, and a long one may include a trend. With too few references, the `earlier_runs`, which are neither
        references nor pooled, show the variation too.
        """
        extra_groups: list[Sequence[Observation]] = []
        if sum(len(runs) - 1 for runs in references.values()) < MIN_DEGREES_OF_FREEDOM:
            earlier_by_stratum = _group_by_stratum(earlier_runs)
            extra_groups = [earlier_by_stratum[stratum] for stratum in sorted(earlier_by_stratum)]
        short_history = self._select_recent_references(references, MIN_DEGREES_OF_FREEDOM)
        long_history = self._select_recent_references(references, LONG_DEGREES_OF_FREEDOM)
        estimates = [self._compare_with_levels(short_history, extra_groups)]
        if long_history != short_history:
            estimates.append(self._compare_with_levels(long_history, extra_groups))
        return min(estimates, key=lambda estimate: estimate.margin)

    def _select_recent_references(self, references: RunsByStratum, degrees_of_freedom: int) -> RunsByStratum:
        """Return the latest `references`: enough for `degrees_of_freedom`, and at least each stratum's window."""
        min_count = max(self._min_window_size, math.ceil(degrees_of_freedom / len(references)) + 1)
        recent_references = {}
        for stratum, runs in references.items():
            count = max(min_count, self._window_sizes.get(stratum, 0))
            recent_references[stratum] = runs[-count:]
        return recent_references

    def _compare_with_levels(
        self, references: RunsByStratum, extra_groups: Sequence[Sequence[Observation]]
    ) -> PooledDrop:
        """Return the drop from `references`, with a margin that a second, higher level among them does not inflate.

        An improvement or a high outlier adds to their variation, but cannot explain a value far below all of them.
        """
        drop = self._compare_means(references, extra_groups)
        leveled_references = {stratum: _remove_upper_level(runs) for stratum, runs in references.items()}
        if leveled_references == references:
            return drop
        leveled_drop = self._compare_means(leveled_references, extra_groups)
        margin = leveled_drop.margin + drop.reference - leveled_drop.reference
        if margin < drop.margin:
            return replace(drop, margin=margin, standard_error=leveled_drop.standard_error)
        return drop

    def _compare_means(self, references: RunsByStratum, extra_groups: Sequence[Sequence[Observation]]) -> PooledDrop:
        """Return the drop with the larger of two margins: for sampling error, and for the variation between runs."""
        reference = self._compute_reference(references)
        sampling_variance = 0.0
        # The variance of the drop, in units of the variance between runs.
        variance_factor = 1 / self._run_count
        for weight, pooled_runs, window in self._list_strata(references):
            variance_factor += weight**2 / len(window)
            sampling_variance += weight**2 * _compute_mean([run.sampling_variance for run in window]) / len(window)
            # A low hit rate has a low variance estimate, so the references' variance per user is a lower bound.
            user_variance = _compute_mean([run.sampling_variance * run.user_count for run in window])
            for run in pooled_runs:
                sampling_variance += max(run.sampling_variance, user_variance / run.user_count) / self._run_count**2

        groups = [*references.values(), *extra_groups, *self._runs_by_stratum.values()]
        observed_degrees = sum(len(group) - 1 for group in groups)
        degrees_of_freedom = max(observed_degrees, MIN_DEGREES_OF_FREEDOM)
        prior_squares = (degrees_of_freedom - observed_degrees) * (PRIOR_VARIATION * reference) ** 2
        run_variance = (sum(map(_sum_squared_deviations, groups)) + prior_squares) / degrees_of_freedom
        sampling_error = math.sqrt(sampling_variance)
        variation_error = math.sqrt(run_variance * variance_factor)
        return PooledDrop(
            run_count=self._run_count,
            reference=reference,
            drop=reference - self._mean,
            margin=max(_SAMPLING_Z_SCORE * sampling_error, _get_t_score(degrees_of_freedom) * variation_error),
            standard_error=max(sampling_error, variation_error),
            sampling_error=sampling_error,
        )

    def _compute_reference(self, references: RunsByStratum) -> float:
        reference = 0.0
        for weight, _, window in self._list_strata(references):
            reference += weight * _compute_mean_value(window)
        return reference

    def _list_strata(
        self, references: RunsByStratum
    ) -> list[tuple[float, Sequence[Observation], Sequence[Observation]]]:
        """Return each stratum's fraction of the pool, its pooled runs, and the window of its references."""
        return [
            (len(runs) / self._run_count, runs, references[stratum][-self._window_sizes[stratum] :])
            for stratum, runs in self._runs_by_stratum.items()
        ]


def _group_by_stratum(runs: Sequence[Observation]) -> dict[int, list[Observation]]:
    runs_by_stratum: dict[int, list[Observation]] = {}
    for run in runs:
        runs_by_stratum.setdefault(run.stratum, []).append(run)
    return runs_by_stratum


def _remove_upper_level(runs: Sequence[Observation]) -> Sequence[Observation]:
    """If `runs` form two levels, shift the upper ones to the mean of the lower ones."""
    if len(runs) < 3:
        return runs
    ordered = sorted(runs, key=lambda run: run.value)
    gap, gap_index = max((ordered[index].value - ordered[index - 1].value, index) for index in range(1, len(runs)))
    lower_runs = ordered[:gap_index]
    upper_runs = ordered[gap_index:]
    lower_mean = _compute_mean_value(lower_runs)
    if gap <= MIN_RELATIVE_GAP * abs(lower_mean):
        return runs
    level_variance = (_sum_squared_deviations(lower_runs) + _sum_squared_deviations(upper_runs)) / (len(runs) - 2)
    sampling_variance = _compute_mean([run.sampling_variance for run in runs])
    if gap <= MIN_GAP_IN_DEVIATIONS * math.sqrt(max(level_variance, sampling_variance)):
        return runs
    shift = _compute_mean_value(upper_runs) - lower_mean
    return [replace(run, value=run.value - shift) if run.value >= upper_runs[0].value else run for run in runs]


@cache
def _get_t_score(degrees_of_freedom: int) -> float:
    return float(-stdtrit(degrees_of_freedom, VARIATION_LEVEL))


def _compute_mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _compute_mean_value(runs: Sequence[Observation]) -> float:
    return _compute_mean([run.value for run in runs])


def _sum_squared_deviations(runs: Sequence[Observation]) -> float:
    mean = _compute_mean_value(runs)
    return sum([(run.value - mean) ** 2 for run in runs])
