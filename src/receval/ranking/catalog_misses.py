"""Count the recommendations whose item is not in the catalog."""

from __future__ import annotations

from pyspark.sql import functions as F

from receval.ranking.pipeline import RankingPipeline
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter


def count_catalog_misses(pipeline: RankingPipeline) -> dict[str | None, dict[str, int]]:
    """Return each model's `recommendations` and `items_not_in_catalog` counters, or nothing without a catalog.

    Both count the distinct items of each evaluated list, down to the largest cutoff.
    """
    if "catalog" not in pipeline.inputs.side_inputs:
        return {}
    counts: dict[str | None, dict[str, int]] = {
        model: {QualityCounter.RECOMMENDATIONS: 0, QualityCounter.ITEMS_NOT_IN_CATALOG: 0}
        for model in pipeline.spec.models
    }
    for fold in pipeline.folds:
        item = F.explode(F.array_distinct(Columns.TOP)).alias("item")
        recommendations = fold.build_ranked_list_rows().select(Columns.MODEL, item).where(F.col("item").isNotNull())
        item_counts = recommendations.groupBy(Columns.MODEL, "item").count()
        catalog = fold.inputs.side_inputs["catalog"].frame
        catalog_items = catalog.select("item", F.lit(True).alias("in_catalog")).distinct()
        totals = item_counts.join(catalog_items, "item", "left").groupBy(Columns.MODEL, "in_catalog").sum("count")
        for model, in_catalog, count in totals.collect():
            counts[model][QualityCounter.RECOMMENDATIONS] += count
            if not in_catalog:
                counts[model][QualityCounter.ITEMS_NOT_IN_CATALOG] += count
    return counts
