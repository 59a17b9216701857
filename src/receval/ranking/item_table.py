"""Build the per-item table: how often each item was recommended, relevant and a hit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.inputs.input import Inputs
from receval.ranking.kernel.item_counts import count_items
from receval.schema.columns import ITEM_COUNT_TYPES, Columns
from receval.spark.batching import map_arrow_batches
from receval.spark.frames import add_sql_columns
from receval.spark.sql import quote_literal, quote_literals

# The counts that need only the hits, and not the lists.
_HIT_COUNTS = ("truth", "hits")


def build_item_table(
    rows: DataFrame, models: Sequence[str | None], objectives: Sequence[str | None], k: int
) -> DataFrame:
    """Count each item in the top `k` of the ranked `rows`. If they lack `top`, `shown` and `exposure` are null."""
    objectives = objectives or [None]
    column_types = dict(rows.selectExpr("*", "hits[0].item as stored_item").dtypes)
    has_lists = Columns.TOP in column_types
    storage_type = column_types["stored_item"]
    id_type = "int" if column_types.get(Columns.TOP) == "array<int>" else storage_type

    # The kernel sees each pair of a model and an objective as one integer, `group`.
    model_index = _build_index_sql(Columns.MODEL, models)
    objective_index = _build_index_sql(Columns.OBJECTIVE, objectives)
    top = Columns.TOP if has_lists else "array()"
    cases = rows.selectExpr(
        f"{model_index} * {len(objectives)} + {objective_index} as group",
        f"try_cast({top} as array<{id_type}>) as top",
        f"cast(hits.item as array<{id_type}>) as relevant_items",
        "hits.rank as ranks",
    )
    count_schema = ", ".join(f"{name} {sql_type}" for name, sql_type in ITEM_COUNT_TYPES.items())
    partial_sums = map_arrow_batches(cases, partial(count_items, k=k), f"group int, item {id_type}, {count_schema}")
    summed_counts = tuple(ITEM_COUNT_TYPES) if has_lists else _HIT_COUNTS
    sums = partial_sums.groupBy("group", "item").agg(*(F.sum(name).alias(name) for name in summed_counts))
    count_columns = [
        name if name in summed_counts else f"cast(null as {sql_type}) as {name}"
        for name, sql_type in ITEM_COUNT_TYPES.items()
    ]
    return sums.selectExpr(
        f"array({quote_literals(models)})[int(group div {len(objectives)})] as model",
        f"array({quote_literals(objectives)})[group % {len(objectives)}] as objective",
        f"cast(item as {storage_type}) as item",
        *count_columns,
    )


def _build_index_sql(column: str, values: Sequence[str | None]) -> str:
    """Return SQL for the index of `column` in `values`."""
    branches = " ".join(f"when {column} <=> {quote_literal(value)} then {index}" for index, value in enumerate(values))
    return f"case {branches} end"


def build_item_titles(inputs: Inputs) -> DataFrame | None:
    """Return one `title` per `item`, or None without a catalog that has titles."""
    catalog = inputs.side_inputs.get("catalog")
    if catalog is None or "title" not in catalog:
        return None
    return with_stored_ids(catalog.frame, inputs).groupBy("item").agg(F.min("title").alias("title"))


def collect_titles(titles: DataFrame, items: Iterable[Any]) -> dict[str, str]:
    """Return the title of each of `items` that has one, by its id as text."""
    is_requested = F.col("item").cast("string").isin(list({str(item) for item in items}))
    rows = titles.where(is_requested & F.col("title").isNotNull()).distinct().collect()
    return {str(row.item): row.title for row in rows}


def with_titles(rows: DataFrame, titles: DataFrame | None) -> DataFrame:
    """Append a `title` column, which is null without `titles`."""
    if titles is None:
        titled_rows = add_sql_columns(rows, title=quote_literal(None))
    else:
        titled_rows = rows.join(titles, "item", "left")
    return titled_rows.select(*rows.columns, "title")


def with_stored_ids(rows: DataFrame, inputs: Inputs) -> DataFrame:
    """Cast `item` to the type in which item ids are stored."""
    return add_sql_columns(rows, item=f"try_cast(item as {inputs.item_type.storage_type})")
