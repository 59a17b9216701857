"""Explain a metric's change: its causes, and notes on what else differs between the two runs."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from receval.attribution.causes import ChangeAttributor, ItemEvidence
from receval.attribution.metric_snapshot import MetricSnapshot
from receval.attribution.truth_shortfall import find_truth_shortfall
from receval.schema.metadata import MetricChange, RunMetadata
from receval.schema.quality_counters import DENOMINATOR_COUNTERS, QualityCounter
from receval.schema.run import Run

# An effect is reported only above these fractions of the metric's value, and of its change.
MIN_FRACTION_OF_VALUE = 0.01
MIN_FRACTION_OF_CHANGE = 0.15
# A counter's change is noted above this fraction, and this many standard errors of a Poisson count.
MIN_COUNT_CHANGE_FRACTION = 0.2
MIN_COUNT_Z_SCORE = 3
MAX_SETTING_LENGTH = 200
# The number of consecutive runs with distinct model names that shows daily renaming.
RENAMED_RUN_COUNT = 3
# These settings do not affect the metric values, or are described with the inputs.
IGNORED_SETTINGS = (
    "date",
    "output",
    "report",
    "mlflow",
    "name",
    "gates",
    "store_lists",
    "store_items",
    "empty_days",
    "min_coverage",
    "predictions",
    "segments",
)


def explain_change(
    before: MetricSnapshot,
    after: MetricSnapshot,
    item_evidence: ItemEvidence | None = None,
    *,
    earlier_runs: Sequence[Run] = (),
    has_failed_gate: bool = False,
) -> MetricChange:
    """Explain the change from `before` to `after`.

    `earlier_runs` are the job's runs before `after`. With `has_failed_gate`, a change is explained however small it is.
    """
    value_before = before.estimate.value
    value_after = after.estimate.value
    change_size = abs(value_after - value_before)
    min_effect = MIN_FRACTION_OF_CHANGE * change_size
    if not has_failed_gate:
        min_effect = max(min_effect, MIN_FRACTION_OF_VALUE * abs(value_before))
    attributor = ChangeAttributor(before, after, min_effect, _is_renamed_daily(earlier_runs), item_evidence)
    causes = attributor.find_causes()
    margin_of_error = attributor.confidence_z_score * attributor.standard_error

    notes = list(_describe_differences(before, after))
    cause_details = [cause.detail for cause in causes]
    if math.isfinite(margin_of_error) and change_size <= margin_of_error:
        # Such a change has no cause. The parts that changed, and may have offset each other, become notes.
        notes = list(dict.fromkeys([*cause_details, *notes]))
        causes = []
    else:
        notes = [note for note in notes if note not in cause_details]
    return MetricChange(
        model=after.model,
        objective=after.objective,
        metric=after.metric_name,
        run=after.run.label,
        against=before.run.label,
        before=value_before,
        after=value_after,
        noise=margin_of_error if math.isfinite(margin_of_error) else None,
        causes=causes,
        notes=notes,
    )


def _is_renamed_daily(earlier_runs: Sequence[Run]) -> bool:
    """Return whether the job retrains and renames its model for every run."""
    model_names = {tuple(run.user_models) for run in earlier_runs[-RENAMED_RUN_COUNT:]}
    return len(model_names) == RENAMED_RUN_COUNT


def _describe_differences(before: MetricSnapshot, after: MetricSnapshot) -> Iterator[str]:
    if shortfall := find_truth_shortfall(before, after):
        yield shortfall.detail
    if before.model != after.model or before.run.metadata.arms != after.run.metadata.arms:
        yield f"Model: {after.model or 'unnamed'}, against {before.model or 'unnamed'}."
    yield from _describe_changed_settings(before.run.metadata, after.run.metadata)
    yield from _describe_changed_inputs(before.run.metadata, after.run.metadata)
    yield from _describe_changed_counters(before, after)
    for snapshot in (before, after):
        if not snapshot.has_rows:
            yield f"The rows of {snapshot.run.label} were pruned or not stored, so segments and items are not compared."
    if after.has_rows and not after.is_decomposable:
        yield f"{after.metric.name} is not a sum over users, so it cannot be decomposed."


def _describe_changed_settings(before: RunMetadata, after: RunMetadata) -> Iterator[str]:
    for name in sorted(before.settings.keys() & after.settings.keys()):
        value_before = _remove_empty_keys(before.settings[name])
        value_after = _remove_empty_keys(after.settings[name])
        if value_before != value_after and name not in (*IGNORED_SETTINGS, *after.inputs):
            yield f"Setting {name}: {_format_setting(value_after)}, against {_format_setting(value_before)}."


def _remove_empty_keys(setting: Any) -> Any:
    """Return `setting` without its empty keys, which a later release may have added."""
    if not isinstance(setting, dict):
        return setting
    return {key: _remove_empty_keys(value) for key, value in setting.items() if value}


def _format_setting(value: Any) -> str:
    return json.dumps(value)[:MAX_SETTING_LENGTH]


def _describe_changed_inputs(before: RunMetadata, after: RunMetadata) -> Iterator[str]:
    for name in dict.fromkeys([*after.inputs, *before.inputs]):
        source_before = _describe_input(before, name)
        source_after = _describe_input(after, name)
        if source_before != source_after:
            yield f"Input {name}: {source_after}, against {source_before}."


def _describe_input(metadata: RunMetadata, name: str) -> str:
    """Describe an input by its settings and column mapping, which unlike its resolved path have no date in them."""
    if name not in metadata.inputs:
        return "none"
    kind, _, model = name.partition(" ")
    source = metadata.settings.get(kind) or {}
    if kind == "predictions":
        source = source.get(model, {})
    location_values = [source.get(key) for key in ("path", "table", "where")] if isinstance(source, dict) else []
    location = " ".join(value for value in location_values if isinstance(value, str))
    input_metadata = metadata.inputs[name]
    column_mapping = ", ".join(
        f"{role}={'+'.join(columns)}"
        for role, columns in sorted(input_metadata.columns.items())
        if role not in ("title", "position")
    )
    return f"{location or input_metadata.format} ({column_mapping})"


def _describe_changed_counters(before: MetricSnapshot, after: MetricSnapshot) -> Iterator[str]:
    """Describe the two volume counters, and each other counter that changed much."""
    shared_names = after.counts.keys() & before.counts.keys()
    for name in sorted(shared_names - {QualityCounter.SHARE_WITHOUT_PREDICTIONS, *DENOMINATOR_COUNTERS}):
        count_before = before.counts[name] or 0
        count_after = after.counts[name] or 0
        threshold = max(
            MIN_COUNT_CHANGE_FRACTION * count_before, MIN_COUNT_Z_SCORE * math.sqrt(count_before + count_after)
        )
        if name in (QualityCounter.USERS, QualityCounter.TRUTH_ITEMS) or abs(count_after - count_before) > threshold:
            counts_pairs = name.startswith("users") and len(after.run.metadata.objectives) > 1
            label = f"{name} (once per objective)" if counts_pairs else name
            yield f"Count {label}: {count_after:,.0f}, against {count_before:,.0f}."
