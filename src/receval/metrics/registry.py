"""Discover the built-in metrics, and look a metric up by name."""

from __future__ import annotations

import difflib
import importlib
import pkgutil
import re
from collections.abc import Mapping
from functools import cache

from receval import limits
from receval.metrics.definitions import DECLARED_METRICS, Metric, MetricAtK

METRIC_NAME_PATTERN = re.compile(r"\s*(?P<name>[a-z]\w*)\s*(?:@\s*(?P<k>-?\d+))?\s*", re.ASCII)


@cache
def get_builtin_metrics() -> dict[str, Metric]:
    """Return the built-in metrics by name: the ranking family first, then the other families alphabetically."""
    package = importlib.import_module(str(__package__))
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    metrics = sorted(
        DECLARED_METRICS.values(), key=lambda metric: (not metric.family.uses_only_hits, metric.family.name)
    )
    return {metric.name: metric for metric in metrics}


def parse_metric(text: str, available: Mapping[str, Metric]) -> MetricAtK:
    """Parse a case-insensitive name such as `nDCG@10`.

    Raises:
        ValueError: If the metric is not in `available`, or if its cutoff is missing, unsupported or out of range.
    """
    match = METRIC_NAME_PATTERN.fullmatch(text.lower())
    if match is None or match["name"] not in available:
        suggestions = difflib.get_close_matches(text.lower().split("@")[0].strip(), available, n=1)
        hint = f"Did you mean {suggestions[0]}? " if suggestions else ""
        raise ValueError(f'there is no metric "{text}". {hint}`receval metrics` lists them all')

    metric = available[match["name"]]
    k = int(match["k"]) if match["k"] else None
    if k is not None and not 1 <= k <= limits.MAX_LIST_LENGTH:
        raise ValueError(f'"{text}": k must be at least 1, and at most {limits.MAX_LIST_LENGTH:,}')
    if k is None and metric.cutoff == "required":
        raise ValueError(f'"{text}" needs a cutoff, as in {metric.name}@10')
    if k is not None and metric.cutoff == "none":
        raise ValueError(f'"{text}" takes no cutoff. Write {metric.name}')
    return MetricAtK(metric, k)
