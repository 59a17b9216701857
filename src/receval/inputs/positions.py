"""Detect logged positions in the ground truth. They bias its labels toward the logging policy."""

from __future__ import annotations

import re
from collections.abc import Collection

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnResolver
from receval.inputs.expressions import DOUBLE_TYPE
from receval.schema.column_roles import POSITION_NAMES, normalize_name
from receval.schema.columns import Columns

POSITION_SUFFIX = r"(?i:(^|[\W_])positions?$)|[a-z]Positions?$"
# The other patterns match normalized names.
CONTAINER_NAME = "(itemlist|list|slate|feed|page|carousel|serp|search|results?)"
POSITION_NAME = (
    f"^({'|'.join(POSITION_NAMES)}|(position|pos)(index|idx|(in|on){CONTAINER_NAME})|slot(index|idx)"
    "|itemlistindex|displayorder)$"
)
RANK_NAME = (
    f"^(ranks|rnk|ranking|({CONTAINER_NAME}|original|impression|served|item|rec|recommendation)?rank"
    f"|rank(in|on){CONTAINER_NAME})$"
)


def resolve_position(truth: InputBuilder, predictions: Collection[InputBuilder]) -> None:
    """Record the position column of `truth` in its column mapping, if the column names are enough to decide.

    A rank may be a logged position or an ideal order. It becomes the expression `rank`, for `resolve_ambiguous_rank`.
    """
    resolver = truth.resolver
    indexes = resolver.get_configured_indexes("position")
    if indexes is None:
        indexes = find_position_columns(resolver) or _find_logged_rank(truth, predictions)
    if indexes:
        resolver.resolved_mapping["position"] = [resolver.column_names[indexes[0]]]


def resolve_ambiguous_rank(resolver: ColumnResolver, truth_rows: DataFrame) -> None:
    """Record the rank column as the position, unless `truth_rows` are in an ideal order. This runs one query."""
    if not _is_ideal_order(truth_rows):
        resolver.resolved_mapping["position"] = [resolver.column_names[find_rank_columns(resolver)[0]]]


def find_position_columns(resolver: ColumnResolver) -> list[int]:
    """Return the indexes of the unassigned columns that are named like a position."""
    if indexes := resolver.find_unassigned(POSITION_NAME):
        return indexes
    return [index for index in resolver.find_unassigned() if re.search(POSITION_SUFFIX, resolver.column_names[index])]


def find_rank_columns(resolver: ColumnResolver) -> list[int]:
    """Return the indexes of the unassigned columns that are named like a rank, or configured as the rank."""
    indexes = resolver.find_unassigned(RANK_NAME) + (resolver.get_configured_indexes("rank") or [])
    return [index for index in indexes if index not in resolver.assigned_indexes]


def _find_logged_rank(truth: InputBuilder, predictions: Collection[InputBuilder]) -> list[int]:
    """Return the rank columns if the first is a logged position whatever its values are."""
    resolver = truth.resolver
    indexes = find_rank_columns(resolver)
    if not indexes or _is_prediction_rank(truth, predictions, resolver.column_names[indexes[0]]):
        return []
    rank = truth.columns[indexes[0]]
    has_clicks = "click" in normalize_name("".join(resolver.resolved_mapping.get("relevance", [])))
    is_parallel = not rank.is_list or truth.expressions["item"].is_list
    if has_clicks or not is_parallel or not isinstance(rank.element_type, T.NumericType | T.StringType):
        return indexes
    truth.expressions["rank"] = rank.map(lambda sql: f"try_cast({sql} as double)", DOUBLE_TYPE)
    return []


def _is_prediction_rank(truth: InputBuilder, predictions: Collection[InputBuilder], name: str) -> bool:
    """Return whether `truth` and all `predictions` are one table, which each model orders by the column `name`."""
    return bool(predictions) and all(
        model.table.frame.columns == truth.table.frame.columns
        and model.resolver.resolved_mapping.get("rank") == [name]
        and (len(predictions) == 1 or model.source.has_same_location(truth.source))
        for model in predictions
    )


def _is_ideal_order(rows: DataFrame) -> bool:
    """Return whether grades never rise with the rank. Without differing grades, ranks must have no gap and no tie."""
    keys = [name for name in (Columns.USER, Columns.OBJECTIVE) if name in rows.columns]
    grade = F.coalesce("grade", F.lit(0.0)) if "grade" in rows.columns else F.lit(1.0)
    ranked_rows = rows.dropna(subset=[Columns.USER, "item", "rank"]).select(*keys, "item", "rank", grade.alias("grade"))
    by_rank = Window.partitionBy(*keys).orderBy("rank", "grade")
    steps = (
        ranked_rows.repartition(*keys)
        .distinct()
        .select(
            "grade",
            (F.col("grade") > F.lag("grade").over(by_rank)).alias("is_inversion"),
            (F.col("rank") - F.row_number().over(by_rank)).alias("rank_offset"),
        )
    )
    max_offset = F.max("rank_offset")
    summary = steps.select(
        (F.count_if("is_inversion") > 0).alias("has_inversion"),
        (F.min("grade") < F.max("grade")).alias("has_differing_grades"),
        ((F.min("rank_offset") < max_offset) | (max_offset > 0)).alias("has_gap_or_tie"),
    ).collect()[0]
    return not summary.has_inversion and bool(summary.has_differing_grades or not summary.has_gap_or_tie)
