"""Parse metric names such as "ndcg@10", without importing receval, which some environments lack."""

from typing import NamedTuple


class MetricName(NamedTuple):
    name: str
    family: str
    k: int


def parse_metric_name(name):
    family, cutoff = name.split("@")
    return MetricName(name, family, int(cutoff))


def parse_metric_names(names):
    return [parse_metric_name(name) for name in names]


def get_cutoffs(names):
    return sorted({metric.k for metric in parse_metric_names(names)})
