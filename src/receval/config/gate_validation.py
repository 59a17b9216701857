"""Validate gates against the settings, before any input is opened."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from receval.config.gates import Gate, parse_gate
from receval.config.job import JobSettings
from receval.config.validation import ConfigProblems
from receval.schema.metadata import Direction
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import SCORE


@dataclass(frozen=True)
class GateableMetric:
    """The properties of a metric that determine which gates it can have."""

    value_range: tuple[float, float]
    better: Direction = "higher"
    is_item_level: bool = False
    # The true range of a custom metric is unknown, so its bound may be a percentage.
    is_custom: bool = False


@dataclass(frozen=True)
class GateScope:
    """What the gates of a job can refer to.

    Attributes:
        metrics: The computed metrics by name.
        score_metric: The metric whose weighted sum is the score.
        counters: The names of the data quality counters.
        unknown_metric_hint: The remedy for a gate on a metric that is not in `metrics`.
        objectives: The selected objectives. It is empty if only the data determine them.
        item_segments: The names of the item segments, which cannot have gates.
    """

    metrics: Mapping[str, GateableMetric]
    score_metric: GateableMetric
    counters: Sequence[str]
    unknown_metric_hint: str
    objectives: Sequence[str] = ()
    item_segments: Collection[str] = ()


def parse_gates(texts: Iterable[str], problems: ConfigProblems) -> tuple[Gate, ...]:
    """Parse each of `texts`, and add the invalid ones to `problems`."""
    gates = []
    for text in texts:
        with problems.collect_errors("gates"):
            gates.append(parse_gate(text))
    return tuple(gates)


def validate_gates(
    gates: Iterable[Gate],
    scope: GateScope,
    settings: JobSettings,
    specified_keys: Collection[str],
    problems: ConfigProblems,
) -> None:
    """Add the first problem of each gate to `problems`.

    `specified_keys` are the settings that the user passed, including invalid ones.
    """
    for gate in gates:
        with problems.collect_errors(f'gate "{gate.text}"'):
            metric = _resolve_metric(gate, scope)
            _validate_percentage(gate, metric)
            _validate_bound(gate, metric, settings)
            _validate_objective_and_segment(gate, scope, settings)
            _validate_required_settings(gate, settings, specified_keys)


def _resolve_metric(gate: Gate, scope: GateScope) -> GateableMetric:
    """Return the metric or counter of `gate`. Raise ValueError if it is unknown, or unsuited to the gate's function."""
    if gate.is_on_quality:
        if gate.metric not in scope.counters or gate.segment or gate.function == "gain":
            raise ValueError(f"it can bound, or limit the drop of, {', '.join(scope.counters)}")
        is_fraction = gate.metric == QualityCounter.SHARE_WITHOUT_PREDICTIONS
        return GateableMetric(value_range=(0, 1 if is_fraction else math.inf))
    if gate.metric == SCORE:
        if gate.objective:
            raise ValueError("the score spans all objectives. Write score, or OBJECTIVE.METRIC")
        return scope.score_metric
    if gate.metric not in scope.metrics:
        raise ValueError(f"{gate.metric} is not computed. {scope.unknown_metric_hint}")
    metric = scope.metrics[gate.metric]
    if gate.function and metric.better == "neither":
        raise ValueError(f"neither direction of {gate.metric} is better. Give it a plain bound")
    if gate.function == "gain" and metric.is_item_level:
        raise ValueError(f"{gate.metric} has no interval. Give it a plain bound")
    return metric


def _validate_percentage(gate: Gate, metric: GateableMetric) -> None:
    """Reject a percentage as the bound on a value that is not a fraction."""
    _, max_value = metric.value_range
    if gate.is_percent and not gate.function and max_value > 1 and not metric.is_custom:
        alternative = "" if metric.better == "neither" else ", or use drop(...) for a change in percent"
        raise ValueError(f"{gate.metric} is not a fraction. Give the bound as a plain number{alternative}")


def _validate_bound(gate: Gate, metric: GateableMetric, settings: JobSettings) -> None:
    """Reject a bound that every value meets, which usually lacks a percent sign."""
    if gate.is_percent:
        return
    scale = sum(settings.weights.values()) if gate.metric == SCORE and settings.weights else 1
    min_value, max_value = metric.value_range
    max_change = (max_value - min_value) * scale
    max_value *= scale
    if gate.function:
        always_passes = abs(gate.bound) >= max_change and (gate.bound > 0) == gate.is_drop
    elif gate.operator == "<=":
        always_passes = gate.bound >= max_value
    else:
        always_passes = gate.operator == "<" and gate.bound > max_value
    if always_passes:
        raise ValueError(f"it cannot fail, since {gate.metric} is at most {max_value:g}. For a percentage, add %")


def _validate_objective_and_segment(gate: Gate, scope: GateScope, settings: JobSettings) -> None:
    if gate.objective and not gate.is_on_quality and scope.objectives and gate.objective not in scope.objectives:
        raise ValueError(f"the objectives are {', '.join(dict.fromkeys(scope.objectives))}")
    if gate.segment and gate.segment not in settings.segment_names:
        if gate.segment in scope.item_segments:
            raise ValueError("gates take only segments of users")
        raise ValueError(f"add {gate.segment} to `segments`")


def _validate_required_settings(gate: Gate, settings: JobSettings, specified_keys: Collection[str]) -> None:
    if gate.is_drop and "output" not in specified_keys:
        raise ValueError("it needs `output`, where the earlier runs are")
    if gate.by_weekday and "date" not in specified_keys:
        raise ValueError("it compares runs of the same weekday, so it needs `date`")
    needs_intervals = gate.function == "gain" or (gate.function == "significant_drop" and not gate.is_on_quality)
    if needs_intervals and settings.statistics.intervals == "none":
        raise ValueError("it needs intervals, which `statistics` switches off")
