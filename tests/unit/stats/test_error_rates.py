"""Seeded A/A simulations. Each segment is an independent experiment between two equal models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from receval.config.job import Statistics
from receval.stats.spec import AggregationSpec
from tests.support.numpy_sums import summarize_frames
from tests.support.simulated_users import (
    BOUNDED_METRIC,
    INFERENCE_METHODS,
    MAX_TRUTH_SIZE,
    OBJECTIVE_WEIGHTS,
    compare_values,
    get_metric,
    simulate_objectives,
    to_frame,
)

MRR = get_metric("mrr@3")
HIT_RATE = get_metric("hit_rate@3")
# The mean reciprocal rank of a hit that is equally likely at each of three ranks.
MEAN_RECIPROCAL_RANK = (1 + 1 / 2 + 1 / 3) / 3


def simulate_experiments(seed, sizes, hit_probabilities):
    """Return the rows of two models that each put a user's one relevant item at a random rank, or miss it."""
    random = np.random.default_rng(seed)
    experiments = np.repeat(np.arange(len(sizes)), sizes)
    user_count = len(experiments)
    frames = {}
    for model in ("a", "b"):
        is_hit = random.random(user_count) < hit_probabilities[experiments]
        ranks = random.integers(0, 3, user_count) + 1
        frames[model] = pd.DataFrame(
            {
                "user": np.arange(user_count),
                "segment_0": experiments,
                HIT_RATE.column: is_hit.astype(float),
                MRR.column: np.where(is_hit, 1 / ranks, 0),
            }
        )
    return frames


def test_estimator_has_nominal_coverage_and_false_positive_rate_with_150_users():
    experiment_count = 1000
    frames = simulate_objectives(0, experiment_count * 150)
    frames = {model: rows.assign(segment_0=rows["user"] % experiment_count) for model, rows in frames.items()}
    metrics = [get_metric("capped_recall@20"), get_metric("recall@20")]
    spec = AggregationSpec(metrics, ["a", "b"], "a", metrics[0], OBJECTIVE_WEIGHTS, segments=["experiment"])
    tables = summarize_frames(spec, frames)

    truth_sizes = np.arange(1, MAX_TRUTH_SIZE + 1)
    micro_average = np.sqrt(truth_sizes).sum() / 2 / truth_sizes.sum()
    macro_average = np.mean(0.5 / np.sqrt(truth_sizes))
    true_values = {"score": micro_average, "capped_recall@20": micro_average, "recall@20": macro_average}
    for metric, true_value in true_values.items():
        is_covered = [row.low <= true_value <= row.high for row in tables.segments if row.metric == metric]
        assert 0.93 <= np.mean(is_covered) <= 0.97, metric
        is_significant = [row.p_value < 0.05 for row in tables.segment_comparisons if row.metric == metric]
        assert 0.035 <= np.mean(is_significant) <= 0.065, metric


def test_estimator_keeps_its_error_rates_with_2_to_30_users():
    sizes = np.tile([2, 3, 4, 6, 9, 14, 20, 30], 250)
    hit_probabilities = np.repeat([0.5, 0.15], len(sizes) // 2)
    # Few users have orders, which have the largest weight.
    frames = {
        model: pd.concat([rows.assign(objective="clicks"), rows[rows["user"] % 3 == 0].assign(objective="orders")])
        for model, rows in simulate_experiments(0, sizes, hit_probabilities).items()
    }
    weights = {"clicks": 0.1, "orders": 0.9}
    spec = AggregationSpec([HIT_RATE, MRR], ["a", "b"], "a", MRR, weights, segments=["experiment"])
    tables = summarize_frames(spec, frames)

    def select_rows(table):
        return to_frame(row for row in table if row.objective != "orders" and not np.isnan(row.value))

    comparisons = select_rows(tables.segment_comparisons)
    conditions = [comparisons["metric"], sizes[comparisons["segment_value"].astype(int)]]
    excludes_zero = (comparisons["low"] >= 0) | (comparisons["high"] <= 0)
    assert (comparisons["p_value"] < 0.05).groupby(conditions).mean().max() <= 0.05
    assert excludes_zero.groupby(conditions).mean().max() <= 0.05
    assert comparisons["p_adjusted"].min() > 0.05

    estimates = select_rows(tables.segments)
    assert estimates["low"].min() >= 0
    assert estimates["high"].max() <= 1
    experiments = estimates["segment_value"].astype(int)
    true_values = hit_probabilities[experiments] * np.where(
        estimates["metric"] == HIT_RATE.name, 1, MEAN_RECIPROCAL_RANK
    )
    is_covered = (estimates["low"] <= true_values) & (true_values <= estimates["high"])
    assert is_covered.groupby([estimates["metric"], sizes[experiments]]).mean().min() >= 0.93


@pytest.mark.parametrize(("test", "min_rate"), [("t", 0), ("randomisation", 0.025)])
def test_compare_keeps_its_error_rates_with_arms_split_95_to_5(test, min_rate):
    sizes = np.tile([40, 200], 400)
    frames = simulate_experiments(1, sizes, np.full(len(sizes), 0.4))
    in_small_arm = frames["b"]["user"] % 20 == 0
    for model, in_arm in (("a", ~in_small_arm), ("b", in_small_arm)):
        frames[model] = frames[model].assign(evaluated=in_arm, mrr_at_3=frames[model][MRR.column].where(in_arm))
    statistics = Statistics(test=test, resamples=200)
    spec = AggregationSpec([MRR], ["a", "b"], "a", segments=["experiment"], statistics=statistics)

    comparisons = to_frame(summarize_frames(spec, frames).segment_comparisons)
    experiment_sizes = sizes[comparisons["segment_value"].astype(int)]
    false_positive_rates = (comparisons["p_value"] < 0.05).groupby(experiment_sizes).mean()
    assert false_positive_rates[200] >= min_rate
    assert false_positive_rates.max() <= 0.07
    assert (comparisons["low"] >= 0).groupby(experiment_sizes).mean().max() <= 0.025


@pytest.mark.parametrize(("method", "candidate_count"), [("analytic", 100), ("randomization", 10)])
def test_compare_passes_an_equal_model_in_at_most_one_tail_of_runs(method, candidate_count):
    """The values are skewed, and the arms have 200 units together."""
    random = np.random.default_rng(4)
    in_candidate_arm = np.arange(200) < candidate_count
    trial_count = 1000
    pass_count = 0
    for values in random.beta(0.3, 1.5, (trial_count, 200)):
        candidate = np.where(in_candidate_arm, values, np.nan)
        baseline = np.where(in_candidate_arm, np.nan, values)
        pass_count += compare_values(BOUNDED_METRIC, candidate, baseline, random, **INFERENCE_METHODS[method]).low >= 0
    assert stats.binomtest(pass_count, trial_count, 0.025, alternative="greater").pvalue > 0.01
