"""Verify that the rows marked by `randomised` were shown in random order.

In random order, a row's position within its request is independent of its item and of every policy's score. Both
statistics below sum each user's rows first, so a shuffle that is seeded by user passes.
"""

from __future__ import annotations

import math

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from receval.config.off_policy import OffPolicySettings
from receval.errors import InputError
from receval.off_policy.columns import LogColumns, PolicyColumns
from receval.off_policy.impression_log import ImpressionLog
from receval.spark.frames import add_sql_columns

# The critical values, in standard errors. A random order passes each with a probability above 0.9999 even in the worst
# case, lists of two items: their rows mirror each other, and the item statistic is then a chi-square minus 1.
MAX_ITEM_STATISTIC = 15
MAX_SCORE_STATISTIC = 6


def validate_random_order(rows: DataFrame, log: ImpressionLog, settings: OffPolicySettings) -> None:
    """Raise InputError if the position of the marked `rows` depends on their item or on a policy's score."""
    score_names = {
        PolicyColumns(index).definition: policy.score
        for index, policy in enumerate(settings.policies.values())
        if policy.score
    }
    by_item = _aggregate_offsets(rows, log, list(score_names))
    totals = by_item.selectExpr(
        "sum(rows) as rows",
        # Products of two users' offsets for one item, which have a mean of 0 in random order.
        "sum(pow(offset, 2) - squares) as pair_sum",
        "sum(2 * (pow(squares, 2) - fourth_powers)) as pair_variance",
        "max_by(struct(item, offset / rows as mean_offset), pow(offset, 2) - squares) as example",
        *(f"sum({column}) as {column}" for column in score_names),
        *(f"sum({column}_squares) as {column}_squares" for column in score_names),
    ).collect()[0]
    if totals.pair_variance > 0 and totals.pair_sum > MAX_ITEM_STATISTIC * math.sqrt(totals.pair_variance):
        item, mean_offset = totals.example
        direction = "below" if mean_offset > 0 else "above"
        evidence = f'item "{str(item)[:80]}" averages {abs(mean_offset):.2g} positions {direction} the middle'
        raise _create_error(totals.rows, evidence)
    for column, name in score_names.items():
        if abs(totals[column]) > MAX_SCORE_STATISTIC * math.sqrt(totals[f"{column}_squares"]):
            direction = "lower" if totals[column] > 0 else "higher"
            raise _create_error(totals.rows, f'items with a high "{name}" are {direction} in their requests')


def _aggregate_offsets(rows: DataFrame, log: ImpressionLog, score_columns: list[str]) -> DataFrame:
    """Sum, for each item, the powers of its users' offsets from the mean position of their requests."""
    request_window = Window.partitionBy(*log.key_roles)
    rows = rows.withColumns(
        {"offset": F.col(LogColumns.POSITION) - F.avg(LogColumns.POSITION).over(request_window)}
        | {column: F.signum(F.col(column) - F.avg(column).over(request_window)) for column in score_columns}
    )
    if LogColumns.USER in log.key_roles:
        rows = add_sql_columns(rows, request="if(user is null, request, null)")
    by_user = rows.groupBy(*log.key_roles, LogColumns.ITEM).agg(
        F.expr("count(*) as rows"),
        F.expr("sum(offset) as offset"),
        *(F.expr(f"sum(coalesce(nanvl({column}, 0d), 0d) * offset) as {column}") for column in score_columns),
    )
    return by_user.groupBy(LogColumns.ITEM).agg(
        F.expr("sum(rows) as rows"),
        F.expr("sum(offset) as offset"),
        F.expr("sum(pow(offset, 2)) as squares"),
        F.expr("sum(pow(offset, 4)) as fourth_powers"),
        *(F.expr(f"sum({column}) as {column}") for column in score_columns),
        *(F.expr(f"sum(pow({column}, 2)) as {column}_squares") for column in score_columns),
    )


def _create_error(row_count: int, evidence: str) -> InputError:
    return InputError(
        f"randomised: the {row_count:,} marked rows are not in random order: {evidence}. A position bias estimated "
        "from them would include the quality of the logged ranking.\nName a column that marks only the shuffled "
        "requests, exclude positions that were not shuffled with `where`, or give `position_bias`."
    )
