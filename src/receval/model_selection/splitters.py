"""Implement the splitters: temporal, leave-last-n-out, random and by session. Each assigns every row its `_part`.

A user's split point is an event, and each row is assigned by comparing its order keys with that event's. Duplicates
have equal keys, so they are never on both sides, and no row after a held-out event leaks into that user's train or
history.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from receval.model_selection.event_order import get_order_keys
from receval.model_selection.interaction_log import InteractionLog, has_ids, has_ids_and_time
from receval.model_selection.parts import AssignedRows, Part, is_in_part

# A random split hashes each pair to one of this many buckets.
RANDOM_BUCKET_COUNT = 2**40
COLD_PARTS = {"user": Part.COLD_USER, "item": Part.COLD_ITEM}


@dataclass(frozen=True, eq=False)
class WindowFilters:
    """Filters on a row's time: before the test window, after it, and after the end of the log."""

    is_before: Column
    is_after: Column
    is_outlier: Column

    @property
    def late_part(self) -> Column:
        """The part of a row after the window."""
        return _choose_part(self.is_outlier, Part.TIME_OUTLIER, Part.AFTER_TEST)


def split_by_time(log: InteractionLog, window: WindowFilters) -> AssignedRows:
    """Assign the rows before `window` to train, and those within it to test."""
    part = (
        _classify_incomplete_rows()
        .when(window.is_before, Part.TRAIN.to_literal())
        .when(window.is_after, window.late_part)
        .otherwise(Part.TEST.to_literal())
    )
    # Unlike a filter on `_part`, these filters are pushed down to the scan.
    rows = log.frame.where(has_ids())
    train = rows.where(window.is_before).withColumn("_part", Part.TRAIN.to_literal())
    test = rows.where(~window.is_before & ~window.is_after).withColumn("_part", Part.TEST.to_literal())
    return AssignedRows(log.frame.withColumn("_part", part), {Part.TRAIN: train, Part.TEST: test})


def split_last_events(log: InteractionLog, event_count: int, seed: int) -> AssignedRows:
    """Hold out each user's last `event_count` target interactions, if an earlier interaction remains for training.

    With an `event_count` of 1, this is the leave-one-out split.
    """
    order_keys = _build_order_keys(log, seed)
    sort_keys = order_keys if log.all_rows_are_targets else [F.col("_is_target"), *order_keys]
    latest_first = Window.partitionBy("_user").orderBy(*(key.desc() for key in sort_keys))
    ranked = _select_complete_rows(log).withColumn("_rank", F.dense_rank().over(latest_first))
    event = _to_struct(order_keys)
    all_rows = _assign_last_events(ranked, event, event_count)

    if log.all_rows_are_targets:
        # With this filter, Spark keeps only each task's last events of a user before it shuffles them.
        latest_rows = _assign_last_events(ranked.where(F.col("_rank") <= event_count + 1), event, event_count)
    else:
        latest_rows = all_rows
    test = latest_rows.where(is_in_part(Part.TEST))
    return AssignedRows(all_rows.unionByName(_select_incomplete_rows(log)), {Part.TEST: test})


def split_at_random(log: InteractionLog, test_fraction: float, seed: int) -> AssignedRows:
    """Assign `test_fraction` of the distinct (user, item) pairs to test, by a seeded hash."""
    bucket = F.pmod(_hash_ids(seed, "_user", "_item"), F.lit(RANDOM_BUCKET_COUNT))
    is_held_out = bucket < round(test_fraction * RANDOM_BUCKET_COUNT)
    part = _classify_missing_ids().when(is_held_out, Part.TEST.to_literal()).otherwise(Part.TRAIN.to_literal())
    return AssignedRows(log.frame.withColumn("_part", part))


