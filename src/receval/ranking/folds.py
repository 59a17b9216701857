"""Pool a backtest's folds into one run.

Each user has a row in each of their folds. `fold` is a segment, and the user remains the sampling unit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from receval.config.job import Statistics
from receval.inputs.ids import IdType
from receval.ranking.checks.runner import DataCheckResult, merge_fold_results
from receval.ranking.pipeline import RankingPipeline
from receval.ranking.sums import build_check_sums
from receval.schema.columns import Columns, get_segment_column
from receval.spark.frames import add_sql_columns
from receval.spark.sql import quote_literal
from receval.spark.user_key import build_user_struct, list_user_fields
from receval.stats.aggregation import aggregate_rows
from receval.stats.sums import SufficientStatistics
from receval.stats.units import build_unit_sql

FOLD = "fold"


def check_fold(fold: RankingPipeline) -> DataCheckResult:
    """Run the data checks on one fold, against its own inputs."""
    spec = replace(fold.spec, statistics=Statistics(intervals="none"), baselines=[])
    statistics = aggregate_rows(fold.rows, spec, build_check_sums(fold.rows.columns, fold.case_counters, spec))
    return fold.check(fold.rows, statistics)


@dataclass(frozen=True)
class BacktestPipeline(RankingPipeline):
    """A pipeline whose rows are the union of its folds' rows."""

    fold_pipelines: tuple[RankingPipeline, ...] = ()
    check_results: tuple[DataCheckResult, ...] = ()

    @classmethod
    def from_folds(cls, folds: list[RankingPipeline], check_results: list[DataCheckResult]) -> BacktestPipeline:
        """Pool `folds`, each of which has passed `check_fold` with its entry of `check_results`."""
        last_fold = folds[-1]
        user_column_names = [*last_fold.inputs.user_column_names, FOLD]
        fold_type = IdType(T.LongType(), parses_text_as_numbers=False, has_numeric_truth=True)
        inputs = replace(
            last_fold.inputs, user_column_names=user_column_names, user_types=[*last_fold.inputs.user_types, fold_type]
        )
        spec = replace(
            last_fold.spec,
            segments=[*last_fold.spec.segments, FOLD],
            unit=build_unit_sql(user_column_names, last_fold.unit_columns),
        )
        return cls(
            spark=last_fold.spark,
            plan=replace(last_fold.plan, splits=tuple(split for fold in folds for split in fold.plan.splits)),
            inputs=inputs,
            spec=spec,
            unit_columns=last_fold.unit_columns,
            catalog_size=last_fold.catalog_size,
            fold_pipelines=tuple(folds),
            check_results=tuple(check_results),
        )

    @property
    def case_counters(self) -> list[str]:
        return list(dict.fromkeys(counter for fold in self.folds for counter in fold.case_counters))

    @property
    def folds(self) -> tuple[RankingPipeline, ...]:
        return self.fold_pipelines

    def union_folds(self, build_rows: Callable[[RankingPipeline], DataFrame]) -> DataFrame:
        frames = [self._add_fold_number(build_rows(fold), number) for number, fold in enumerate(self.folds, 1)]
        return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)

    def with_item_counts(self) -> BacktestPipeline:
        folds = tuple(fold.with_item_counts() for fold in self.folds)
        return replace(self, plan=replace(self.plan, counts_items=True), fold_pipelines=folds)

    def check(self, rows: DataFrame, statistics: SufficientStatistics, lenient: bool = False) -> DataCheckResult:
        """Merge the results of the folds, which have been checked already."""
        return merge_fold_results(self.check_results)

    @cached_property
    def rows(self) -> DataFrame:
        return self.union_folds(lambda fold: fold.rows)

    def build_full_lists(self) -> DataFrame:
        return self.union_folds(RankingPipeline.build_full_lists)

    def build_item_metric_lists(self) -> DataFrame:
        return self.union_folds(RankingPipeline.build_item_metric_lists)

    def build_list_rows(self) -> DataFrame:
        return self.union_folds(RankingPipeline.build_list_rows)

    def _add_fold_number(self, rows: DataFrame, fold_number: int) -> DataFrame:
        """Add `fold_number` as the last part of `user`, and as the last segment."""
        id_types = self.inputs.user_types[:-1]
        user_parts = [
            f"try_cast({field} as {id_type.storage_type})"
            for field, id_type in zip(list_user_fields(len(id_types)), id_types, strict=True)
        ]
        columns = {
            Columns.USER: build_user_struct([*user_parts, f"{fold_number}L"]),
            get_segment_column(len(self.spec.segments) - 1): quote_literal(str(fold_number)),
        }
        return add_sql_columns(rows, **columns)
