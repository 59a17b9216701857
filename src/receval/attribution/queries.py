"""The Spark queries of attribution. Each collects a result whose size does not depend on the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from receval.attribution.causes import ItemDescription, ItemEvidence
from receval.attribution.metric_snapshot import TRUTH_SIZE_SEGMENT, MetricSnapshot
from receval.attribution.parts import ItemCredits
from receval.schema.columns import Columns, get_segment_column
from receval.spark.frames import collect_to_pandas
from receval.spark.sql import quote_literal
from receval.stats.aggregation import aggregate_rows
from receval.stats.expressions import build_row_terms

MAX_CREDITED_ITEMS = 200
MAX_CHANGED_ITEMS = 5
CHANGE_TOLERANCE = 1e-9
# Sizes from 8 on are rounded down to a power of 2.
TRUTH_SIZE_BUCKET_SQL = "string(if(truth_size < 8, truth_size, pow(2, floor(log2(truth_size)))))"
# The numeric columns of ItemCredits.
CREDIT_COLUMNS = ("credit", "fraction", "unit_count", "recall", "value", "sum_of_squares")
# The columns of the per-item table that `Diff.items` compares, and those that count positions in lists.
COMPARED_ITEM_COLUMNS = ("exposure", "truth", "hits")
LIST_ITEM_COLUMNS = ("shown", "exposure")
CHANGED_ITEM_COLUMNS = ("moved", "item", "title", "before", "after")


@dataclass(frozen=True)
class SnapshotTables:
    """A snapshot with its run's per-user `rows` and per-item `items`, which are None if pruned or not stored."""

    snapshot: MetricSnapshot
    rows: DataFrame | None
    items: DataFrame | None

    def select_evaluated_rows(self) -> DataFrame | None:
        """Return the rows that make up the metric, or None if they are unavailable or it is not decomposable."""
        if self.rows is None or not self.snapshot.is_decomposable:
            return None
        return self.rows.where(F.col(Columns.EVALUATED) & _build_snapshot_filter(self.snapshot))


def load_snapshot(tables: SnapshotTables) -> MetricSnapshot:
    """Return the snapshot of `tables` with the sums of its per-user rows."""
    snapshot = replace(tables.snapshot, has_rows=tables.rows is not None)
    rows = tables.select_evaluated_rows()
    if rows is None:
        return snapshot
    spec = snapshot.aggregation_spec
    if TRUTH_SIZE_SEGMENT in spec.segments:
        rows = rows.withColumn(get_segment_column(len(spec.segments) - 1), F.expr(TRUTH_SIZE_BUCKET_SQL))
    return replace(snapshot, statistics=aggregate_rows(rows, spec))


def load_item_evidence(before: SnapshotTables, after: SnapshotTables) -> ItemEvidence | None:
    """Return the items whose credit changed most, or None if the metric cannot be credited to items."""
    rows_before = before.select_evaluated_rows()
    rows_after = after.select_evaluated_rows()
    if rows_before is None or rows_after is None or not after.snapshot.is_hit_based:
        return None
    credits_before = _compute_item_credits(before.snapshot, rows_before, suffix="before")
    credits_after = _compute_item_credits(after.snapshot, rows_after, suffix="after")
    joined = credits_before.join(credits_after, [Columns.OBJECTIVE, "item"], "full")

    branches = " ".join(f"when {quote_literal(name)} then {weight}d" for name, weight in after.snapshot.weights.items())
    change = F.expr(f"abs(coalesce(credit_after, 0) - coalesce(credit_before, 0)) * case objective {branches} end")
    table = collect_to_pandas(joined.orderBy(change.desc(), Columns.OBJECTIVE, "item").limit(MAX_CREDITED_ITEMS))

    def select_run(suffix: str) -> pd.DataFrame:
        numbers = {name: table[f"{name}_{suffix}"].astype(float) for name in CREDIT_COLUMNS}
        return table[[Columns.OBJECTIVE, "item"]].assign(**numbers)

    return ItemEvidence(ItemCredits(select_run("before"), select_run("after")), partial(_describe_items, before, after))


