"""Select the items and lists that the report shows as examples. Their number is independent of the data's size."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from receval.ranking.filters import is_model
from receval.ranking.item_table import collect_titles
from receval.schema.columns import Columns
from receval.schema.report_data import ExampleLists, ItemHitChange

# The number of items in each direction of change.
CHANGED_ITEM_COUNT = 5
MAX_EXAMPLE_LENGTH = 10
MAX_MISSED_ITEMS = 5


def find_item_changes(items: DataFrame, model: str | None, baseline: str | None) -> list[ItemHitChange]:
    """Return the items whose hits, over all objectives, rose most and fell most from `baseline` to `model`."""
    relevant_items = items.where(F.col("truth") > 0)
    paired = relevant_items.groupBy("item").agg(
        F.max("title").alias("title"),
        _sum_for_model("truth", model).alias("truth"),
        _sum_for_model("hits", baseline).alias("baseline_hits"),
        _sum_for_model("hits", model).alias("hits"),
    )
    change = F.col("hits") - F.col("baseline_hits")
    gains = paired.where(change > 0).orderBy(change.desc(), "item").limit(CHANGED_ITEM_COUNT)
    losses = paired.where(change < 0).orderBy(change.asc(), "item").limit(CHANGED_ITEM_COUNT)
    changes = [
        ItemHitChange(
            item=row.item,
            title=row.title,
            truth_count=row.truth,
            baseline_hit_count=row.baseline_hits,
            hit_count=row.hits,
        )
        for row in gains.union(losses).collect()
    ]
    return sorted(changes, key=lambda item_change: -item_change.change)


def _sum_for_model(column: str, model: str | None) -> Column:
    return F.sum(F.when(is_model(model), F.col(column)).otherwise(0))


def select_example_users(rows: DataFrame, titles: DataFrame, models: list[str | None], k: int) -> list[ExampleLists]:
    """Select, by a hash, two users for whom the first of `models` has a hit and one for whom it has none."""
    k = min(k, MAX_EXAMPLE_LENGTH)
    has_truth = F.col(Columns.EVALUATED) & (F.col(Columns.TRUTH_SIZE) > 0)
    is_shown = F.coalesce(Columns.MODEL, F.lit("")).isin([model or "" for model in models])
    cases = rows.where(has_truth & is_shown).selectExpr(
        "*", "string(user) as user_id", "xxhash64(string(user), objective) as case_hash"
    )
    case_hashes = _select_case_hashes(cases, models[0], k)
    selected_cases = cases.where(F.col("case_hash").isin(case_hashes)).selectExpr(
        "case_hash",
        "user_id",
        Columns.MODEL,
        Columns.OBJECTIVE,
        f"slice(top, 1, {k}) as top",
        f"slice(hits.item, 1, {2 * k}) as relevant_items",
        f"filter(hits.rank, rank -> rank <= {k}) as hit_ranks",
    )
    case_rows = sorted(selected_cases.collect(), key=lambda row: models.index(row.model))
    title_by_id = collect_titles(titles, (item for row in case_rows for item in (*row.top, *row.relevant_items)))
    return [
        _build_example([row for row in case_rows if row.case_hash == case_hash], title_by_id)
        for case_hash in case_hashes
    ]


def _select_case_hashes(cases: DataFrame, model: str | None, k: int) -> list[int]:
    """Return the smallest hash in each stratum: two of users with a hit, and one of users without."""
    served_cases = cases.where(is_model(model) & (F.col(Columns.LIST_LENGTH) > 0))
    stratum = F.expr(f"if(array_min(hits.rank) <= {k}, pmod(case_hash, 2), 2)")
    strata = served_cases.groupBy(stratum).agg(F.min("case_hash"))
    return [case_hash for _, case_hash in sorted(strata.collect())]


def _build_example(model_rows: list[Row], title_by_id: dict[str, str]) -> ExampleLists:
    """Build the example of one user and objective from its row under each model."""

    def get_title(item: object) -> str:
        return title_by_id.get(str(item), "(no item)" if item is None else str(item))

    lists = {}
    for row in model_rows:
        lists[row.model] = [(get_title(item), rank in row.hit_ranks) for rank, item in enumerate(row.top, 1)]
    listed_ids = {str(item) for row in model_rows for item in row.top}
    first_row = model_rows[0]
    missed_titles = [get_title(item) for item in first_row.relevant_items if str(item) not in listed_ids]
    return ExampleLists(first_row.user_id, first_row.objective, lists, missed_titles[:MAX_MISSED_ITEMS])
