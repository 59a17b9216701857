"""The remedies that the errors name, and the valid logs that are nearest to rejected ones."""

import numpy as np
import pytest

import receval
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import BIAS, BY_APPEAL, simulate_fixed_order, simulate_impressions

GAIN_GATES = ["gain(reward) >= 0"]


def test_evaluate_logged_rejects_clicked_rows_until_the_others_are_added():
    log = simulate_impressions(1, 600).drop(columns="propensity")
    log["revenue"] = log["click"] * (1.0 + log["request"] % 7)
    clicked = log[log["click"] == 1]
    with_zeros = clicked.assign(revenue=clicked["revenue"].where(clicked["request"] % 2 == 0, 0))
    settings = {"policies": BY_APPEAL, "position_bias": BIAS, "rewards": "revenue", "gates": GAIN_GATES}
    for rows, message in (
        (clicked.drop(columns="click"), '"revenue" is above 0 in all'),
        (with_zeros, '"revenue" or "click" is above 0 in all'),
        (with_zeros.drop(columns="click"), r'positions above .* request "\d+" has only \[4\]'),
    ):
        with pytest.raises(receval.InputError, match=f"(?s){message}.*clicked rows only.*complete_log"):
            receval.evaluate_logged(rows, **settings)
    assert receval.evaluate_logged(log, **settings).passed


def test_evaluate_logged_accepts_rewards_in_every_row_of_a_log_declared_complete():
    log = make_table("item reward propensity p", *[(1, 2.0, 0.5, 0.25), (2, 4.0, 0.5, 0.75)] * 100)
    result = receval.evaluate_logged(log, {"new": {"probability": "p"}}, complete_log=True)
    assert result["reward"] == approx({"logged": 3, "new": 3.5})


def test_evaluate_logged_ignores_the_propensity_column_beside_a_position_bias():
    appeal = np.array([0.3, 0.4, 0.2, 0.35])
    log = simulate_fixed_order(appeal, BIAS, 3000)
    log["propensity"] = BIAS[log["item"]]
    result = receval.evaluate_logged(log, BY_APPEAL, position_bias=[1.0, 0.6, 0.45, 0.3], gates=GAIN_GATES)
    assert result.comparisons["lift"][0] == approx(np.sort(appeal)[::-1] @ BIAS / (appeal @ BIAS) - 1, 0.02)
    assert result.passed


def test_evaluate_logged_accepts_uniform_propensities_that_differ_by_position():
    """Position 1 draws from two items and position 2 from four, which looks like an examination probability."""
    rows = [
        (request, 10 * position + request % item_count, position, int(request % 5 == 0), 1 / item_count)
        for request in range(400)
        for position, item_count in ((1, 2), (2, 4))
    ]
    log = make_table("request item position click propensity", *rows)
    log["same"] = log["propensity"]
    policies = {"same": {"probability": "same"}}
    with pytest.raises(receval.InputError, match='set estimator = "snips"'):
        receval.evaluate_logged(log, policies)
    assert receval.evaluate_logged(log, policies, estimator="snips")["reward"] == approx({"logged": 0.4, "same": 0.4})


def test_evaluate_logged_accepts_a_shuffle_that_is_seeded_by_user():
    random = np.random.default_rng(3)
    items = random.permuted(np.tile(np.arange(4), (20, 1)), axis=1).repeat(200, axis=0).ravel()
    log = simulate_fixed_order([0.3] * 4, BIAS, 4000)
    log = log.assign(item=items, appeal=items, user=log["request"] // 200)
    result = receval.evaluate_logged(log, BY_APPEAL, randomised=True)
    assert result.positions["position_bias"].tolist() == approx(BIAS.tolist(), 0.08)


def test_evaluate_logged_accepts_a_dominant_user_id_as_null_or_if_declared_real():
    log = simulate_impressions(4, 500)
    is_known = log["user"] < 100
    settings = {"policies": BY_APPEAL, "position_bias": BIAS}
    as_null = receval.evaluate_logged(log.assign(user=log["user"].where(is_known)), **settings)
    accepted = receval.evaluate_logged(
        log.assign(user=log["user"].where(is_known, -1)), accept_dominant_user=True, **settings
    )
    assert as_null.comparisons["p_value"][0] < 1e-6
    assert accepted.comparisons["users"][0] == 101
    assert accepted["reward"] == approx(as_null["reward"])


def test_evaluate_logged_reads_lists_by_the_rules_of_evaluate():
    log = make_table("request item position click", (1, 8, 1, 0), (1, 7, 2, 1), (1, 9, 3, 1))
    lists = {
        "padded": make_table("request items", (1, [7, -1, -1])),
        "empty slot": make_table("request items", (1, [-1, 7, 9])),
        "repeated": make_table("request item rank", (1, 7, 1), (1, 9, 2), (1, 7, 3)),
    }
    policies = {name: {"lists": rows} for name, rows in lists.items()}
    result = receval.evaluate_logged(log, policies, position_bias=[1, 0.5, 0.25])
    assert result["reward"] == approx({"logged": 2, "padded": 2, "empty slot": 2, "repeated": 4})
    assert result.diagnostics["support"][0] == 1
    assert (result.quality["empty_slots"], result.quality["repeated_predictions"]) == (3, 1)


def test_evaluate_logged_reads_minus_one_as_an_item_if_the_log_has_that_id():
    log = make_table("request item position click", (1, 7, 1, 0), (1, -1, 2, 1))
    policies = {"new": {"lists": make_table("request item rank", (1, -1, 1), (1, 7, 1))}}
    with pytest.raises(receval.InputError, match=r"more than one list.*accept_mixed_rows"):
        receval.evaluate_logged(log, policies, position_bias=[1, 0.5])
    result = receval.evaluate_logged(log, policies, position_bias=[1, 0.5], accept_mixed_rows=True)
    assert result["reward"] == approx({"logged": 1, "new": 2})


def test_evaluate_logged_rejects_scores_that_contradict_the_order_until_the_columns_are_named():
    log = simulate_fixed_order([0.3] * 3, BIAS[:3], 40)
    rows = log[["request", "item"]].assign(rank=log["position"], score=log["position"] / 10)
    with pytest.raises(receval.InputError, match='in 40 of 40 lists, "rank" puts the lowest "score" first'):
        receval.evaluate_logged(log, {"new": {"lists": rows}}, position_bias=BIAS)
    distances = make_table("request items scores", *((request, [0, 1, 2], [0.1, 0.2, 0.3]) for request in range(40)))
    with pytest.raises(receval.InputError, match='in 40 of 40 lists, "scores" rises'):
        receval.evaluate_logged(log, {"new": {"lists": distances}}, position_bias=BIAS)
    policies = {
        "rows": {"lists": {"data": rows, "columns": {"rank": "rank"}}},
        "distances": {"lists": {"data": distances, "columns": {"score": ""}}},
    }
    result = receval.evaluate_logged(log, policies, position_bias=BIAS)
    assert result.comparisons["difference"].tolist() == [0, 0]
