"""Detect a drop in a job's series of metric values, by its point estimate or by a hypothesis test.

A detector is given the job's runs in date order, and decides which of them become references.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from scipy.special import ndtri

from receval.gates.pooled_drop import Observation, Pool, PooledDrop, RunsByStratum
from receval.schema.metadata import GateStatus

# The one-sided significance level of the test that a regression has ended.
RECOVERY_LEVEL = 0.005
MAX_POOL_SIZE = 28
# While the window fills, only a drop of over this many sampling errors keeps runs in the pool, up to this pool size.
FILLING_Z_SCORE = 2
MAX_FILLING_POOL_SIZE = 7


@dataclass(frozen=True)
class DropResult:
    """`single` is the drop of the tested run alone, and `pooled` that of several runs if it decided the status."""

    status: GateStatus
    references: Sequence[Observation] = ()
    single: PooledDrop | None = None
    pooled: PooledDrop | None = None

    @property
    def reference_labels(self) -> list[str]:
        return [reference.label for reference in self.references]


class DropDetector(ABC):
    """Tests each run of a series against the latest references of its stratum.

    Args:
        window_size: The number of references that a run is compared with.
        is_large_drop: Takes a drop and its reference value, and returns whether the drop exceeds the gate's bound.
    """

    def __init__(self, window_size: int, is_large_drop: Callable[[float, float], bool]) -> None:
        self.window_size = window_size
        self.references: dict[int, list[Observation]] = {}
        self._is_large_drop = is_large_drop
        # The references that an accepted drop replaced, until the next run shows whether the drop lasts.
        self._replaced_references: dict[int, list[Observation]] = {}

    def check_run(self, observation: Observation) -> DropResult:
        """Test the last run of the series, and return the details of the test."""
        self._restore_after_outage(observation)
        if observation.stratum not in self.references:
            return DropResult("skipped")
        return self._compare_with_references(observation, can_be_reference=True, needs_margin=True)

    def replay_run(self, observation: Observation, can_be_reference: bool) -> None:
        """Test an earlier run of the series. Unless it fails, it becomes a reference now or later."""
        self._restore_after_outage(observation)
        if observation.stratum in self.references:
            self._compare_with_references(observation, can_be_reference, needs_margin=False)
        elif can_be_reference:
            self._append_reference(observation)

    def add_reference(self, observation: Observation) -> None:
        """Add the next run as a reference, without a test."""
        self._restore_after_outage(observation)
        self._append_reference(observation)

    def accept_run(self, observation: Observation) -> None:
        """Add the next run as a reference. If its drop exceeds the bound, it sets the level of every stratum."""
        if observation.stratum in self.references:
            single = self._measure_run(observation, self.references)
            if self._is_large_drop(single.drop, single.reference):
                self._replaced_references = self._replaced_references or self.references
                self._set_references(self._rescale_references(observation, single))
                return
        self._append_reference(observation)

    def _rescale_references(self, accepted: Observation, single: PooledDrop) -> dict[int, list[Observation]]:
        """Return one reference per stratum, lowered in proportion to the drop of the run `accepted`."""
        rescaled_references = {}
        for stratum in self.references:
            reference = replace(accepted, stratum=stratum)
            level = self._measure_run(reference, self.references).reference
            relative_level = abs(level / single.reference) if single.reference else 1
            rescaled_references[stratum] = [replace(reference, value=level - single.drop * relative_level)]
        return rescaled_references

    def _restore_after_outage(self, observation: Observation) -> None:
        """If the run after an accepted drop is back at the old level, make that the reference again."""
        old_references = self._replaced_references
        self._replaced_references = {}
        if observation.stratum not in old_references:
            return
        against_old = self._measure_run(observation, old_references)
        against_new = self._measure_run(observation, self.references)
        rise = -against_new.drop
        if rise > max(against_new.margin, against_old.drop):
            self._set_references(old_references)

    def _set_references(self, references: dict[int, list[Observation]]) -> None:
        self.references = references

    def _append_reference(self, observation: Observation) -> None:
        self.references.setdefault(observation.stratum, []).append(observation)

    @abstractmethod
    def _measure_run(self, observation: Observation, references: RunsByStratum) -> PooledDrop:
        """Return the drop of `observation` alone from `references`."""

    @abstractmethod
    def _compare_with_references(
        self, observation: Observation, can_be_reference: bool, needs_margin: bool
    ) -> DropResult:
        """Test `observation`, and update the references. Without `needs_margin`, the result may lack `single`."""


class PointDropDetector(DropDetector):
    """The `drop` gate: the point estimate against the median of the references."""

    def _measure_run(self, observation: Observation, references: RunsByStratum) -> PooledDrop:
        reference = median(run.value for run in references[observation.stratum][-self.window_size :])
        return PooledDrop(run_count=1, reference=reference, drop=reference - observation.value)

    def _compare_with_references(
        self, observation: Observation, can_be_reference: bool, needs_margin: bool
    ) -> DropResult:
        references = self.references[observation.stratum][-self.window_size :]
        single = self._measure_run(observation, self.references)
        if self._is_large_drop(single.drop, single.reference):
            return DropResult("failed", references, single)
        if can_be_reference:
            self._append_reference(observation)
        return DropResult("passed", references, single)


class SignificantDropDetector(DropDetector):
    """The `significant_drop` gate: a change-point test against the mean of the references.

    Runs stay in a pool, and out of the references, for as long as their mean drop exceeds the bound. Every suffix of
    the pool is tested, so a lasting regression accumulates evidence. When the mean drop no longer exceeds the bound,
    the runs become references: excluding low runs permanently would bias the reference upwards.
    """

    def __init__(self, window_size: int, is_large_drop: Callable[[float, float], bool]) -> None:
        super().__init__(window_size, is_large_drop)
        self._pool: list[Observation] = []
        self._ineligible_labels: set[str] = set()

    def add_reference(self, observation: Observation) -> None:
        self._release_pool(kept_count=0)
        super().add_reference(observation)

    def _set_references(self, references: dict[int, list[Observation]]) -> None:
        self._pool = []
        super()._set_references(references)

    def _measure_run(self, observation: Observation, references: RunsByStratum) -> PooledDrop:
        return Pool([observation], self.window_size).measure_drop(references)

    def _compare_with_references(
        self, observation: Observation, can_be_reference: bool, needs_margin: bool
    ) -> DropResult:
        references = self.references[observation.stratum][-self.window_size :]
        self._pool = [*self._pool, observation][-MAX_POOL_SIZE:]
        self._discard_runs_before_recovery()
        large_drops = self._measure_large_drops()
        significant_drop = next((drop for drop in large_drops if drop.is_significant), None)
        is_single_large = bool(large_drops) and large_drops[0].run_count == 1
        single = None
        if is_single_large:
            single = large_drops[0]
        elif needs_margin:
            single = Pool([observation], self.window_size).measure_drop(self.references, earlier_runs=self._pool[:-1])

        status: GateStatus = "passed"
        # A run that is nearer to the reference than to the pool may be the first after a fix.
        if significant_drop and is_single_large and large_drops[0].drop >= significant_drop.drop / 2:
            status = "failed"
        elif significant_drop or is_single_large:
            status = "inconclusive"

        if status == "failed" or not can_be_reference:
            self._ineligible_labels.add(observation.label)
        # While the window fills, one high early run must not keep all later runs out of it.
        if len(references) < self.window_size and not significant_drop:
            has_room = len(self._pool) < MAX_FILLING_POOL_SIZE
            large_drops = [
                drop for drop in large_drops if has_room and drop.drop > FILLING_Z_SCORE * drop.sampling_error
            ]
        self._release_pool(kept_count=large_drops[-1].run_count if large_drops else 0)
        pooled = None if significant_drop is single else significant_drop
        return DropResult(status, references, single, pooled)

    def _measure_large_drops(self) -> list[PooledDrop]:
        """Return the drops of the pool's suffixes that exceed the bound, shortest first.

        Errors are costly to compute, and decide nothing after the first significant drop, so later drops have none.
        """
        large_drops = []
        has_significant_drop = False
        for size in range(1, len(self._pool) + 1):
            suffix = Pool(self._pool[-size:], self.window_size)
            drop = suffix.measure_point_drop(self.references)
            if not self._is_large_drop(drop.drop, drop.reference):
                continue
            if not has_significant_drop:
                drop = suffix.measure_drop(self.references, earlier_runs=self._pool[:-size])
                has_significant_drop = drop.is_significant
            large_drops.append(drop)
        return large_drops

    def _release_pool(self, kept_count: int) -> None:
        """Move all but the last `kept_count` runs of the pool to the references, unless one of them is ineligible.

        The runs that passed beside a failed one were high by chance, and would bias the reference upwards.
        """
        released_count = len(self._pool) - kept_count
        released_runs = self._pool[:released_count]
        del self._pool[:released_count]
        if not self._has_ineligible_run(released_runs):
            for observation in released_runs:
                self._append_reference(observation)

    def _has_ineligible_run(self, runs: Sequence[Observation]) -> bool:
        return any(run.label in self._ineligible_labels for run in runs)

    def _discard_runs_before_recovery(self) -> None:
        """Discard the older part of the pool if the newer part is within the bound and significantly better."""
        if not self._has_ineligible_run(self._pool):
            return
        pools = [Pool([observation], self.window_size) for observation in self._pool]
        point_drops = [pool.measure_point_drop(self.references) for pool in pools]
        drops = [point_drop.drop for point_drop in point_drops]
        levels = [point_drop.reference for point_drop in point_drops]
        variances: list[float] = []
        for index in range(1, len(drops)):
            newer_drop = fmean(drops[index:])
            if self._is_large_drop(newer_drop, fmean(levels[index:])):
                continue
            # The errors are costly, and rarely needed while a regression lasts.
            variances = variances or [pool.measure_drop(self.references).standard_error ** 2 for pool in pools]
            improvement = fmean(drops[:index]) - newer_drop
            variance = sum(fmean(part) / len(part) for part in (variances[:index], variances[index:]))
            if improvement > -ndtri(RECOVERY_LEVEL) * math.sqrt(variance):
                del self._pool[:index]
                return
