"""Read what a backtest's models are given: the users to recommend for, and the history to fit on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from receval.config.ranking import RankingSettings
from receval.errors import ConfigError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression, parse_numbers
from receval.inputs.input import Input
from receval.inputs.kinds import ResolutionContext, resolve_roles
from receval.inputs.load import find_id_types, open_table, restore_time_types
from receval.inputs.projection import build_input
from receval.spark.materialize import mark_repeatable
from receval.spark.user_key import list_user_fields


@dataclass(frozen=True)
class TrainingData:
    """Reads the `truth` and `history` of `settings` by the same rules as the run that evaluates the models."""

    spark: SparkSession
    settings: RankingSettings

    @cached_property
    def truth(self) -> Input:
        """The parsed ground truth."""
        return self._build_input(self._builders["truth"])

    @cached_property
    def history(self) -> Input:
        """The parsed history."""
        return self._build_input(self._builders["history"])

    @property
    def user_ids(self) -> DataFrame:
        """The distinct users of the ground truth, as the column `user`."""
        return self.truth.frame.select("user").dropna().distinct()

    @property
    def users(self) -> DataFrame:
        """The distinct users of the ground truth, under the history's column names if it has all of them."""
        names = self.truth.column_mapping["user"]
        if self.settings.history and len(self.history.column_mapping["user"]) == len(names):
            names = self.history.column_mapping["user"]
        return mark_repeatable(self.user_ids.selectExpr(*list_user_fields(len(names))).toDF(*names))

    @property
    def train(self) -> DataFrame | None:
        """The history with its own columns and types, or None without a history."""
        if not self.settings.history:
            return None
        return restore_time_types(self._builders["history"].table).frame

    def read_ratings(self, is_implicit: bool, rating_column: str | None) -> DataFrame:
        """Return one row of `user`, `item` and `rating` for each pair of the history.

        Implicit feedback is the sum over a pair's positive interactions, where one without a rating counts as 1.
        Explicit feedback is the mean of a pair's ratings, including those below the relevance threshold.

        Args:
            is_implicit: Whether a rating is a confidence, as opposed to a value to predict.
            rating_column: The column of ratings. None selects the history's label, and "" a rating of 1 for all rows.
        """
        builder = self._create_builders({"order"}, rating_column)["history"]
        if rating_column is None and "relevance" in builder.expressions:
            builder.expressions["rating"] = builder.expressions["relevance"]
        has_ratings = "rating" in builder.expressions
        has_explicit_ratings = has_ratings and not is_implicit
        if has_explicit_ratings:
            # A label of 0 is then a value to predict, and does not make its row an impression.
            builder.expressions.pop("action", None)
        history = self._build_input(builder)

        rows = history.frame.dropna(subset=["user", "item"])
        if "is_positive" in history and not has_explicit_ratings:
            positive_rows = rows.where("is_positive")
            # As for the baselines, a history of views alone still trains a model of purchases.
            if not positive_rows.isEmpty():
                rows = positive_rows
        rating = F.nanvl(F.col("rating").cast("double"), F.lit(None)) if has_ratings else F.lit(1.0)
        if is_implicit:
            rating = F.coalesce(rating, F.lit(1.0))
        rows = rows.withColumn("rating", rating)
        if order_columns := [role for role in ("time", "sequence") if role in history]:
            # Rows that are equal in these columns are duplicates of one event.
            rows = rows.select("user", "item", "rating", *order_columns).distinct()
        pair_rating = F.sum("rating") if is_implicit else F.avg("rating")
        return rows.dropna(subset="rating").groupBy("user", "item").agg(pair_rating.alias("rating"))

    @cached_property
    def _builders(self) -> dict[str, InputBuilder]:
        return self._create_builders(set(), None)

    def _create_builders(self, required_roles: set[str], rating_column: str | None) -> dict[str, InputBuilder]:
        """Resolve the columns of the truth and the history, and `rating_column` as the history's `rating`."""
        builders: dict[str, InputBuilder] = {}
        for named_source in self.settings.inputs:
            if named_source.kind not in ("truth", "history"):
                continue
            builder = InputBuilder(named_source, open_table(self.spark, named_source, self.settings), self.settings)
            if named_source.kind == "history" and rating_column:
                builder.expressions["rating"] = _parse_ratings(builder, rating_column)
            builders[named_source.kind] = builder
            resolve_roles(builder, ResolutionContext([], required_roles, builders))
        return builders

    def _build_input(self, builder: InputBuilder) -> Input:
        """Build the input of `builder` with the id types that the truth and the history have in common."""
        builders = self._builders
        user_types, item_type = find_id_types(builders["truth"], list(builders.values()), self.settings.ids)
        return build_input(builder, user_types, item_type, {})


def _parse_ratings(builder: InputBuilder, rating_column: str) -> Expression:
    indexes = builder.resolver.find_by_name(rating_column)
    if not indexes:
        columns = builder.resolver.describe_columns()
        raise ConfigError(f'ratingCol: the history has no column "{rating_column}". {columns}')
    return parse_numbers(builder.columns[indexes[0]])
