"""Summarize per-user rows: aggregate them in Spark, and estimate from the sums."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from receval.schema.tables import ResultTables
from receval.stats.aggregation import aggregate_rows
from receval.stats.resampling import compute_bootstrap_replicates, compute_swap_replicates
from receval.stats.spec import AggregationSpec
from receval.stats.sums import SufficientStatistics
from receval.stats.tables import ItemValues, build_tables


@dataclass(kw_only=True)
class Summary(ResultTables):
    """Result tables, with the `statistics` that they were estimated from."""

    statistics: SufficientStatistics


def summarize_rows(
    rows: DataFrame,
    spec: AggregationSpec,
    *,
    statistics: SufficientStatistics | None = None,
    item_values: ItemValues | None = None,
    min_segment_size: int = 0,
) -> Summary:
    """Estimate each metric of `spec`, and compare the models, over all users and in each segment.

    Args:
        rows: A row per model, user and objective.
        spec: What is estimated.
        statistics: The result of `aggregate_rows`, if the caller has it. `rows` are then read only for resampling.
        item_values: The values of the item-level metrics of `spec`.
        min_segment_size: A segment with fewer sampling units is marked as `small`.

    Returns:
        The tables `summary`, `segments`, `comparisons`, `segment_comparisons` and `among_served`.
    """
    if statistics is None:
        statistics = aggregate_rows(rows, spec)
    bootstrap = compute_bootstrap_replicates(rows, spec) if spec.uses_bootstrap else None
    swaps = {}
    if spec.uses_randomization_test:
        for reference in spec.references:
            reference_statistics = statistics.by_reference.get(reference, statistics)
            swaps[reference] = compute_swap_replicates(rows, replace(spec, baseline=reference), reference_statistics)
    tables = build_tables(
        spec, statistics, item_values=item_values, min_segment_size=min_segment_size, bootstrap=bootstrap, swaps=swaps
    )
    return Summary(**vars(tables), statistics=statistics)
