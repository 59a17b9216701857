"""Format numbers and names."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from receval.schema.metadata import GateResult, MetricChange
from receval.schema.rows import ComparisonRow, ItemSegmentRow, MetricRow, SegmentMetricRow, SummaryRow
from receval.schema.run import Run

MISSING_VALUE = "–"
MAX_JOINED_NAMES = 6

IntervalRow = SummaryRow | ComparisonRow | ItemSegmentRow


def has_interval(row: IntervalRow) -> bool:
    """Return whether `row` has a confidence interval."""
    return all(map(math.isfinite, (row.standard_error, row.low, row.high)))


def format_number(value: float | None, format_spec: str = ".4f") -> str:
    """Format `value`, or return a dash if it is undefined."""
    if value is None or not math.isfinite(value):
        return MISSING_VALUE
    return format(value, format_spec)


def format_count(count: float | None) -> str:
    """Format `count` with thousands separators."""
    return format_number(count, ",.0f")


def format_estimate(row: SummaryRow | ItemSegmentRow) -> str:
    """Format the value of `row` with half the width of its confidence interval, as in "0.5000 ±0.0100"."""
    value = format_number(row.recall if isinstance(row, ItemSegmentRow) else row.value)
    if not has_interval(row):
        return value
    return f"{value} ±{(row.high - row.low) / 2:.4f}"


def format_confidence_level(run: Run) -> str:
    """Format the confidence level of `run` as a percentage, without rounding 99.5% to 100%."""
    return f"{100 * run.metadata.confidence:.10g}%"


def format_metric_label(row: MetricRow | GateResult | MetricChange) -> str:
    """Return the metric of `row` after its objective, if it has one, as in "orders recall@20"."""
    return f"{row.objective} {row.metric}" if row.objective else row.metric


def format_segment_label(row: SegmentMetricRow) -> str:
    """Return the segment of `row`, as in "country: DE"."""
    return f"{row.segment}: {row.segment_value}"


def format_compared_values(row: ComparisonRow) -> str:
    """Return the metric of `row` with the values of both models, as in "mrr 0.4000 against 0.5000"."""
    return f"{format_metric_label(row)} {format_number(row.value)} against {format_number(row.baseline_value)}"


def format_lift_suffix(row: ComparisonRow, format_spec: str) -> str:
    """Return the lift of `row` in parentheses after a space, or nothing if it is undefined."""
    return f" ({row.lift:{format_spec}})" if math.isfinite(row.lift) else ""


def format_score_formula(weights: dict[str, float]) -> str:
    """Return the weighted sum of the objectives, as in "0.4 × clicks + 0.6 × orders"."""
    return " + ".join(f"{weight:g} × {objective}" for objective, weight in weights.items())


def quote_name(name: str) -> str:
    """Quote a name that contains a separator, so that it stays distinct in a list."""
    return f'"{name}"' if re.search(",| and ", name) else name


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "a, b and c". A long list ends in a count of the remaining names."""
    if len(names) > MAX_JOINED_NAMES:
        listed_count = MAX_JOINED_NAMES - 1
        names = [*names[:listed_count], f"{len(names) - listed_count} more"]
    *leading_names, last_name = names
    if not leading_names:
        return last_name
    return f"{', '.join(leading_names)} and {last_name}"
