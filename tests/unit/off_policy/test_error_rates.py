"""Seeded simulations of the estimators and of the statistical checks on a log."""

import numpy as np
import pandas as pd
import pytest

from receval.off_policy.assumptions import (
    find_missing_positions,
    find_position_only_propensities,
    find_score_leak,
    has_only_rewarded_rows,
)
from tests.support.impression_logs import APPEAL, BEST_REWARD, BIAS, BY_APPEAL, UNIFORM_REWARD, simulate_impressions
from tests.support.numpy_off_policy import run_kernel


@pytest.mark.parametrize("estimator", ["position", "ips", "snips"])
def test_estimators_are_unbiased_and_their_intervals_cover(estimator):
    """Each of 500 segments is an independent log."""
    log = simulate_impressions(len(estimator), 500 * 300, shuffled_fraction=0.6)
    log["trial"] = log["user"] % 500
    if estimator == "position":
        result = run_kernel(log, BY_APPEAL, position_bias=BIAS, segments=["trial"])
    else:
        result = run_kernel(log, BY_APPEAL | {"uniform": {"probability": "uniform"}}, estimator, segments=["trial"])
    rows = pd.DataFrame([row.to_dict() for row in result.summarize().segments if row.model != "logged"])
    true_rewards = rows["model"].map({"new": BEST_REWARD, "uniform": UNIFORM_REWARD})
    errors = (rows["value"] - true_rewards).groupby(rows["model"])
    assert (errors.size() == 500).all()
    assert (errors.mean().abs() < 3 * errors.sem()).all()
    assert 0.93 <= true_rewards.between(rows["low"], rows["high"]).mean() <= 0.97


@pytest.mark.parametrize("estimator", ["ips", "snips"])
@pytest.mark.parametrize(
    ("click_rates", "min_rate", "max_rate"), [([0.2, 0.2, 0.2], 0.015, 0.075), ([0.1, 0.2, 0.4], 0.7, 1)]
)
def test_comparison_holds_its_error_rate_with_one_row_per_request(estimator, click_rates, min_rate, max_rate):
    random = np.random.default_rng(0)
    propensities = np.array([0.6, 0.3, 0.1])
    draws = [(random.choice(3, 600, p=propensities), random.random(600)) for _ in range(300)]
    items, click_draws = np.hstack(draws)
    items = items.astype(int)
    log = {
        "trial": np.arange(300).repeat(600),
        "item": items,
        "click": click_draws < np.array(click_rates)[items],
        "propensity": propensities[items],
        "p": np.array([0.2, 0.3, 0.5])[items],
    }
    rows = run_kernel(log, {"new": {"probability": "p"}}, estimator, segments=["trial"]).summarize().segment_comparisons
    is_significant = [row.p_value < 0.05 for row in rows]
    assert is_significant == [row.low > 0 or row.high < 0 for row in rows]
    assert min_rate <= np.mean(is_significant) <= max_rate


def draw_pages(random, request_count=1000):
    """Draw requests of four items in random order, with a random score. Each column is a matrix of request by row."""
    items = random.permuted(np.tile(np.arange(4), (request_count, 1)), axis=1)
    return {
        "request": np.arange(request_count).repeat(4).reshape(items.shape),
        "item": items,
        "position": np.tile(np.arange(1.0, 5), (request_count, 1)),
        "click": (random.random(items.shape) < APPEAL[items] * BIAS).astype(float),
        "score": random.random(items.shape),
    }


def run_on_pages(pages, is_logged=None):
    """Run the kernel on the rows of `pages` that `is_logged` marks, with a policy that orders them by their score."""
    log = {name: values.ravel() if is_logged is None else values[is_logged] for name, values in pages.items()}
    policies = {"new": {"score": "score"}}
    if "propensity" in pages:
        return run_kernel(log, policies, "ips")
    return run_kernel(log, policies, position_bias=BIAS)


