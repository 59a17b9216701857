"""Simulated per-user rows and model comparisons, for the tests of the estimators."""

import numpy as np
import pandas as pd

from receval.metrics.definitions import NON_NEGATIVE, Metric, MetricAtK, MetricFamily
from receval.metrics.registry import get_builtin_metrics, parse_metric
from tests.support.numpy_sums import compare_units

BOUNDED_METRIC = MetricAtK(Metric("bounded", len, "", "none", MetricFamily("ranking")), None)
UNBOUNDED_METRIC = MetricAtK(
    Metric("unbounded", len, "", "none", MetricFamily("ranking"), value_range=NON_NEGATIVE), None
)
INFERENCE_METHODS = {
    "analytic": {},
    "bootstrap": {"intervals": "bootstrap", "resamples": 200},
    "randomization": {"test": "randomisation", "resamples": 199},
    "both": {"intervals": "bootstrap", "test": "randomisation", "resamples": 200},
}
OBJECTIVE_WEIGHTS = {"clicks": 0.1, "carts": 0.3, "orders": 0.6}
MAX_TRUTH_SIZE = 4


def get_metric(name):
    return parse_metric(name, get_builtin_metrics())


def compare_values(metric, candidate, baseline, random=None, **statistics):
    """Return the comparison of two vectors with a value of `metric` per sampling unit."""
    candidate_rows = {metric.column: np.asarray(candidate, dtype=float)}
    baseline_rows = {metric.column: np.asarray(baseline, dtype=float)}
    return compare_units(metric, candidate_rows, baseline_rows, random, **statistics)


def simulate_objectives(seed, user_count):
    """Return rows of recall@20 and capped_recall@20 for the equal models "a" and "b".

    A user's hit probability is the same in every objective and model, and falls with the size of their ground truth.
    Some users lack some objectives. As a model has one list per user, its hits are the same in all of them.
    """
    random = np.random.default_rng(seed)
    truth_sizes = random.integers(1, MAX_TRUTH_SIZE + 1, user_count)
    hit_probabilities = random.beta(1, 1, user_count) / np.sqrt(truth_sizes)
    keys = pd.concat(
        pd.DataFrame({"user": np.flatnonzero(random.random(user_count) < fraction), "objective": objective})
        for objective, fraction in zip(OBJECTIVE_WEIGHTS, (1, 0.8, 0.7), strict=True)
    ).reset_index(drop=True)
    users = keys["user"].to_numpy()
    frames = {}
    for model in ("a", "b"):
        is_listed = random.random((user_count, MAX_TRUTH_SIZE)) < hit_probabilities[:, None]
        hit_counts = (is_listed & (np.arange(MAX_TRUTH_SIZE) < truth_sizes[:, None])).sum(axis=1)
        recall = hit_counts / truth_sizes
        frames[model] = keys.assign(
            recall_at_20=recall[users],
            capped_recall_at_20=recall[users],
            capped_recall_at_20_numerator=hit_counts[users],
            capped_recall_at_20_denominator=truth_sizes[users],
        )
    return frames


def compute_score_error(rows, weights):
    """Return the number of users and the standard error of a score of capped_recall@20, from each user's influence."""
    rows = rows[rows["objective"].isin(weights)]
    hit_counts = rows["capped_recall_at_20_numerator"]
    truth_sizes = rows["capped_recall_at_20_denominator"]
    total_hits = hit_counts.groupby(rows["objective"]).transform("sum")
    total_size = truth_sizes.groupby(rows["objective"]).transform("sum")
    influences = rows["objective"].map(weights) * (hit_counts - truth_sizes * total_hits / total_size) / total_size
    user_influences = influences.groupby(rows["user"]).sum()
    return len(user_influences), user_influences.std() * np.sqrt(len(user_influences))


def to_frame(rows):
    """Return a result table as a pandas DataFrame."""
    return pd.DataFrame([row.to_dict() for row in rows])
