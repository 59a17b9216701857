"""The sufficient statistics of a run: sums by model, objective and segment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from receval.metrics.definitions import MetricAtK
from receval.schema.columns import Columns
from receval.stats.keys import Subset, SubsetSum, SumKey, list_terms

# Values that differ by no more than this are equal apart from rounding.
TIE_TOLERANCE = 1e-12
GROUP_KEYS = [Columns.MODEL, Columns.OBJECTIVE, Columns.SEGMENT, Columns.SEGMENT_VALUE]


class Segment(NamedTuple):
    """One value of a segment column."""

    name: str | None
    value: str | None


ALL_USERS = Segment(None, None)


class Group(NamedTuple):
    """The rows of one model and objective in one segment."""

    model: str | None
    objective: str | None
    segment: Segment = ALL_USERS

    @classmethod
    def from_row(cls, row: Any) -> Group:
        """Return the group of a `row` that has the GROUP_KEYS as attributes."""
        return cls(row.model, row.objective, Segment(row.segment, row.segment_value))


@dataclass
class SufficientStatistics:
    """The sums from which every estimate is computed.

    Attributes:
        keys: The sums that were computed. Reading any other raises KeyError.
        groups: The sums of each group that has rows. A sum that is absent is 0.
        extremes: The lowest grade, highest grade and highest candidate count, by column name, if the rows have them.
        by_reference: For each reference after the first, the same sums with that model as the baseline.
    """

    keys: set[SumKey] = field(default_factory=set)
    groups: dict[Group, dict[SumKey, float]] = field(default_factory=dict)
    extremes: dict[str, float] = field(default_factory=dict)
    by_reference: dict[str | None, SufficientStatistics] = field(default_factory=dict)

    def __contains__(self, key: SumKey) -> bool:
        return key in self.keys

    @property
    def grade_range(self) -> list[float] | None:
        """The lowest and the highest grade in the ground truth, or None if it has no grades."""
        columns = (Columns.LOWEST_GRADE, Columns.HIGHEST_GRADE)
        return [self.extremes[column] for column in columns if column in self.extremes] or None

    @property
    def max_candidate_count(self) -> int:
        """The largest number of retrieved candidates that a user has, or 0 without candidates."""
        return int(self.extremes.get(Columns.CANDIDATE_COUNT, 0))

    def get_sum(self, group: Group, key: SumKey) -> float:
        """Return the sum `key` of `group`, which is 0 if the group has no rows."""
        value = self.groups.get(group, {}).get(key)
        if value is not None:
            return value
        if key not in self.keys:
            raise KeyError(f"{key} was not summed")
        return 0

    def get_sums(self, group: Group, keys: Iterable[SumKey]) -> NDArray[np.float64]:
        """Return the sums `keys` of `group` as a vector."""
        return np.array([self.get_sum(group, key) for key in keys], dtype=float)

    def get_term_sums(self, group: Group, metric: MetricAtK, subset: Subset = Subset.ALL) -> NDArray[np.float64]:
        """Return the sum of each term of `metric`. The first is the numerator, and the last the total weight."""
        terms = list_terms(metric)
        if subset is Subset.ALL:
            return self.get_sums(group, terms)
        return self.get_sums(group, [SubsetSum(subset, term) for term in terms])

    def get_model_count(self, model: str | None, key: SumKey) -> int:
        """Return the count `key` of `model`, over all users and objectives."""
        groups = [group for group in self.groups if group.model == model and group.segment == ALL_USERS]
        return int(sum(self.get_sum(group, key) for group in groups))

    def add_sums(self, group: Group, sums: Mapping[SumKey, float | None]) -> None:
        """Add partial `sums` to those of `group`. A sum of only nulls is None, and adds nothing."""
        group_sums = self.groups.setdefault(group, {})
        for key, value in sums.items():
            if value is not None:
                group_sums[key] = group_sums.get(key, 0) + value
