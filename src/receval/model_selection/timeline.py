"""Read the distribution of a log's events over time."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.inputs.expressions import Expression
from receval.inputs.times import from_epoch_micros, infer_units_per_second, to_epoch_micros
from receval.inputs.timestamp_parser import TimestampParser
from receval.model_selection.hourly_counts import (
    MICROSECONDS_PER_SECOND,
    HourlyCounts,
    aggregate_by_hour,
    to_hourly_counts,
)


@dataclass(frozen=True)
class Timeline:
    """The hourly event counts of a log, and the encoding of its time column.

    Attributes:
        counts: The number of interactions in each hour.
        raw_time: The log's own time column, if a filter on it can be pushed down to the scan.
        units_per_second: The unit of `raw_time` if it is an epoch number, or None if it is a timestamp.
    """

    counts: HourlyCounts
    raw_time: Expression | None = None
    units_per_second: int | None = None

    @property
    def first_time(self) -> dt.datetime:
        """The time of the first event."""
        return from_epoch_micros(int(self.counts.first_times[0]))

    @property
    def last_time(self) -> dt.datetime:
        """The time of the last event that is not a time outlier."""
        return from_epoch_micros(self.counts.end_time)

    def count_events(self, start: dt.datetime, end: dt.datetime) -> int:
        """Count the events, other than outliers, of the hours that have some between `start` and `end`."""
        return self.counts.count_events(to_epoch_micros(start), to_epoch_micros(end))

    def build_before_filter(self, bound: dt.datetime) -> Column:
        """Return a filter for the events before `bound`, on `raw_time` if there is one."""
        micros = to_epoch_micros(bound)
        if self.raw_time is None:
            return F.col("_time") < micros
        if self.units_per_second is None:
            return F.expr(self.raw_time.sql) < F.timestamp_micros(F.lit(micros))
        rounded_up_bound = -(-micros * self.units_per_second // MICROSECONDS_PER_SECOND)
        # In nanoseconds, a distant bound exceeds 64 bits. Only a SQL literal then becomes a decimal.
        return F.expr(f"{self.raw_time.sql} < {rounded_up_bound}")


def read_timeline(rows: DataFrame, time: Expression, parser: TimestampParser) -> Timeline | None:
    """Aggregate `rows`, which have the column `time` and its parsed value `_time`. Return None if none has a time."""
    may_be_epoch = isinstance(time.data_type, T.IntegralType) and not parser.time_format
    raw_range = []
    if may_be_epoch:
        raw_range = [F.min(F.expr(time.sql)).alias("raw_min"), F.max(F.expr(time.sql)).alias("raw_max")]
    hours = [hour for hour in aggregate_by_hour(rows, "_time", *raw_range).collect() if hour.first_time is not None]
    counts = to_hourly_counts(hours)
    if counts is None:
        return None
    if may_be_epoch:
        raw_min = min(hour.raw_min for hour in hours)
        raw_max = max(hour.raw_max for hour in hours)
        if units_per_second := infer_units_per_second(raw_min, raw_max):
            return Timeline(counts, time, units_per_second)
    if isinstance(time.data_type, T.TimestampType):
        return Timeline(counts, time)
    return Timeline(counts)
