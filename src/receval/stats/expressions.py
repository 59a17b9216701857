"""Translate sum keys to Spark SQL, and name the working columns that this SQL reads.

Working columns start with an underscore, which a custom metric's name cannot.
"""

from __future__ import annotations

from receval.metrics.definitions import MetricAtK
from receval.schema.columns import Columns
from receval.stats.keys import (
    EVALUATED_COUNT,
    MISMATCHED_PAIRS_COUNT,
    REPEATED_UNIT_COUNT,
    Outcome,
    OutcomeCount,
    PairedCount,
    Subset,
    SubsetSum,
    SumKey,
    Term,
    TermProduct,
    UnitCount,
    list_terms,
)
from receval.stats.spec import BASELINE_PREFIX, AggregationSpec
from receval.stats.sums import TIE_TOLERANCE

# True for the first of a sampling unit's objectives that has a value. That row represents the unit in counts.
IS_FIRST_OBJECTIVE = "_is_first_objective"
# True for a row that has a value, if an earlier objective of the sampling unit has one too.
IS_LATER_OBJECTIVE = "_is_later_objective"
# The weighted sum of the sampling unit's values over its objectives.
UNIT_SCORE = "_unit_score"
IS_SERVED_BY_ALL = "_is_served_by_all"
# The number of the user's ground truth ratings that have no prediction.
UNPREDICTED_COUNT = "_unpredicted_count"

SUBSET_CONDITIONS = {Subset.SERVED: "list_length > 0", Subset.SERVED_BY_ALL: IS_SERVED_BY_ALL}
_COUNT_CONDITIONS: dict[SumKey, str] = {
    EVALUATED_COUNT: Columns.EVALUATED,
    REPEATED_UNIT_COUNT: IS_LATER_OBJECTIVE,
    MISMATCHED_PAIRS_COUNT: (
        f"evaluated and {BASELINE_PREFIX}evaluated and {UNPREDICTED_COUNT} != {BASELINE_PREFIX}{UNPREDICTED_COUNT}"
    ),
}


def get_column_prefix(is_baseline: bool) -> str:
    """Return the prefix of the baseline's columns, or the empty prefix of the model's."""
    return BASELINE_PREFIX if is_baseline else ""


def build_row_terms(spec: AggregationSpec, metric: MetricAtK, is_baseline: bool = False) -> list[str]:
    """Return the SQL of a per-user row's value of each term of `metric`."""
    prefix = get_column_prefix(is_baseline)
    if metric.term_columns:
        terms = [prefix + column for column in metric.term_columns]
    else:
        value = prefix + metric.column
        terms = [value, _build_presence_indicator(value)]
    if spec.has_user_weights:
        return [f"{term} * {prefix}{Columns.WEIGHT}" for term in terms]
    return terms


def build_unit_term(spec: AggregationSpec, term: Term) -> str:
    """Return the SQL of a sampling unit's `term`. If the term has a working column, that is its name."""
    prefix = get_column_prefix(term.is_baseline)
    if term.objective is not None:
        objective_index = list(spec.weights).index(term.objective)
        return f"{prefix}_score_{objective_index}_{term.index}"
    metric = spec.get_metric(term.metric)
    if spec.is_clustered:
        return f"{prefix}_term_{term.index}_{metric.column}"
    return build_row_terms(spec, metric, term.is_baseline)[term.index]


def get_presence_column(spec: AggregationSpec, metric: MetricAtK, is_baseline: bool = False) -> str:
    """Return a column that is null exactly for the sampling units that `metric` excludes."""
    if spec.is_clustered:
        return build_unit_term(spec, list_terms(metric, is_baseline)[0])
    return get_column_prefix(is_baseline) + metric.presence_column


def build_unit_indicator(spec: AggregationSpec, metric: MetricAtK, is_baseline: bool = False) -> str:
    """Return SQL that is 1 for a sampling unit with a value of `metric`, and null for any other."""
    return _build_presence_indicator(get_presence_column(spec, metric, is_baseline))


def build_row_summand(spec: AggregationSpec, key: SumKey) -> str:
    """Return the SQL of a per-user row's summand for `key`."""
    match key:
        case Term():
            return build_row_terms(spec, spec.get_metric(key.metric), key.is_baseline)[key.index]
        case SubsetSum():
            return f"if({SUBSET_CONDITIONS[key.subset]}, {build_row_summand(spec, key.key)}, null)"
        case _:
            return _build_indicator(_COUNT_CONDITIONS[key])


def build_unit_summand(spec: AggregationSpec, key: SumKey) -> str:
    """Return the SQL of a sampling unit's summand for `key`."""
    match key:
        case Term():
            return build_unit_term(spec, key)
        case TermProduct():
            return _build_term_product(spec, key)
        case UnitCount():
            return build_unit_indicator(spec, spec.get_metric(key.metric))
        case PairedCount():
            metric = spec.get_metric(key.metric)
            return _build_product(build_unit_indicator(spec, metric), build_unit_indicator(spec, metric, True))
        case OutcomeCount():
            return _build_outcome_indicator(spec, key)
        case _:
            return _build_indicator(_COUNT_CONDITIONS[key])


def _build_term_product(spec: AggregationSpec, product: TermProduct) -> str:
    """Omit a factor that is 1 wherever the other is not null, so that the product shares the other's sum."""
    left = build_unit_term(spec, product.left)
    right = build_unit_term(spec, product.right)
    is_same_row = (
        product.left.is_baseline == product.right.is_baseline and product.left.objective == product.right.objective
    )
    if is_same_row and _is_presence_indicator(spec, product.left):
        return right
    if is_same_row and _is_presence_indicator(spec, product.right):
        return left
    return _build_product(left, right)


def _is_presence_indicator(spec: AggregationSpec, term: Term) -> bool:
    """Return whether `term` is the weight of an unweighted macro-average, in which each sampling unit is one row."""
    if spec.is_clustered or spec.has_user_weights:
        return False
    metric = spec.get_metric(term.metric)
    return metric.metric.aggregation is None and term.index == list_terms(metric)[-1].index


def _build_product(left: str, right: str) -> str:
    """Order the factors, so that equal products have equal SQL and are summed once."""
    return " * ".join(sorted((left, right)))


def _build_outcome_indicator(spec: AggregationSpec, key: OutcomeCount) -> str:
    metric = spec.get_metric(key.metric)
    value = UNIT_SCORE if key.is_score else metric.column
    baseline_value = BASELINE_PREFIX + value
    gain = f"{baseline_value} - {value}" if metric.metric.better == "lower" else f"{value} - {baseline_value}"
    conditions = {
        Outcome.WON: f"{gain} > {TIE_TOLERANCE}d",
        Outcome.TIED: f"abs({gain}) <= {TIE_TOLERANCE}d",
        Outcome.LOST: f"{gain} < -{TIE_TOLERANCE}d",
    }
    if key.is_score:
        return _build_indicator(f"{IS_FIRST_OBJECTIVE} and {conditions[key.outcome]}")
    return _build_indicator(conditions[key.outcome])


def _build_indicator(condition: str) -> str:
    return f"if({condition}, 1, 0)"


def _build_presence_indicator(column: str) -> str:
    return f"if({column} is null, null, 1d)"
