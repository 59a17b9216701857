"""Build the tables by user segment and by item segment, with the largest effects first and small samples collapsed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from receval.report.blocks import Cell, PivotEntry, Table
from receval.report.findings import Finding, classify_comparison, select_primary_and_baseline, select_primary_rows
from receval.report.formatting import format_count, format_estimate, format_number, format_segment_label
from receval.report.regressions import get_effect_size
from receval.schema.rows import SCORE, ItemSegmentRow, SegmentComparisonRow, SegmentMetricRow, SegmentRow
from receval.schema.run import Run

EstimateRowT = TypeVar("EstimateRowT", bound=SegmentRow | ItemSegmentRow)

MAX_VISIBLE_SEGMENTS = 15
MAX_COLLAPSED_SEGMENTS = 100
MAX_MODEL_COLUMNS = 3
BUILTIN_ITEM_SEGMENT_NOTES = {
    "item_popularity": "The head is the top fifth of the history's items, and the tail the rest. Cold items are new.",
    "familiarity": "A repeat is an item in the user's history.",
}


@dataclass(frozen=True)
class Breakdown(Generic[EstimateRowT]):
    """The estimates of the visible and the collapsed segments in display order, and their comparisons."""

    visible_rows: list[EstimateRowT]
    collapsed_rows: list[EstimateRowT]
    comparisons: list[SegmentComparisonRow]

    @property
    def rows(self) -> list[EstimateRowT]:
        return [*self.visible_rows, *self.collapsed_rows]


@dataclass(frozen=True)
class _SegmentCell:
    row: SegmentMetricRow
    column: str | None
    content: str | Cell


def build_user_breakdown(run: Run) -> Breakdown[SegmentRow]:
    """Order the user segments by their effect on the primary metric."""
    overall_values = {(row.model, row.objective): row.value for row in select_primary_rows(run, run.tables.summary)}

    def compute_effect(row: SegmentRow) -> float:
        return (row.users or 0) * (row.value - overall_values[row.model, row.objective])

    rows = select_primary_rows(run, run.tables.segments)
    return _build_breakdown(run, rows, select_primary_rows(run, run.tables.segment_comparisons), compute_effect)


def build_segment_table(run: Run) -> Table:
    """Return the primary metric in each user segment."""
    breakdown = build_user_breakdown(run)
    cells = []
    for row in breakdown.rows:
        cells.append(_SegmentCell(row, "users", format_count(row.users)))
        cells.append(_SegmentCell(row, row.model, format_estimate(row)))
    cells += _build_comparison_cells(run, breakdown.comparisons, shows_contribution=True)

    note = "Segments with the largest effect on the overall value come first."
    if breakdown.comparisons:
        note += " The contributions of one column's segments sum to the overall difference."
    metric = "Score" if run.primary_metric == SCORE else run.primary_metric
    return _pivot_segments("segments", f"{metric} by segment", breakdown, cells, note)


def build_item_segment_table(run: Run) -> Table:
    """Return each item segment's recall, and its fractions of the ground truth and of the exposure."""
    rows = run.tables.item_segments
    breakdown = _build_breakdown(run, rows, run.tables.item_segment_comparisons, lambda row: row.truth_share)
    has_several_models = len(run.models) > 1
    exposure_column = f"exposure fraction ({run.primary_model})" if has_several_models else "exposure fraction"

    cells = [
        _SegmentCell(row, "ground truth fraction", format_number(row.truth_share, ".1%")) for row in breakdown.rows
    ]
    cells += [
        _SegmentCell(row, exposure_column, format_number(row.exposure_share, ".1%"))
        for row in breakdown.rows
        if row.model == run.primary_model
    ]
    cells += [
        _SegmentCell(row, row.model if has_several_models else "recall", format_estimate(row)) for row in breakdown.rows
    ]
    cells += _build_comparison_cells(run, breakdown.comparisons, shows_contribution=False)

    sentences = [
        f"Recall is the fraction of the segment's relevant items that were in their user's top {run.item_depth}.",
        "Exposure counts recommendations, with more weight on top ranks. An item with several tags is in each segment.",
    ]
    segment_names = {row.segment for row in rows}
    sentences += [note for name, note in BUILTIN_ITEM_SEGMENT_NOTES.items() if name in segment_names]
    title = f"Recall@{run.item_depth} by item segment"
    return _pivot_segments("products", title, breakdown, cells, " ".join(sentences))


