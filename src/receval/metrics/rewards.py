"""The metric of off-policy evaluation, expected reward per request, with one definition per estimator."""

from __future__ import annotations

from receval.metrics.definitions import NON_NEGATIVE, Metric, MetricAtK, MetricFamily, RatioAggregation

_MEAN_PER_REQUEST = RatioAggregation(terms=("earned", "requests"))
_SELF_NORMALIZED = RatioAggregation(
    terms=("earned", "weight", "rows", "requests"),
    to_ratio=lambda earned, weight, rows, requests: (earned * rows, weight * requests),
    is_additive=False,
    # Normalizing by one unit's own weights would cancel them, and every unit would tie with the logging policy.
    to_unit_ratio=lambda earned, weight, rows, requests: (earned, requests),
)


def _define_reward_metric(estimator: str, doc: str, aggregation: RatioAggregation) -> MetricAtK:
    """Define the metric `reward` for `estimator`, whose name is stored as the metric's family."""
    metric = Metric(
        name="reward",
        # Never called: the off-policy kernel computes the terms.
        function=len,
        doc=doc,
        cutoff="none",
        family=MetricFamily(estimator),
        value_range=NON_NEGATIVE,
        aggregation=aggregation,
        settings=(),
    )
    return MetricAtK(metric, None)


REWARD_METRICS = {
    "position": _define_reward_metric(
        "position",
        "Position-based estimate: Σ w·r / requests, where r is a logged reward, and w is the position bias at the "
        "item's new position divided by the bias at its logged position.",
        _MEAN_PER_REQUEST,
    ),
    "ips": _define_reward_metric(
        "ips",
        "Inverse propensity scoring: Σ w·r / requests, where r is a logged reward, and w is the row's probability "
        "under the evaluated policy divided by its logged propensity.",
        _MEAN_PER_REQUEST,
    ),
    "snips": _define_reward_metric(
        "snips",
        "Self-normalized inverse propensity scoring: (Σ w·r / Σ w) × rows / requests, where r is a logged reward, and "
        "w is the row's probability under the evaluated policy divided by its logged propensity.",
        _SELF_NORMALIZED,
    ),
}
