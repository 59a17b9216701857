"""Provide `split` and `folds`, and write their results to files."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Never

from pyspark.sql import DataFrame

from receval.api.types import Source
from receval.config.ranking import RankingSettings
from receval.config.validation import parse_partial_settings
from receval.errors import ConfigError, StoreError
from receval.execution.sessions import get_job_session
from receval.model_selection.log_loader import load_log
from receval.model_selection.split_arguments import SplitArguments, TimeBound
from receval.model_selection.split_builder import build_splits
from receval.model_selection.splits import Split
from receval.spark.access_errors import translate_access_errors
from receval.spark.paths import escape_glob, is_existing_path, resolve_path
from receval.spark.progress import run_step


def split(
    events: Source,
    method: Literal["time", "sessions", "last", "random"] | None = None,
    *,
    at: TimeBound | None = None,
    until: TimeBound | None = None,
    last: str | None = None,
    n: int | None = None,
    share: float | None = None,
    seed: int | None = None,
    drop_cold: bool | Literal["users", "items"] | None = None,
    first_event: Sequence[str | int] | None = None,
    timezone: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    objectives: Sequence[str] | Mapping[Any, str] | None = None,
    date: dt.date | str | None = None,
    empty_days: Sequence[dt.date | str] | None = None,
    **unknown_rules: Never,
) -> Split:
    """Split an interaction log into train and test.

    The result does not depend on row order, partitioning or the machine's time zone. The methods "time" and "sessions"
    have no temporal leakage. With "last" and "random", the training rows of one user can be newer than the test rows of
    another, which `counts["future_share"]` measures.

    Args:
        events: The log, as any source. It has a row per event, or rows with lists of events or of items.
        method: "time", the default, is a temporal split at a global cutoff. "sessions" holds out the end of each
            session that starts in the test window, as the OTTO benchmark does. "last" holds out each user's last `n`
            events, which is leave-one-out by default. "random" holds out a random sample of the (user, item) pairs.
        at: The start of the test window: an ISO date or time, or a value of a numeric time column.
        until: The exclusive end of the test window. By default, the window extends to the end of the log.
        last: The length of the test window, such as "12h", "7d" or "2w". Without `at` and `until`, the window starts
            on `date`, or else ends with the log's last day.
        n: For "last", the number of events that are held out of each user. The default is 1.
        share: For "random", the fraction of the distinct (user, item) pairs that is held out. The default is 0.2.
        seed: The seed of the random sample, of the sessions' split points, and of the order of events with equal
            times. The default is 0.
        drop_cold: Whether to drop the test rows of cold-start "users" or "items", which have no training interaction.
            True drops both, and by default they are kept.
        first_event: For "sessions", the event types of which only the next event is held out. By default these are
            the clicks or views.
        timezone: The time zone of day boundaries, and of times without a zone. The default is UTC.
        columns: The column of each role whose name is not inferred, such as `{"user": "shopper"}`. The role `sequence`
            orders events with equal times.
        objectives: The event types to evaluate, as for `evaluate`, which inherits them from the split. "last" holds out
            events of these types.
        date: The day on which the predictions were made. It replaces `{date}` in `at`, `until` and the source.
        empty_days: The weekdays and dates on which the log is expected to have no events.
        **unknown_rules: Any other keyword raises ConfigError.

    Returns:
        The split, whose `train` and `test` are lazy Spark DataFrames.

    Raises:
        ConfigError: If an argument is invalid, or does not apply to `method`.
        InputError: If the log lacks a required column, does not cover the test window, or leaves train or test without
            interactions.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> dates = ["2026-10-01", "2026-11-03", "2026-11-07"]
        >>> log = pd.DataFrame({"user": [1, 1, 2], "item": [7, 8, 7], "date": dates})
        >>> last_week = receval.split(log, last="7d")
        >>> last_week.test.count(), last_week.counts["cold_users"]
        (2, 1)
    """
    if "folds" in unknown_rules:
        raise ConfigError("folds: `split` returns one split. For several, call receval.folds(events, last, count).")
    arguments = SplitArguments(
        method=method,
        at=at,
        until=until,
        last=last,
        n=n,
        share=share,
        seed=seed,
        drop_cold=drop_cold,
        first_event=first_event,
        timezone=timezone,
    )
    settings = _parse_settings(
        events,
        columns=columns,
        objectives=objectives,
        date=date,
        empty_days=empty_days,
        **unknown_rules,
        **arguments.to_dict(),
    )
    return load_splits(settings, as_folds=False)[0]


def folds(events: Source, last: str | None = None, count: int = 4, **rules: Any) -> list[Split]:
    """Split an interaction log into folds for time-series cross-validation with an expanding training window.

    The folds have consecutive test windows, and each trains on all events before its window. The last window is the
    one that `split` would use, and the others are counted back from it.

    Args:
        events: The log, as for `split`.
        last: The length of each test window, such as "7d".
        count: The number of folds, up to 50.
        **rules: Other keyword arguments of `split`, such as `until`, `date`, `timezone` or `method="sessions"`.

    Returns:
        The folds, oldest first. Pass them to `backtest` or `tune`.

    Raises:
        ConfigError: If an argument is invalid.
        InputError: If the log does not cover a test window, or a fold has no training or no test interactions.

    Example:
        >>> import receval
        >>> from receval.demo import simulate_log
        >>> [fold.label for fold in receval.folds(simulate_log(), last="7d", count=2)]
        ['fold 1 (from 2026-10-29 up to 2026-11-05)', 'fold 2 (from 2026-11-05 up to 2026-11-12)']
    """
    arguments = SplitArguments(last=last, folds=count)
    return load_splits(_parse_settings(events, **(arguments.to_dict() | rules)), as_folds=True)


def load_splits(settings: RankingSettings, as_folds: bool) -> list[Split]:
    """Read `settings.events`, and split it by `settings.split`. The splits are numbered if `as_folds` is true."""
    assert settings.split
    spark = get_job_session(settings)
    with run_step(spark, "Splitting the events"):
        return build_splits(load_log(spark, settings), settings.split, as_folds)


def write_splits(splits: Sequence[Split], output: str) -> None:
    """Write the Parquet directories `train`, `test` and for sessions `history`. Folds go under `fold-1` and so on.

    Raises:
        StoreError: If one of the directories exists, or `output` is not writable.
    """
    spark = splits[0].log.spark
    output_directory = resolve_path(spark, output)
    rows_by_path: dict[str, DataFrame] = {}
    for fold in splits:
        directory = f"{output_directory}/fold-{fold.fold}" if fold.fold else output_directory
        rows_by_path[f"{directory}/train"] = fold.train
        rows_by_path[f"{directory}/test"] = fold.test
        if fold.has_history:
            rows_by_path[f"{directory}/history"] = fold.history
    with translate_access_errors(f"output {output}", "Check that this is a writable directory.", StoreError):
        for path in rows_by_path:
            if is_existing_path(spark, escape_glob(path)):
                raise StoreError(f"output: {path} exists already. Remove it, or choose another directory.")
        for path, rows in rows_by_path.items():
            with run_step(spark, f"Writing {path}"):
                rows.write.parquet(path)


def _parse_settings(
    events: Source | None,
    *,
    columns: object = None,
    objectives: object = None,
    date: object = None,
    empty_days: object = None,
    **rules: object,
) -> RankingSettings:
    """Validate the keywords of `split`. An unknown one is among `rules`, and is rejected as an unknown rule."""
    if events is None:
        raise ConfigError("events: give the log to split.")
    return parse_partial_settings(
        {
            "events": events,
            "columns": columns,
            "objectives": objectives,
            "date": date,
            "empty_days": empty_days,
            "split": {name: value for name, value in rules.items() if value is not None},
        }
    )
