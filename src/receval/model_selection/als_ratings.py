"""Prepare the training data of Spark's ALS, which accepts only 32-bit integer ids."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from receval.model_selection.training_data import TrainingData

HASH_BUCKET_COUNT = 256
MIN_INT32 = -(2**31)
MAX_INT32 = 2**31 - 1


@dataclass(frozen=True, eq=False)
class IdIndexer:
    """Maps the ids of the column `role` to the 32-bit integers of `index_column`, and back.

    Without a `mapping`, the ids are such integers already.
    """

    role: str
    mapping: DataFrame | None = None

    @classmethod
    def from_rows(cls, rows: DataFrame, role: str) -> IdIndexer:
        """Index the ids of `rows` within buckets of their hash, so that no task processes all of them."""
        ids = rows.select(role).distinct().withColumn("bucket", F.pmod(F.xxhash64(role), F.lit(HASH_BUCKET_COUNT)))
        index_in_bucket = F.row_number().over(Window.partitionBy("bucket").orderBy(role)) - 1
        index = (index_in_bucket * HASH_BUCKET_COUNT + F.col("bucket")).cast("int")
        return cls(role, ids.select(role, index.alias(cls(role).index_column)))

    @property
    def index_column(self) -> str:
        """The name of the column with the integers."""
        return f"{self.role}_index"

    def encode_ids(self, rows: DataFrame) -> DataFrame:
        """Add `index_column` to `rows`, and drop the rows whose id has no index."""
        if self.mapping is None:
            rows = rows.withColumn(self.index_column, F.expr(f"try_cast({self.role} as int)"))
            return rows.dropna(subset=self.index_column)
        return rows.join(self.mapping, self.role)

    def decode_ids(self, rows: DataFrame) -> DataFrame:
        """Add the column `role` to `rows`, which have `index_column`."""
        if self.mapping is None:
            return rows.withColumn(self.role, F.col(self.index_column))
        return rows.join(self.mapping, self.index_column)


class Indexers(NamedTuple):
    """The indexers of one set of ratings."""

    user: IdIndexer
    item: IdIndexer


@dataclass(frozen=True, eq=False)
class IndexedRatings:
    """Holds the `ratings` of each (user, item) pair, with the id indexers and the user subsets that ALS needs."""

    data: TrainingData
    ratings: DataFrame

    @cached_property
    def indexers(self) -> Indexers:
        """The indexers of the users and the items."""
        int32_roles = self._find_int32_roles()
        user_indexer, item_indexer = (
            IdIndexer(role) if role in int32_roles else IdIndexer.from_rows(self.ratings, role)
            for role in ("user", "item")
        )
        return Indexers(user_indexer, item_indexer)

    @cached_property
    def seen_items(self) -> DataFrame:
        """Each test user's index, and as `seen` the indexes of the items of all their interactions."""
        user_indexer, item_indexer = self.indexers
        interactions = self.data.history.frame.select("user", "item").join(self.data.user_ids, "user", "left_semi")
        rows = self.data.user_ids.join(item_indexer.encode_ids(interactions), "user", "left")
        seen = F.collect_set(item_indexer.index_column).alias("seen")
        return user_indexer.encode_ids(rows).groupBy(user_indexer.index_column).agg(seen)

    @cached_property
    def users_by_extra_count(self) -> dict[int, DataFrame]:
        """The indexes of the test users, by the number of items beyond k that they need so that k are unseen.

        The numbers are powers of 8, so a user with a very long history slows down no other user.
        """
        index_column = self.indexers.user.index_column
        if not self.data.settings.exclude_seen:
            return {0: self.indexers.user.encode_ids(self.data.user_ids).select(index_column)}
        exponent = F.greatest(F.lit(2), F.ceil(F.log(8.0, F.size("seen") + 1)))
        users = self.seen_items.withColumn("extra_count", F.pow(F.lit(8), exponent).cast("int"))
        extra_counts = sorted(row.extra_count for row in users.select("extra_count").distinct().collect()) or [0]
        return {count: users.where(F.col("extra_count") == count).select(index_column) for count in extra_counts}

    def _find_int32_roles(self) -> set[str]:
        """Return those of "user" and "item" whose ids all fit in 32 bits. Only 64-bit ids cost a query."""
        column_types = dict(self.ratings.dtypes)
        int32_roles = {role for role in ("user", "item") if column_types[role] == "int"}
        if int64_roles := [role for role in ("user", "item") if column_types[role] == "bigint"]:
            checks = [((F.min(role) >= MIN_INT32) & (F.max(role) <= MAX_INT32)).alias(role) for role in int64_roles]
            is_in_range = self.ratings.agg(*checks).collect()[0]
            int32_roles |= {role for role in int64_roles if is_in_range[role]}
        return int32_roles