def split_sessions(log: InteractionLog, window: WindowFilters, seed: int, click_types: list[str]) -> AssignedRows:
    """Split as OTTO's test set builder does. Of the `click_types`, only the next event after the split point is tested.

    Events before `window` are train. Each session that starts within it is divided into history and test.
    """
    order_keys = _build_order_keys(log, seed)
    rows = _assign_training_sessions(_select_complete_rows(log), window, event_id=order_keys[-1])
    known_items = _select_known_ids(rows.where(is_in_part(Part.TRAIN)), "_item")
    # Only sessions that started in the window have rows that are still unassigned.
    test_sessions = rows.where(F.col("_part").isNull()).join(known_items, "_item", "left")
    test_sessions = _assign_test_sessions(test_sessions, order_keys, seed, click_types).select(*rows.columns)
    all_rows = rows.where(F.col("_part").isNotNull()).unionByName(test_sessions)
    optimized_rows = {part: test_sessions.where(is_in_part(part)) for part in (Part.HISTORY, Part.TEST)}
    return AssignedRows(all_rows.unionByName(_select_incomplete_rows(log)), optimized_rows)


def drop_cold_rows(assigned: AssignedRows, roles: Sequence[str]) -> AssignedRows:
    """Drop the test rows whose "user" or "item", as listed in `roles`, has no interaction in train or history."""
    visible_rows = assigned.rows.where(is_in_part(Part.TRAIN, Part.HISTORY))
    test = assigned.select_part(Part.TEST)
    for role in roles:
        id_column = f"_{role}"
        is_cold = is_in_part(Part.TEST) & F.col("_is_known").isNull()
        part = F.when(is_cold, COLD_PARTS[role].to_literal()).otherwise(F.col("_part"))
        test = test.join(_select_known_ids(visible_rows, id_column), id_column, "left")
        test = test.withColumn("_part", part).select(*assigned.rows.columns)
    optimized_rows = {
        Part.TRAIN: assigned.select_part(Part.TRAIN),
        Part.HISTORY: assigned.select_part(Part.HISTORY),
        Part.TEST: test.where(is_in_part(Part.TEST)),
    }
    return AssignedRows(assigned.rows.where(~is_in_part(Part.TEST)).unionByName(test), optimized_rows)


def _assign_last_events(rows: DataFrame, event: Column, event_count: int) -> DataFrame:
    """Assign `rows`, which have a `_rank` that counts back from each user's last target, to train and test."""
    per_user = Window.partitionBy("_user")
    is_split_point = F.col("_is_target") & (F.col("_rank") == event_count)
    rows = rows.withColumns(
        {
            "_split_point": F.max(F.when(is_split_point, event)).over(per_user),
            "_first_interaction": F.min(F.when(F.col("_is_interaction"), event)).over(per_user),
        }
    )
    is_held_out = (event >= F.col("_split_point")) & (F.col("_first_interaction") < F.col("_split_point"))
    rows = rows.withColumn("_part", _choose_part(is_held_out, Part.TEST, Part.TRAIN))
    return rows.drop("_rank", "_split_point", "_first_interaction")


def _assign_training_sessions(rows: DataFrame, window: WindowFilters, event_id: Column) -> DataFrame:
    """Assign all rows except those in the window of a session that starts there, whose `_part` is null."""
    per_session = Window.partitionBy("_user")
    early_event_id = F.when(window.is_before & F.col("_is_interaction"), event_id)
    rows = rows.withColumns(
        {
            "_starts_early": F.bool_or(window.is_before).over(per_session),
            "_has_two_early_events": F.min(early_event_id).over(per_session) != F.max(early_event_id).over(per_session),
        }
    )
    part = (
        F.when(window.is_before, _choose_part(F.col("_has_two_early_events"), Part.TRAIN, Part.SHORT_SESSION))
        .when(F.col("_starts_early"), Part.TRUNCATED_SESSION.to_literal())
        .when(window.is_after, window.late_part)
    )
    return rows.withColumn("_part", part).drop("_starts_early", "_has_two_early_events")


