"""Count a log's events by hour, and find the end of the log from those counts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

MICROSECONDS_PER_SECOND = 10**6
MICROSECONDS_PER_HOUR = 3_600 * MICROSECONDS_PER_SECOND
MICROSECONDS_PER_DAY = 24 * MICROSECONDS_PER_HOUR
# Time outliers are at most this fraction of a log's events, and occur at less than this fraction of its event rate.
MAX_OUTLIER_FRACTION = 0.05
MAX_OUTLIER_RATE = 0.01


@dataclass(frozen=True, eq=False)
class HourlyCounts:
    """Each hour that has events, in order: its first and last time in microseconds, and its number of events."""

    first_times: NDArray[np.int64]
    last_times: NDArray[np.int64]
    event_counts: NDArray[np.int64]

    @cached_property
    def end_time(self) -> int:
        """The time of the log's last event that is not a time outlier, such as one from a device with a wrong clock.

        The log ends at the earliest hour after which the mean event rate, up to any later event, stays below
        MAX_OUTLIER_RATE of the reference rate. That hour maximizes the cumulative count minus the count expected at
        the threshold. The reference rate is that of the log's later half, without the events that could be outliers.
        """
        hours = self.last_times // MICROSECONDS_PER_HOUR
        cumulative_counts = np.cumsum(self.event_counts)
        total_count = cumulative_counts[-1]
        median_index = np.searchsorted(cumulative_counts, total_count * 0.5)
        min_end_index = np.searchsorted(cumulative_counts, total_count * (1 - MAX_OUTLIER_FRACTION))
        # A log with dates only has a whole day's events in one hour.
        reference_hours = hours[min_end_index] - hours[median_index] + 24
        reference_rate = self.event_counts[median_index : min_end_index + 1].sum() / reference_hours
        excess_counts = cumulative_counts - MAX_OUTLIER_RATE * reference_rate * (hours - hours[0])
        end_index = min_end_index + np.argmax(excess_counts[min_end_index:])
        return int(self.last_times[end_index])

    @property
    def outlier_count(self) -> int:
        """The number of events after `end_time`."""
        return int(self.event_counts[self.first_times > self.end_time].sum())

    def count_events(self, start: int, end: int) -> int:
        """Count the events, other than outliers, of the hours that have some between the times `start` and `end`."""
        first_index = np.searchsorted(self.last_times, start)
        end_index = np.searchsorted(self.first_times, min(end, self.end_time + 1))
        return int(self.event_counts[first_index:end_index].sum())


def read_hourly_counts(events: DataFrame) -> HourlyCounts | None:
    """Aggregate `events` by `time`, in microseconds since the epoch, in one query. Return None if no row has a time."""
    return to_hourly_counts(aggregate_by_hour(events, "time").collect())


def aggregate_by_hour(events: DataFrame, time_column: str, *extra_aggregates: Column) -> DataFrame:
    """Return a row for each hour with events: the fields of HourlyCounts, then `extra_aggregates`."""
    time = F.col(time_column)
    hour = time - F.pmod(time, F.lit(MICROSECONDS_PER_HOUR))
    aggregates = [F.min(time).alias("first_time"), F.max(time), F.count(time), *extra_aggregates]
    return events.groupBy(hour.alias("hour")).agg(*aggregates).drop("hour")


def to_hourly_counts(rows: Iterable[Sequence[Any]]) -> HourlyCounts | None:
    """Convert the rows of `aggregate_by_hour`. Return None if none has a time."""
    hours = sorted(tuple(row[:3]) for row in rows if row[0] is not None)
    if not hours:
        return None
    # The copy makes each array contiguous, which `searchsorted` needs in order to be fast.
    first_times, last_times, event_counts = np.array(hours, dtype=np.int64).T.copy()
    return HourlyCounts(first_times, last_times, event_counts)
