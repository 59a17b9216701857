"""Widen confidence intervals and raise p-values for a position bias that is estimated or assumed."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from receval.config.off_policy import LOGGING_POLICY
from receval.lists.ragged import Floats
from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import LogCounter
from receval.schema.rows import ComparisonRow, SensitivityRow, SummaryRow
from receval.schema.tables import ResultTables
from receval.stats.inference import invert_normal_interval
from receval.stats.tables import apply_holm_correction

IntervalRow: TypeAlias = SummaryRow | ComparisonRow


def add_bias_estimation_error(tables: ResultTables, context: EstimationContext, log_variances: Floats) -> None:
    """Add the error of an estimated position bias to the intervals and tests in `tables`, by the delta method.

    A segment is assumed to have the same relative error as the whole log.
    """
    relative_errors = {}
    for estimate in tables.summary:
        if estimate.model != LOGGING_POLICY and estimate.value > 0:
            gradient = _compute_bias_gradient(context, estimate, len(log_variances))
            variance = gradient**2 @ log_variances
            relative_errors[estimate.model, estimate.objective] = math.sqrt(variance) / estimate.value
    for row in _list_interval_rows(tables):
        if error := relative_errors.get((row.model, row.objective), 0) * row.value:
            add_standard_error(row, error, context.settings.statistics.confidence)
    apply_holm_correction(tables.comparisons)
    apply_holm_correction(tables.segment_comparisons)


def _compute_bias_gradient(context: EstimationContext, row: SummaryRow, slot_count: int) -> Floats:
    """Return the derivative of the value of `row` with respect to the logarithm of each position's bias."""
    totals = context.totals
    policy_index = context.get_policy_index(row)
    gradient = np.zeros(slot_count)
    for reward_index, weight in context.get_reward_weights(row).items():
        derivatives = totals.counters.get_by_position(LogCounter.BIAS_GRADIENT, policy_index, reward_index)
        for slot, derivative in derivatives.items():
            gradient[slot] += weight * derivative / totals.request_count
    return gradient


def add_standard_error(row: IntervalRow, error: float, confidence: float) -> None:
    """Add an independent `error` to the interval of `row` in quadrature, and raise its p-value to match."""
    center = row.difference if isinstance(row, ComparisonRow) else row.value
    added_margin = float(ndtri((1 + confidence) / 2)) * error
    lower_margin = math.hypot(center - row.low, added_margin)
    upper_margin = math.hypot(row.high - center, added_margin)
    row.standard_error = math.hypot(row.standard_error, error)
    row.low = center - lower_margin
    row.high = center + upper_margin
    if isinstance(row, ComparisonRow):
        margin = lower_margin if center > 0 else upper_margin
        row.p_value = max(row.p_value, invert_normal_interval(abs(center), margin, confidence))


def extend_interval(row: ComparisonRow, low_shift: float, high_shift: float, confidence: float) -> None:
    """Move the endpoints of a comparison outwards, and test the difference at the shift that is nearest to 0."""
    if row.difference > 0:
        shift = -low_shift
        margin = row.difference - row.low
    else:
        shift = high_shift
        margin = row.high - row.difference
    if shift > 0:
        row.p_value = max(row.p_value, invert_normal_interval(abs(row.difference) - shift, margin, confidence))
    row.low += low_shift
    row.high += high_shift


def remove_p_values(row: ComparisonRow) -> None:
    """Leave the comparison `row` without a hypothesis test."""
    row.p_value = math.nan
    row.p_adjusted = math.nan


def build_sensitivity_table(tables_by_curve: dict[str, ResultTables]) -> list[SensitivityRow]:
    """Return the comparisons under each assumed position bias, without p-values."""
    rows = [
        SensitivityRow(**comparison.to_dict(), position_bias=curve_name)
        for curve_name, tables in tables_by_curve.items()
        for comparison in tables.comparisons
    ]
    for row in rows:
        remove_p_values(row)
    return rows


def merge_intervals(tables: ResultTables, alternatives: list[ResultTables]) -> None:
    """Extend each interval in `tables` to cover the corresponding intervals in `alternatives`."""
    for alternative in alternatives:
        for row, other in zip(_list_interval_rows(tables), _list_interval_rows(alternative), strict=True):
            row.low = min(row.low, other.low)
            row.high = max(row.high, other.high)


def _list_interval_rows(tables: ResultTables) -> list[IntervalRow]:
    return [*tables.summary, *tables.segments, *tables.comparisons, *tables.segment_comparisons]
