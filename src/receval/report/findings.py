"""Classify comparisons, and select the rows that a report is about."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar

from receval.report.blocks import Tone
from receval.report.formatting import MISSING_VALUE
from receval.schema.rows import ComparisonRow, MetricRow
from receval.schema.run import Run

MetricRowT = TypeVar("MetricRowT", bound=MetricRow)


class Finding(StrEnum):
    """The result of a comparison's hypothesis test. The value is the text of its table cell."""

    BETTER = "better"
    WORSE = "worse"
    # Significant differences in a metric for which neither direction is better.
    HIGHER = "higher"
    LOWER = "lower"
    NOT_SIGNIFICANT = "not significant"
    # No user's value differs.
    IDENTICAL = "same"
    UNTESTED = MISSING_VALUE

    @property
    def tone(self) -> Tone:
        return {Finding.BETTER: Tone.SUCCESS, Finding.WORSE: Tone.FAILURE}.get(self, Tone.NEUTRAL)


def classify_comparison(run: Run, row: ComparisonRow) -> Finding:
    """Classify `row` by its adjusted p-value, at the confidence level of `run`."""
    if not math.isfinite(row.p_adjusted):
        return Finding.UNTESTED
    significance_level = 1 - run.metadata.confidence
    if row.p_adjusted >= significance_level:
        has_difference = row.won or row.lost or row.difference
        return Finding.NOT_SIGNIFICANT if has_difference else Finding.IDENTICAL
    is_increase = row.difference > 0
    direction = run.get_direction(row.metric)
    if direction == "neither":
        return Finding.HIGHER if is_increase else Finding.LOWER
    is_improvement = is_increase == (direction == "higher")
    return Finding.BETTER if is_improvement else Finding.WORSE


def select_primary_rows(run: Run, rows: Iterable[MetricRowT]) -> list[MetricRowT]:
    """Return the `rows` of the primary metric of `run`."""
    return [row for row in rows if row.metric == run.primary_metric]


def select_primary_and_baseline(run: Run) -> list[str | None]:
    """Return the models that stand for a run of many, in the run's order."""
    return [model for model in run.models if model in (run.primary_model, run.metadata.baseline)]
