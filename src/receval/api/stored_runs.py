"""Load, accept and prune stored runs, and read their history."""

from __future__ import annotations

import datetime as dt
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from receval.api.result import Result
from receval.api.types import DateLike, OutputLocation
from receval.config.dates import is_empty_day, parse_date
from receval.config.outputs import Output, parse_outputs
from receval.errors import ConfigError, Notice, StoreError
from receval.execution.artifacts import RunArtifacts
from receval.gates.comparability import find_changed_settings
from receval.schema.columns import Columns
from receval.schema.run import Run
from receval.spark.session import get_session
from receval.storage.attempts import Attempt, find_unfinished_attempt, get_start_time
from receval.storage.current_runs import select_current_runs
from receval.storage.factory import open_store
from receval.storage.lookup import find_run, select_run
from receval.storage.retention import plan_pruning
from receval.storage.store import Store, translate_store_errors


def load(output: OutputLocation, date: DateLike = None, run_id: str | None = None, name: str | None = None) -> Result:
    """Load a stored run, without reading its inputs again.

    Args:
        output: A directory, or any other value of the `output` setting. Of several outputs, the primary one is read.
        date: The evaluation date of the run.
        run_id: The id of the run. It is the only way to select a run that a later one has superseded.
        name: The job name, if several jobs share the output.

    Returns:
        The latest complete run that matches `date`, `run_id` and `name`.

    Raises:
        StoreError: If no complete run matches, or the output cannot be read.

    Example:
        >>> load("runs", date="2026-12-01").summary  # doctest: +SKIP
    """
    return Result(load_artifacts(output, date, run_id, name))


def load_artifacts(
    output: OutputLocation, date: DateLike, run_id: str | None, name: str | None, *, require_single_job: bool = False
) -> RunArtifacts:
    """Load the run that `find_run` selects in the primary store of `output`, with its result tables."""
    store = _open_primary_store(output)
    with translate_store_errors(store):
        run = find_run(store, date, run_id, name, require_single_job=require_single_job)
        store.load_tables([run])
    return RunArtifacts.from_store(store, run)


def load_latest_attempt(
    output: OutputLocation | Sequence[Output], date: DateLike, name: str | None, empty_days: Sequence[str] = ()
) -> Result:
    """Return the run of the job's latest attempt, for `date` or for any date but `empty_days`.

    Raises:
        StoreError: If that attempt has no complete run, so that an older run is never reported in its place.
    """
    store = _open_primary_store(output)
    run_date = None if date is None else parse_date(date)
    with translate_store_errors(store):
        # Attempts are read after runs, so a run that starts in between is not missed.
        runs = store.list_runs()
        attempts = [
            attempt
            for attempt in store.read_attempts()
            if name in (None, attempt.name) and run_date in (None, attempt.date)
            if not is_empty_day(attempt.date, empty_days)
        ]
        matching_runs = [
            run
            for run in runs
            if name in (None, run.metadata.name) and (run_date is None or run.metadata.date == str(run_date))
        ]
        if unfinished_attempt := find_unfinished_attempt(attempts, matching_runs):
            raise _build_unfinished_error(store, unfinished_attempt)
        run = select_run(store.name, runs, run_date, None, name, require_single_job=True)
        store.load_tables([run])
    return Result(RunArtifacts.from_store(store, run))


def history(
    output: OutputLocation,
    name: str | None = None,
    *,
    segments: bool | str | Sequence[str] = False,
    counts: bool = False,
) -> pd.DataFrame:
    """Return the metrics of every stored run that has not been superseded, earliest first.

    Args:
        output: A directory, or any other value of the `output` setting. Of several outputs, the primary one is read.
        name: The job name. By default, all jobs are included.
        segments: True to add the rows of all user segments, or the names of the segments to add. These rows have
            `segment` and `segment_value`.
        counts: Whether to add the data quality counters, as rows with the objective "quality".

    Returns:
        The rows of each run's `Result.summary`, with the run's `name`, `date`, `run_id`, `passed`, `complete` and
        `accepted`. `withheld` marks a model whose comparisons have no hypothesis test. `definition` numbers the sets of
        settings that determine what the metrics mean, so compare only rows with the same `definition`.

    Raises:
        ConfigError: If no run has one of the requested segments.
        StoreError: If the output has no complete run of the job, or cannot be read.

    Example:
        >>> history("runs").query("metric == 'ndcg@20'").plot(x="date", y="value")  # doctest: +SKIP
    """
    store = _open_primary_store(output)
    with translate_store_errors(store):
        all_runs = store.list_runs()
        # This raises the same error as `load` if the job has no run.
        select_run(store.name, all_runs, None, None, name)
        runs = [run for run in select_current_runs(all_runs) if name in (None, run.metadata.name)]
        store.load_tables(runs, ["summary", "segments"] if segments else ["summary"])
    segment_names = _select_segment_names(runs, segments)
    rows = []
    for run, definition_number in zip(runs, assign_definition_numbers(runs), strict=True):
        rows += _build_history_rows(run, definition_number, segment_names, counts)
    table = pd.DataFrame(rows)
    # As in `Result.summary`, a missing name stays None, which pandas 3 would convert to NaN.
    for column in (Columns.MODEL, Columns.OBJECTIVE):
        table[column] = pd.Series([row[column] for row in rows], dtype=object)
    return table


