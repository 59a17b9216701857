"""Describe the change of a metric between two runs, and the changes of single items."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from receval.report.blocks import NoteList, Table
from receval.report.formatting import format_count, format_metric_label
from receval.schema.metadata import MetricChange
from receval.schema.report_data import ItemHitChange
from receval.schema.run import Run

MAX_TITLE_LENGTH = 120
# By the value of the column `moved` of `Diff.items`.
ITEM_QUANTITY_LABELS = {"exposure": "exposure", "truth": "relevant users", "hits": "hits"}


def describe_change(change: MetricChange) -> list[str]:
    """Return a sentence on the size of `change`, and one on its largest cause."""
    difference = change.after - change.before
    percentage = f" ({difference / abs(change.before):+.1%})" if change.before else ""
    size = (
        f"{format_metric_label(change)} went from {change.before:.4f} ({change.against}) "
        f"to {change.after:.4f} ({change.run}){percentage}."
    )
    if change.causes:
        largest = change.causes[0]
        cause = f"Largest cause ({largest.effect:+.4f} of {difference:+.4f}): {largest.detail}"
    elif change.noise is not None and abs(difference) <= change.noise:
        cause = f"That is within the sampling error, so it is not statistically significant (±{change.noise:.4f})."
    else:
        cause = "No segment or item changed significantly more than the others."
    return [size, cause]


def build_cause_table(change: MetricChange) -> Table:
    """Return the causes of `change`."""
    rows = [[cause.cause, cause.detail, f"{cause.effect:+.4f}"] for cause in change.causes]
    note = "An effect is the part of the change that is attributed to the cause. Causes can overlap."
    return Table("causes", "Causes of the change", ["cause", "detail", "effect"], rows, label_column_count=2, note=note)


def build_change_notes(change: MetricChange) -> NoteList:
    """Return the other differences between the two runs of `change`."""
    return NoteList("differences", f"Differences from {change.against}", change.notes)


def build_changed_items_table(changed_items: pd.DataFrame) -> Table:
    """Return the table of `Diff.items`."""
    rows = [
        [
            ITEM_QUANTITY_LABELS[row.moved],
            _format_item(row.item, row.title),
            format_count(row.before),
            format_count(row.after),
        ]
        for row in changed_items.itertuples()
    ]
    header = ["quantity", "item", "before", "after"]
    return Table("items", "Items with the largest changes", header, rows, label_column_count=2)


def build_item_hits_table(run: Run, item_changes: Sequence[ItemHitChange]) -> Table:
    """Return the items whose hits differ most between the primary model and the baseline of `run`."""
    rows = [
        [
            _format_item(item_change.item, item_change.title),
            format_count(item_change.truth_count),
            format_count(item_change.baseline_hit_count),
            format_count(item_change.hit_count),
            f"{item_change.change:+,}",
        ]
        for item_change in item_changes
    ]
    header = ["item", "relevant users", f"hits of {run.metadata.baseline}", f"hits of {run.primary_model}", "change"]
    note = f"An item is a hit if it is in the top {run.item_depth} of a user to whom it is relevant."
    return Table("movers", "Items with the largest change in hits", header, rows, note=note)


def _format_item(item: object, title: object) -> str:
    if isinstance(title, str) and title:
        return f"{title[:MAX_TITLE_LENGTH]} ({item})"
    return str(item)
