"""Build the baseline recommenders from the history: popularity, the user's own items, and co-visitation.

Items are sorted by the columns `key_0`, `key_1` and so on, descending. Each statistic is computed over the positive
interactions first and over all interactions second, so the others only break ties and fill the list. The last key is a
hash, because item ids often correlate with age or popularity.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from receval.config.baselines import parse_baseline
from receval.config.splits import Period
from receval.model_selection.event_order import get_order_keys
from receval.model_selection.hourly_counts import (
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_SECOND,
    HourlyCounts,
    read_hourly_counts,
)
from receval.spark.sql import build_array_size

SORT_KEY_PREFIX = "key_"
# Each user's PAIRED_ITEM_COUNT latest items form pairs, and the first SEED_COUNT of them look up their neighbors.
PAIRED_ITEM_COUNT = 20
SEED_COUNT = 5
# The numbers of items that are kept beyond k, to replace those that a user has seen.
EXTRA_NEIGHBOR_COUNT = 50
EXTRA_POPULAR_COUNT = 100_000


def get_required_roles(names: Collection[str]) -> set[str]:
    """Return the history's roles that the baselines `names` read: "time" is mandatory, and "order" is optional."""
    roles = set()
    for name in names:
        kind, period = parse_baseline(name)
        if period:
            roles.add("time")
        elif kind != "popular":
            roles.add("order")
    return roles


