"""Add to each row the baseline's values for the same user, and the user's values in other objectives."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter
from receval.spark.frames import add_sql_columns
from receval.spark.sql import quote_literal
from receval.stats.expressions import (
    IS_FIRST_OBJECTIVE,
    IS_LATER_OBJECTIVE,
    IS_SERVED_BY_ALL,
    UNIT_SCORE,
    UNPREDICTED_COUNT,
    build_unit_term,
    get_column_prefix,
    get_presence_column,
)
from receval.stats.keys import list_terms
from receval.stats.required_sums import list_baseline_flags, list_paired_objectives
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec

# The index of the reference that a row is paired with, if there are several.
REFERENCE_INDEX = "_reference_index"
_OBJECTIVE_INDEX = "_objective_index"
_PAIRED_ROW = "_paired_row"


def pair_with_references(rows: DataFrame, spec: AggregationSpec, references: Sequence[str | None]) -> DataFrame:
    """Add the values of a reference model for the same user and objective, in columns with BASELINE_PREFIX.

    With several `references`, each row is repeated for each of them, and has its index in REFERENCE_INDEX.
    """
    columns = [column for metric in spec.per_user_metrics for column in (metric.column, *metric.term_columns)]
    columns += [Columns.LIST_LENGTH, Columns.EVALUATED]
    if spec.has_user_weights:
        columns.append(Columns.WEIGHT)
    if spec.compares_ratings:
        counter = F.try_element_at(Columns.QUALITY, F.lit(QualityCounter.PAIRS_WITHOUT_PREDICTION.value))
        rows = rows.withColumn(UNPREDICTED_COUNT, F.coalesce(counter, F.lit(0)))
        columns.append(UNPREDICTED_COUNT)

    same_user = Window.partitionBy(Columns.USER, Columns.OBJECTIVE, *spec.split_by)
    reference_rows = []
    for reference in references:
        values = F.expr(f"if(model = {quote_literal(reference)}, struct({', '.join(columns)}), null)")
        reference_rows.append(F.first(values, ignorenulls=True).over(same_user))

    rows = rows.repartition(Columns.USER)
    rows = rows.withColumn(IS_SERVED_BY_ALL, F.min(Columns.LIST_LENGTH).over(same_user) > 0)
    if len(references) == 1:
        rows = rows.withColumn(_PAIRED_ROW, reference_rows[0])
    else:
        rows = rows.withColumn(Columns.BASELINE, F.array(*reference_rows))
        rows = rows.select("*", F.posexplode(Columns.BASELINE).alias(REFERENCE_INDEX, _PAIRED_ROW))
    return add_sql_columns(rows, **{BASELINE_PREFIX + column: f"{_PAIRED_ROW}.{column}" for column in columns})


def pair_objectives(units: DataFrame, spec: AggregationSpec, extra_keys: Sequence[str] = ()) -> DataFrame:
    """Add each sampling unit's score, and its terms of the score metric in its other objectives.

    Within one model a product of terms is symmetric, so only the rows of later objectives get an objective's terms.
    Rows that differ in `extra_keys` are never paired.
    """
    metric = spec.score_metric
    assert metric
    partition_keys: list[str] = [Columns.USER, *extra_keys]
    if spec.has_comparisons:
        partition_keys.append(Columns.MODEL)
    if spec.is_clustered:
        # Clustered units have been split by segment already.
        partition_keys += [Columns.SEGMENT, Columns.SEGMENT_VALUE]
    over_unit = f"over (partition by {', '.join(partition_keys)})"

    branches = " ".join(f"when {quote_literal(name)} then {index}" for index, name in enumerate(spec.weights))
    units = add_sql_columns(units, **{_OBJECTIVE_INDEX: f"case objective {branches} end"})
    weights = ", ".join(f"{weight}d" for weight in spec.weights.values())
    objective_weight = f"get(array({weights}), {_OBJECTIVE_INDEX})"
    index_if_present = f"if({get_presence_column(spec, metric)} is null, null, {_OBJECTIVE_INDEX})"
    first_index = f"min({index_if_present}) {over_unit}"
    columns = {
        IS_FIRST_OBJECTIVE: f"{index_if_present} = {first_index}",
        IS_LATER_OBJECTIVE: f"{index_if_present} > {first_index}",
    }
    for is_baseline in list_baseline_flags(spec):
        prefix = get_column_prefix(is_baseline)
        terms = [build_unit_term(spec, term) for term in list_terms(metric, is_baseline)]
        value = f"if({terms[0]} is null, null, coalesce({prefix}{metric.column}, 0d))"
        columns[prefix + UNIT_SCORE] = f"sum({objective_weight} * {value}) {over_unit}"
        operator = "!=" if is_baseline else ">"
        for index, objective in enumerate(list_paired_objectives(spec, is_baseline)):
            for term in list_terms(metric, is_baseline, objective):
                paired_term = f"max(if({_OBJECTIVE_INDEX} = {index}, {terms[term.index]}, null)) {over_unit}"
                columns[build_unit_term(spec, term)] = f"if({_OBJECTIVE_INDEX} {operator} {index}, {paired_term}, null)"
    return add_sql_columns(units, **columns)
