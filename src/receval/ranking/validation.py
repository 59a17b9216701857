"""Validate a ranking run's settings without Spark, and build its plan. One error reports all problems."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from receval import limits
from receval.config.gate_validation import GateableMetric, GateScope, parse_gates, validate_gates
from receval.config.ranking import BUILT_IN_ITEM_SEGMENTS, DEFAULT_K, CustomMetric, RankingSettings
from receval.config.validation import ConfigProblems, drop_unset, parse_valid_settings, skip_empty_day, validate_dates
from receval.metrics.custom import build_custom_metric
from receval.metrics.definitions import CUSTOM, Metric, MetricAtK
from receval.metrics.registry import get_builtin_metrics, parse_metric
from receval.ranking.plan import RankingPlan, supports_funnel
from receval.schema.columns import PER_USER_COLUMNS, get_segment_column
from receval.schema.quality_counters import GATEABLE_COUNTERS
from receval.schema.rows import SCORE

DEFAULT_METRICS = ("precision", "recall", "capped_recall", "map", "ndcg", "mrr", "hit_rate")


def make_plan(values: dict[str, Any]) -> RankingPlan:
    """Return the plan for the settings `values`, in which None stands for a default.

    Raises:
        ConfigError: If any setting is invalid. It lists all problems.
        EmptyDay: If the run's date is one of `empty_days`.
    """
    problems = ConfigProblems()
    values = drop_unset(values)
    settings = parse_valid_settings(values, problems, RankingSettings)
    plan = _build_plan(settings, problems)

    # These include the invalid settings, so that one that is invalid is not also reported as missing.
    specified_keys = set(values)
    # A split of the events provides the history.
    available_keys = specified_keys | {"history"} if "events" in specified_keys else specified_keys
    problems.extend(_find_source_problems(settings, specified_keys))
    problems.extend(_find_missing_inputs(plan, available_keys))
    problems.extend(_find_model_and_weight_problems(settings))
    validate_dates(settings, available_keys, problems)
    problems.extend(_find_column_conflicts(plan))
    validate_gates(plan.gates, _build_gate_scope(plan), settings, specified_keys, problems)
    problems.raise_if_any()
    skip_empty_day(settings)
    return plan


def _build_plan(settings: RankingSettings, problems: ConfigProblems) -> RankingPlan:
    available_metrics = dict(get_builtin_metrics())
    requested_metrics = _parse_requested_metrics(settings, available_metrics, problems)
    score_metric = _parse_score_metric(settings, available_metrics, problems)
    if settings.primary_metric not in (None, SCORE, *(metric.name for metric in requested_metrics)):
        problems.append(f"primary_metric: {settings.primary_metric} is not computed. Add it to `metrics`.")
    plan = RankingPlan(settings, tuple(requested_metrics), score_metric, parse_gates(settings.gates, problems))
    stores_rows = any(output.jdbc is None for output in settings.output)
    reads_items = bool(settings.item_segments or settings.catalog)
    return replace(plan, counts_items=reads_items or (stores_rows and plan.stores_items))


def _parse_requested_metrics(
    settings: RankingSettings, available_metrics: dict[str, Metric], problems: ConfigProblems
) -> list[MetricAtK]:
    """Parse `settings.metrics`, after adding the custom metrics to `available_metrics`."""
    entries = settings.metrics or [f"{name}@{DEFAULT_K}" for name in DEFAULT_METRICS]
    functions = {
        getattr(entry, "__name__", "<function>"): CustomMetric(function=entry) for entry in entries if callable(entry)
    }
    definitions = {name.lower(): definition for name, definition in (functions | settings.custom_metrics).items()}
    for name, definition in definitions.items():
        with problems.collect_errors("custom_metrics"):
            if name in available_metrics or name in (SCORE, *PER_USER_COLUMNS):
                raise ValueError(f'the name "{name}" is taken. Choose another')
            available_metrics[name] = build_custom_metric(name, definition)
    # These have been reported already, and are not reported again as unknown.
    invalid_names = set(definitions) - set(available_metrics)

    # A custom metric that no setting names is computed at the default cutoff.
    names = [str(entry) for entry in entries if not callable(entry)]
    base_names = {name.lower().partition("@")[0].strip() for name in (*names, settings.score_metric)}
    names += [f"{name}@{DEFAULT_K}" for name in definitions if name not in base_names]
    metrics = []
    for name in names:
        if name.partition("@")[0] not in invalid_names:
            with problems.collect_errors("metrics"):
                metrics.append(parse_metric(name, available_metrics))
    cutoffs = {metric.k for metric in metrics if metric.k}
    if len(cutoffs) > limits.MAX_CUTOFFS or len(metrics) > limits.MAX_METRICS:
        problems.append(
            f"metrics: a run supports up to {limits.MAX_METRICS} metrics, at up to {limits.MAX_CUTOFFS} cutoffs."
        )
    return metrics


def _parse_score_metric(
    settings: RankingSettings, available_metrics: dict[str, Metric], problems: ConfigProblems
) -> MetricAtK:
    """Parse `settings.score_metric`. An unknown one is replaced by the default, so that later checks can run."""
    metric = parse_metric(RankingSettings.model_fields["score_metric"].default, available_metrics)
    with problems.collect_errors("score_metric"):
        metric = parse_metric(settings.score_metric, available_metrics)
        if metric.metric.is_item_level:
            raise ValueError(f"{metric.name} has no value per user, so it cannot be used for a score")
        if settings.candidates and not supports_funnel(metric, settings):
            raise ValueError(f"`candidates` cannot explain {metric.name}. Use a hit-based metric, such as recall@20")
    return metric


def _find_source_problems(settings: RankingSettings, specified_keys: set[str]) -> Iterator[str]:
    """Yield the problems with where the predictions, the ground truth and the history come from."""
    has_invalid_predictions = "predictions" in specified_keys and "predictions" not in settings.model_fields_set
    if not (settings.predictions or has_invalid_predictions or "baselines" in specified_keys):
        yield "predictions: this setting is required, unless there are `baselines`."
    if specified_keys.isdisjoint(("truth", "events")):
        yield "truth: this setting is required, unless there are `events` to split."
    for key in ("truth", "history"):
        if "events" in specified_keys and key in specified_keys:
            yield f"{key}: a split of `events` already provides this input. Remove the setting."
    if ("events" in specified_keys) != ("split" in specified_keys):
        yield 'split: `events` and `split` must be set together, as in split = { last = "7d" } (--last 7d).'
    if settings.baselines and specified_keys.isdisjoint(("history", "events")):
        yield "baselines: they are built from `history`, or from a split of `events`."
    if duplicate_names := set(settings.baselines) & set(settings.predictions):
        yield f'predictions: "{min(duplicate_names)}" is the name of one of the `baselines`. Choose another.'


def _find_missing_inputs(plan: RankingPlan, available_keys: set[str]) -> Iterator[str]:
    """Yield a problem for each input that a metric or another setting requires, and that is not available."""
    settings = plan.settings
    for metric in plan.metrics:
        for requirement in metric.metric.requirements:
            if requirement.settings and available_keys.isdisjoint(requirement.settings):
                yield f"metrics: {metric.name} needs {requirement.description}."
    if settings.exclude_seen and "history" not in available_keys:
        yield "exclude_seen: it needs `history`."
    if settings.segments and not settings.segments.by:
        yield 'segments: name at least one column, as in segments={"table": users, "by": ["country"]}.'
    for name in settings.item_segments:
        source = "history" if name in BUILT_IN_ITEM_SEGMENTS else "catalog"
        if source not in available_keys:
            yield f'item_segments: "{name}" needs `{source}`.'


def _find_model_and_weight_problems(settings: RankingSettings) -> Iterator[str]:
    if len(settings.predictions) > limits.MAX_MODELS:
        yield f"predictions: a run supports up to {limits.MAX_MODELS} models."
    # A single source may have a model column, whose names are known only once it is read.
    if len(settings.predictions) > 1 and settings.baseline not in (None, *settings.predictions, *settings.baselines):
        yield f'baseline: "{settings.baseline}" is not one of {", ".join(settings.predictions)}.'
    if settings.weights is not None and not 0 < len(settings.weights) <= limits.MAX_OBJECTIVES:
        yield f"weights: give from 1 to {limits.MAX_OBJECTIVES} objectives."
    if settings.weights and settings.objectives:
        for name in sorted(set(settings.weights) - set(settings.objectives.values())):
            yield f'weights: `objectives` does not select "{name}".'


def _find_column_conflicts(plan: RankingPlan) -> Iterator[str]:
    """Yield a problem for each per-user column that two metrics, or a metric and a segment, would both write."""
    owner_by_column = {get_segment_column(index): "a segment" for index in range(len(plan.settings.segment_names))}
    for metric in plan.metrics:
        for column in (metric.column, *metric.term_columns):
            owner = owner_by_column.setdefault(column, metric.name)
            if owner != metric.name:
                yield f"metrics: {metric.name} and {owner} would share the column {column}. Rename the custom one."


def _build_gate_scope(plan: RankingPlan) -> GateScope:
    return GateScope(
        metrics={metric.name: _to_gateable_metric(metric.metric) for metric in plan.metrics},
        score_metric=_to_gateable_metric(plan.score_metric.metric),
        counters=GATEABLE_COUNTERS,
        unknown_metric_hint="Add it to `metrics`",
        objectives=list((plan.settings.objectives or {}).values()),
        item_segments=plan.settings.item_segments,
    )


def _to_gateable_metric(metric: Metric) -> GateableMetric:
    return GateableMetric(metric.value_range, metric.better, metric.is_item_level, is_custom=metric.family is CUSTOM)