@dataclass(frozen=True)
class BaselineBuilder:
    """Builds the recommendation lists of the baselines.

    Attributes:
        history: The interactions: `user`, `item`, and optionally `time`, `sequence` and `is_positive`.
        users: The distinct values of `user` that get a list.
        k: The maximum length of a list.
        exclude_seen: Whether the items of a user's own history are excluded.
    """

    history: DataFrame
    users: DataFrame
    k: int
    exclude_seen: bool = False

    def build_lists(self, name: str) -> DataFrame:
        """Return a row for each of `users`, with the list of the baseline `name` as `item`."""
        kind, period = parse_baseline(name)
        if kind == "popular":
            return self._build_popular(period)
        if kind == "covisit":
            lists = self._build_covisit()
        else:
            lists = self._build_repeat(by_frequency=kind == "repeat:frequent")
        return self.users.join(lists, "user", "left").withColumn("item", F.coalesce("item", F.array()))

    @property
    def time_outliers(self) -> DataFrame:
        """The events that are dated far after the rest, which a baseline with a period excludes."""
        counts = self._hourly_counts
        if counts and counts.outlier_count:
            return self._events.where(F.col("time") > counts.end_time)
        return self._events.where(F.lit(False))

    @property
    def _events(self) -> DataFrame:
        return self.history.where(F.col("user").isNotNull() & F.col("item").isNotNull())

    @property
    def _has_positives(self) -> bool:
        return "is_positive" in self.history.columns

    @cached_property
    def _hourly_counts(self) -> HourlyCounts | None:
        return read_hourly_counts(self._events)

    def _build_popular(self, period: Period | None) -> DataFrame:
        """Rank items by their number of distinct users, over the whole history or its last `period`."""
        counts = self._count_users_per_item(self._select_recent_events(period) if period else self._events)
        keys = _get_sort_keys(counts, "item")
        item_count = self.k + EXTRA_POPULAR_COUNT if self.exclude_seen else self.k
        top_rows = counts.orderBy(*(key.desc() for key in keys)).limit(item_count)
        sorted_items = F.sort_array(F.collect_list(F.struct(*keys, "item")), asc=False).getField("item")
        top_items = F.broadcast(top_rows.agg(sorted_items.alias("top")))
        if not self.exclude_seen:
            return self.users.crossJoin(top_items).select("user", F.col("top").alias("item"))
        seen_items = self._events.groupBy("user").agg(F.collect_set("item").alias("seen"))
        users = self.users.join(seen_items, "user", "left").crossJoin(top_items)
        unseen = f"array_except(slice(top, 1, {self.k} + {build_array_size('seen')}), coalesce(seen, array()))"
        return users.selectExpr("user", f"slice({unseen}, 1, {self.k}) as item")

    def _select_recent_events(self, period: Period) -> DataFrame:
        """Return the events of the last `period`, which ends with the log's last hour."""
        if self._hourly_counts is None:
            return self._events.limit(0)
        end_time = self._hourly_counts.end_time
        # Rounding up to a UTC day would count the unlogged remainder of that day as part of the period.
        period_end = end_time - end_time % MICROSECONDS_PER_HOUR + MICROSECONDS_PER_HOUR
        start_time = period_end - int(period.length.total_seconds()) * MICROSECONDS_PER_SECOND
        return self._events.where(F.col("time").between(start_time, end_time))

    def _count_users_per_item(self, events: DataFrame) -> DataFrame:
        # Pairs rarely repeat within a task, so they are shuffled without partial aggregation, and only once.
        events = events.repartition("item")
        if self._has_positives:
            pairs = events.groupBy("user", "item").agg(F.max("is_positive").alias("is_positive"))
        else:
            pairs = events.select("user", "item").distinct()
        return self._aggregate_sort_keys(pairs, ["item"], ["count(*)"])

    def _build_repeat(self, by_frequency: bool) -> DataFrame:
        """Rank each user's own items. With `exclude_seen`, every list is therefore empty."""
        events = self._filter_by_users(self._events)
        if self.exclude_seen:
            events = events.limit(0)
        return self._collect_lists(self._aggregate_user_items(events, by_frequency))

    def _build_covisit(self) -> DataFrame:
        """Rank items by how often they co-occur with the user's latest items in the histories of all users."""
        user_items = self._aggregate_user_items(self._events, by_frequency=False)
        latest_items = _select_top_items(user_items, "user", PAIRED_ITEM_COUNT)
        pair_counts = self._count_item_pairs(latest_items)
        key_columns = _get_key_columns(pair_counts)
        top_pairs = _select_top_items(pair_counts, "seed", self.k + EXTRA_NEIGHBOR_COUNT)
        neighbors = top_pairs.groupBy("seed").agg(F.collect_list(F.struct("item", *key_columns)).alias("neighbors"))

        seeds = self._filter_by_users(latest_items.where(F.col("rank") <= SEED_COUNT))
        seeds = seeds.select("user", F.col("item").alias("seed"))
        candidates = seeds.join(neighbors, "seed").repartition("user").select("user", F.inline("neighbors"))
        scores = candidates.groupBy("user", "item").agg(*(F.sum(name).alias(name) for name in key_columns))
        if self.exclude_seen:
            scores = scores.join(self._events, ["user", "item"], "left_anti")
        return self._collect_lists(scores)

    def _count_item_pairs(self, user_items: DataFrame) -> DataFrame:
        """Return a row for each ordered pair (`seed`, `item`) that a user has, with its user count as sort keys."""
        if self._has_positives:
            aggregates = [_collect_items_by_rank().alias("items"), F.count_if("is_positive").alias("positive_count")]
        else:
            aggregates = [F.collect_list("item").alias("items")]
        baskets = user_items.groupBy("user").agg(*aggregates).drop("user")
        seeds = baskets.select(F.explode("items").alias("seed"), "*").repartition("seed")
        pairs = seeds.select("*", F.posexplode("items").alias("index", "item")).where(F.col("seed") != F.col("item"))
        if self._has_positives:
            # A user's positive items come first.
            pairs = pairs.withColumn("is_positive", F.col("index") < F.col("positive_count"))
        return self._aggregate_sort_keys(pairs, ["seed", "item"], ["count(*)"])

    def _aggregate_user_items(self, events: DataFrame, by_frequency: bool) -> DataFrame:
        """Return each user's distinct items with the sort keys recency and frequency, or frequency and recency."""
        # One shuffle serves the aggregations and the window after them.
        events = events.repartition("user")
        if "time" not in events.columns:
            if "sequence" not in events.columns:
                return self._aggregate_sort_keys(events, ["user", "item"], ["count(*)"])
            events = events.withColumn("time", F.lit(0))
        *order_keys, _hash_key = get_order_keys(events)
        position = order_keys[0] if len(order_keys) == 1 else f"struct({', '.join(order_keys)})"
        columns = ["user", "item", f"{position} as position"]
        if self._has_positives:
            columns.append("is_positive")
        distinct_events = events.selectExpr(*columns).distinct()
        aggregates = ["count(*)", "max(position)"] if by_frequency else ["max(position)", "count(*)"]
        return self._aggregate_sort_keys(distinct_events, ["user", "item"], aggregates)

    def _aggregate_sort_keys(self, rows: DataFrame, group: Sequence[str], aggregates: Sequence[str]) -> DataFrame:
        """Return a row per `group` with its sort keys, and `is_positive` if any of its rows is positive.

        `aggregates` are SQL, because the Column API has no `filter` clause.
        """
        keys = list(aggregates)
        if self._has_positives:
            keys = [*(f"{aggregate} filter (where is_positive)" for aggregate in aggregates), *keys]
        columns = [F.expr(key).alias(f"{SORT_KEY_PREFIX}{index}") for index, key in enumerate(keys)]
        if self._has_positives:
            columns.append(F.max("is_positive").alias("is_positive"))
        return rows.groupBy(*group).agg(*columns)

    def _filter_by_users(self, rows: DataFrame) -> DataFrame:
        return rows.join(self.users, "user", "left_semi")

    def _collect_lists(self, rows: DataFrame) -> DataFrame:
        return _select_top_items(rows, "user", self.k).groupBy("user").agg(_collect_items_by_rank().alias("item"))


def _collect_items_by_rank() -> Column:
    return F.sort_array(F.collect_list(F.struct("rank", "item"))).getField("item")


def _get_key_columns(rows: DataFrame) -> list[str]:
    return [name for name in rows.columns if name.startswith(SORT_KEY_PREFIX)]


def _get_sort_keys(rows: DataFrame, *id_columns: str) -> list[Column]:
    """Return the descending sort keys of `rows`. The casts give text ids and integer ids the same hash."""
    tie_breaker = F.xxhash64(*(F.col(name).cast("string") for name in id_columns))
    return [*map(F.col, _get_key_columns(rows)), tie_breaker]


def _select_top_items(rows: DataFrame, group: str, item_count: int) -> DataFrame:
    """Return the first `item_count` items of each `group`, with their `rank`."""
    best_first = Window.partitionBy(group).orderBy(*(key.desc() for key in _get_sort_keys(rows, group, "item")))
    return rows.withColumn("rank", F.row_number().over(best_first)).where(F.col("rank") <= item_count)