def accept(output: OutputLocation, date: DateLike = None, run_id: str | None = None, name: str | None = None) -> str:
    """Accept a run that failed a gate or is incomplete, so that gates use it as a reference for later runs.

    Args:
        output: A directory, or any other value of the `output` setting. Of several outputs, the primary one is changed.
        date: The evaluation date of the run. The default is the latest run.
        run_id: The id of the run, instead of `date`.
        name: The job name. If several jobs share the output, either it or `run_id` is required.

    Returns:
        The id of the accepted run.

    Raises:
        ConfigError: If several jobs share the output, and none is selected.
        StoreError: If no complete run matches, or the output cannot be written.

    Example:
        >>> accept("runs", date="2026-12-01")  # doctest: +SKIP
    """
    store = _open_primary_store(output)
    with translate_store_errors(store):
        run = find_run(store, date, run_id, name, require_single_job=True)
        store.accept(run)
    return run.id


def prune(
    output: OutputLocation, keep_days: int, abandoned_hours: float = 24, name: str | None = None, dry_run: bool = False
) -> dict[str, list[str]]:
    """Delete the per-user and per-item rows of old runs, and all rows of runs that never completed.

    Summaries, records and reports are kept. A run that has a summary is treated as complete.

    Args:
        output: A directory, or any other value of the `output` setting. Every output is pruned, and all are validated
            before anything is deleted.
        keep_days: The retention period. The rows of a run are deleted if its date is more than this many days before
            today in UTC.
        abandoned_hours: The age after which an incomplete run is deleted. A younger one may still be running.
        name: The job name. By default, all jobs are pruned.
        dry_run: Whether to return the run ids without deleting anything.

    Returns:
        The ids of the affected runs, under the keys `per_user_removed` and `abandoned_removed`.

    Raises:
        ConfigError: If `keep_days` or `abandoned_hours` is negative.
        StoreError: If an output holds no run, or a record cannot be read.

    Example:
        >>> prune("runs", keep_days=30, dry_run=True)  # doctest: +SKIP
    """
    if not (keep_days >= 0 and abandoned_hours >= 0):
        raise ConfigError("keep_days and abandoned_hours cannot be negative.")
    plans = []
    for store in _open_stores(output):
        with translate_store_errors(store):
            plans.append(plan_pruning(store, keep_days, abandoned_hours, name))
    for plan in plans:
        if plan.unrecorded_ids:
            message = (
                f"{plan.store.name}: these runs have a summary but no record, and were kept: "
                f"{', '.join(plan.unrecorded_ids)}. If they were complete, restore their rows in `runs`."
            )
            warnings.warn(message, Notice, stacklevel=2)
        if not dry_run:
            with translate_store_errors(plan.store):
                plan.execute()
    return {
        "per_user_removed": sorted({run_id for plan in plans for run_id in plan.expired_ids}),
        "abandoned_removed": sorted({run_id for plan in plans for run_id in plan.abandoned_ids}),
    }


def assign_definition_numbers(runs: Sequence[Run]) -> list[int]:
    """Return for each of `runs` the number, from 1, of its group of runs with comparable settings."""
    groups: list[list[Run]] = []
    numbers = []
    for run in runs:
        for number, group in enumerate(groups, 1):
            # Runs may have different metrics, so a group is represented by both its first and its latest run.
            if not find_changed_settings(run, group[0]) and not find_changed_settings(run, group[-1]):
                group.append(run)
                numbers.append(number)
                break
        else:
            groups.append([run])
            numbers.append(len(groups))
    return numbers


def _select_segment_names(runs: Sequence[Run], segments: bool | str | Sequence[str]) -> list[str]:
    """Resolve the `segments` argument of `history` against the segments that `runs` have."""
    if not segments:
        return []
    stored_names = list(dict.fromkeys(name for run in runs for name in run.metadata.segments))
    if segments is True:
        names = stored_names
    elif isinstance(segments, str):
        names = segments.split(",")
    else:
        names = list(segments)
    if not stored_names or not set(names) <= set(stored_names):
        raise ConfigError(f"segments: the runs have {', '.join(stored_names) or 'none'}.")
    return names


def _build_history_rows(
    run: Run, definition_number: int, segment_names: list[str], includes_counters: bool
) -> list[dict[str, Any]]:
    metric_rows = [row.to_dict() for row in run.tables.summary]
    metric_rows += [row.to_dict() for row in run.tables.segments if row.segment in segment_names]
    if includes_counters:
        for model, counters in run.quality_by_model.items():
            for counter, count in counters.items():
                metric_rows.append({"model": model, "objective": "quality", "metric": counter, "value": count})
    return [
        {
            "name": run.metadata.name,
            "date": dt.date.fromisoformat(run.effective_date),
            "run_id": run.id,
            **row,
            "passed": run.passed,
            "complete": run.metadata.complete,
            "accepted": run.accepted,
            "definition": definition_number,
            "withheld": row[Columns.MODEL] in run.metadata.withheld,
        }
        for row in metric_rows
    ]


def _build_unfinished_error(store: Store, attempt: Attempt) -> StoreError:
    subject = f'the job "{attempt.name}"'
    if attempt.date:
        subject += f" for {attempt.date}"
    return StoreError(
        f"{store.name}: the latest attempt of {subject} has no complete run. It started at "
        f"{get_start_time(attempt.run_id):%Y-%m-%d %H:%M:%S} UTC, and has failed, was killed or is still running. "
        "Run it again, or pass --run-id for the status of an earlier run."
    )


def _open_primary_store(output: OutputLocation | Sequence[Output]) -> Store:
    return _open_stores(output)[0]


def _open_stores(output: OutputLocation | Sequence[Output]) -> list[Store]:
    outputs = parse_outputs(output)
    if not outputs:
        raise ConfigError("output: it is required. Pass a directory, or a prefix of tables.")
    return [open_store(get_session(), parsed_output) for parsed_output in outputs]
