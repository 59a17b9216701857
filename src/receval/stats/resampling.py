"""Compute the replicates of the bootstrap and of the randomization test in Spark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.schema.columns import Columns
from receval.spark.udfs import serialize_batch_function
from receval.stats.expressions import build_row_summand, build_unit_indicator, build_unit_term
from receval.stats.keys import EVALUATED_COUNT, SumKey, UnitCount, list_terms
from receval.stats.pairing import pair_with_references
from receval.stats.replicates import Replicates, build_poisson_table, compute_swap_weights, draw_uniform_integers
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec
from receval.stats.sums import GROUP_KEYS, Group, SufficientStatistics
from receval.stats.units import explode_segments, group_by_unit

_UNIT_HASH = "unit_hash"
_ARM = "arm"
_PARTIAL_SUMS_SCHEMA = ", ".join(f"{key} string" for key in GROUP_KEYS) + ", sums array<double>"
# The number of rows whose weights are in memory at once.
_CHUNK_ROW_COUNT = 512
# A candidate's fraction of the rows that it and the baseline have, by model, segment name and segment value.
_CandidateFractions = dict[tuple[str | None, ...], float]


def compute_bootstrap_replicates(rows: DataFrame, spec: AggregationSpec) -> Replicates:
    """Return each model's sums of terms, with every sampling unit weighted by a Poisson draw."""
    summands: dict[SumKey, str] = {
        term: f"coalesce({build_row_summand(spec, term)}, 0d)"
        for metric in spec.per_user_metrics
        for term in list_terms(metric)
    }
    segment_rows = explode_segments(rows.where(F.col(Columns.EVALUATED)), spec)
    return _compute_replicates(segment_rows, spec, summands, unit_sql=spec.unit)


def compute_swap_replicates(rows: DataFrame, spec: AggregationSpec, statistics: SufficientStatistics) -> Replicates:
    """Return what each candidate's sums gain, and the baseline's lose, when sampling units are reassigned at random."""
    is_candidate = F.col(Columns.MODEL) != F.lit(spec.baseline)
    is_evaluated = F.col(Columns.EVALUATED) | F.col(BASELINE_PREFIX + Columns.EVALUATED)
    units = pair_with_references(rows, spec, [spec.baseline]).where(is_candidate & is_evaluated)
    units = explode_segments(units, spec, is_paired=True)
    if spec.is_clustered:
        units = group_by_unit(units, spec, {})

    summands: dict[SumKey, str] = {}
    for metric in spec.per_user_metrics:
        for term, baseline_term in zip(list_terms(metric), list_terms(metric, is_baseline=True), strict=True):
            summands[term] = _build_swap_gain(build_unit_term(spec, term), build_unit_term(spec, baseline_term))
        summands[UnitCount(metric.name)] = _build_swap_gain(
            build_unit_indicator(spec, metric), build_unit_indicator(spec, metric, is_baseline=True)
        )
    return _compute_replicates(
        units,
        spec,
        summands,
        unit_sql=Columns.USER,
        arm_sql=f"int(evaluated) - int({BASELINE_PREFIX}evaluated is true)",
        candidate_fractions=_compute_candidate_fractions(statistics, spec.baseline),
    )


def _build_swap_gain(candidate_sql: str, baseline_sql: str) -> str:
    return f"coalesce({baseline_sql}, 0d) - coalesce({candidate_sql}, 0d)"


def _compute_candidate_fractions(statistics: SufficientStatistics, baseline: str | None) -> _CandidateFractions:
    row_counts: Counter[tuple[str | None, ...]] = Counter()
    for group in statistics.groups:
        row_counts[group.model, *group.segment] += int(statistics.get_sum(group, EVALUATED_COUNT))
    fractions = {}
    for (model, *segment), row_count in row_counts.items():
        total_count = row_count + row_counts[baseline, *segment]
        fractions[model, *segment] = row_count / total_count if total_count else 0.0
    return fractions


def _compute_replicates(
    rows: DataFrame,
    spec: AggregationSpec,
    summands: Mapping[SumKey, str],
    unit_sql: str,
    arm_sql: str = "0",
    candidate_fractions: _CandidateFractions | None = None,
) -> Replicates:
    """Sum `summands` under swap weights, or without `candidate_fractions` under Poisson weights."""
    replicate_count = spec.statistics.resamples
    indices_by_sql = {sql: index for index, sql in enumerate(dict.fromkeys(summands.values()))}
    kernel_rows = rows.selectExpr(
        *GROUP_KEYS,
        f"xxhash64(string({unit_sql}), {spec.statistics.seed}L) as {_UNIT_HASH}",
        f"{arm_sql} as {_ARM}",
        *(f"{sql} as summand_{index}" for sql, index in indices_by_sql.items()),
    )
    kernel = partial(_sum_weighted_rows, candidate_fractions=candidate_fractions, replicate_count=replicate_count)
    partial_sums = kernel_rows.mapInPandas(serialize_batch_function(kernel), _PARTIAL_SUMS_SCHEMA)
    group_sums = (
        partial_sums.select(*GROUP_KEYS, F.posexplode("sums"))
        .groupBy(*GROUP_KEYS, "pos")
        .agg(F.sum("col").alias("sum"))
        .groupBy(*GROUP_KEYS)
        .agg(F.expr("sort_array(collect_list(struct(pos, sum))).sum as sums"))
    )
    sums = {Group.from_row(row): np.reshape(row.sums, (replicate_count, -1)) for row in group_sums.collect()}
    column_indices = {key: indices_by_sql[sql] for key, sql in summands.items()}
    return Replicates(column_indices, sums, replicate_count)


def _sum_weighted_rows(
    batches: Iterator[pd.DataFrame], candidate_fractions: _CandidateFractions | None, replicate_count: int
) -> Iterator[pd.DataFrame]:
    """Yield one partition's sums by group, each a flattened matrix of replicates by summands. Runs on executors."""
    poisson_table = build_poisson_table()
    sums: dict[tuple[Any, ...], NDArray[np.float64]] = {}
    for batch in batches:
        hashes = batch[_UNIT_HASH].to_numpy().view(np.uint64)
        arms = batch[_ARM].to_numpy()
        summands = batch.drop(columns=[*GROUP_KEYS, _UNIT_HASH, _ARM]).to_numpy()
        group_keys = batch[GROUP_KEYS]
        # pandas omits a group with a null key.
        for row_indices in group_keys.fillna("\0").groupby(GROUP_KEYS).indices.values():
            group = tuple(None if pd.isna(key) else key for key in group_keys.iloc[row_indices[0]])
            model, _, *segment = group
            for start in range(0, len(row_indices), _CHUNK_ROW_COUNT):
                chunk = row_indices[start : start + _CHUNK_ROW_COUNT]
                draws = draw_uniform_integers(hashes[chunk], replicate_count)
                if candidate_fractions is None:
                    weights = poisson_table[draws]
                else:
                    weights = compute_swap_weights(draws, arms[chunk], candidate_fractions[model, *segment])
                sums[group] = sums.get(group, 0) + weights @ summands[chunk]
    output_rows = [(*group, group_sums.ravel()) for group, group_sums in sums.items()]
    yield pd.DataFrame(output_rows, columns=[*GROUP_KEYS, "sums"], dtype=object)
