"""Compute the item-level metrics, which describe all lists together through how often each item is recommended."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from receval.metrics.definitions import MetricAtK


@dataclass
class ItemCounts:
    """The expression builder that an item-level metric function receives.

    It describes a table with a row per recommended item. Every row has `in_catalog`, and `lists_started`, the number
    of lists in which the item is first. The methods add further columns.

    Attributes:
        keys: The grouping columns, such as model, objective and segment.
        catalog_size: The number of items in the catalog, if a metric requires it.
        cutoffs: The cutoffs for which the metrics requested a list count.
        windows: The window columns that the metrics requested, by name.
    """

    keys: list[str]
    catalog_size: int | None
    cutoffs: set[int] = field(default_factory=set)
    windows: dict[str, Column] = field(default_factory=dict)

    def add_list_count(self, k: int) -> str:
        """Add the number of lists that have the item in their top `k`, and return the column's name."""
        self.cutoffs.add(k)
        return f"lists_{k}"

    def add_rank(self, name: str, count: str) -> str:
        """Add the item's 1-based rank by descending `count`, a SQL expression, and return `name`."""
        self.windows[name] = F.row_number().over(Window.partitionBy(*self.keys).orderBy(F.expr(count).desc()))
        return name


def compute_item_metrics(
    lists: DataFrame, keys: list[str], metrics: Sequence[MetricAtK], catalog: DataFrame | None, catalog_size: int | None
) -> DataFrame:
    """Return a row per `keys` with a column per metric, from `lists`, which has `keys` and `top`.

    Two more columns refer to the largest cutoff: `not_in_catalog` counts the recommendations of items that `catalog`
    lacks, and `items_shown` counts the distinct recommended items that it has.
    """
    items = ItemCounts(keys, catalog_size)
    values = [metric.metric.function(items, metric.k).alias(metric.column) for metric in metrics]
    counts = _count_lists_per_item(lists, keys, items.cutoffs)
    if catalog is None:
        counts = counts.withColumn("in_catalog", F.lit(True))
    else:
        catalog_items = catalog.selectExpr("item", "true as in_catalog").distinct()
        counts = counts.join(catalog_items, "item", "left").fillna({"in_catalog": False})
    if items.windows:
        counts = counts.withColumns(items.windows)

    list_count = items.add_list_count(max(items.cutoffs))
    return counts.groupBy(*keys).agg(
        *values,
        F.expr(f"sum(if(in_catalog, 0, {list_count})) as not_in_catalog"),
        F.expr(f"count_if(in_catalog and {list_count} > 0) as items_shown"),
    )


def _count_lists_per_item(lists: DataFrame, keys: list[str], cutoffs: Collection[int]) -> DataFrame:
    """Return a row per `keys` and item, with `lists_started` and with `lists_<k>` for each of `cutoffs`."""
    # An item counts once per list. Removing repeats preserves the order, so the top k becomes a shorter prefix.
    prefix_sizes = [f"size(array_distinct(slice(top, 1, {k}))) as distinct_{k}" for k in cutoffs]
    list_counts = [F.expr(f"count_if(slot < distinct_{k} and item is not null) as lists_{k}") for k in cutoffs]
    return (
        lists.selectExpr(*keys, *prefix_sizes, "array_distinct(top) as top")
        .selectExpr(*keys, *(f"distinct_{k}" for k in cutoffs), "posexplode_outer(top) as (slot, item)")
        .where(F.col("slot").isNotNull())
        .groupBy(*keys, "item")
        .agg(F.expr("count_if(slot = 0) as lists_started"), *list_counts)
    )
