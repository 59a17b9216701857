"""Reject a ground truth in which one user id represents many people."""

from __future__ import annotations

import math

from pyspark.sql import functions as F

from receval.errors import InputError
from receval.inputs.builder import FLOAT_IDS_INFERENCE
from receval.lists.dominant_user import LargestUser, can_dominate
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.filters import is_model
from receval.ranking.sums import SQUARED_TRUTH_ROWS, TRUTH_ROWS, TRUTH_ROWS_SQL
from receval.schema.columns import Columns
from receval.spark.sql import quote_identifier, quote_literal
from receval.stats.keys import EVALUATED_COUNT


def check_dominant_user(context: DataCheckContext) -> None:
    """Raise InputError if one evaluated user dominates the ground truth. Only skewed data costs a query."""
    if context.settings.accept_dominant_user:
        return
    model = max(context.spec.models, key=lambda name: context.get_total(name, SQUARED_TRUTH_ROWS))
    objective_count = len({group.objective for group in context.statistics.groups} - {None}) or 1
    # By the Cauchy-Schwarz inequality, no user has more rows over all objectives.
    max_row_count = math.sqrt(objective_count * context.get_total(model, SQUARED_TRUTH_ROWS))
    total_row_count = context.get_total(model, TRUTH_ROWS)
    if not can_dominate(max_row_count, total_row_count, context.get_total(model, EVALUATED_COUNT)):
        return
    user = _find_largest_user(context, model, total_row_count)
    if user.is_dominant:
        input_name = "events" if context.plan.splits else "truth"
        raise InputError(
            f'{input_name}: user "{user.id[:80]}" has {user.row_count:,} of the {total_row_count:,} relevant rows, and '
            f"the next of {user.user_count:,} users has {user.second_row_count:,}. One id seems to represent many "
            "people, such as all anonymous visitors, and would dominate every micro-averaged metric.\n"
            f"Exclude it with {_format_filter(context, user.id)} beside the source's path or data, or name a "
            "session column as the user. If it is one real user, set accept_dominant_user = true."
        )


def _find_largest_user(context: DataCheckContext, model: str | None, total_row_count: int) -> LargestUser:
    rows = context.rows.where(F.col(Columns.EVALUATED) & is_model(model))
    users = rows.groupBy(Columns.USER).agg(F.sum(F.expr(TRUTH_ROWS_SQL)).alias("row_count"))
    # There are few distinct row counts, so one query gives the two largest users and the number of users.
    histogram = users.groupBy("row_count").agg(F.expr("min(string(user)) as id"), F.expr("count(*) as user_count"))
    bins = sorted(histogram.collect(), key=lambda row: -row.row_count)
    largest = bins[0]
    second_largest = bins[1] if len(bins) > 1 and largest.user_count == 1 else largest
    return LargestUser(
        id=largest.id,
        row_count=int(largest.row_count),
        second_row_count=int(second_largest.row_count),
        total_row_count=total_row_count,
        user_count=sum(row.user_count for row in bins),
    )


def _format_filter(context: DataCheckContext, user_id: str) -> str:
    """Return the `where` setting that excludes the user, in the source's own column name and spelling of the id."""
    names = context.inputs.truth.column_mapping["user"]
    if len(names) > 1:
        return "a `where` condition"
    column = ".".join(part if part.isidentifier() else quote_identifier(part) for part in names[0].split("."))
    sources = [context.inputs.metadata["truth"], *(split.log.record for split in context.plan.splits)]
    if any(FLOAT_IDS_INFERENCE in source.guesses for source in sources):
        return f'where = "{column} not in ({quote_literal(user_id)}, {quote_literal(user_id + ".0")})"'
    return f'where = "{column} != {quote_literal(user_id)}"'
