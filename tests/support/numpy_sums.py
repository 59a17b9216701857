"""Compute with NumPy the sums that Spark computes, so that the real estimators run without Spark.

A model's rows are a pandas DataFrame, or a dict of arrays, with each metric's columns. NaN is null. These columns are
optional: user, objective, evaluated, list_length, weight, segment_0, segment_1, ..., pairs_without_prediction, and the
column that `spec.unit` names. Every model has the same users and objectives, in the same order.
"""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from receval.config.job import Statistics
from receval.schema.columns import get_segment_column
from receval.stats.keys import (
    EVALUATED_COUNT,
    MISMATCHED_PAIRS_COUNT,
    REPEATED_UNIT_COUNT,
    Outcome,
    OutcomeCount,
    PairedCount,
    Subset,
    SubsetSum,
    Term,
    TermProduct,
    UnitCount,
    list_terms,
)
from receval.stats.ratios import get_aggregation
from receval.stats.replicates import Replicates, build_poisson_table, compute_swap_weights, draw_uniform_integers
from receval.stats.required_sums import list_row_sums, list_score_sums, list_subset_sums, list_unit_sums
from receval.stats.spec import AggregationSpec
from receval.stats.sums import TIE_TOLERANCE, Group, Segment, SufficientStatistics
from receval.stats.tables import build_tables

POISSON_TABLE = build_poisson_table()


def to_columns(rows):
    """Return one model's `rows` as a dict of arrays, with defaults for `user`, `evaluated` and `list_length`."""
    columns = {name: np.asarray(values) for name, values in rows.items()}
    row_count = len(next(iter(columns.values())))
    defaults = {"user": np.arange(row_count), "evaluated": np.ones(row_count, bool), "list_length": np.ones(row_count)}
    return defaults | columns


def aggregate_frames(spec, frames, extra_sums=None):
    """Return the equivalent of `aggregate_rows`, for `frames` by model name.

    `extra_sums` maps a key to a function that takes a model's columns, and returns each row's summand.
    """
    models = {model: to_columns(rows) for model, rows in frames.items()}
    first, *others = (
        _aggregate_models(replace(spec, baseline=reference), models, extra_sums or {}) for reference in spec.references
    )
    first.by_reference = dict(zip(spec.references[1:], others, strict=True))
    return first


def summarize_frames(spec, frames, random=None, min_segment_size=0):
    """Return the equivalent of `summarize_rows`. The generator `random` replaces the hashes of the sampling units."""
    statistics = aggregate_frames(spec, frames)
    bootstrap = None
    swaps = {}
    if spec.uses_bootstrap or spec.uses_randomization_test:
        models = {model: to_columns(rows) for model, rows in frames.items()}
        row_count = len(models[spec.models[0]]["user"])
        hashes = (random or np.random.default_rng(0)).integers(2**64, size=row_count, dtype=np.uint64)
        if spec.uses_bootstrap:
            bootstrap = draw_bootstrap(spec, models, hashes)
        if spec.uses_randomization_test:
            for reference in spec.references:
                swaps[reference] = draw_swaps(replace(spec, baseline=reference), models, hashes, statistics)
    return build_tables(spec, statistics, min_segment_size=min_segment_size, bootstrap=bootstrap, swaps=swaps)


def compare_units(metric, candidate, baseline, random=None, **statistics):
    """Return the ComparisonRow of two models with a row per sampling unit. NaN marks a unit that a model lacks."""
    frames = {}
    for model, rows in (("baseline", baseline), ("candidate", candidate)):
        columns = to_columns(rows)
        frames[model] = columns | {"evaluated": ~np.isnan(columns[metric.presence_column])}
    spec = AggregationSpec([metric], list(frames), "baseline", statistics=Statistics(**statistics))
    (row,) = summarize_frames(spec, frames, random).comparisons
    return row


