"""One run of each estimator on Spark. Each must agree with the NumPy route that the simulations use."""

import numpy as np
import pandas as pd
import pytest

import receval
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import BEST_REWARD, BIAS, BY_APPEAL, make_single_row_requests, simulate_impressions
from tests.support.numpy_off_policy import run_kernel


def to_expected_value(value):
    if pd.isna(value):
        return None
    return approx(value) if isinstance(value, float) else value


def assert_tables_match(result, kernel_result):
    expected_tables = kernel_result.finalize().to_dict()
    actual_tables = result.to_dict()
    for name in ("summary", "comparisons", "segments", "segment_comparisons", "diagnostics", "positions"):
        for actual, expected_row in zip(actual_tables[name] or [], expected_tables[name], strict=True):
            assert actual == {key: to_expected_value(value) for key, value in expected_row.to_dict().items()}


def test_position_estimator_finds_the_better_ranker():
    log = simulate_impressions(0, 2000)
    users = pd.DataFrame({"user": range(1000), "plan": "paid"})
    result = receval.evaluate_logged(log, BY_APPEAL, position_bias=BIAS, segments=users, gates=["gain(reward) > 0"])
    assert result.passed
    assert "new is significantly better than logged" in repr(result)
    assert result.summary["low"][1] < BEST_REWARD < result.summary["high"][1]
    assert result.positions["reward"].tolist() == approx(log.groupby("position")["click"].mean().tolist())
    log["plan"] = np.where(log["user"] < 1000, "paid", "(unknown)")
    assert_tables_match(result, run_kernel(log, BY_APPEAL, position_bias=BIAS, segments=["plan"]))


def test_ips_clusters_by_user_and_accepts_a_late_position_zero():
    log = simulate_impressions(1, 400, shuffled_fraction=1)
    log["position"] -= 1
    items = [3, 2, 1, 0]
    top_position_last = pd.concat([log[log["position"] > 0], log[log["position"] == 0]])
    by_user = {"new": {"lists": dict.fromkeys(range(400), items)}}
    result = receval.evaluate_logged(top_position_last, by_user, estimator="ips", clip=3)

    rewards = (3 * (log["item"] == 3 - log["position"]) * log["click"]).groupby(log["user"]).sum()
    request_counts = log.groupby("user")["request"].nunique()
    value = rewards.sum() / request_counts.sum()
    error = np.sqrt(((rewards - value * request_counts) ** 2).sum() * 400 / 399) / request_counts.sum()
    assert result.summary.loc[1, ["value", "standard_error"]].tolist() == approx([value, error])
    assert "weights average 0.7" in result.diagnostics["withheld"][0]
    assert result.record["estimator"]["first_position"] == 0
    by_request = {"new": {"lists": dict.fromkeys(log["request"], items)}}
    assert_tables_match(result, run_kernel(log, by_request, "ips", clip=3, first_position=0))


def test_snips_finds_a_gain_with_one_row_per_request():
    log = make_single_row_requests()
    policies = {"new": {"probability": "p"}}
    result = receval.evaluate_logged(log, policies, segments=["device"], gates=["gain(reward) >= 0"])
    row = result.comparisons.iloc[0]
    assert row["difference"] == approx(0.12)
    assert row["p_value"] < 1e-20
    assert (row["won"], row["tied"], row["lost"]) == (200, 4500, 300)
    assert result.passed
    assert_tables_match(result, run_kernel(log, policies, "snips", segments=["device"]))


@pytest.mark.compatibility
def test_evaluate_logged_computes_each_kind_of_policy():
    log = make_table(
        "user request item position click order_value new",
        *[(1, "a", 7, 0, 0, 0, 0.1), (1, "a", 8, 1, 1, 20, 0.9), (1, "a", 9, 3, 1, 0, 0.9)],
        *[(None, "b", 7, 0, 1, 5, None), (None, "b", 8, 1, 0, 0, 0.2)],
        *[(2, "c", 9, 0, 0, 0, 0.3), (2, "c", 7, 1, 0, 0, 0.4)],
    ).iloc[::-1]
    policies = {
        "score": {"score": "new"},
        "by request": {"lists": make_table("request items", ("a", [9, 5, 7, 8]), ("b", [7]), ("c", [7, 9]))},
        "by user": {"lists": make_table("user item rank", (1, 8, 1), (2, 7, 1))},
    }
    weights = {"click": 1, "order_value": 0.1}
    result = receval.evaluate_logged(log, policies, position_bias=[1, 0.5, 0.4, 0.25], weights=weights)
    clicks = {"logged": 3, "score": 1 / 0.5 + 0.5 / 0.25 + 0.5, "by request": 1 / 0.25 + 1, "by user": 1 / 0.5}
    revenue = {"logged": 25, "score": 20 / 0.5 + 5 * 0.5, "by request": 5, "by user": 20 / 0.5}
    assert result["click.reward"] == approx({name: count / 3 for name, count in clicks.items()})
    assert result.score == approx({name: (count + 0.1 * revenue[name]) / 3 for name, count in clicks.items()})
    assert result.diagnostics["support"].tolist() == approx([1, (1.25 + 1 + 1.5) / (1.75 + 1 + 1.5), 2 / 3.5])
    assert result.quality == {
        "requests_without_user": 1,
        "requests_without_list": 1,
        "tied_predictions": 1,
        "unordered_predictions": 1,
        "duplicate_predictions": 0,
        "repeated_predictions": 0,
        "null_predicted_items": 0,
        "empty_slots": 0,
        "lists_against_scores": 0,
    }
    logged_clicks = result.per_user.where("model = 'logged' and objective = 'click'")
    rows = logged_clicks.select("user", "request", "reward").orderBy("user").collect()
    assert rows == [(None, "b", 1), (1, None, 2), (2, None, 0)]
