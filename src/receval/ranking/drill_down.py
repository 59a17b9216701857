"""Drill down from a metric value to the users and items behind it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from receval.errors import ConfigError, InputError
from receval.ranking.filters import is_model
from receval.ranking.item_table import collect_titles
from receval.schema.columns import Columns
from receval.schema.metadata import RunMetadata
from receval.spark.frames import collect_to_pandas
from receval.spark.sql import quote_identifier


@dataclass(frozen=True, repr=False)
class UserExplanation:
    """One user's lists, ground truth and metric values.

    Attributes:
        metrics: The user's metric values, for each model and objective.
        truth: The user's relevant items, with the rank of each hit.
        ranked: The user's lists, or None for a run that was stored without them.
    """

    metrics: pd.DataFrame
    truth: pd.DataFrame
    ranked: pd.DataFrame | None

    def _get_tables(self) -> dict[str, pd.DataFrame]:
        lists = {"List (not stored)": pd.DataFrame()} if self.ranked is None else {"List": self.ranked}
        return lists | {"Ground truth, with the rank of each hit": self.truth, "Metrics": self.metrics}

    def __repr__(self) -> str:
        sections = []
        for title, table in self._get_tables().items():
            body = table.to_string(index=False) if len(table) else "(none)"
            sections.append(f"{title}\n{body}")
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        return "".join(f"<h4>{title}</h4>{table.to_html(index=False)}" for title, table in self._get_tables().items())


def explain_user(
    user: Any,
    metadata: RunMetadata,
    per_user: DataFrame,
    hits: DataFrame,
    ranked: DataFrame | None,
    titles: DataFrame | None,
) -> UserExplanation:
    """Collect the rows of `user`, which is one id, or a sequence with one id per user column."""
    user_parts = user if isinstance(user, tuple | list) else [user]
    if len(user_parts) != len(metadata.user_columns):
        raise ConfigError(f"A user is ({', '.join(metadata.user_columns)}) in this run. Give one value for each.")
    user_key = dict(zip(metadata.user_columns, user_parts, strict=True))
    explanation = UserExplanation(
        metrics=_collect_user_rows(per_user, user_key),
        truth=_collect_user_rows(hits, user_key),
        ranked=None if ranked is None else _collect_user_rows(ranked, user_key),
    )
    if explanation.metrics.empty and (explanation.ranked is None or explanation.ranked.empty):
        raise InputError(f"The user {user!r} was not evaluated in this run.")
    if titles is not None:
        tables = [table for table in (explanation.truth, explanation.ranked) if table is not None]
        _insert_titles(tables, metadata.item_column, titles)
    return explanation


def _collect_user_rows(rows: DataFrame, user_key: dict[str, Any]) -> pd.DataFrame:
    for column, value in user_key.items():
        rows = rows.where(F.col(quote_identifier(column)).cast("string") == str(value))
    table = collect_to_pandas(rows.drop(*user_key))
    sort_columns = [column for column in (Columns.MODEL, Columns.OBJECTIVE, "rank") if column in table]
    null_columns = [column for column in (Columns.MODEL, Columns.OBJECTIVE) if table[column].isna().all()]
    return table.sort_values(sort_columns).drop(columns=null_columns).reset_index(drop=True)


def _insert_titles(tables: list[pd.DataFrame], item_column: str, titles: DataFrame) -> None:
    title_by_id = collect_titles(titles, [item for table in tables for item in table[item_column].dropna().tolist()])
    for table in tables:
        item_titles = [title_by_id.get(str(item)) for item in table[item_column]]
        table.insert(table.columns.get_loc(item_column) + 1, "title", item_titles)


def find_largest_losses(hits: DataFrame, keys: list[str], metadata: RunMetadata, n: int, k: int | None) -> pd.DataFrame:
    """Return the `n` values of `keys` that lost the most hits against the baseline, over all models and objectives."""
    if len(metadata.models) < 2:
        raise ConfigError("Regressions are counted against a baseline, so the run needs several models.")
    if k and metadata.depth and k > metadata.depth:
        raise ConfigError(f"This run matched {metadata.depth} ranks only, so k can be at most {metadata.depth}.")
    cutoff = k or metadata.depth
    is_hit = F.col("rank").isNotNull() if cutoff is None else F.col("rank") <= cutoff
    key_columns = [F.col(quote_identifier(key)) for key in keys]
    counts = hits.groupBy(Columns.MODEL, Columns.OBJECTIVE, *key_columns).agg(F.count_if(is_hit).alias("hits"))
    all_models = Window.partitionBy(Columns.OBJECTIVE, *key_columns)
    baseline_hits = F.max(F.when(is_model(metadata.baseline), F.col("hits"))).over(all_models)
    paired = counts.withColumn("baseline_hits", baseline_hits)
    losses = paired.withColumn("lost", F.col("baseline_hits") - F.col("hits")).where(F.col("lost") > 0)
    return collect_to_pandas(losses.orderBy(F.desc("lost"), Columns.MODEL, Columns.OBJECTIVE, *key_columns).limit(n))
