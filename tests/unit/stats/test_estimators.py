import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from receval.config.job import Statistics
from receval.stats.spec import AggregationSpec
from tests.support.helpers import approx
from tests.support.numpy_sums import summarize_frames
from tests.support.run_builder import Job, make_run, simulate_rmse
from tests.support.simulated_users import (
    BOUNDED_METRIC,
    OBJECTIVE_WEIGHTS,
    compare_values,
    compute_score_error,
    get_metric,
    simulate_objectives,
    to_frame,
)

RECALL = get_metric("recall@20")
CAPPED_RECALL = get_metric("capped_recall@20")
SCORE_SPEC = AggregationSpec([CAPPED_RECALL, RECALL], ["a", "b"], "a", CAPPED_RECALL, OBJECTIVE_WEIGHTS)


def test_estimate_of_the_score_allows_for_correlated_objectives():
    rows = simulate_objectives(2, 300)["a"]
    # Some users have one objective, and some have one without a weight.
    rows = pd.concat([rows, rows[rows["user"] % 7 == 0].drop_duplicates("user").assign(objective="views")])
    rows = rows.assign(segment_0=rows["user"] % 2).reset_index(drop=True)
    tables = summarize_frames(replace(SCORE_SPEC, models=["a"], segments=["parity"]), {"a": rows})

    scores = [row for row in (*tables.summary, *tables.segments) if row.metric == "score"]
    samples = [rows, *(segment_rows for _, segment_rows in rows.groupby("segment_0"))]
    for score, sample in zip(scores, samples, strict=True):
        assert (score.users, score.standard_error) == approx(compute_score_error(sample, OBJECTIVE_WEIGHTS))


def test_estimate_sums_the_rows_of_a_sampling_unit_before_any_variance():
    values = np.random.default_rng(0).random(200)
    rows = {"bounded": np.repeat(values, 5), "household": np.repeat(np.arange(200), 5)}
    (row,) = summarize_frames(AggregationSpec([BOUNDED_METRIC], [None], unit="household"), {None: rows}).summary
    assert (row.users, row.standard_error) == approx((200, stats.sem(values)))


def test_estimate_applies_user_weights_and_reports_the_value_among_served_users():
    rows = {"bounded": [1.0, 0.0, 0.0], "weight": [3, 1, 4], "list_length": [5, 5, 0]}
    (row,) = summarize_frames(AggregationSpec([BOUNDED_METRIC], [None], has_user_weights=True), {None: rows}).summary
    assert (row.value, row.value_among_served, row.users) == approx((3 / 8, 3 / 4, 3))


def test_estimate_covers_a_rare_hit_rate():
    """Segment n has n hits among 100 users."""
    hit_counts = np.arange(16)
    users = np.arange(100 * len(hit_counts))
    rows = {"bounded": 1.0 * (users % 100 < users // 100), "segment_0": users // 100}
    spec = AggregationSpec([BOUNDED_METRIC], [None], segments=["hits"])
    estimates = to_frame(summarize_frames(spec, {None: rows}).segments)
    for probability in (0.01, 0.03, 0.05):
        is_covered = (estimates["low"] <= probability) & (probability <= estimates["high"])
        assert stats.binom.pmf(hit_counts, 100, probability) @ is_covered >= 0.95


def test_resampling_agrees_with_the_analytic_formulas():
    frames = simulate_objectives(1, 600)
    statistics = Statistics(intervals="bootstrap", test="randomisation", resamples=2000)
    analytic = summarize_frames(SCORE_SPEC, frames)
    resampled = summarize_frames(replace(SCORE_SPEC, statistics=statistics), frames)

    for actual, expected in ((resampled.summary, analytic.summary), (resampled.comparisons, analytic.comparisons)):
        assert np.allclose(to_frame(actual)["standard_error"], to_frame(expected)["standard_error"], rtol=0.07)
    assert np.allclose(to_frame(resampled.comparisons)["p_value"], to_frame(analytic.comparisons)["p_value"], atol=0.04)
    assert not to_frame(resampled.summary)["low"].equals(to_frame(analytic.summary)["low"])


def test_compare_finds_no_difference_between_identical_models():
    rows = simulate_objectives(1, 60)["a"]
    comparisons = summarize_frames(SCORE_SPEC, {"a": rows, "b": rows}).comparisons
    assert {(row.difference, row.p_value, row.won, row.lost) for row in comparisons} == {(0, 1, 0, 0)}
    # That many tied users leave room for this fraction of users who would not tie.
    row = comparisons[-1]
    unobserved_fraction = 1 - 0.025 ** (1 / row.users)
    assert (row.low, row.high) == approx((-unobserved_fraction, unobserved_fraction))


def test_compare_concludes_nothing_from_a_single_user():
    row = compare_values(BOUNDED_METRIC, [1], [0])
    assert (row.difference, row.low, row.high, row.p_value) == (1, -1, 1, 1)


def test_compare_allows_for_misses_in_an_arm_that_has_none():
    baseline = np.concatenate([np.arange(200) >= 2, np.full(40, np.nan)])
    candidate = np.concatenate([np.full(200, np.nan), np.ones(40)])
    assert compare_values(BOUNDED_METRIC, candidate, baseline).low < 0.025 ** (1 / 40) - 0.99


def test_compare_does_not_test_errors_on_different_pairs():
    random = np.random.default_rng(0)
    models = {"old": simulate_rmse(random, 100, 1), "new": simulate_rmse(random, 100, 1, missing_fraction=0.3)}
    (row,) = make_run(models, "rmse").tables.comparisons
    assert row.difference < 0
    assert all(map(math.isnan, (row.low, row.high, row.p_value)))


@pytest.mark.parametrize("intervals", ["analytic", "bootstrap"])
@pytest.mark.parametrize(("user_count", "status", "p_value"), [(2, "failed", 0.5), (200, "passed", 2.0**-199)])
def test_estimator_takes_no_certainty_from_zero_variance(intervals, user_count, status, p_value):
    metrics = [get_metric("recall@1"), get_metric("tp@1")]
    frames = {
        model: {metric.column: np.full(user_count, value) for metric in metrics}
        for model, value in (("a", 0.0), ("b", 1.0))
    }
    tables = summarize_frames(
        AggregationSpec(metrics, ["a", "b"], "a", statistics=Statistics(intervals=intervals)), frames
    )
    assert all(row.low != row.high for row in tables.summary)
    assert tables.comparisons[0].p_value == pytest.approx(p_value, rel=1e-9, abs=0)

    run = replace(make_run(frames, ["recall@1", "tp@1"]), tables=tables)
    results = Job("gain(recall@1)>=0.9", "gain(tp@1)>=0.9").store_run(run, 0).metadata.gates
    assert [result.status for result in results] == [status, status]
