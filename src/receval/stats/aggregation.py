"""Compute the sufficient statistics of per-user rows in Spark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from receval import limits
from receval.errors import InputError
from receval.schema.columns import SEVERAL_SEGMENTS, UNKNOWN_SEGMENT, Columns
from receval.stats.expressions import SUBSET_CONDITIONS, build_row_summand, build_unit_summand
from receval.stats.keys import Subset, SubsetSum, SumKey
from receval.stats.pairing import REFERENCE_INDEX, pair_objectives, pair_with_references
from receval.stats.required_sums import list_row_sums, list_score_sums, list_subset_sums, list_subsets, list_unit_sums
from receval.stats.spec import AggregationSpec
from receval.stats.sums import GROUP_KEYS, Group, SufficientStatistics
from receval.stats.units import explode_segments, group_by_unit

# These do not count towards the limit on a segment's values.
PLACEHOLDER_SEGMENTS = (UNKNOWN_SEGMENT, SEVERAL_SEGMENTS)
# For each column whose extreme value is kept, the aggregate function in Spark and in Python.
_EXTREME_FUNCTIONS: dict[str, tuple[Callable[[str], Column], Callable[[float, float], float]]] = {
    Columns.LOWEST_GRADE: (F.min, min),
    Columns.HIGHEST_GRADE: (F.max, max),
    Columns.CANDIDATE_COUNT: (F.max, max),
}
_SUBSET_COLUMNS = {Subset.SERVED: "_in_served", Subset.SERVED_BY_ALL: "_in_served_by_all"}


def aggregate_rows(
    rows: DataFrame, spec: AggregationSpec, extra_sums: Mapping[SumKey, str] | None = None, *, is_stored: bool = False
) -> SufficientStatistics:
    """Compute the sums that the estimators need for `spec`.

    Args:
        rows: A row per model, user and objective.
        spec: What is to be estimated.
        extra_sums: Further sums over rows, as the SQL of each key's summand. Keys with equal SQL are summed once.
        is_stored: Whether `rows` are cheap to read twice, and not partitioned by user.

    Returns:
        The sums by model, objective and segment.

    Raises:
        InputError: If there are more objectives or segment values than the limits allow.
    """
    references = spec.references
    if spec.has_comparisons:
        rows = pair_with_references(rows, spec, references)
    scenario_column = REFERENCE_INDEX if len(references) > 1 else None
    aggregator = _Aggregator(spec, scenario_column, len(references))
    first, *others = aggregator.aggregate(rows, extra_sums or {}, is_stored)
    return replace(first, by_reference=dict(zip(references[1:], others, strict=True)))


def aggregate_scenarios(
    rows: DataFrame, spec: AggregationSpec, scenario_column: str, scenario_count: int
) -> list[SufficientStatistics]:
    """Compute the sums of several versions of the per-user rows in one job.

    Args:
        rows: A row per scenario, model, user and objective.
        spec: What is to be estimated in each scenario. It may not have comparisons.
        scenario_column: The column that holds a row's scenario, from 0 to `scenario_count` - 1.
        scenario_count: The number of scenarios.

    Returns:
        The sums of each scenario.
    """
    if spec.has_comparisons:
        raise ValueError("aggregate_scenarios does not pair models, so spec.baseline must be None")
    return _Aggregator(spec, scenario_column, scenario_count).aggregate(rows, {}, is_stored=False)


class _Aggregator:
    """Runs the queries of one aggregation, and accumulates their results by the value of `scenario_column`."""

    def __init__(self, spec: AggregationSpec, scenario_column: str | None, scenario_count: int) -> None:
        self._spec = spec
        self._scenario_column = scenario_column
        self._extra_keys = [scenario_column] if scenario_column else []
        self._keys: set[SumKey] = set()
        self._extremes: dict[str, float] = {}
        self._scenarios = [SufficientStatistics(self._keys, extremes=self._extremes) for _ in range(scenario_count)]

    def aggregate(
        self, rows: DataFrame, extra_sums: Mapping[SumKey, str], is_stored: bool
    ) -> list[SufficientStatistics]:
        """Return the sums of each scenario."""
        spec = self._spec
        row_sums = {key: build_row_summand(spec, key) for key in list_row_sums(spec)} | dict(extra_sums)
        unit_sums = {key: build_unit_summand(spec, key) for key in list_unit_sums(spec)}
        score_sums = {key: build_unit_summand(spec, key) for key in list_score_sums(spec)}
        subset_keys = list_subset_sums(spec)
        if spec.is_clustered:
            row_sums |= {key: build_row_summand(spec, key) for key in subset_keys}
            self._sum_clustered_rows(rows, row_sums, unit_sums | score_sums)
        elif not spec.pairs_objectives:
            self._sum_rows(rows, row_sums | unit_sums, subset_keys)
        elif spec.has_comparisons or not is_stored:
            paired_rows = pair_objectives(rows, spec, self._extra_keys)
            self._sum_rows(paired_rows, row_sums | unit_sums | score_sums, subset_keys)
        else:
            self._sum_rows(rows, row_sums | unit_sums, subset_keys)
            # Most users have one objective, and add nothing to the score's sums. Their rows need no shuffle.
            multi_objective_rows = rows.where(F.col(Columns.OBJECTIVE_COUNT) > 1)
            self._sum_rows(pair_objectives(multi_objective_rows, spec, self._extra_keys), score_sums, [])
        return self._scenarios

    def _sum_rows(self, rows: DataFrame, summands: Mapping[SumKey, str], subset_keys: Sequence[SubsetSum]) -> None:
        """Sum rows that are each a sampling unit."""
        self._collect_sums(explode_segments(rows, self._spec, self._spec.has_comparisons), summands, subset_keys)

    def _sum_clustered_rows(
        self, rows: DataFrame, row_sums: Mapping[SumKey, str], unit_sums: Mapping[SumKey, str]
    ) -> None:
        """Group `rows` by sampling unit first. Each of `row_sums` passes through that step as a partial sum."""
        spec = self._spec
        partial_columns = {sql: f"_partial_{index}" for index, sql in enumerate(dict.fromkeys(row_sums.values()))}
        aggregates = {column: F.expr(f"sum({sql})") for sql, column in partial_columns.items()}
        aggregates |= _build_extreme_aggregates(rows)
        units = group_by_unit(explode_segments(rows, spec, spec.has_comparisons), spec, aggregates, self._extra_keys)
        if spec.pairs_objectives:
            units = pair_objectives(units, spec, self._extra_keys)
        summands = {key: partial_columns[sql] for key, sql in row_sums.items()}
        self._collect_sums(units, summands | dict(unit_sums), [])

    def _collect_sums(self, units: DataFrame, summands: Mapping[SumKey, str], subset_keys: Sequence[SubsetSum]) -> None:
        """Run one query. `subset_keys` come from grouping by subset, which is cheaper than summing each of them."""
        indices_by_sql = {sql: index for index, sql in enumerate(dict.fromkeys(summands.values()))}
        sums_sql = ", ".join(f"sum({sql})" for sql in indices_by_sql)
        subsets = list_subsets(self._spec) if subset_keys else []
        subset_columns = [F.expr(SUBSET_CONDITIONS[subset]).alias(_SUBSET_COLUMNS[subset]) for subset in subsets]
        extremes = _build_extreme_aggregates(units)
        grouped = units.groupBy(*GROUP_KEYS, *self._extra_keys, *subset_columns).agg(
            F.expr(f"struct({sums_sql})").alias("sums"),
            *(aggregate.alias(column) for column, aggregate in extremes.items()),
        )

        self._keys.update(summands, subset_keys)
        for row in grouped.limit(self._get_max_row_count() + 1).collect():
            values = row.sums
            sums = {key: values[indices_by_sql[sql]] for key, sql in summands.items()}
            row_subsets = [subset for subset in subsets if row[_SUBSET_COLUMNS[subset]]]
            sums |= {key: sums[key.key] for key in subset_keys if key.subset in row_subsets}
            scenario = row[self._scenario_column] if self._scenario_column else 0
            self._scenarios[scenario].add_sums(Group.from_row(row), sums)
            self._update_extremes(row, extremes)
        _validate_group_limits([group for statistics in self._scenarios for group in statistics.groups])

    def _get_max_row_count(self) -> int:
        """Return the largest number of rows that a query can return within the limits."""
        segment_count = 1 + (limits.MAX_SEGMENT_VALUES + len(PLACEHOLDER_SEGMENTS)) * len(self._spec.segments)
        group_count = len(self._spec.models) * (limits.MAX_OBJECTIVES + 1) * segment_count
        subset_combination_count: int = 2 ** len(_SUBSET_COLUMNS)
        return len(self._scenarios) * group_count * subset_combination_count

    def _update_extremes(self, row: Row, columns: Iterable[str]) -> None:
        for column in columns:
            value = row[column]
            if value is not None:
                _, select_extreme = _EXTREME_FUNCTIONS[column]
                self._extremes[column] = select_extreme(value, self._extremes.get(column, value))


def _build_extreme_aggregates(rows: DataFrame) -> dict[str, Column]:
    columns = rows.columns
    return {column: aggregate(column) for column, (aggregate, _) in _EXTREME_FUNCTIONS.items() if column in columns}


def _validate_group_limits(groups: Sequence[Group]) -> None:
    objectives = {group.objective for group in groups} - {None}
    if len(objectives) > limits.MAX_OBJECTIVES:
        raise InputError(
            f"truth: there are over {limits.MAX_OBJECTIVES} objectives, the limit. Check the objective column."
        )
    segments = {group.segment for group in groups if group.segment.value not in PLACEHOLDER_SEGMENTS}
    for name, value_count in Counter(segment.name for segment in segments).items():
        if value_count > limits.MAX_SEGMENT_VALUES:
            raise build_segment_limit_error(str(name))


def build_segment_limit_error(segment: str, setting: str = "segments") -> InputError:
    """Return the error for a `segment` of the setting `setting` that has too many distinct values."""
    return InputError(
        f'{setting}: "{segment}" has over {limits.MAX_SEGMENT_VALUES} values, the limit. Group them first.'
    )
