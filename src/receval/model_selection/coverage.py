"""Verify that a log has the events of a test window, so that a stale or partial log cannot pass a gate."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from typing import NamedTuple

from receval.config.dates import is_empty_day
from receval.inputs.times import to_epoch_micros
from receval.model_selection.timeline import Timeline

HOUR = dt.timedelta(hours=1)
DAY = dt.timedelta(days=1)
WEEK = dt.timedelta(weeks=1)
# An interval is expected to have the minimum event count of this many earlier ones on the same weekday.
REFERENCE_COUNT = 4
# A Poisson process with this expected number of events gives none with a probability below 1%.
MIN_MISSING_EVENTS = 5


class TimeWindow(NamedTuple):
    """A half-open test window. Without an `end`, it extends to the end of the log."""

    start: dt.datetime
    end: dt.datetime | None


def format_time(time: dt.datetime) -> str:
    """Format `time` to the minute, or as a date if it is midnight."""
    return f"{time:%F %R}".removesuffix(" 00:00")


def find_coverage_problem(
    timeline: Timeline, window: TimeWindow, empty_days: Collection[str], ends_with_log: bool
) -> str | None:
    """Describe why the log does not cover `window`, or return None if it does.

    Args:
        timeline: The log's event counts.
        window: The test window.
        empty_days: The weekdays and dates on which no events are expected.
        ends_with_log: Whether the window's end was derived from the log, and not from a setting.
    """
    return _check_start(timeline, window.start) or _check_gaps(timeline, window, empty_days, ends_with_log)


def _check_start(timeline: Timeline, start: dt.datetime) -> str | None:
    """Describe the problem if the log has no event on one side of `start`."""
    start_micros = to_epoch_micros(start)
    if start_micros > to_epoch_micros(timeline.last_time):
        empty_part = "test"
    elif start_micros <= to_epoch_micros(timeline.first_time):
        empty_part = "train"
    else:
        return None
    return (
        f"is cut at {format_time(start)}, outside the log, which runs {_describe_range(timeline, start.tzinfo)}. "
        f"There are no events to {empty_part} on."
    )


def _check_gaps(timeline: Timeline, window: TimeWindow, empty_days: Collection[str], ends_with_log: bool) -> str | None:
    """Describe the problem if the log ends before the window's last day, or lacks more than half of the window.

    A window of up to a day is checked by the hour, except for the log's own last day, which may be partial. A window
    without any event is reported later, as a split without test rows.
    """
    start, end = window
    if end is None or not timeline.count_events(start, end):
        return None
    length = end - start
    is_checked_by_hour = length < DAY or (length == DAY and not ends_with_log)
    step = HOUR if is_checked_by_hour else DAY
    # All weeks after the end of the log give the same result, so only the first few are checked.
    horizon = min(end, timeline.last_time.astimezone(end.tzinfo) + REFERENCE_COUNT * WEEK)
    interval_starts = [start + index * step for index in range(_divide_rounding_up(horizon - start, step))]

    # The expected number of events in each interval that has none.
    missing_counts = {}
    for interval_start in interval_starts:
        interval_end = min(interval_start + step, end)
        if is_empty_day(interval_start.date(), empty_days) or timeline.count_events(interval_start, interval_end):
            continue
        if expected_count := _estimate_event_count(timeline, interval_start, interval_end, start):
            missing_counts[interval_start] = expected_count

    if 2 * len(missing_counts) <= len(interval_starts):
        # Up to half of the intervals may be gaps within the log. Only those after its end remain a problem.
        missing_counts = {time: count for time, count in missing_counts.items() if time > timeline.last_time}
        # A single day may be partial. Hours that are usually empty count neither as missing nor as covered.
        if length == DAY and len(missing_counts) <= _count_covered_intervals(timeline, interval_starts, step):
            return None
    if sum(missing_counts.values()) < MIN_MISSING_EVENTS:
        return None
    example_start, example_count = next(iter(missing_counts.items()))
    interval_name = "hours" if is_checked_by_hour else "days"
    return (
        f"is tested from {format_time(start)} up to {format_time(end)}, which the log does not cover. "
        f"It runs {_describe_range(timeline, start.tzinfo)}, and has no events in {len(missing_counts):,} of "
        f"the window's {interval_name} that usually have some, such as {format_time(example_start)} "
        f"(usually at least {example_count:,}). List expected gaps in `empty_days`."
    )


def _count_covered_intervals(timeline: Timeline, starts: list[dt.datetime], step: dt.timedelta) -> int:
    return sum(timeline.count_events(start, start + step) > 0 for start in starts)


def _estimate_event_count(timeline: Timeline, start: dt.datetime, end: dt.datetime, window_start: dt.datetime) -> int:
    """Return the minimum event count of [`start`, `end`) in the weeks before `window_start`, or else in the days."""
    for cycle in (WEEK, DAY):
        min_cycle_count = _divide_rounding_up(end - window_start, cycle)
        shifts = [(min_cycle_count + index) * cycle for index in range(REFERENCE_COUNT)]
        shifts_within_log = [shift for shift in shifts if end - shift > timeline.first_time]
        if shifts_within_log:
            return min(timeline.count_events(start - shift, end - shift) for shift in shifts_within_log)
    return 0


def _divide_rounding_up(duration: dt.timedelta, step: dt.timedelta) -> int:
    return -(-duration // step)


def _describe_range(timeline: Timeline, zone: dt.tzinfo | None) -> str:
    first_time = format_time(timeline.first_time.astimezone(zone))
    last_time = format_time(timeline.last_time.astimezone(zone))
    outlier_count = timeline.counts.outlier_count
    outliers = f" (time outliers after that: {outlier_count:,})" if outlier_count else ""
    return f"from {first_time} to {last_time}{outliers}"
