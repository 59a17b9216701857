"""The typed keys of the sums that an aggregation returns.

Every per-user metric is a function of the sums of its terms. A macro-average has two terms, the value and 1. A
micro-average has those of its `RatioAggregation`. The last term is always the weight of the sampling unit.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from receval.metrics.definitions import MetricAtK

_MACRO_AVERAGE_TERM_COUNT = 2


class Subset(Enum):
    """The rows that a sum covers."""

    ALL = auto()
    # The model gave the user a list.
    SERVED = auto()
    # Every model gave the user a list.
    SERVED_BY_ALL = auto()


class Outcome(Enum):
    """How a sampling unit's value under a model compares with its value under the baseline."""

    WON = auto()
    TIED = auto()
    LOST = auto()


@dataclass(frozen=True)
class SumKey:
    """Identifies one sum within a group."""


@dataclass(frozen=True)
class NamedSum(SumKey):
    """A sum over rows that is identified by `name`, and by a `metric` name if there is one for each metric."""

    name: str
    metric: str | None = None


@dataclass(frozen=True)
class CounterSum(SumKey):
    """The sum of a data quality counter."""

    counter: str


@dataclass(frozen=True)
class Term(SumKey):
    """A sampling unit's term at `index` of `metric`. As a key, it is the sum of that term.

    With `is_baseline`, it is the unit's term under the baseline. With `objective`, it is the unit's term in that
    objective, and not in the group's own.
    """

    metric: str
    index: int
    is_baseline: bool = False
    objective: str | None = None


@dataclass(frozen=True)
class TermProduct(SumKey):
    """The sum over sampling units of a product of two terms. These sums give every variance and covariance."""

    left: Term
    right: Term


@dataclass(frozen=True)
class UnitCount(SumKey):
    """The number of sampling units that have a value of `metric`."""

    metric: str


@dataclass(frozen=True)
class PairedCount(SumKey):
    """The number of sampling units that have a value of `metric` under both the model and the baseline."""

    metric: str


@dataclass(frozen=True)
class OutcomeCount(SumKey):
    """The number of sampling units with `outcome` in `metric`, or with `is_score` in the score of that metric."""

    metric: str
    outcome: Outcome
    is_score: bool = False


@dataclass(frozen=True)
class SubsetSum(SumKey):
    """The sum `key` over the rows of `subset` only."""

    subset: Subset
    key: SumKey


# The number of evaluated rows.
EVALUATED_COUNT = NamedSum("evaluated_rows")
# The number of users for whom the model predicted other ratings than the baseline. Omitting hard ones lowers an error.
MISMATCHED_PAIRS_COUNT = NamedSum("mismatched_pairs")
# The number of sampling units that also have a value in an earlier objective of the score.
REPEATED_UNIT_COUNT = NamedSum("repeated_units")


def list_terms(metric: MetricAtK, is_baseline: bool = False, objective: str | None = None) -> tuple[Term, ...]:
    """Return the terms of `metric`, in the order in which its value takes their sums."""
    aggregation = metric.metric.aggregation
    term_count = len(aggregation.terms) if aggregation else _MACRO_AVERAGE_TERM_COUNT
    return _make_terms(metric.name, term_count, is_baseline, objective)


@cache
def _make_terms(metric: str, term_count: int, is_baseline: bool, objective: str | None) -> tuple[Term, ...]:
    return tuple(Term(metric, index, is_baseline, objective) for index in range(term_count))


@cache
def list_products(left_terms: tuple[Term, ...], right_terms: tuple[Term, ...]) -> tuple[TermProduct, ...]:
    """Return the product of each of `left_terms` with each of `right_terms`, in row-major order."""
    return tuple(TermProduct(left, right) for left in left_terms for right in right_terms)
