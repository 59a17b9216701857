"""Find attempts that have no complete run, and that make a stored gate result out of date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from receval.schema.run import Run, parse_start_time

# The time zone that is furthest ahead of UTC.
MAX_UTC_OFFSET = dt.timedelta(hours=14)


@dataclass(frozen=True)
class Attempt:
    """A run that has started. `date` is its evaluation date, if it has one."""

    run_id: str
    name: str
    date: dt.date | None

    @property
    def effective_date(self) -> str:
        """The evaluation date, or else the start date, in ISO 8601 format."""
        return str(self.date or get_start_time(self.run_id).date())


def get_start_time(run_id: str) -> dt.datetime:
    """Return the time in `run_id`. Raise ValueError for an id that receval did not generate."""
    start_time = parse_start_time(run_id)
    if start_time is None:
        raise ValueError(f'"{run_id}" is not a run id.')
    return start_time


def is_future_dated(run: Run) -> bool:
    """Return whether the run's date had not begun in any time zone when it was written, as earlier releases allowed."""
    written_at = dt.datetime.fromisoformat(run.metadata.written_at)
    return run.effective_date > str((written_at + MAX_UTC_OFFSET).date())


def get_retention_date(run: Run) -> str:
    """Return the date from which the run's age counts: its own, or the date of writing if its own was in the future."""
    if is_future_dated(run):
        return str(dt.datetime.fromisoformat(run.metadata.written_at).date())
    return run.effective_date


def find_unfinished_attempt(attempts: Iterable[Attempt], runs: Sequence[Run]) -> Attempt | None:
    """Return the latest of `attempts` that is later than all of `runs`, by date and then by start time."""
    # A future-dated run is no result for any day, so every other attempt counts as later.
    run_keys = [(run.effective_date, run.id) for run in runs if not is_future_dated(run)]
    latest_run_key = max(run_keys, default=("", ""))
    complete_ids = {run.id for run in runs}
    later_attempts = [
        attempt
        for attempt in attempts
        if attempt.run_id not in complete_ids and (attempt.effective_date, attempt.run_id) > latest_run_key
    ]
    return max(later_attempts, key=lambda attempt: (attempt.effective_date, attempt.run_id), default=None)