def _compute_item_credits(snapshot: MetricSnapshot, rows: DataFrame, suffix: str) -> DataFrame:
    """Return the columns of ItemCredits for every item. The numeric ones end in `suffix`."""
    metric = snapshot.metric
    numerator, *_, weight = build_row_terms(snapshot.aggregation_spec, metric)
    # `hits` has every relevant item, with a null rank if the list lacks it.
    is_hit = f"relevant.rank <= {metric.k}" if metric.k else "relevant.rank is not null"
    users = rows.selectExpr(
        "coalesce(objective, '') as objective",
        "hits",
        f"try_divide({numerator}, size(filter(hits, relevant -> {is_hit}))) as credit_per_hit",
        f"{weight} as user_weight",
    )
    totals = users.groupBy(Columns.OBJECTIVE).agg(
        F.sum(F.size(Columns.HITS)).alias("pair_count"), F.sum("user_weight").alias("total_weight")
    )
    credit = f"if({is_hit}, coalesce(credit_per_hit, 0d), 0d)"
    item_sums = (
        users.selectExpr("*", "explode(hits) as relevant")
        .groupBy(Columns.OBJECTIVE, F.expr("string(relevant.item) as item"))
        .agg(
            F.expr("count(*) as user_count"),
            F.expr(f"count_if({is_hit}) as hit_count"),
            F.expr(f"sum({credit}) as credit_sum"),
            F.expr(f"sum(pow({credit}, 2)) as squared_credit_sum"),
        )
    )
    expressions = {
        "credit": "try_divide(credit_sum, total_weight)",
        "fraction": "user_count / pair_count",
        "unit_count": "double(user_count)",
        "recall": "hit_count / user_count",
        "value": "try_divide(credit_sum * pair_count, total_weight * user_count)",
        "sum_of_squares": "try_divide(squared_credit_sum * pair_count * pair_count, total_weight * total_weight)",
    }
    return item_sums.join(F.broadcast(totals), Columns.OBJECTIVE).selectExpr(
        Columns.OBJECTIVE, "item", *(f"{sql} as {name}_{suffix}" for name, sql in expressions.items())
    )


def _describe_items(before: SnapshotTables, after: SnapshotTables, item_ids: list[str]) -> dict[str, ItemDescription]:
    items = _join_item_tables(before, after, ["shown"])
    if items is None:
        return {}
    # A per-item table that was not stored is derived from the hits, and does not count lists.
    has_list_counts = all(tables.snapshot.run.metadata.item_rows is not None for tables in (before, after))
    descriptions = {}
    for row in items.where(F.col("item").isin(item_ids)).collect():
        if has_list_counts:
            descriptions[row.item] = ItemDescription(row.title, row.shown_before or 0, row.shown_after or 0)
        else:
            descriptions[row.item] = ItemDescription(row.title)
    return descriptions


def find_changed_items(before: SnapshotTables, after: SnapshotTables) -> pd.DataFrame:
    """Return the items whose exposure, ground truth count or hits changed most, beyond the change of all items."""
    items = _join_item_tables(before, after, COMPARED_ITEM_COLUMNS)
    if items is None:
        return pd.DataFrame(columns=list(CHANGED_ITEM_COLUMNS))
    count_columns = [f"{name}_{suffix}" for name in COMPARED_ITEM_COLUMNS for suffix in ("before", "after")]
    totals = items.agg(*(F.sum(column).alias(column) for column in count_columns)).collect()[0]

    tables = []
    for name in COMPARED_ITEM_COLUMNS:
        total_before = totals[f"{name}_before"]
        total_after = totals[f"{name}_after"]
        if not total_before or not total_after:
            continue
        counts = items.select(
            F.lit(name).alias("moved"),
            "item",
            "title",
            F.coalesce(f"{name}_before", F.lit(0)).cast("double").alias("before"),
            F.coalesce(f"{name}_after", F.lit(0)).cast("double").alias("after"),
        )
        excess_change = F.abs(F.col("after") - F.col("before") * (total_after / total_before))
        largest = counts.where(excess_change > CHANGE_TOLERANCE).orderBy(excess_change.desc(), "item")
        tables.append(collect_to_pandas(largest.limit(MAX_CHANGED_ITEMS)))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(CHANGED_ITEM_COLUMNS))


def _join_item_tables(before: SnapshotTables, after: SnapshotTables, columns: Sequence[str]) -> DataFrame | None:
    """Return each item's title, and its sums of `columns` in both runs. Return None if a run has no per-item table."""
    if before.items is None or after.items is None:
        return None
    # One list may serve all objectives, so its positions are counted for only one of them.
    is_counted_list = _get_objective_column() == after.snapshot.largest_objective

    def sum_objectives(snapshot: MetricSnapshot, items: DataFrame, suffix: str) -> DataFrame:
        sums = []
        for name in columns:
            summand = F.when(is_counted_list, F.col(name)) if name in LIST_ITEM_COLUMNS else F.col(name)
            sums.append(F.sum(summand).alias(f"{name}_{suffix}"))
        grouped = items.where(_build_snapshot_filter(snapshot)).groupBy(F.col("item").cast("string").alias("item"))
        return grouped.agg(F.max("title").alias(f"title_{suffix}"), *sums)

    items_before = sum_objectives(before.snapshot, before.items, "before")
    items_after = sum_objectives(after.snapshot, after.items, "after")
    return items_before.join(items_after, "item", "full").withColumn("title", F.coalesce("title_after", "title_before"))


def _get_objective_column() -> Column:
    """Return a row's objective as a key of `MetricSnapshot.weights`."""
    return F.coalesce(F.col(Columns.OBJECTIVE), F.lit(""))


def _build_snapshot_filter(snapshot: MetricSnapshot) -> Column:
    is_model = F.col(Columns.MODEL).eqNullSafe(F.lit(snapshot.model).cast("string"))
    return is_model & _get_objective_column().isin(list(snapshot.weights))
