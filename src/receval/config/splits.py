"""The settings that split an interaction log into train and test sets."""

from __future__ import annotations

import datetime as dt
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from receval import limits
from receval.config.base import AsList, Section
from receval.config.dates import TimeText, TimeZoneName

PERIOD_UNITS = {"h": dt.timedelta(hours=1), "d": dt.timedelta(days=1), "w": dt.timedelta(weeks=1)}
COMPACT_DATE_PATTERN = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
TEMPORAL_KEYS = ("at", "until", "last", "folds")
# The keys that apply to only some methods.
KEYS_BY_METHOD = {
    "time": TEMPORAL_KEYS,
    "sessions": (*TEMPORAL_KEYS, "first_event"),
    "last": ("n",),
    "random": ("share",),
}


class Period(NamedTuple):
    """A duration. `resolution` is an hour or a day: a period that ends with the log includes its whole last one."""

    length: dt.timedelta
    resolution: dt.timedelta


def parse_period(text: object) -> Period:
    """Parse a period such as "12h", "7d" or "2 weeks". Raise ValueError for other text."""
    match = re.fullmatch(r"\s*([1-9]\d{0,3})\s*(h|d|w)(?:ours?|ays?|eeks?)?\s*", str(text).lower())
    if not match:
        raise ValueError(f'"{text}" is not a period, such as 12h, 7d or 2w')
    unit = PERIOD_UNITS[match[2]]
    return Period(length=int(match[1]) * unit, resolution=min(unit, PERIOD_UNITS["d"]))


def _validate_period(value: Any) -> Any:
    if isinstance(value, int) or str(value).isdigit():
        raise ValueError(f'write {value}d for days. For each user\'s last events, set method = "last" and n = {value}')
    parse_period(value)
    return value


def _parse_number(bound: Any) -> Any:
    """Convert text such as "100000" to a number, unless it is a date such as "20261101"."""
    if isinstance(bound, bool) or bound == "":
        raise ValueError("give a date, a time or a number")
    is_numeric_text = isinstance(bound, str) and re.fullmatch(r"-?\d+(\.\d+)?", bound)
    if not is_numeric_text or re.fullmatch(COMPACT_DATE_PATTERN, bound):
        return bound
    return float(bound) if "." in bound else int(bound)


# A time, or a value of a numeric time column.
Bound = Annotated[TimeText | int | FiniteFloat, BeforeValidator(_parse_number)]


class SplitRules(Section):
    """How to split an interaction log into train and test sets."""

    method: Literal["time", "sessions", "last", "random"] = "time"
    """The kind of split: a temporal split by `time`, a temporal split of `sessions` that are each cut at a random
    point, leave-one-out of each user's `last` events, or a `random` holdout of (user, item) pairs."""
    at: Bound | None = None
    """The inclusive start of the test window: an ISO date or time, which may contain `{date}`, or a value of a numeric
    time column."""
    until: Bound | None = None
    """The exclusive end of the test window, in the same form as `at`. By default the window ends with the log."""
    last: Annotated[str, BeforeValidator(_validate_period)] | None = None
    """The length of the test window, such as `12h`, `7d` or `2w`."""
    folds: int = Field(default=1, ge=1, le=limits.MAX_FOLDS)
    """The number of consecutive test windows of length `last`, for time-series cross-validation."""
    n: int = Field(default=1, ge=1, le=limits.MAX_LIST_LENGTH)
    """The number of events that the method `last` holds out for each user."""
    share: float = Field(default=0.2, gt=0, lt=1)
    """The fraction of the distinct (user, item) pairs that the method `random` holds out."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The seed of the hash that selects random pairs, cuts sessions and orders events with equal times."""
    drop_cold: bool | Literal["users", "items"] = False
    """Whether to drop the test rows of cold-start `users`, cold-start `items` or, with true, both."""
    first_event: Annotated[list[str | int], AsList] | None = None
    """The event types of which the method `sessions` keeps only the first after the cut. By default they are click,
    clicks, view and views."""
    timezone: TimeZoneName = "UTC"
    """The time zone of day boundaries, and of times that have none of their own."""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        allowed_keys = KEYS_BY_METHOD[self.method]
        for method, keys in KEYS_BY_METHOD.items():
            for key in keys:
                if key in self.model_fields_set and key not in allowed_keys:
                    raise ValueError(f'`{key}` goes with method = "{method}", not "{self.method}"')
        has_start = self.at is not None
        has_length = bool(self.last)
        is_underdetermined = not has_start and not has_length
        is_overdetermined = has_start and has_length and self.until is not None
        if "at" in allowed_keys and (is_underdetermined or is_overdetermined):
            raise ValueError('say when the test begins: at = "2026-11-01", or last = "7d", and at most one more end')
        if self.folds > 1 and (has_start or not has_length):
            raise ValueError('folds are counted back from the end. Give their length, as in last = "7d", and no `at`')
        return self
