"""Find a stored run by its date, id or job name."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from receval.config.dates import parse_date
from receval.errors import ConfigError, StoreError
from receval.schema.run import Run
from receval.storage.attempts import is_future_dated
from receval.storage.current_runs import select_current_runs
from receval.storage.store import Store

LISTED_RUN_COUNT = 3


def find_run(
    store: Store, date: dt.date | str | None, run_id: str | None, name: str | None, *, require_single_job: bool = False
) -> Run:
    """Read the runs of `store`, and return the one that `select_run` selects."""
    return select_run(store.name, store.list_runs(), date, run_id, name, require_single_job=require_single_job)


def select_run(
    store_name: str,
    runs: Sequence[Run],
    date: dt.date | str | None,
    run_id: str | None,
    name: str | None,
    *,
    require_single_job: bool = False,
) -> Run:
    """Return the latest current run that matches each filter that is given. Only `run_id` finds a superseded run.

    Raises:
        StoreError: If no run matches.
        ConfigError: With `require_single_job`, if `runs` are of several jobs and no filter selects one. Otherwise
            another job's run could be returned for a date on which the intended job has none.
    """
    iso_date = None if date is None else str(parse_date(date))
    matches = [
        run
        for run in (runs if run_id else select_current_runs(runs))
        if (not iso_date or run.metadata.date == iso_date)
        and (not run_id or run.id == run_id)
        and (not name or run.metadata.name == name)
    ]
    if not matches:
        raise _build_not_found_error(store_name, runs, {"date": iso_date, "run_id": run_id, "name": name})
    job_names = sorted({run.metadata.name for run in runs})
    if require_single_job and len(job_names) > 1 and not (name or run_id):
        raise ConfigError(
            f"{store_name} is shared by the jobs {', '.join(job_names)}. Select one with --name (name= in Python), "
            "or pass its config file."
        )
    # A run with a mistyped date such as 2072 must not remain the latest for decades.
    plausible_matches = [run for run in matches if not is_future_dated(run)]
    return (plausible_matches or matches)[-1]


def _build_not_found_error(store_name: str, runs: Sequence[Run], filters: dict[str, str | None]) -> StoreError:
    message = f"{store_name} holds no complete run"
    if conditions := ", ".join(f"{key} {value}" for key, value in filters.items() if value):
        message += f" with {conditions}"
    if latest_runs := ", ".join(f"{run.label} ({run.metadata.name})" for run in runs[-LISTED_RUN_COUNT:]):
        message += f". The latest are {latest_runs}"
    return StoreError(f"{message}.")
