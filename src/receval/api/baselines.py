"""Provide `baseline`, which returns a built-in baseline recommender's predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from receval import limits
from receval.api.types import Source
from receval.config.ranking import DEFAULT_K
from receval.config.validation import parse_partial_settings
from receval.errors import ConfigError
from receval.execution.sessions import get_job_session
from receval.inputs.input import Inputs
from receval.inputs.load import load_inputs
from receval.model_selection.baselines import BaselineBuilder, get_required_roles
from receval.model_selection.splits import Split
from receval.spark.progress import run_step
from receval.spark.user_key import list_user_fields


def baseline(
    name: str,
    history: Source | Split,
    users: Source | Sequence[Any] | None = None,
    k: int = DEFAULT_K,
    *,
    exclude_seen: bool = False,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    objectives: Sequence[str] | Mapping[Any, str] | None = None,
    min_relevance: float | None = None,
    grades: Mapping[Any, float] | None = None,
) -> DataFrame:
    """Compute the top-k recommendations of a baseline recommender from the users' history.

    Each baseline ranks by the positive interactions first, and uses the other interactions to break ties and fill the
    list. To compare a model with baselines, the setting `baselines` of `evaluate` is enough.

    Args:
        name: "popular" ranks items by their number of distinct users, and "popular:7d" does so over the last period of
            the history. "repeat" ranks each user's own items by recency, and "repeat:frequent" by frequency. "covisit"
            ranks items by their co-occurrence with the user's latest items.
        history: The users' past interactions, as any source, or a split, whose `known` rows are used.
        users: The users to recommend for, as a table or a list of ids. By default these are all users of `history`,
            or the test users of a split.
        k: The maximum length of a list.
        exclude_seen: Whether to exclude the items of each user's own history.
        columns: The column of each role whose name is not inferred, such as `{"user": "shopper"}`.
        objectives: The event types that are positive interactions, as for `evaluate`. By default, those of a split.
        min_relevance: The minimum relevance grade of a positive interaction.
        grades: The relevance grade of each text label.

    Returns:
        A lazy Spark DataFrame with a row per recommendation: the user and the item under the history's own column
        names, and the `rank`, which starts at 1.

    Raises:
        ConfigError: If `name` is not a baseline, or another argument is invalid.
        InputError: If the history lacks a required column.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> history = pd.DataFrame({"user": [1, 2, 2], "item": [7, 7, 8]})
        >>> predictions = receval.baseline("popular", history, users=[3], k=2)
        >>> [(row.item, row.rank) for row in predictions.orderBy("rank").collect()]
        [(7, 1), (8, 2)]
    """
    if not (isinstance(k, int) and 0 < k <= limits.MAX_LIST_LENGTH):
        raise ConfigError(f"k: give an integer from 1 to {limits.MAX_LIST_LENGTH:,}.")
    history_source: object = history
    column_mapping = dict(columns or {})
    if isinstance(history, Split):
        history_source = history.log.to_source(history.known)
        column_mapping.setdefault("user", history.log.columns["user"])
        objectives = objectives or history.log.settings.objectives
        if users is None:
            users = history.users
    # The history is also read as the truth, which only provides the column names, the id types and the users.
    if not objectives:
        column_mapping["truth.objective"] = ""
    if grades is None and min_relevance is None:
        column_mapping["truth.relevance"] = ""
    settings = parse_partial_settings(
        {
            "truth": history_source,
            "history": history_source,
            "users": _to_user_source(users),
            "baselines": [name],
            "columns": column_mapping,
            "objectives": objectives,
            "min_relevance": min_relevance,
            "grades": grades,
        }
    )
    spark = get_job_session(settings)
    with run_step(spark, "Reading the history"):
        inputs = load_inputs(spark, settings, frozenset(get_required_roles(settings.baselines)))
    builder = BaselineBuilder(inputs.side_inputs["history"].frame, _select_users(inputs), k, exclude_seen)
    return _explode_lists(builder.build_lists(settings.baselines[0]), inputs)


def _to_user_source(users: Any) -> Any:
    """Convert a one-dimensional collection of ids to a table. Return any other value of `users` as it is."""
    is_id_array = isinstance(users, np.ndarray) and users.ndim == 1
    if is_id_array or isinstance(users, list | tuple | set | range | pd.Series | pd.Index):
        return pd.DataFrame({"user": list(users)})
    return users


def _select_users(inputs: Inputs) -> DataFrame:
    if "users" in inputs.side_inputs:
        users = inputs.side_inputs["users"].frame.select("user")
    else:
        # Neither input has all users: `objectives` filters the truth, and the history has only interactions.
        users = inputs.truth.frame.select("user").union(inputs.side_inputs["history"].frame.select("user"))
    return users.dropna().distinct()


def _explode_lists(lists: DataFrame, inputs: Inputs) -> DataFrame:
    """Convert a list per user to a row per item, under the column names of `inputs`."""
    elements = lists.selectExpr("user", "posexplode(item) as (position, element)")
    rows = elements.selectExpr(*list_user_fields(len(inputs.user_column_names)), "element", "position + 1")
    return rows.toDF(*inputs.user_column_names, inputs.item_column_name, "rank")
