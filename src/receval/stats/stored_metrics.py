"""Restore the metrics of a stored run."""

from __future__ import annotations

from receval.metrics.definitions import CUSTOM, UNBOUNDED, Metric, MetricAtK
from receval.metrics.registry import get_builtin_metrics, parse_metric
from receval.metrics.rewards import REWARD_METRICS
from receval.schema.metadata import MetricMetadata


def restore_metric(metadata: MetricMetadata) -> MetricAtK:
    """Return the metric that `metadata` describes, so that its stored per-user values can be aggregated."""
    if metadata.family in REWARD_METRICS:
        return REWARD_METRICS[metadata.family]
    if metadata.family != CUSTOM.name:
        return parse_metric(metadata.name, get_builtin_metrics())
    name, _, _ = metadata.name.partition("@")
    # A custom metric's function is not stored. Averaging its column never calls it, so `len` is a placeholder.
    custom_metric = Metric(
        name, function=len, doc="", cutoff="optional", family=CUSTOM, better=metadata.better, value_range=UNBOUNDED
    )
    return parse_metric(metadata.name, {name: custom_metric})