def draw_bootstrap(spec, models, hashes):
    """Return the equivalent of `compute_bootstrap_replicates`. `hashes` has one for each sampling unit, in order."""
    keys = [term for metric in spec.per_user_metrics for term in list_terms(metric)]
    sums = {}
    for units in _list_units(spec, models):
        summands = _to_matrix([units.get_term(term) for term in keys])
        for group, indices in units.list_group_indices():
            draws = draw_uniform_integers(hashes[units.unit_codes[indices]], spec.statistics.resamples)
            sums[group] = POISSON_TABLE[draws] @ summands[:, indices].T
    return Replicates({key: index for index, key in enumerate(keys)}, sums, spec.statistics.resamples)


def draw_swaps(spec, models, hashes, statistics):
    """Return the equivalent of `compute_swap_replicates`. `hashes` has one for each sampling unit, in order."""
    row_counts = Counter()
    for group in statistics.groups:
        row_counts[group.model, group.segment] += statistics.get_sum(group, EVALUATED_COUNT)
    sums = {}
    gains = {}
    for units in _list_units(spec, models):
        if units.model == spec.baseline:
            continue
        for metric in spec.per_user_metrics:
            for term, baseline_term in zip(list_terms(metric), list_terms(metric, True), strict=True):
                gains[term] = np.nan_to_num(units.get_term(baseline_term)) - np.nan_to_num(units.get_term(term))
            gains[UnitCount(metric.name)] = 1.0 * units.has_value(metric, True) - units.has_value(metric, False)
        summands = _to_matrix(list(gains.values()))
        arms = units.is_evaluated(False).astype(int) - units.is_evaluated(True)
        for group, indices in units.list_group_indices():
            candidate_count = row_counts[group.model, group.segment]
            candidate_fraction = candidate_count / (candidate_count + row_counts[spec.baseline, group.segment])
            draws = draw_uniform_integers(hashes[units.unit_codes[indices]], spec.statistics.resamples)
            sums[group] = compute_swap_weights(draws, arms[indices], candidate_fraction) @ summands[:, indices].T
    return Replicates({key: index for index, key in enumerate(gains)}, sums, spec.statistics.resamples)


def _aggregate_models(spec, models, extra_sums):
    row_keys = [*list_row_sums(spec), *list_subset_sums(spec)]
    unit_keys = [*list_unit_sums(spec), *list_score_sums(spec)]
    keys = [*row_keys, *extra_sums, *unit_keys]
    statistics = SufficientStatistics(set(keys))
    for units in _list_units(spec, models):
        row_summands = [units.get_row_summand(key) for key in row_keys]
        row_summands += [get_summand(units.columns) for get_summand in extra_sums.values()]
        unit_summands = [units.get_unit_summand(key) for key in unit_keys]
        row_sums = _sum_by_code(_to_matrix(row_summands), units.row_group_codes, len(units.groups))
        unit_sums = _sum_by_code(_to_matrix(unit_summands), units.group_codes, len(units.groups))
        for group, sums in zip(units.groups, np.vstack([row_sums, unit_sums]).T.tolist(), strict=True):
            statistics.groups[group] = dict(zip(keys, sums, strict=True))
    return statistics


def _list_units(spec, models):
    """Return the sampling units of each model, over all users and by each segment column."""
    is_served_by_all = np.all([columns["list_length"] > 0 for columns in models.values()], axis=0)
    units = []
    for model, columns in models.items():
        baseline_columns = models[spec.baseline] if spec.has_comparisons else columns
        unit_codes = np.arange(len(columns["user"]))
        if spec.is_clustered or "objective" in columns:
            unit_codes, _ = pd.factorize(columns[spec.unit])
        columns = columns | {"unit_code": unit_codes, "is_served_by_all": is_served_by_all}
        units.append(_Units(spec, model, columns, baseline_columns, None))
        for segment in spec.segments:
            is_evaluated = columns["evaluated"] | baseline_columns["evaluated"]
            selected = [
                {name: values[is_evaluated] for name, values in rows.items()} for rows in (columns, baseline_columns)
            ]
            units.append(_Units(spec, model, *selected, segment))
    return units


def _to_matrix(summands):
    matrix = np.array(summands, dtype=float)
    matrix[np.isnan(matrix)] = 0
    return matrix


