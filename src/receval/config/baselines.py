"""Parse the names of the built-in baselines."""

from __future__ import annotations

from typing import NamedTuple

from receval.config.splits import Period, parse_period

BASELINES = ("popular", "repeat", "repeat:frequent", "covisit")


class Baseline(NamedTuple):
    """One of BASELINES. With a `period`, popularity is counted over only that much of the latest history."""

    kind: str
    period: Period | None


def parse_baseline(name: str) -> Baseline:
    """Parse a `name` such as "repeat" or "popular:7d". Raise ValueError for an unknown one."""
    if name in BASELINES:
        return Baseline(name, None)
    kind, _, period_text = name.partition(":")
    if kind != "popular":
        raise ValueError(
            f'there is no baseline "{name}". Choose from popular, popular:7d, repeat, repeat:frequent and covisit'
        )
    return Baseline(kind, parse_period(period_text))
