"""Test the bounds of a temporal split's windows, and the check that the log covers them."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import receval
from receval.config.splits import SplitRules
from receval.config.validation import parse_partial_settings
from receval.model_selection.coverage import format_time
from receval.model_selection.hourly_counts import to_hourly_counts
from receval.model_selection.timeline import Timeline
from receval.model_selection.windows import compute_windows, has_calendar_window

# From Monday, 5 October 2026, to Sunday, 29 November.
HOURS = pd.date_range("2026-10-05", "2026-11-29 23:00", freq="h")
OFFICE_HOURS = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 18)]
HOURS_WITH_OUTAGE = HOURS[(HOURS < "2026-11-23") | (HOURS >= "2026-11-29")]
EVENTS_PER_HOUR = 10


def compute_log_windows(hours, rules, **settings):
    """Return the windows of a log with EVENTS_PER_HOUR events at each of `hours`."""
    times = (pd.DatetimeIndex(hours) - pd.Timestamp(0)) // pd.Timedelta(microseconds=1)
    timeline = Timeline(to_hourly_counts([(time, time, EVENTS_PER_HOUR) for time in times]))
    settings = parse_partial_settings({"events": "log.parquet", "split": rules, **settings})
    return compute_windows(timeline, settings.split, settings)


def format_windows(hours, rules, **settings):
    return [" to ".join(map(format_time, window)) for window in compute_log_windows(hours, rules, **settings)]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"last": "1d"}, ["2026-11-10 to 2026-11-11"]),
        ({"last": "7d"}, ["2026-11-10 to 2026-11-17"]),
        ({"last": "6h"}, ["2026-11-10 to 2026-11-10 06:00"]),
        ({"last": "2d", "folds": 2}, ["2026-11-08 to 2026-11-10", "2026-11-10 to 2026-11-12"]),
        ({"last": "7d", "until": "{date}"}, ["2026-11-03 to 2026-11-10"]),
        ({"last": "1d", "at": "2026-11-01"}, ["2026-11-01 to 2026-11-02"]),
        ({"last": "1d", "at": 1_793_491_200}, ["2026-11-01 to 2026-11-02"]),
    ],
)
def test_compute_windows_follows_the_date(rules, expected):
    assert format_windows(HOURS, rules, date="2026-11-10") == expected


def test_compute_windows_ends_with_the_last_hour_or_day_of_the_log():
    assert format_windows(HOURS[:-5], {"last": "2h"}) == ["2026-11-29 17:00 to 2026-11-29 19:00"]
    assert format_windows(HOURS[:-5], {"last": "48h"}) == ["2026-11-27 19:00 to 2026-11-29 19:00"]
    assert format_windows(HOURS[:-5], {"last": "2d"}) == ["2026-11-28 to 2026-11-30"]


def test_compute_windows_gives_the_last_day_of_daylight_saving_time_25_hours():
    [window] = compute_log_windows(HOURS, {"at": "2026-10-25", "last": "1d", "timezone": "Europe/Berlin"})
    assert window.end.astimezone(dt.UTC) - window.start.astimezone(dt.UTC) == dt.timedelta(hours=25)


def test_compute_windows_rejects_an_end_before_the_start():
    with pytest.raises(receval.ConfigError, match=r"`until` \(2026-11-01\) is not after `at` \(2026-11-02\)"):
        compute_log_windows(HOURS, {"at": "2026-11-02", "until": "2026-11-01"})


@pytest.mark.parametrize(
    ("hours", "rules", "date", "message"),
    [
        (HOURS, {"last": "1d"}, "2026-11-30", 'cut at 2026-11-30, outside the log.*until = "{date}"'),
        (HOURS, {"at": "2027-01-01"}, None, "cut at 2027-01-01, outside.*from 2026-10-05 to 2026-11-29.*to test on"),
        (HOURS, {"last": "3w", "folds": 4}, None, "fold 1 of 4 is cut at 2026-09-07.*to train on"),
        (HOURS[:-22], {"last": "1d"}, "2026-11-29", "no events in 22 of the window's hours"),
        (HOURS, {"last": "7d"}, "2026-11-29", "does not cover.*no events in 6 of the window's days.*2026-11-30"),
        (HOURS, {"at": "2026-11-24", "last": "7d"}, None, "no events in 1 of the window's days"),
        (HOURS, {"at": "2026-11-24", "until": "2999-01-01"}, None, "does not cover"),
        (HOURS, {"at": "2026-11-29T18:00", "last": "12h"}, None, "no events in 6 of the window's hours"),
        (HOURS[:48], {"at": "2026-10-06", "last": "7d"}, None, "no events in 6 of the window's days"),
        (HOURS_WITH_OUTAGE, {"last": "7d"}, None, "no events in 6 of the window's days.*2026-11-23"),
        (OFFICE_HOURS[:-9], {"at": "2026-11-23", "last": "7d"}, None, "no events in 1 of.*2026-11-27"),
        ([*HOURS, pd.Timestamp("2027-06-01")], {"at": "2026-12-01"}, None, r"to 2026-11-29 23:00 \(time outliers"),
    ],
)
def test_compute_windows_rejects_a_window_that_the_log_does_not_cover(hours, rules, date, message):
    with pytest.raises(receval.InputError, match=message):
        compute_log_windows(hours, rules, date=date)


@pytest.mark.parametrize(
    ("hours", "rules", "settings"),
    [
        pytest.param(HOURS[:-22], {"last": "7d"}, {"date": "2026-11-23"}, id="partial last day"),
        pytest.param(OFFICE_HOURS, {"last": "7d"}, {"date": "2026-11-23"}, id="closed at weekends"),
        pytest.param(HOURS[HOURS.hour == 0], {"last": "7d"}, {"date": "2026-11-23"}, id="dates only"),
        pytest.param(HOURS[HOURS.day_of_year != 330], {"last": "7d"}, {}, id="one holiday"),
        pytest.param(
            HOURS[:-24], {"last": "7d"}, {"date": "2026-11-23", "empty_days": ["2026-11-29"]}, id="empty_days"
        ),
        pytest.param(HOURS, {"last": "7d", "until": "{date}"}, {"date": "2026-11-30"}, id="until"),
    ],
)
def test_compute_windows_accepts_a_complete_log(hours, rules, settings):
    assert format_windows(hours, rules, **settings) == ["2026-11-23 to 2026-11-30"]


def test_compute_windows_accepts_a_partial_day_as_a_window_of_one_day():
    assert format_windows(HOURS[:-22], {"last": "1d"}) == ["2026-11-29 to 2026-11-30"]
    assert format_windows(HOURS[:-12], {"last": "1d"}, date="2026-11-29") == ["2026-11-29 to 2026-11-30"]


def test_compute_windows_requires_half_of_the_opening_hours_of_a_single_day():
    with pytest.raises(receval.InputError, match="no events in 8 of the window's hours"):
        compute_log_windows(OFFICE_HOURS[:-8], {"last": "1d"}, date="2026-11-27")
    assert format_windows(OFFICE_HOURS[:-4], {"last": "1d"}, date="2026-11-27") == ["2026-11-27 to 2026-11-28"]


@pytest.mark.parametrize("active_fraction", [0.2, 0.5, 0.8])
def test_compute_windows_rarely_rejects_a_log_with_random_empty_days(active_fraction):
    generator = np.random.default_rng(0)
    days = HOURS[HOURS.hour == 0]
    rejected_count = 0
    for _ in range(200):
        try:
            compute_log_windows(days[generator.random(len(days)) < active_fraction], {"last": "7d"})
        except receval.InputError:
            rejected_count += 1
    assert rejected_count <= 2


@pytest.mark.parametrize(
    ("rules", "time_format", "expected"),
    [
        ({"last": "7d"}, None, True),
        ({"at": "2026-11-01"}, None, True),
        ({"at": 1_793_491_200}, None, True),
        ({"at": 100_000}, "seconds", True),
        ({"at": 100_000, "until": 200_000}, None, False),
        ({"method": "last"}, None, False),
    ],
)
def test_has_calendar_window_distinguishes_dates_from_counter_values(rules, time_format, expected):
    assert has_calendar_window(SplitRules(**rules), time_format) == expected


@pytest.mark.parametrize("end", [{"last": "1d"}, {"until": "2026-11-01"}])
def test_has_calendar_window_rejects_a_counter_value_with_a_calendar_end(end):
    with pytest.raises(receval.ConfigError, match=r'unknown unit.*time_format = "seconds"'):
        has_calendar_window(SplitRules(at=100_000, **end), None)