def _sum_by_code(matrix, codes, code_count):
    if not len(matrix):
        return np.empty((0, code_count))
    if code_count == 1:
        return matrix.sum(axis=1, keepdims=True)
    return np.array([np.bincount(codes, summand, code_count) for summand in matrix])


def _encode_labels(columns, name):
    """Return a code for each row, and the label of each code. An absent column has the one label None."""
    if name not in columns:
        return np.zeros(len(columns["user"]), int), [None]
    codes, labels = pd.factorize(columns[name])
    return codes, [str(label) for label in labels]


def _encode_pairs(first_codes, second_codes):
    """Return a code for each distinct pair, and the index of each code's first row."""
    pairs = first_codes * (second_codes.max() + 1) + second_codes
    _, first_indices, codes = np.unique(pairs, return_index=True, return_inverse=True)
    return codes, first_indices


class _Units:
    """One model's rows, split by one segment column or none, and summed to a row per sampling unit and group."""

    def __init__(self, spec, model, columns, baseline_columns, segment):
        self.spec = spec
        self.model = model
        self.columns = columns
        self._baseline_columns = baseline_columns
        self._row_terms = {}

        segment_column = get_segment_column(spec.segments.index(segment)) if segment else None
        segment_codes, segment_values = _encode_labels(columns, segment_column)
        objective_codes, objectives = _encode_labels(columns, "objective")
        self.row_group_codes = objective_codes
        group_rows = [0]
        if len(objectives) * len(segment_values) > 1:
            self.row_group_codes, group_rows = _encode_pairs(objective_codes, segment_codes)
        self.groups = [
            Group(model, objectives[objective_codes[row]], Segment(segment, segment_values[segment_codes[row]]))
            for row in group_rows
        ]

        unit_rows = slice(None)
        if spec.is_clustered:
            self._cluster_codes, unit_rows = _encode_pairs(columns["unit_code"], self.row_group_codes)
        self.unit_codes = columns["unit_code"][unit_rows]
        self.group_codes = self.row_group_codes[unit_rows]
        self._segment_codes = segment_codes[unit_rows]

    def list_group_indices(self):
        """Return each group, with the indices of its sampling units."""
        boundaries = np.cumsum(np.bincount(self.group_codes))[:-1]
        return zip(self.groups, np.split(np.argsort(self.group_codes), boundaries), strict=True)

    def get_row_summand(self, key):
        columns = self.columns
        if isinstance(key, Term):
            return self._get_row_term(key)
        if isinstance(key, SubsetSum):
            in_subset = columns["list_length"] > 0 if key.subset is Subset.SERVED else columns["is_served_by_all"]
            return in_subset * self.get_row_summand(key.key)
        if key == MISMATCHED_PAIRS_COUNT:
            baseline = self._baseline_columns
            differs = columns.get("pairs_without_prediction", 0) != baseline.get("pairs_without_prediction", 0)
            return columns["evaluated"] & baseline["evaluated"] & differs
        assert key == EVALUATED_COUNT
        return columns["evaluated"]

    def get_unit_summand(self, key):
        if isinstance(key, Term):
            return self.get_term(key)
        if isinstance(key, TermProduct):
            return self.get_term(key.left) * self.get_term(key.right)
        if key == REPEATED_UNIT_COUNT:
            return self._present_objective_indices > self._first_objective_indices
        metric = self.spec.get_metric(key.metric)
        if isinstance(key, UnitCount):
            return self.has_value(metric, False)
        if isinstance(key, PairedCount):
            return self.has_value(metric, False) & self.has_value(metric, True)
        assert isinstance(key, OutcomeCount)
        return self._has_outcome(metric, key)

    def get_term(self, term):
        if term.objective is not None:
            return self._get_other_objective_term(term)
        row_term = self._get_row_term(term)
        if not self.spec.is_clustered:
            return row_term
        value_counts = np.bincount(self._cluster_codes, ~np.isnan(row_term))
        return np.where(value_counts > 0, np.bincount(self._cluster_codes, np.nan_to_num(row_term)), np.nan)

    def has_value(self, metric, is_baseline):
        return ~np.isnan(self.get_term(list_terms(metric, is_baseline)[0]))

    def is_evaluated(self, is_baseline):
        is_evaluated = self._get_columns(is_baseline)["evaluated"]
        return np.bincount(self._cluster_codes, is_evaluated) > 0 if self.spec.is_clustered else is_evaluated

    def _get_columns(self, is_baseline):
        return self._baseline_columns if is_baseline else self.columns

    def _get_row_term(self, term):
        if term not in self._row_terms:
            columns = self._get_columns(term.is_baseline)
            metric = self.spec.get_metric(term.metric)
            if metric.term_columns:
                values = columns[metric.term_columns[term.index]]
            elif term.index == 0:
                values = columns[metric.column]
            else:
                values = np.where(np.isnan(columns[metric.column]), np.nan, 1)
            self._row_terms[term] = values * (columns["weight"] if self.spec.has_user_weights else 1.0)
        return self._row_terms[term]

    def _get_value(self, metric, is_baseline):
        if not self.spec.is_clustered:
            return self._get_columns(is_baseline)[metric.column].astype(float)
        aggregation = get_aggregation(metric)
        terms = [self.get_term(term) for term in list_terms(metric, is_baseline)]
        numerator, denominator = (aggregation.to_unit_ratio or aggregation.to_ratio)(*terms)
        is_defined = denominator > aggregation.zero_tolerance(*terms)
        return aggregation.finalize(numerator / np.where(is_defined, denominator, np.nan))

    def _has_outcome(self, metric, key):
        get_value = self._get_score if key.is_score else self._get_value
        gain = get_value(metric, False) - get_value(metric, True)
        if metric.metric.better == "lower":
            gain = -gain
        if key.is_score:
            gain = np.where(self._present_objective_indices == self._first_objective_indices, gain, np.nan)
        if key.outcome is Outcome.TIED:
            return abs(gain) <= TIE_TOLERANCE
        return gain > TIE_TOLERANCE if key.outcome is Outcome.WON else gain < -TIE_TOLERANCE

    @cached_property
    def _pairing_codes(self):
        """Equal for the objectives of one sampling unit in one segment."""
        return _encode_pairs(self.unit_codes, self._segment_codes)[0]

    @cached_property
    def _objective_indices(self):
        """The index of each row's objective in the score, or NaN if it has no weight."""
        indices = {objective: index for index, objective in enumerate(self.spec.weights)}
        return np.array([indices.get(group.objective, np.nan) for group in self.groups])[self.group_codes]

    @cached_property
    def _present_objective_indices(self):
        return np.where(self.has_value(self.spec.score_metric, False), self._objective_indices, np.nan)

    @cached_property
    def _first_objective_indices(self):
        return pd.Series(self._present_objective_indices).groupby(self._pairing_codes).transform("min").to_numpy()

    def _sum_over_objectives(self, values):
        """Return for each row the sum of `values` over its sampling unit's objectives, or NaN if all are NaN."""
        codes = self._pairing_codes
        value_counts = np.bincount(codes, ~np.isnan(values))
        return np.where(value_counts > 0, np.bincount(codes, np.nan_to_num(values)), np.nan)[codes]

    def _get_score(self, metric, is_baseline):
        weights = np.array([self.spec.weights.get(group.objective, np.nan) for group in self.groups])[self.group_codes]
        values = np.nan_to_num(self._get_value(metric, is_baseline))
        return self._sum_over_objectives(np.where(self.has_value(metric, is_baseline), weights * values, np.nan))

    def _get_other_objective_term(self, term):
        indices = self._objective_indices
        other_index = list(self.spec.weights).index(term.objective)
        values = self.get_term(replace(term, objective=None))
        other_values = self._sum_over_objectives(np.where(indices == other_index, values, np.nan))
        is_paired = indices > other_index
        if term.is_baseline:
            is_paired |= indices < other_index
        return np.where(is_paired, other_values, np.nan)
