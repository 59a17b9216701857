"""The run's date, its placeholders (`{date}`, `{date-7}`, `{date+1:%Y/%m/%d}`) and the ground truth window."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Collection
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator

from receval.config.base import Section
from receval.errors import ConfigError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DATE_PLACEHOLDER = re.compile(r"\{date\s*(?:(?P<sign>[+-])\s*(?P<days>\d{1,4}))?(?::(?P<format>[^{}]+))?\}")


def fill_date_placeholders(text: str, date: dt.date | None) -> str:
    """Replace each date placeholder in `text`. Raise ValueError if there is one and `date` is None."""

    def format_placeholder(match: re.Match[str]) -> str:
        return format(_shift_date(match, date), match["format"] or "%Y-%m-%d")

    return DATE_PLACEHOLDER.sub(format_placeholder, text)


def resolve_placeholder(text: str, date: dt.date | None) -> dt.date | str:
    """Return a date if `text` is one placeholder without a format, and otherwise the filled text."""
    match = DATE_PLACEHOLDER.fullmatch(text)
    if match and not match["format"]:
        return _shift_date(match, date)
    return fill_date_placeholders(text, date)


def _shift_date(placeholder: re.Match[str], date: dt.date | None) -> dt.date:
    if date is None:
        raise ValueError(f"{placeholder[0]} needs the run's date. Pass --date, or date= in Python")
    offset_days = int(placeholder["sign"] + placeholder["days"]) if placeholder["sign"] else 0
    return date + dt.timedelta(offset_days)


def parse_date_range(text: str) -> list[dt.date]:
    """Parse an ISO date, `yesterday` in UTC, or an inclusive range FIRST..LAST. Raise ConfigError for other text."""
    yesterday = dt.datetime.now(dt.UTC).date() - dt.timedelta(1)
    text = text.replace("yesterday", str(yesterday))
    endpoints = text.split("..", 1)
    try:
        first = dt.date.fromisoformat(endpoints[0])
        last = dt.date.fromisoformat(endpoints[-1])
    except ValueError:
        raise ConfigError(f'date: "{text}" is not 2027-01-31 or a range 2027-01-01..2027-01-31.') from None
    if last < first:
        raise ConfigError(f"date: the range {text} ends before it starts.")
    return [first + dt.timedelta(offset) for offset in range((last - first).days + 1)]


def parse_date(value: dt.date | str) -> dt.date:
    """Parse a single date. Raise ConfigError for a range of several."""
    dates = parse_date_range(f"{value:%Y-%m-%d}" if isinstance(value, dt.date) else value)
    if len(dates) > 1:
        raise ConfigError(f"date: give one day, not the range {value}.")
    return dates[0]


def parse_local_time(text: str, date: dt.date | None, timezone: str) -> dt.datetime:
    """Parse ISO `text` with date placeholders into a time in `timezone`. An offset in the text is respected."""
    time = dt.datetime.fromisoformat(fill_date_placeholders(text, date))
    zone = ZoneInfo(timezone)
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)


def is_empty_day(date: dt.date | None, empty_days: Collection[str]) -> bool:
    """Return whether `date` or its weekday is in `empty_days`."""
    return date is not None and (date.isoformat() in empty_days or WEEKDAYS[date.weekday()] in empty_days)


def get_latest_date() -> dt.date:
    """Return today's date in the time zone that is furthest ahead."""
    return dt.datetime.now(dt.timezone(dt.timedelta(hours=14))).date()


def _parse_day_pattern(value: object) -> str:
    """Return a weekday's full name in lower case, or an ISO date."""
    text = str(value).strip().lower()
    for weekday in WEEKDAYS:
        if text in (weekday, weekday[:3], f"{weekday}s"):
            return weekday
    try:
        return dt.date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError(
            f'"{value}" is neither a weekday, such as "saturday", nor a date, such as 2026-12-25'
        ) from None


def _validate_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'"{name}" is not a time zone. Use a name such as Europe/Berlin') from None
    return name


def _to_iso_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, dt.date) else value


TimeZoneName = Annotated[str, AfterValidator(_validate_timezone)]
DayPattern = Annotated[str, BeforeValidator(_parse_day_pattern)]
# An ISO date or time, which may contain date placeholders.
TimeText = Annotated[str, BeforeValidator(_to_iso_text)]


class Window(Section):
    """The time window whose events are the ground truth."""

    start: TimeText
    """The inclusive start, as an ISO date or time. It may contain a placeholder such as `{date}`."""
    end: TimeText
    """The exclusive end, in the same form as `start`. It must not be in the future."""
    timezone: TimeZoneName = "UTC"
    """The time zone of `start`, `end` and event times that have none of their own."""
    first_event: list[str] = []
    """The objectives for which only a user's earliest interaction in the window is relevant."""

    def get_bounds(self, date: dt.date | None) -> tuple[dt.datetime, dt.datetime]:
        """Return the start and the end in UTC. Raise ValueError if the window is empty or has not ended."""
        start = parse_local_time(self.start, date, self.timezone).astimezone(dt.UTC)
        end = parse_local_time(self.end, date, self.timezone).astimezone(dt.UTC)
        if end <= start:
            raise ValueError(f"it ends ({end}) before it starts ({start}), or at the same time")
        if end > dt.datetime.now(dt.UTC):
            raise ValueError(f"it ends at {end}, which is still to come, so events are missing. Run it later")
        return start, end
