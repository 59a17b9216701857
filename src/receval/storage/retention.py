"""Remove old per-user rows and abandoned runs. A run whose state is uncertain is kept."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass

from receval.errors import StoreError
from receval.schema.run import RUN_ID_PATTERN, hash_job_name
from receval.schema.tables import ITEMS, PER_USER
from receval.storage.attempts import get_retention_date, get_start_time
from receval.storage.store import FIRST_WRITTEN_TABLES, SUMMARY, Store


@dataclass(frozen=True)
class PruningPlan:
    """The ids of the runs to prune in `store`.

    Attributes:
        expired_ids: Runs whose per-user and per-item rows are to be removed.
        abandoned_ids: Runs that are to be removed entirely.
        unrecorded_ids: Runs that have a summary but no record, and whose rows are kept for now.
        is_abandoned: Whether an id belongs to an abandoned run, including one that left only empty directories.
    """

    store: Store
    expired_ids: list[str]
    abandoned_ids: list[str]
    unrecorded_ids: list[str]
    is_abandoned: Callable[[str], bool]

    def execute(self) -> None:
        """Delete the planned rows from the store."""
        for run_id in self.expired_ids:
            self.store.delete(ITEMS, run_id)
            self.store.delete(PER_USER, run_id)
        if self.abandoned_ids:
            self.store.prepare()
        for run_id in self.abandoned_ids:
            self.store.discard(run_id)
        self.store.remove_empty_directories(self.is_abandoned)


def plan_pruning(store: Store, keep_days: int, abandoned_hours: float, name: str | None) -> PruningPlan:
    """Select what to remove from `store`, for the job `name` or for all jobs. Nothing is removed yet."""
    now = dt.datetime.now(dt.UTC)
    # The rows are listed before the records, so a run that completes in between is not seen as abandoned.
    ids_by_table = {table: store.list_run_ids(table) for table in FIRST_WRITTEN_TABLES}
    stored_ids = store.list_unfinished_writes().union(*ids_by_table.values())
    runs = store.list_runs()
    if not (stored_ids or runs or store.read_attempts()):
        raise StoreError(f"{store.name} holds no run of receval. Nothing was removed. Check the path or table prefix.")
    if ids_by_table[SUMMARY] and not runs:
        raise StoreError(
            f"{store.name} holds summaries, but no record, so complete runs cannot be distinguished from abandoned "
            "ones. Nothing was removed. Restore `runs`, or prune after the next complete run."
        )
    job_names = {run.metadata.name for run in runs}
    complete_ids = {run.id for run in runs}
    incomplete_ids = set(filter(RUN_ID_PATTERN.fullmatch, stored_ids - complete_ids))
    # A run that lost its record looks like one that was killed after its summary, so both are treated as complete.
    summarized_ids = (incomplete_ids & ids_by_table[SUMMARY]) | store.find_recorded_ids(incomplete_ids)

    def is_selected(run_id: str) -> bool:
        """Return whether a run without a record belongs to the job `name`, and has had `abandoned_hours` to finish."""
        id_parts = RUN_ID_PATTERN.fullmatch(run_id)
        if not id_parts or (now - get_start_time(run_id)).total_seconds() <= abandoned_hours * 3600:
            return False
        if name is None:
            return True
        if id_parts["job"]:
            return id_parts["job"] == hash_job_name(name)
        # An id of format 1 does not identify its job.
        return job_names == {name}

    def is_abandoned(run_id: str) -> bool:
        return run_id not in complete_ids and run_id not in summarized_ids and is_selected(run_id)

    abandoned_ids = sorted(filter(is_abandoned, incomplete_ids))
    unrecorded_ids = sorted(filter(is_selected, summarized_ids))
    if name is not None and job_names and name not in job_names and not (abandoned_ids or unrecorded_ids):
        raise StoreError(
            f'{store.name} holds no run of the job "{name}". Its jobs are: {", ".join(sorted(job_names))}.'
        )
    dates = {
        run.id: dt.date.fromisoformat(get_retention_date(run)) for run in runs if name in (None, run.metadata.name)
    }
    dates |= {run_id: get_start_time(run_id).date() for run_id in unrecorded_ids}
    expired_ids = {run_id for run_id, date in dates.items() if (now.date() - date).days > keep_days}
    return PruningPlan(
        store,
        expired_ids=sorted(expired_ids & ids_by_table[PER_USER]),
        abandoned_ids=abandoned_ids,
        unrecorded_ids=[run_id for run_id in unrecorded_ids if run_id not in expired_ids],
        is_abandoned=is_abandoned,
    )
