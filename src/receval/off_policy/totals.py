"""The sums and counters of a whole impression log."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from receval.off_policy.columns import LogColumns, PolicyColumns
from receval.off_policy.counters import Counters, LogCounter


class PolicySupport(NamedTuple):
    """How much of a policy the log covers, in all requests or in a segment.

    Attributes:
        support: The fraction of the policy's exposure that the log has data for. With propensities, it is the mean
            unclipped weight, which can exceed 1.
        listed_fraction: The fraction of the requests for which the policy has a list or scores.
    """

    support: float
    listed_fraction: float

    @classmethod
    def from_sums(cls, sums: Mapping[str, Any], policy_index: int) -> PolicySupport:
        """Compute the fractions from the kernel's `sums`, by column name."""
        columns = PolicyColumns(policy_index)
        return cls(
            support=sums[columns.supported_exposure] / sums[columns.exposure],
            listed_fraction=sums[columns.listed_requests] / sums[LogColumns.REQUESTS],
        )


@dataclass(frozen=True)
class PolicyTotals:
    """One policy's sums over the sampling units. The first four are those of `PolicyColumns`."""

    weight: float
    listed_requests: float
    supported_exposure: float
    exposure: float
    # The sums of each unit's weight times itself, and times the unit's row count.
    weight_squared: float
    weight_times_rows: float


@dataclass(frozen=True)
class LogTotals:
    """The kernel's counters, and its sums over all sampling units.

    A unit whose requests are in several segments counts once for each, in `unit_count` and in `max_unit_requests`.
    """

    counters: Counters
    unit_count: float = 0
    request_count: float = 0
    anonymous_request_count: float = 0
    max_unit_requests: float = 0
    row_count: float = 0
    # The sum of the squares of the units' row counts.
    rows_squared: float = 0
    policies: list[PolicyTotals] = field(default_factory=list)

    @property
    def impressions(self) -> dict[int, float]:
        """The number of rows at each logged position, in ascending order of position."""
        return self.counters.get_by_position(LogCounter.IMPRESSIONS)

    def get_support(self, policy_index: int) -> PolicySupport:
        """Return how much of a policy the whole log covers."""
        policy = self.policies[policy_index]
        return PolicySupport(policy.supported_exposure / policy.exposure, policy.listed_requests / self.request_count)

    def estimate_mean_weight(self, policy_index: int) -> tuple[float, float]:
        """Return a policy's mean weight per row, and its standard error clustered by sampling unit."""
        policy = self.policies[policy_index]
        mean = policy.weight / self.row_count
        squared_residuals = policy.weight_squared - 2 * mean * policy.weight_times_rows + mean**2 * self.rows_squared
        return mean, math.sqrt(max(squared_residuals, 0)) / self.row_count
