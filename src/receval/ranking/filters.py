"""Conditions on per-user rows."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from receval.schema.columns import Columns


def get_ranked_condition(empty_truth: str) -> str:
    """Return SQL for whether a row counts for ranking metrics, under the convention's `empty_truth` rule."""
    return "evaluated" if empty_truth == "zero" else "evaluated and truth_size > 0"


def filter_ranked_rows(rows: DataFrame, empty_truth: str) -> DataFrame:
    """Keep the per-user rows that count for ranking metrics."""
    return rows.where(get_ranked_condition(empty_truth))


def is_model(model: str | None) -> Column:
    """Return whether a row belongs to `model`, which is None for an unnamed model."""
    return F.col(Columns.MODEL).eqNullSafe(F.lit(model))