def _build_breakdown(
    run: Run,
    rows: Sequence[EstimateRowT],
    comparisons: Sequence[SegmentComparisonRow],
    compute_effect: Callable[[EstimateRowT], float],
) -> Breakdown[EstimateRowT]:
    """Order segments by the primary model's difference from the baseline, or without one by `compute_effect`.

    A small sample is visible only if it is significantly worse, or if all segments are small.
    """
    models = run.models if len(run.models) <= MAX_MODEL_COLUMNS else select_primary_and_baseline(run)
    comparisons = [row for row in comparisons if row.baseline == run.metadata.baseline and row.model in models]

    effects: dict[str, float] = defaultdict(float)
    if comparisons:
        for comparison in comparisons:
            if comparison.model == run.primary_model:
                effects[format_segment_label(comparison)] += get_effect_size(comparison)
    else:
        for row in rows:
            if row.model == run.primary_model and math.isfinite(effect := compute_effect(row)):
                effects[format_segment_label(row)] += abs(effect)
    sorted_rows = [row for row in rows if row.model in models]
    sorted_rows.sort(key=lambda row: effects[format_segment_label(row)], reverse=True)

    regressed_labels = {
        format_segment_label(row) for row in comparisons if classify_comparison(run, row) is Finding.WORSE
    }
    prominent_rows = [row for row in sorted_rows if not row.small or format_segment_label(row) in regressed_labels]
    visible_labels = _list_labels(prominent_rows or sorted_rows)[:MAX_VISIBLE_SEGMENTS]
    other_labels = [label for label in _list_labels(sorted_rows) if label not in visible_labels]
    collapsed_labels = other_labels[:MAX_COLLAPSED_SEGMENTS]
    return Breakdown(
        visible_rows=[row for row in sorted_rows if format_segment_label(row) in visible_labels],
        collapsed_rows=[row for row in sorted_rows if format_segment_label(row) in collapsed_labels],
        comparisons=[row for row in comparisons if format_segment_label(row) in (*visible_labels, *collapsed_labels)],
    )


def _list_labels(rows: Sequence[SegmentMetricRow]) -> list[str]:
    return list(dict.fromkeys(map(format_segment_label, rows)))


def _build_comparison_cells(
    run: Run, comparisons: Sequence[SegmentComparisonRow], shows_contribution: bool
) -> Iterator[_SegmentCell]:
    for row in comparisons:
        prefix = ""
        if len(run.models) > 2:
            prefix = f"{row.model} against {row.baseline}: " if run.metadata.baselines else f"{row.model}: "
        finding = classify_comparison(run, row)
        difference = Cell(f"{format_number(row.difference, '+.4f')} {finding.value}", finding.tone)
        yield _SegmentCell(row, f"{prefix}difference", difference)
        if shows_contribution:
            yield _SegmentCell(row, f"{prefix}contribution", format_number(row.contribution, "+.4f"))


def _pivot_segments(
    key: str, title: str, breakdown: Breakdown[EstimateRowT], cells: Sequence[_SegmentCell], note: str
) -> Table:
    is_small = {format_segment_label(row): row.small for row in breakdown.rows}
    entries = []
    for cell in cells:
        label = format_segment_label(cell.row)
        if is_small[label]:
            label += " (small sample)"
        entries.append(PivotEntry((label, cell.row.objective), cell.column, cell.content))
    visible_row_count = len({(format_segment_label(row), row.objective) for row in breakdown.visible_rows})
    table = Table.from_entries(key, title, ["segment", "objective"], entries, note)
    return table.with_collapsed_rows(visible_row_count)
