"""Carry the split rules that a caller passed as keywords or flags. This module does not import pyspark."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

# A date, a time, or a value of a numeric time column.
TimeBound: TypeAlias = str | dt.date | float


@dataclass(frozen=True, kw_only=True)
class SplitArguments:
    """The fields of `SplitRules`, before validation. None means that the caller did not pass the rule.

    `SplitRules` rejects a rule that is set for a method that does not use it, so defaults must not be filled in here.
    """

    method: str | None = None
    at: TimeBound | None = None
    until: TimeBound | None = None
    last: str | None = None
    folds: int | None = None
    n: int | None = None
    share: float | None = None
    seed: int | None = None
    drop_cold: bool | str | None = None
    first_event: Sequence[str | int] | None = None
    timezone: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the rules that were passed, in the form of the setting `split`."""
        rules = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in rules.items() if value is not None}
