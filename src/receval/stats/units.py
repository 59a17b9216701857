"""Convert per-user rows to a row per sampling unit, model, objective and segment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from receval.errors import ConfigError
from receval.metrics.per_user import build_ratio_column
from receval.schema.column_roles import normalize_name
from receval.schema.columns import Columns, get_segment_column
from receval.spark.frames import add_sql_columns
from receval.spark.sql import quote_literal
from receval.spark.user_key import build_user_struct, list_user_fields
from receval.stats.expressions import build_row_terms, build_unit_term, get_column_prefix
from receval.stats.keys import list_terms
from receval.stats.ratios import get_aggregation
from receval.stats.required_sums import list_baseline_flags
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec
from receval.stats.sums import GROUP_KEYS


def resolve_unit_columns(user_columns: Sequence[str], unit_names: Sequence[str] | None) -> list[str]:
    """Return those of `user_columns` that identify a sampling unit: `unit_names`, or by default the first.

    Raises:
        ConfigError: If one of `unit_names` is not among `user_columns`.
    """
    columns_by_name = {normalize_name(column): column for column in user_columns}
    unit_columns = set()
    for name in unit_names or user_columns[:1]:
        if normalize_name(name) not in columns_by_name:
            raise ConfigError(
                f'statistics: the unit "{name}" is not among the user\'s columns, which are '
                f'{", ".join(user_columns)}. Add it to them, as in columns={{"user": {[name, *user_columns]}}}.'
            )
        unit_columns.add(columns_by_name[normalize_name(name)])
    return [column for column in user_columns if column in unit_columns]


def build_unit_sql(user_columns: Sequence[str], unit_columns: Sequence[str]) -> str:
    """Return the SQL that selects `unit_columns` from a user key that consists of `user_columns`."""
    if len(unit_columns) == len(user_columns):
        return Columns.USER
    user_fields = zip(user_columns, list_user_fields(len(user_columns)), strict=True)
    unit_fields = [user_field for column, user_field in user_fields if column in unit_columns]
    if len(unit_fields) == 1:
        return unit_fields[0]
    return build_user_struct(unit_fields)


def explode_segments(rows: DataFrame, spec: AggregationSpec, is_paired: bool = False) -> DataFrame:
    """Return each row once for all users and, if it is evaluated, once for each of its segments.

    With `is_paired`, the rows have the baseline's columns, and count as evaluated under either model.
    """
    is_evaluated = F.col(Columns.EVALUATED)
    if is_paired:
        is_evaluated |= F.col(BASELINE_PREFIX + Columns.EVALUATED)
    if spec.has_segmented_rows:
        return rows.where(is_evaluated)
    null = quote_literal(None)
    if not spec.segments:
        return add_sql_columns(rows, segment=null, segment_value=null)
    entries = [_build_segment_struct(null, null)]
    for index, name in enumerate(spec.segments):
        entries.append(_build_segment_struct(quote_literal(name), get_segment_column(index)))
    exploded = rows.selectExpr("*", f"inline(array({', '.join(entries)}))")
    return exploded.where(F.col(Columns.SEGMENT).isNull() | is_evaluated)


def _build_segment_struct(name_sql: str, value_sql: str) -> str:
    return f"struct({name_sql} as segment, {value_sql} as segment_value)"


def group_by_unit(
    rows: DataFrame, spec: AggregationSpec, extra_aggregates: Mapping[str, Column], extra_keys: Sequence[str] = ()
) -> DataFrame:
    """Sum the terms of each sampling unit, and compute its own value of each metric.

    `rows` come from `explode_segments`. In the result, the column `user` holds the sampling unit.
    """
    aggregates = {}
    metric_values = {}
    for is_baseline in list_baseline_flags(spec):
        prefix = get_column_prefix(is_baseline)
        aggregates[prefix + Columns.EVALUATED] = F.expr(f"bool_or({prefix}{Columns.EVALUATED})")
        for metric in spec.per_user_metrics:
            columns = [build_unit_term(spec, term) for term in list_terms(metric, is_baseline)]
            for column, row_term in zip(columns, build_row_terms(spec, metric, is_baseline), strict=True):
                aggregates[column] = F.expr(f"sum({row_term})")
            terms = [F.col(column) for column in columns]
            metric_values[prefix + metric.column] = build_ratio_column(get_aggregation(metric), terms)
    aggregates.update(extra_aggregates)
    grouped = rows.groupBy(*GROUP_KEYS, *extra_keys, F.expr(spec.unit).alias(Columns.USER))
    units = grouped.agg(*(aggregate.alias(name) for name, aggregate in aggregates.items()))
    return units.withColumns(metric_values)
