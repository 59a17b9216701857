"""Define the parts that a splitter assigns the rows of a log to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F


class Part(StrEnum):
    """A value of the column `_part`: train, history, test, or the reason why a row is dropped.

    The values appear in the keys of `Split.counts`, which are stored with a run.
    """

    TRAIN = "train"
    HISTORY = "history"
    TEST = "test"

    WITHOUT_USER = "without_user"
    WITHOUT_ITEM = "without_item"
    WITHOUT_TIME = "without_time"
    AFTER_TEST = "after_test"
    TIME_OUTLIER = "as_time_outliers"
    SHORT_SESSION = "in_short_sessions"
    TRUNCATED_SESSION = "in_sessions_cut_off"
    UNKNOWN_ITEM = "of_unknown_items"
    LATER_CLICK = "later_clicks"
    COLD_USER = "of_cold_users"
    COLD_ITEM = "of_cold_items"

    def to_literal(self) -> Column:
        """Return the part as a Spark literal."""
        return F.lit(self.value)


KEPT_PARTS = (Part.TRAIN, Part.HISTORY, Part.TEST)
DROP_REASONS = tuple(part for part in Part if part not in KEPT_PARTS)


def is_in_part(*parts: Part) -> Column:
    """Return a filter for the rows that are assigned to one of `parts`."""
    return F.col("_part").isin([part.value for part in parts])


@dataclass(frozen=True, eq=False)
class AssignedRows:
    """The result of a splitter.

    Attributes:
        rows: Every row of the log, with its `_part`.
        optimized_rows: For some parts, a cheaper query for the same rows than a filter on `rows`.
    """

    rows: DataFrame
    optimized_rows: Mapping[Part, DataFrame] = field(default_factory=dict)

    def select_part(self, part: Part) -> DataFrame:
        """Return the rows of `part`."""
        if part in self.optimized_rows:
            return self.optimized_rows[part]
        return self.rows.where(is_in_part(part))
