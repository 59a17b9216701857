"""Describe, for a run's record, how its metric values were produced."""

from __future__ import annotations

import datetime as dt
from typing import Any

from receval.config.ranking import RankingSettings
from receval.model_selection.splits import Split
from receval.ranking.pipeline import RankingPipeline
from receval.schema.metadata import InputMetadata, SummaryMetadata

_HOUR = dt.timedelta(hours=1)
# A window this long is rounded to a multiple of _ROUNDING_HOURS, so that daylight saving time does not change it.
_MIN_ROUNDED_HOURS = 22
_ROUNDING_HOURS = 6
_COPIED_SETTINGS = ("min_relevance", "grades", "objectives", "exclude_seen", "metric_options")


def build_definition(pipeline: RankingPipeline, contents: SummaryMetadata, among_candidates: bool) -> dict[str, Any]:
    """Return what determines the meaning of the metrics. Gates compare its keys and values with stored runs."""
    settings = pipeline.settings
    recorded_settings = settings.to_record()
    splits = pipeline.plan.splits
    return {
        **{key: recorded_settings[key] for key in _COPIED_SETTINGS},
        "convention": settings.convention.model_dump(exclude={"preset"}),
        "users": settings.users if isinstance(settings.users, str) else "table",
        "user weights": pipeline.spec.has_user_weights,
        "window": _describe_window(settings),
        "repeated values": "summed",
        "split": _describe_split(splits[-1]) if splits else None,
        **contents.model_dump(include={"weights", "score_metric"}),
        "among_candidates": among_candidates,
    }


def _describe_window(settings: RankingSettings) -> dict[str, Any] | None:
    if not settings.window:
        return None
    start, end = settings.window.get_bounds(settings.date)
    hours = (end - start) / _HOUR
    if hours >= _MIN_ROUNDED_HOURS:
        hours = _ROUNDING_HOURS * round(hours / _ROUNDING_HOURS)
    return {"hours": hours, "first_event": sorted(settings.window.first_event)}


def _describe_split(split: Split) -> dict[str, Any]:
    """Describe everything but the split point, which moves from run to run."""
    rules = split.rules
    description = rules.model_dump(include={"method", "n", "share", "drop_cold", "first_event"})
    description["hours"] = None
    if split.window:
        start, end = split.window
        if start and end:
            description["hours"] = (end.replace(tzinfo=None) - start.replace(tzinfo=None)) / _HOUR
    elif isinstance(rules.at, int | float) and isinstance(rules.until, int | float):
        # Only a split on a counter has this key, so that other splits equal those that earlier versions stored.
        description["length"] = round(rules.until - rules.at, 6)
    return description


def describe_inputs(pipeline: RankingPipeline) -> dict[str, InputMetadata]:
    """Return each input's metadata. A split's ground truth and history are described as their one `events` log."""
    metadata = pipeline.inputs.metadata
    if not pipeline.plan.splits:
        return metadata
    log = pipeline.plan.splits[-1].log.record
    events = log.model_copy(update={"columns": metadata["truth"].columns | log.columns})
    other_inputs = {name: source for name, source in metadata.items() if name not in ("truth", "history")}
    return {"events": events, **other_inputs}
