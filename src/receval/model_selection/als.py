"""Fit Spark's ALS on a fold of a backtest, and compute its exact top k for the test users."""

from __future__ import annotations

from contextlib import nullcontext
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.config.sources import Source
from receval.errors import ConfigError
from receval.model_selection.als_ratings import IndexedRatings, Indexers
from receval.model_selection.checkpoint_directory import use_checkpoint_directory
from receval.model_selection.training_data import TrainingData
from receval.spark.materialize import checkpoint_rows, mark_repeatable
from receval.spark.user_key import list_user_fields
from receval.spark.versions import is_connect

# MLlib's default of 10 iterations between checkpoints can still overflow the JVM's default stack.
MAX_CHECKPOINT_INTERVAL = 5


def is_als(model: object) -> bool:
    """Return whether `model` is Spark's ALS estimator, without importing `pyspark.ml`."""
    return any(base.__name__ == "ALS" and base.__module__.startswith("pyspark.") for base in type(model).__mro__)


class AlsRecommender:
    """Fits every ALS of one fold, and shares the training rows among those that read the same ratings."""

    def __init__(self, data: TrainingData, k: int) -> None:
        self.data = data
        self.k = k
        self._ratings_cache: dict[tuple[bool, str | None], IndexedRatings] = {}

    def compute_recommendations(self, als: Any) -> Source:
        """Fit `als`, and return the top k items for each test user that is in its training data."""
        self._validate_columns(als)
        ratings = self._get_ratings(als)
        spark = self.data.spark
        needs_checkpoints = als.getMaxIter() > MAX_CHECKPOINT_INTERVAL
        with use_checkpoint_directory(spark) if needs_checkpoints else nullcontext():
            lists = self._select_top_items(fit_als(als, ratings), ratings)
            # The factors depend on checkpoint files that are deleted after this block.
            lists = mark_repeatable(lists) if is_connect(spark) else checkpoint_rows(lists)
        return Source(data=lists, columns={"user": self.data.truth.column_mapping["user"], "item": ["recommendations"]})

    def _get_ratings(self, als: Any) -> IndexedRatings:
        is_implicit = als.getImplicitPrefs()
        rating_column = als.getRatingCol() if als.isSet("ratingCol") else None
        key = (is_implicit, rating_column)
        if key not in self._ratings_cache:
            self._ratings_cache[key] = IndexedRatings(self.data, self.data.read_ratings(is_implicit, rating_column))
        return self._ratings_cache[key]

    def _validate_columns(self, als: Any) -> None:
        """Raise ConfigError if the history is missing, lacks a user column, or contradicts the columns of `als`."""
        if not self.data.settings.history:
            raise ConfigError("history: ALS is fitted on it. Give `history`, or splits in place of the ground truth.")
        history = self.data.history
        if history.user_part_count < self.data.truth.user_part_count:
            user_columns = " and ".join(self.data.truth.column_mapping["user"])
            raise ConfigError(f"history: ALS needs all of the ground truth's user columns, which are {user_columns}.")
        for role, parameter in (("user", "userCol"), ("item", "itemCol")):
            if not als.isSet(parameter):
                continue
            als_column = als.getOrDefault(parameter)
            history_columns = history.column_mapping[role]
            if als_column in history.rows_before_step["roles"].columns and [als_column] != history_columns:
                raise ConfigError(
                    f'ALS has {parameter} "{als_column}", but the history\'s {role} is {"+".join(history_columns)}.'
                )

    def _select_top_items(self, model: Any, ratings: IndexedRatings) -> DataFrame:
        """Return the ground truth's user columns, and each user's top k item ids as `recommendations`."""
        user_indexer, item_indexer = ratings.indexers
        subset_lists = [
            model.recommendForUserSubset(users, self.k + extra_count)
            for extra_count, users in ratings.users_by_extra_count.items()
        ]
        lists: DataFrame = reduce(lambda left, right: left.unionByName(right), subset_lists)
        item_indexes = F.col("recommendations").getField(item_indexer.index_column)
        lists = lists.select(user_indexer.index_column, item_indexes.alias("items"))
        if self.data.settings.exclude_seen:
            lists = lists.join(ratings.seen_items, user_indexer.index_column)
            lists = lists.withColumn("items", F.slice(F.array_except("items", "seen"), 1, self.k))
        lists = user_indexer.decode_ids(_decode_item_lists(lists, ratings.indexers))
        user_columns = self.data.truth.column_mapping["user"]
        return lists.selectExpr(*list_user_fields(len(user_columns)), "items").toDF(*user_columns, "recommendations")


def fit_als(als: Any, ratings: IndexedRatings) -> Any:
    """Fit a copy of `als` on `ratings`, and return the ALSModel."""
    user_indexer, item_indexer = ratings.indexers
    estimator = als.copy()
    estimator.setUserCol(user_indexer.index_column).setItemCol(item_indexer.index_column).setRatingCol("rating")
    if not als.isSet("seed"):
        # The default seed differs from one Python process to the next.
        estimator.setSeed(0)
    if not 0 < als.getCheckpointInterval() <= MAX_CHECKPOINT_INTERVAL:
        estimator.setCheckpointInterval(MAX_CHECKPOINT_INTERVAL)
    rows = item_indexer.encode_ids(user_indexer.encode_ids(ratings.ratings))
    return estimator.fit(rows.select(user_indexer.index_column, item_indexer.index_column, "rating"))


def _decode_item_lists(lists: DataFrame, indexers: Indexers) -> DataFrame:
    """Replace the indexes in the array `items` with item ids, in the same order."""
    if indexers.item.mapping is None:
        return lists
    user_column = indexers.user.index_column
    rows = lists.select(user_column, F.posexplode("items").alias("position", indexers.item.index_column))
    sorted_items = F.sort_array(F.collect_list(F.struct("position", "item"))).getField("item")
    return indexers.item.decode_ids(rows).groupBy(user_column).agg(sorted_items.alias("items"))
