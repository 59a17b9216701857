"""The row types of a run's result tables.

The fields of a row type are its table's stored columns, in order. An undefined float is NaN, also in a loaded run,
and an undefined count is None.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

# The `metric` of the rows that hold the weighted multi-objective score.
SCORE = "score"

_SQL_TYPES: dict[Any, str] = {
    float: "double",
    int: "bigint",
    int | None: "bigint",
    bool: "boolean",
    str: "string",
    str | None: "string",
}


@dataclass(kw_only=True)
class ResultRow:
    """A row of any result table."""

    @classmethod
    def get_column_types(cls) -> dict[str, str]:
        """Return the SQL type of each column."""
        return {field.name: _SQL_TYPES[field.type] for field in fields(cls)}

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Build a row from its stored `values`, in which an undefined float is null. Other keys are ignored."""
        arguments = {}
        for field in fields(cls):
            value = values[field.name]
            arguments[field.name] = math.nan if value is None and field.type is float else value
        return cls(**arguments)

    def to_dict(self) -> dict[str, Any]:
        """Return the value of each column."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(kw_only=True)
class MetricRow(ResultRow):
    """A row about one metric. `model` is None for an unnamed model, and `objective` for the score or no objectives."""

    model: str | None
    objective: str | None
    metric: str


@dataclass(kw_only=True)
class SegmentMetricRow(MetricRow):
    """A row about one metric, restricted to one value of a segment column."""

    segment: str | None
    segment_value: str | None


@dataclass(kw_only=True)
class SummaryRow(MetricRow):
    """A metric's estimate, with the confidence interval from `low` to `high`."""

    value: float
    users: int | None = None
    standard_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    # The value among the users with a list, if some have none.
    value_among_served: float = math.nan


@dataclass(kw_only=True)
class SegmentRow(SummaryRow, SegmentMetricRow):
    """A metric's estimate in a segment. `small` marks a small sample."""

    small: bool


@dataclass(kw_only=True)
class ComparisonRow(MetricRow):
    """A model's difference from `baseline`, with its confidence interval and hypothesis test."""

    baseline: str | None
    value: float
    baseline_value: float
    difference: float
    lift: float
    standard_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    # The p-value after Holm's correction.
    p_adjusted: float = math.nan
    users: int | None = None
    won: int | None = None
    tied: int | None = None
    lost: int | None = None


@dataclass(kw_only=True)
class SegmentComparisonRow(ComparisonRow, SegmentMetricRow):
    """A comparison in a segment. Within a segment column, `contribution` sums to the overall difference."""

    contribution: float = math.nan
    small: bool


@dataclass(kw_only=True)
class ServedComparisonRow(ComparisonRow, SegmentMetricRow):
    """A comparison on the users whom all models can be compared on. `segment` is None for all of those users."""


@dataclass(kw_only=True)
class AmongServedRow(MetricRow):
    """A metric's value on the users who got a list from every model."""

    value: float
    users: int | None


@dataclass(kw_only=True)
class FunnelRow(MetricRow):
    """One part of a metric's decomposition into retrieval and ranking."""

    part: str
    detail: str | None
    value: float


@dataclass(kw_only=True)
class ItemSegmentRow(SegmentMetricRow):
    """The recall of an item segment, and its fractions of the ground truth and of the exposure."""

    recall: float
    users: int | None
    standard_error: float
    low: float
    high: float
    truth_share: float
    exposure_share: float
    small: bool


@dataclass(kw_only=True)
class DiagnosticsRow(ResultRow):
    """How well an impression log supports a policy. `withheld` is the reason for giving it no hypothesis test."""

    model: str | None
    effective_sample_size: float
    mean_weight: float
    max_weight: float
    support: float
    withheld: str | None


@dataclass(kw_only=True)
class PositionRow(ResultRow):
    """The mean logged reward at one position of an impression log."""

    objective: str | None
    position: int
    impressions: int
    reward: float
    position_bias: float


@dataclass(kw_only=True)
class _PositionBiasMetricRow(MetricRow):
    position_bias: str


@dataclass(kw_only=True)
class SensitivityRow(ComparisonRow, _PositionBiasMetricRow):
    """A comparison under one assumed position bias."""