MISSING_SCORE_PROBABILITIES = {
    "at random": (lambda pages: 0.3, 0),
    "at deep positions": (lambda pages: 0.8 * (pages["position"] > 2), 0),
    "in requests without a click": (lambda pages: ~pages["click"].any(axis=1, keepdims=True), 0),
    "in 60% of unclicked rows": (lambda pages: 0.6 * (pages["click"] == 0), 100),
    "in 10% of unclicked rows": (lambda pages: 0.1 * (pages["click"] == 0), 100),
    "in half of the clicked rows": (lambda pages: 0.5 * pages["click"], 100),
}


@pytest.mark.parametrize("pattern", MISSING_SCORE_PROBABILITIES)
def test_find_score_leak_detects_only_missingness_that_depends_on_the_reward(pattern):
    get_probability, expected_count = MISSING_SCORE_PROBABILITIES[pattern]
    random = np.random.default_rng(1)
    detected_count = 0
    for _ in range(100):
        pages = draw_pages(random)
        pages["score"][random.random(pages["item"].shape) < get_probability(pages)] = np.nan
        detected_count += find_score_leak(run_on_pages(pages).totals, 0, 0) is not None
    assert detected_count == expected_count


@pytest.mark.parametrize("missing_fraction", [0.01, 0.03])
def test_find_score_leak_leaves_no_leak_that_passes_an_equal_policy(missing_fraction):
    random = np.random.default_rng(2)
    passed_count = 0
    for _ in range(300):
        pages = draw_pages(random, 500)
        pages["score"][random.random(pages["item"].shape) < missing_fraction * (pages["click"] == 0)] = np.nan
        result = run_on_pages(pages)
        passed_count += not find_score_leak(result.totals, 0, 0) and result.summarize().comparisons[0].low >= 0
    assert passed_count / 300 <= 0.04


LOGGED_ROW_PROBABILITIES = {
    "all rows": (lambda pages: 1, False),
    "a fixed advertisement": (lambda pages: pages["position"] != 2, False),
    "two fixed advertisements on top": (lambda pages: pages["position"] > 2, False),
    "advertisements in a quarter of the positions": (lambda pages: 0.75, False),
    "pages of two": (lambda pages: (pages["position"] > 2) == (pages["item"][:, :1] > 1), False),
    "scrolled to a random depth": (lambda pages: pages["position"] <= pages["item"][:, :1] + 1, False),
    "clicked rows": (lambda pages: pages["click"], True),
    "clicked rows of two positions": (lambda pages: pages["click"] * (pages["position"] <= 2), True),
    "clicked rows and a tenth of the others": (lambda pages: pages["click"] + 0.1, True),
}


@pytest.mark.parametrize("pattern", LOGGED_ROW_PROBABILITIES)
def test_find_missing_positions_detects_only_logs_that_lack_most_rows(pattern):
    get_probability, is_sparse = LOGGED_ROW_PROBABILITIES[pattern]
    random = np.random.default_rng(3)
    for _ in range(20):
        pages = draw_pages(random)
        is_logged = random.random(pages["item"].shape) < get_probability(pages)
        assert bool(find_missing_positions(run_on_pages(pages, is_logged).totals)) == is_sparse


def test_has_only_rewarded_rows_distinguishes_revenue_of_clicks_from_watch_time_of_whole_pages():
    random = np.random.default_rng(4)
    pages = draw_pages(random)
    is_clicked = pages["click"] > 0
    assert not has_only_rewarded_rows(run_on_pages(pages).totals)
    pages["click"] = random.lognormal(size=is_clicked.shape)
    assert not has_only_rewarded_rows(run_on_pages(pages).totals)
    assert has_only_rewarded_rows(run_on_pages(pages, is_clicked).totals)


def test_find_position_only_propensities_ignores_uniform_and_item_specific_ones():
    pages = draw_pages(np.random.default_rng(5))

    def find_propensities(values):
        propensities = np.broadcast_to(values, pages["item"].shape)
        return find_position_only_propensities(run_on_pages(pages | {"propensity": propensities}).totals)

    assert find_propensities(BIAS) == dict(enumerate(BIAS, 1))
    assert find_propensities(1 / 34) == {}
    assert find_propensities(BIAS * np.where(pages["item"] == 0, 0.99, 1)) == {}
