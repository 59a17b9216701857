"""The counters that the kernel keeps for the whole log. They feed the data checks and the diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from receval.lists.ragged import Floats, Integers


class LogCounter(StrEnum):
    """A counter of an impression log. A policy also has the counters of `lists/anomalies.py`."""

    # Of the log.
    OUTCOME_ROWS = auto()
    MINUS_ONE_ROWS = auto()
    # The rows that have an unlogged position above them.
    ROWS_BELOW_GAP = auto()
    # The requests of several rows at consecutive positions.
    CONTIGUOUS_REQUESTS = auto()

    # Of the log, by position.
    IMPRESSIONS = auto()
    # The requests that must have shown an item at the position, and those of them that have no row for it.
    EXPECTED_ROWS = auto()
    MISSING_ROWS = auto()
    PROPENSITY_SUM = auto()
    SQUARED_PROPENSITY_SUM = auto()

    # Of a reward. The sum is by position.
    REWARD_SUM = auto()
    ZERO_REWARDS = auto()
    UNIT_REWARDS = auto()
    NULL_REWARDS = auto()

    # Of a policy.
    SQUARED_WEIGHT_SUM = auto()
    MAX_WEIGHT = auto()
    MULTI_ITEM_LISTS = auto()
    # By position, the rows in lists of which some items have a score and some do not, and the rows without one.
    PARTLY_SCORED_ROWS = auto()
    UNSCORED_ROWS = auto()

    # Of a policy and a reward. The first two count those of the previous two that have a reward.
    REWARDED_PARTLY_SCORED_ROWS = auto()
    REWARDED_UNSCORED_ROWS = auto()
    # The weighted reward that clipping removed.
    CLIPPED_REWARD = auto()
    # By zero-based position, the derivative of the weighted reward with respect to the log of the position bias.
    BIAS_GRADIENT = auto()


class CounterKey(NamedTuple):
    """A counter's name, and the policy and the reward that it belongs to, if any."""

    name: str
    policy_index: int | None = None
    reward_index: int | None = None

    @property
    def is_maximum(self) -> bool:
        """Whether partial values combine by their maximum, and not by their sum."""
        return self.name == LogCounter.MAX_WEIGHT

    def encode(self) -> str:
        """Return the key as one string, for a column that Spark groups by."""
        return ":".join("" if part is None else str(part) for part in self)

    @classmethod
    def decode(cls, text: str) -> CounterKey:
        """Invert `encode`."""
        name, *indexes = text.split(":")
        return cls(name, *(int(index) if index else None for index in indexes))


class Counters:
    """The values of counters by position. A counter that does not depend on the position is kept at position 0.

    A value that nothing was added to is 0.
    """

    def __init__(self) -> None:
        self._values: dict[CounterKey, dict[int, float]] = {}

    def add(self, key: CounterKey, value: float | np.integer, position: int = 0) -> None:
        """Combine `value` with the counter's value at `position`."""
        values = self._values.setdefault(key, {})
        previous = values.get(position, 0.0)
        values[position] = max(previous, float(value)) if key.is_maximum else previous + float(value)

    def add_by_position(self, key: CounterKey, positions: Integers, values: Floats | None = None) -> None:
        """Add each of `values`, or 1 without them, at its position."""
        sums = np.bincount(positions, values)
        for position in np.flatnonzero(sums):
            self.add(key, sums[position], int(position))

    def get_by_position(
        self, name: str, policy_index: int | None = None, reward_index: int | None = None
    ) -> dict[int, float]:
        """Return the counter's value at each position that has one, in ascending order of position."""
        return dict(sorted(self._values.get(CounterKey(name, policy_index, reward_index), {}).items()))

    def get_total(self, name: str, policy_index: int | None = None, reward_index: int | None = None) -> float:
        """Return the sum of the counter over all positions."""
        return sum(self.get_by_position(name, policy_index, reward_index).values())

    def __iter__(self) -> Iterator[tuple[CounterKey, int, float]]:
        """Yield the key, the position and the value of each entry."""
        for key, values in self._values.items():
            for position, value in values.items():
                yield key, position, value
