"""Random weights for the Poisson bootstrap and the randomization test, and the sums under those weights.

A weight depends only on the hash of the sampling unit and on the replicate. It is therefore the same under any
partitioning, and for each of the unit's rows, objectives and models.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from receval.stats.keys import SumKey
from receval.stats.sums import Group

# A uniform draw is an integer below this.
_DRAW_RANGE = 2**16
_DRAWS_PER_HASH = 4
# Larger Poisson weights are rarer than one draw in _DRAW_RANGE.
_POISSON_WEIGHT_LIMIT = 12
_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


@dataclass(frozen=True)
class Replicates:
    """For each group, a matrix of sums with a row per replicate. `column_indices` has the column of each key."""

    column_indices: Mapping[SumKey, int]
    sums: Mapping[Group, NDArray[np.float64]]
    replicate_count: int

    def get_sums(self, group: Group, keys: Iterable[SumKey]) -> NDArray[np.float64]:
        """Return a matrix with a row per replicate and a column per key. It is 0 for a group without rows."""
        indices = [self.column_indices[key] for key in keys]
        if group not in self.sums:
            return np.zeros((self.replicate_count, len(indices)))
        return self.sums[group][:, indices]


def build_poisson_table() -> NDArray[np.float64]:
    """Return the Poisson(1) weight for each value of a uniform draw."""
    probabilities = [1 / math.e / math.factorial(weight) for weight in range(_POISSON_WEIGHT_LIMIT)]
    quantiles = (np.arange(_DRAW_RANGE) + 0.5) / _DRAW_RANGE
    return np.searchsorted(np.cumsum(probabilities), quantiles).astype(float)


def draw_uniform_integers(hashes: NDArray[np.uint64], replicate_count: int) -> NDArray[np.uint16]:
    """Return a draw for each replicate (rows) and each of `hashes` (columns).

    The generator is SplitMix64, and each of its 64-bit outputs makes four 16-bit draws.
    """
    output_count = math.ceil(replicate_count / _DRAWS_PER_HASH)
    bits = hashes[:, None] + np.arange(1, output_count + 1, dtype=np.uint64) * np.uint64(_SPLITMIX_INCREMENT)
    for shift, factor in _SPLITMIX_ROUNDS:
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits.view(np.uint16)[:, :replicate_count].T


def compute_swap_weights(
    draws: NDArray[np.uint16], arms: NDArray[np.int64], candidate_fraction: float
) -> NDArray[np.float64]:
    """Return 1 where a replicate swaps a sampling unit's results between the candidate and the baseline, or else 0.

    `arms` is 1 for a unit that only the candidate has, -1 for one that only the baseline has, and 0 for a paired one.
    A paired unit is swapped with probability 1/2. Any other joins the candidate with probability `candidate_fraction`.
    """
    joins_candidate = draws < _DRAW_RANGE * np.where(arms, candidate_fraction, 0.5)
    is_swapped: NDArray[np.bool_] = joins_candidate != (arms > 0)
    return is_swapped.astype(float)
