"""Compute the test windows of a temporal split. This needs only the log's hourly counts, and no Spark."""

from __future__ import annotations

import datetime as dt
from zoneinfo import ZoneInfo

from receval.config.dates import parse_local_time
from receval.config.ranking import RankingSettings
from receval.config.splits import SplitRules, parse_period
from receval.errors import ConfigError, InputError
from receval.inputs.times import UNITS_PER_SECOND, from_epoch_micros, infer_units_per_second
from receval.model_selection.coverage import HOUR, TimeWindow, find_coverage_problem, format_time
from receval.model_selection.hourly_counts import MICROSECONDS_PER_SECOND
from receval.model_selection.timeline import Timeline


def has_calendar_window(rules: SplitRules, time_format: str | None) -> bool:
    """Return whether the test window is bounded by dates, as opposed to counter values or no window at all.

    Raises:
        ConfigError: If a counter value is combined with a date or with `last`.
    """
    bounds = [bound for bound in (rules.at, rules.until) if bound is not None]
    numbers = [bound for bound in bounds if not isinstance(bound, str)]
    counter_values = [number for number in numbers if not _get_units_per_second(number, time_format)]
    if counter_values and (rules.last or len(counter_values) < len(bounds)):
        raise ConfigError(
            f"split: {counter_values[0]} is a value of the time column in an unknown unit, so it cannot be combined "
            'with a date or `last`. Give `at` and `until` as numbers, or set the source\'s time_format = "seconds".'
        )
    return bool(bounds or rules.last) and not counter_values


def compute_windows(timeline: Timeline, rules: SplitRules, settings: RankingSettings) -> list[TimeWindow]:
    """Return the test window of each fold, oldest first. Days are those of `rules.timezone`, so one may have 23 hours.

    Raises:
        ConfigError: If `rules.at` and `rules.until` are not a valid interval.
        InputError: If the log does not cover a window.
    """
    zone = ZoneInfo(rules.timezone)
    start = _parse_bound(rules.at, zone, settings)
    end = _parse_bound(rules.until, zone, settings)
    if start and end and end <= start:
        raise ConfigError(f"split: `until` ({format_time(end)}) is not after `at` ({format_time(start)}).")
    ends_with_log = not (start or end or settings.date)
    remedy = "Load the missing events, move the window, or use fewer or shorter folds."
    if start:
        windows = [TimeWindow(start, start + parse_period(rules.last).length if rules.last else end)]
    else:
        period = parse_period(rules.last)
        if end is None and settings.date:
            # Predictions that were made on `date` must not be tested on earlier events.
            end = dt.datetime.combine(settings.date, dt.time(), zone) + period.length
            remedy += ' With `date`, the last window starts on that day. To end it there, set until = "{date}".'
        elif end is None:
            end = _round_up(timeline.last_time.astimezone(zone), period.resolution)
        windows = _list_consecutive_windows(end, period.length, rules.folds)

    for fold, window in enumerate(windows, 1):
        if problem := find_coverage_problem(timeline, window, settings.empty_days, ends_with_log):
            subject = f"fold {fold} of {rules.folds}" if rules.folds > 1 else "the split"
            raise InputError(f"events: {subject} {problem} {remedy}")
    return windows


def _round_up(time: dt.datetime, resolution: dt.timedelta) -> dt.datetime:
    """Return the end of the hour or the day that contains `time`."""
    hour_start = time.replace(minute=0, second=0, microsecond=0)
    interval_start = hour_start if resolution == HOUR else hour_start.replace(hour=0)
    return interval_start + resolution


def _list_consecutive_windows(end: dt.datetime, length: dt.timedelta, count: int) -> list[TimeWindow]:
    """Return `count` adjacent windows, oldest first, of which the last ends at `end`."""
    return [TimeWindow(end - (offset + 1) * length, end - offset * length) for offset in reversed(range(count))]


def _get_units_per_second(number: float, time_format: str | None) -> int | None:
    """Return the unit of `number` if it is a time since the epoch, or None if it is a counter value."""
    return UNITS_PER_SECOND.get(time_format or "") or infer_units_per_second(int(number), int(number))


def _parse_bound(bound: str | float | None, zone: ZoneInfo, settings: RankingSettings) -> dt.datetime | None:
    """Convert `at` or `until`, which is ISO text or an epoch number, to a time in `zone`."""
    if bound is None:
        return None
    try:
        if isinstance(bound, str):
            return parse_local_time(bound, settings.date, zone.key)
        assert settings.events
        units_per_second = _get_units_per_second(bound, settings.events.time_format)
        assert units_per_second
        return from_epoch_micros(int(bound * MICROSECONDS_PER_SECOND // units_per_second)).astimezone(zone)
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"split: {error}. Write times as 2026-11-01 or 2026-11-01T06:00.") from None
