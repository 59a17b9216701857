"""Describe every metric, objective and segment in which a model is significantly worse than a baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

from receval.report.findings import Finding, classify_comparison
from receval.report.formatting import format_compared_values, format_lift_suffix
from receval.report.grouping import group_rows
from receval.schema.rows import ComparisonRow, SegmentComparisonRow
from receval.schema.run import Run

ComparisonRowT = TypeVar("ComparisonRowT", bound=ComparisonRow)
# Model, baseline, objective and metric.
ComparisonKey = tuple[str | None, str | None, str | None, str]

# With more candidate models than this, the headline describes only the best one.
MAX_DESCRIBED_MODELS = 3
# Segments past this number are named without their values.
MAX_DESCRIBED_SEGMENTS = 3


def describe_regressions(run: Run) -> Iterator[str]:
    """Yield a sentence for each regression that the comparison in the primary metric does not already state."""
    overall_regressions = _select_regressions(run, run.tables.comparisons)
    secondary_regressions = [row for row in overall_regressions if row.metric != run.primary_metric]
    for (model, baseline), rows in group_rows(secondary_regressions, _get_model_pair).items():
        yield f"{model} is significantly worse than {baseline} in {_describe_values(rows)}."

    yield from _describe_served_users(run)

    # A regression over all users implies those of its segments.
    stated_keys = {_get_comparison_key(row) for row in overall_regressions}
    segment_tables = {"for": run.tables.segment_comparisons, "on items with": run.tables.item_segment_comparisons}
    for preposition, table in segment_tables.items():
        unstated_rows = [row for row in _select_regressions(run, table) if _get_comparison_key(row) not in stated_keys]
        yield from _describe_segments(unstated_rows, preposition)


def has_regression(run: Run) -> bool:
    """Return whether a model that the headline describes is significantly worse over all users, in any metric."""
    return bool(_select_regressions(run, run.tables.comparisons))


def get_effect_size(row: SegmentComparisonRow) -> float:
    """Return a segment's absolute contribution to the overall difference, or else its absolute difference."""
    for effect in (row.contribution, row.difference):
        if math.isfinite(effect):
            return abs(effect)
    return 0.0


def _get_model_pair(row: ComparisonRow) -> tuple[str | None, str | None]:
    return row.model, row.baseline


def _get_comparison_key(row: ComparisonRow) -> ComparisonKey:
    return row.model, row.baseline, row.objective, row.metric


def _select_described_rows(run: Run, rows: list[ComparisonRowT]) -> list[ComparisonRowT]:
    # One of the user's models is the baseline.
    has_many_models = len(run.user_models) - 1 > MAX_DESCRIBED_MODELS
    if has_many_models or run.metadata.candidate_count > 1:
        return [row for row in rows if row.model == run.primary_model]
    return rows


def _select_regressions(run: Run, rows: list[ComparisonRowT]) -> list[ComparisonRowT]:
    return [row for row in _select_described_rows(run, rows) if classify_comparison(run, row) is Finding.WORSE]


def _describe_served_users(run: Run) -> Iterator[str]:
    """Describe the metrics in which missing lists or values create an improvement, or hide a regression."""
    overall_findings = {_get_comparison_key(row): classify_comparison(run, row) for row in run.tables.comparisons}
    reversals: dict[tuple[str | None, str | None, str], list[ComparisonRow]] = {}
    for row in _select_described_rows(run, run.tables.served_comparisons):
        overall_finding = overall_findings.get(_get_comparison_key(row))
        served_finding = classify_comparison(run, row)
        if row.segment is not None or served_finding is overall_finding:
            continue
        if served_finding is Finding.WORSE:
            phrase = "significantly worse"
        elif row.metric == run.primary_metric and overall_finding is Finding.BETTER:
            phrase = "not significantly better"
        else:
            continue
        reversals.setdefault((row.model, row.baseline, phrase), []).append(row)
    for (model, baseline, phrase), rows in reversals.items():
        yield (
            f"On the users with a usable list from {baseline} and a value under both, {model} is {phrase} in "
            f"{_describe_values(rows)}."
        )


def _describe_segments(regressions: list[SegmentComparisonRow], preposition: str) -> Iterator[str]:
    """Describe the segments with the largest effect, and name all others."""
    sorted_rows = sorted(regressions, key=get_effect_size, reverse=True)
    for (model, baseline), model_rows in group_rows(sorted_rows, _get_model_pair).items():
        opening = f"{model} is significantly worse than {baseline} {preposition}"
        rows_by_label = group_rows(model_rows, lambda row: f"{row.segment} = {row.segment_value}")
        labels = list(rows_by_label)
        for label in labels[:MAX_DESCRIBED_SEGMENTS]:
            yield f"{opening} {label}: {_describe_values(rows_by_label[label])}."
        if other_labels := labels[MAX_DESCRIBED_SEGMENTS:]:
            yield f"{opening} {'; '.join(other_labels)} too."


def _describe_values(rows: Iterable[ComparisonRow]) -> str:
    return "; ".join(format_compared_values(row) + format_lift_suffix(row, "+.0%") for row in rows)
