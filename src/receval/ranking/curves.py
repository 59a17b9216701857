"""Compute the report's metric curves over k and its per-user histogram. Their size is independent of the users."""

from __future__ import annotations

from collections import defaultdict
from itertools import accumulate

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from receval.metrics.definitions import CUSTOM, MetricAtK
from receval.metrics.registry import get_builtin_metrics, parse_metric
from receval.ranking.filters import filter_ranked_rows
from receval.schema.columns import Columns
from receval.schema.report_data import Histogram, RankingCurves
from receval.schema.run import Run

MAX_CURVE_LENGTH = 100
BIN_COUNT = 10


def compute_curves(rows: DataFrame, run: Run) -> list[RankingCurves]:
    """Return precision, recall and hit rate at each k, and a histogram, for each model and objective of `run`."""
    depth = min(run.metadata.depth or MAX_CURVE_LENGTH, MAX_CURVE_LENGTH)
    metric = _select_histogram_metric(run)
    ranked_rows = filter_ranked_rows(rows, run.metadata.settings["convention"]["empty_truth"])
    sums_by_group: dict[tuple[str | None, str | None], list[Row]] = defaultdict(list)
    for row in _sum_by_rank(ranked_rows, metric, depth).collect():
        sums_by_group[row.model, row.objective].append(row)
    curves = [_build_curves(rank_sums, metric, depth) for rank_sums in sums_by_group.values()]
    return sorted(curves, key=lambda curve: (str(curve.model), str(curve.objective)))


def _select_histogram_metric(run: Run) -> MetricAtK | None:
    """Select a per-user metric from 0 to 1. nDCG is preferred, because it takes many distinct values."""
    names = [metric.name for metric in run.metadata.metrics if metric.family != CUSTOM.name]
    metrics = [parse_metric(name, get_builtin_metrics()) for name in names]
    bounded = [metric for metric in metrics if metric.metric.value_range == (0, 1) and not metric.metric.is_item_level]
    return min(bounded, key=lambda metric: metric.metric.name != "ndcg", default=None)


def _sum_by_rank(rows: DataFrame, metric: MetricAtK | None, depth: int) -> DataFrame:
    """Sum the hits at each rank. The same pass sums the users themselves at rank 0, by histogram bin."""
    weight = Columns.WEIGHT if Columns.WEIGHT in rows.columns else "1d"
    # Bin 0 is for exactly 0, where most users of most recommenders are.
    histogram_bin = f"int(ceil({metric.column} * {BIN_COUNT} - 1e-9))" if metric else "cast(null as int)"
    events = rows.selectExpr(
        Columns.MODEL,
        Columns.OBJECTIVE,
        Columns.TRUTH_SIZE,
        f"{weight} as weight",
        f"{histogram_bin} as bin",
        "array_min(hits.rank) as first_hit_rank",
        "explode(concat(array(0), coalesce(hits.rank, array()))) as rank",
    )
    rank = F.col("rank")
    user_bin = F.when(rank == 0, F.col("bin")).alias("bin")
    grouped = events.where(rank <= depth).groupBy(Columns.MODEL, Columns.OBJECTIVE, "rank", user_bin)
    return grouped.agg(
        F.expr("sum(weight) as weight"),
        F.expr("sum(try_divide(weight, truth_size)) as recall"),
        F.expr("sum(if(rank = first_hit_rank, weight, 0d)) as first_hit_weight"),
    )


def _build_curves(rank_sums: list[Row], metric: MetricAtK | None, depth: int) -> RankingCurves:
    """Build the curves of one model and objective from its rows of `_sum_by_rank`."""
    bin_weights = {row.bin: row.weight for row in rank_sums if row.rank == 0}
    total_weight = sum(bin_weights.values()) or 1
    hits = [0.0] * depth
    recalls = [0.0] * depth
    first_hits = [0.0] * depth
    for row in rank_sums:
        if row.rank > 0:
            hits[row.rank - 1] = row.weight
            recalls[row.rank - 1] = row.recall
            first_hits[row.rank - 1] = row.first_hit_weight
    histogram = None
    if metric:
        histogram = Histogram(metric.name, [bin_weights.get(index, 0) / total_weight for index in range(BIN_COUNT + 1)])
    return RankingCurves(
        model=rank_sums[0].model,
        objective=rank_sums[0].objective,
        precision=[total / total_weight / k for k, total in enumerate(accumulate(hits), 1)],
        recall=[total / total_weight for total in accumulate(recalls)],
        hit_rate=[total / total_weight for total in accumulate(first_hits)],
        histogram=histogram,
    )
