"""Convert between datetimes and epoch times. Loaded inputs hold times as microseconds since the epoch."""

from __future__ import annotations

import datetime as dt

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
UNITS_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
SECONDS_PER_YEAR = 31_556_952
# Plausible times are from 1980 to a few years ahead. No number is a plausible time in two units.
MIN_PLAUSIBLE_SECONDS = 315_532_800
MAX_PLAUSIBLE_SECONDS = (dt.date.today().year + 4 - EPOCH.year) * SECONDS_PER_YEAR


def to_epoch_micros(moment: dt.datetime) -> int:
    """Convert a datetime that has a time zone to microseconds since the epoch."""
    return (moment - EPOCH) // dt.timedelta(microseconds=1)


def from_epoch_micros(micros: int) -> dt.datetime:
    """Convert microseconds since the epoch to a datetime in UTC."""
    return EPOCH + dt.timedelta(microseconds=micros)


def get_day_start_micros(day: dt.date) -> int:
    """Return midnight UTC of `day`, in microseconds since the epoch."""
    return to_epoch_micros(dt.datetime.combine(day, dt.time(), dt.UTC))


def get_plausible_range(units_per_second: int) -> tuple[int, int]:
    """Return the inclusive bounds of plausible epoch times in one unit."""
    return MIN_PLAUSIBLE_SECONDS * units_per_second, MAX_PLAUSIBLE_SECONDS * units_per_second


def build_plausibility_filter(number: str, units_per_second: int) -> str:
    """Build the SQL predicate that `number` is a plausible epoch time in one unit."""
    lower_bound, upper_bound = get_plausible_range(units_per_second)
    return f"{number} between {lower_bound} and {upper_bound}"


def infer_units_per_second(min_time: int, max_time: int) -> int | None:
    """Return the unit in which all numbers from `min_time` to `max_time` are plausible times, if there is one."""
    for units_per_second in UNITS_PER_SECOND.values():
        lower_bound, upper_bound = get_plausible_range(units_per_second)
        if lower_bound <= min_time <= max_time <= upper_bound:
            return units_per_second
    return None