def _assign_test_sessions(rows: DataFrame, order_keys: list[Column], seed: int, click_types: list[str]) -> DataFrame:
    """Divide each session after a seeded number of its interactions with known items, from 1 to all but one."""
    per_session = Window.partitionBy("_user")
    event = _to_struct(order_keys)
    is_counted = F.col("_is_counted")
    rows = rows.withColumn("_is_counted", F.col("_is_known").isNotNull() & F.col("_is_interaction"))
    rows = rows.withColumn("_rank", F.dense_rank().over(per_session.orderBy(is_counted.desc(), *order_keys)))
    rows = rows.withColumn("_length", F.max(F.when(is_counted, F.col("_rank")).otherwise(0)).over(per_session))
    history_length = F.pmod(_hash_ids(seed, "_user"), F.greatest(F.col("_length") - 1, F.lit(1))) + 1
    rows = rows.withColumn("_split_point", F.max(F.when(F.col("_rank") == history_length, event)).over(per_session))

    if "_type" in rows.columns:
        is_click = F.col("_type").isin(click_types) if click_types else F.lit(False)
        per_event_type = Window.partitionBy("_user", "_type")
    else:
        is_click = F.lit(True)
        per_event_type = per_session
    future_event = F.when(is_counted & (event > F.col("_split_point")), event)
    rows = rows.withColumn("_next_event", F.min(future_event).over(per_event_type))
    part = (
        F.when(F.col("_is_known").isNull(), Part.UNKNOWN_ITEM.to_literal())
        .when(F.col("_length") < 2, Part.SHORT_SESSION.to_literal())
        .when(event <= F.col("_split_point"), Part.HISTORY.to_literal())
        .when(is_click & (event > F.col("_next_event")), Part.LATER_CLICK.to_literal())
        .otherwise(Part.TEST.to_literal())
    )
    return rows.withColumn("_part", part)


def _select_known_ids(rows: DataFrame, id_column: str) -> DataFrame:
    """Return the distinct values of `id_column` among the interactions of `rows`, with the marker `_is_known`."""
    return rows.where("_is_interaction").select(id_column, F.lit(True).alias("_is_known")).distinct()


def _select_complete_rows(log: InteractionLog) -> DataFrame:
    """Return the rows with ids and a time. Adjacent duplicates in a nested list all get the first one's `_sequence`."""
    rows = log.frame.where(has_ids_and_time())
    if not log.sequence_is_list_index:
        return rows
    content_columns = ["_item", "_type"] if log.has_event_types else ["_item"]
    in_order = Window.partitionBy("_user").orderBy("_time", "_sequence", *content_columns)
    equalities = [F.lag(name).over(in_order).eqNullSafe(F.col(name)) for name in ("_time", *content_columns)]
    rows = rows.withColumn("_is_duplicate", reduce(and_, equalities))
    first_occurrence = F.max(F.when(~F.col("_is_duplicate"), F.struct("_time", "_sequence"))).over(in_order)
    return rows.withColumn("_sequence", first_occurrence.getField("_sequence")).drop("_is_duplicate")


def _select_incomplete_rows(log: InteractionLog) -> DataFrame:
    return log.frame.where(~has_ids_and_time()).withColumn("_part", _classify_incomplete_rows())


def _classify_missing_ids() -> Column:
    """Return an open `when` chain with the part of a row that lacks its user or its item."""
    without_user = F.when(F.col("_user").isNull(), Part.WITHOUT_USER.to_literal())
    return without_user.when(F.col("_item").isNull(), Part.WITHOUT_ITEM.to_literal())


def _classify_incomplete_rows() -> Column:
    """Return an open `when` chain with the part of a row that lacks an id or its time."""
    return _classify_missing_ids().when(F.col("_time").isNull(), Part.WITHOUT_TIME.to_literal())


def _choose_part(condition: Column, if_true: Part, otherwise: Part) -> Column:
    return F.when(condition, if_true.to_literal()).otherwise(otherwise.to_literal())


def _hash_ids(seed: int, *id_columns: str) -> Column:
    """Return a seeded hash. The casts make it independent of the size of `seed` and of the type of the ids."""
    return F.xxhash64(F.lit(seed).cast("long"), *(F.col(name).cast("string") for name in id_columns))


def _build_order_keys(log: InteractionLog, seed: int) -> list[Column]:
    return [F.expr(key) for key in get_order_keys(log.frame, seed, prefix="_")]


def _to_struct(keys: list[Column]) -> Column:
    """Combine `keys` into one value that compares in the same order."""
    return F.struct(*(key.alias(f"key_{index}") for index, key in enumerate(keys)))
