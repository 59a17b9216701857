"""Decide whether the metric values of two runs mean the same thing."""

from __future__ import annotations

from functools import cache
from typing import Any

from receval.config.conventions import Convention
from receval.config.ranking import MetricOptions
from receval.metrics.definitions import ORDER_SETTINGS, RELEVANCE_SETTINGS
from receval.metrics.registry import get_builtin_metrics
from receval.metrics.requirements import CATALOG_SIZE
from receval.schema.rows import SCORE
from receval.schema.run import Run

# In place of a metric's name, this stands for the data quality counters.
QUALITY = "quality"
# These select the users and the ground truth, and so affect every metric.
POPULATION_SETTINGS = (
    "objectives",
    "grades",
    "users",
    "window",
    "exclude_seen",
    "among_candidates",
    "no_predictions",
    "user columns",
    "split",
    "estimator",
)
SCORE_SETTINGS = ("weights", "score_metric")
# These have no effect if the ground truth has no grades.
GRADE_SETTINGS = ("gain", "gain_from", "relevant")


def find_changed_settings(run: Run, other: Run, metric: str | None = None, objective: str | None = None) -> list[str]:
    """Return the names of the settings that differ between two runs and affect a metric.

    Args:
        run: The run whose metrics decide which settings matter.
        other: The run to compare it with.
        metric: The name of a metric, SCORE or QUALITY. By default, any of these that both runs have.
        objective: The only objective whose mapping matters. By default, every one.
    """
    if _get_defining_values(run) == _get_defining_values(other):
        return []
    metrics = [metric] if metric else _list_shared_metrics(run, other)
    names = list(POPULATION_SETTINGS)
    for metric_name in metrics:
        names += _list_metric_settings(run, metric_name)
    if not (run.metadata.grades or other.metadata.grades):
        names = [name for name in names if name not in GRADE_SETTINGS]
    definition = _flatten_definition(run, objective)
    other_definition = _flatten_definition(other, objective)
    return [name for name in dict.fromkeys(names) if definition[name] != other_definition[name]]


def _list_shared_metrics(run: Run, other: Run) -> list[str]:
    other_names = {metric.name for metric in other.metadata.metrics}
    names = [QUALITY, *(metric.name for metric in run.metadata.metrics if metric.name in other_names)]
    if run.metadata.weights:
        names.append(SCORE)
    return names


def _list_metric_settings(run: Run, metric_name: str) -> list[str]:
    """Return the settings that affect `metric_name`, apart from POPULATION_SETTINGS."""
    if metric_name == QUALITY:
        return list(RELEVANCE_SETTINGS)
    if metric_name == SCORE:
        return [*SCORE_SETTINGS, *_list_metric_settings(run, str(run.metadata.score_metric))]
    name_without_cutoff, _, _ = metric_name.partition("@")
    metric = get_builtin_metrics().get(name_without_cutoff)
    if metric is None:
        return ["user weights", *RELEVANCE_SETTINGS, *ORDER_SETTINGS]
    names = ["user weights", *metric.settings]
    if CATALOG_SIZE in metric.requirements:
        names.append("catalog_size")
    return names


def _get_defining_values(run: Run) -> tuple[dict[str, Any], int, int | None]:
    """Return everything that comparability depends on: the definition, the user key's length and the catalog size."""
    metadata = run.metadata
    return metadata.definition, len(metadata.user_columns), metadata.settings["catalog_size"]


def _flatten_definition(run: Run, objective: str | None) -> dict[str, Any]:
    """Return each defining setting by name. One that did not exist when `run` was stored has its default."""
    definition, user_column_count, catalog_size = _get_defining_values(run)
    return {
        **_get_default_definition(),
        "user columns": user_column_count,
        "catalog_size": catalog_size,
        **definition,
        **definition["convention"],
        **definition["metric_options"],
        "objectives": _group_event_types(definition["objectives"] or {}, objective),
    }


@cache
def _get_default_definition() -> dict[str, Any]:
    return dict.fromkeys(("split", "estimator", "grades")) | Convention().model_dump() | MetricOptions().model_dump()


def _group_event_types(objective_by_event_type: dict[str, str], objective: str | None) -> dict[str, set[str]]:
    """Return the event types in the data that count as `objective`, or as each mapped objective if it is None."""
    objectives = [objective] if objective else list(objective_by_event_type.values())
    event_types = {name: {name} for name in objectives}
    for event_type, name in objective_by_event_type.items():
        if name in event_types:
            event_types[name].add(event_type)
    return event_types
