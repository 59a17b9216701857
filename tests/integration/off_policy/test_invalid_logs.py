"""Logs that are malformed or violate an estimator's assumptions. The system tests follow the errors' remedies."""

import numpy as np
import pytest

import receval
from tests.support.helpers import make_table
from tests.support.impression_logs import (
    BIAS,
    BY_APPEAL,
    replace_last_value,
    simulate_fixed_order,
    simulate_impressions,
)

LOG = simulate_impressions(3, 300, shuffled_fraction=0.5)


def assert_rejected(message, log, policies=BY_APPEAL, **settings):
    with pytest.raises(receval.InputError, match=f"(?s){message}"):
        receval.evaluate_logged(log, policies, **settings)


MALFORMED_LOGS = {
    r'propensity of item "\d" in request "\d+" is 0\.': (replace_last_value(LOG, "propensity", 0), {}),
    r'request "7" has two rows': (LOG.assign(request=7), {}),
    "and no request": (replace_last_value(LOG, "request", None), {}),
    '"click" is missing in 1 of': (replace_last_value(LOG, "click", None), {}),
    "matches no request.*9999.*the log has": (LOG, {"policies": {"new": {"lists": {9999: [1]}}}}),
    "more than one list": (LOG, {"policies": {"new": {"lists": make_table("user items", (1, [1]), (1, [2]))}}}),
    '"item" varies within request': (LOG, {"segments": ["item"]}),
    "given by a reward column": (LOG, {"policies": {"new": {"score": "click"}}}),
    "named like a rank": (LOG.assign(new_rank=1), {"policies": {"new": {"score": "new_rank"}}}),
    'differ in "user"': (LOG.assign(user=LOG["user"].where(LOG["click"] == 1)), {}),
    "could be the logged position": (
        LOG,
        {"policies": {"new": {"lists": LOG[["request", "item", "position"]].assign(score=1)}}},
    ),
    "needs requests": (LOG.drop(columns="request"), {}),
    'no column "slate"': (LOG, {"columns": {"request": "slate"}}),
}


@pytest.mark.parametrize("message", MALFORMED_LOGS)
def test_evaluate_logged_rejects_a_malformed_log_with_an_example(message):
    log, settings = MALFORMED_LOGS[message]
    assert_rejected(message, log, **settings)


@pytest.mark.parametrize("kind", ["score", "lists"])
def test_evaluate_logged_rejects_scores_that_are_missing_for_unclicked_rows(kind):
    log = simulate_impressions(0, 500)
    is_drawn = np.random.default_rng(1).random(len(log)) < 0.6
    log["leaky"] = log["appeal"].mask(is_drawn & (log["click"] == 0))
    policy = {kind: "leaky" if kind == "score" else log[["request", "item"]].assign(score=log["leaky"])}
    assert_rejected('no score in .* example item .* 0 have a "click".*leak', log, {"new": policy}, position_bias=BIAS)


def test_evaluate_logged_rejects_examination_probabilities_as_propensities():
    log = simulate_fixed_order([0.3, 0.4, 0.2, 0.35], BIAS, 300)
    message = r"position alone.*position_bias = \[1.0, 0.6, 0.45, 0.3\]"
    assert_rejected(message, log.assign(propensity=BIAS[log["item"]]))
    assert_rejected("position alone", log.assign(propensity=1 / log["position"]), estimator="ips")


def test_evaluate_logged_rejects_a_randomised_setting_that_the_rows_contradict():
    log = simulate_impressions(2, 600, shuffled_fraction=0.5)
    assert_rejected('not in random order: item "[03]" averages', log, randomised=True)
    # No item occurs twice, so only the score reveals the order.
    assert_rejected('high "appeal" are lower', log.assign(item=log.index), randomised=True)


@pytest.mark.parametrize("segments", [None, ["hour"]])
def test_evaluate_logged_rejects_a_user_id_that_holds_most_requests(segments):
    log = simulate_impressions(4, 500)
    log["hour"] = log["request"] % 24
    log["user"] = log["user"].where(log["user"] < 100, -1)
    assert_rejected(r'user "-1" has 1,\d{3} of 1,\d{3} requests.*null', log, position_bias=BIAS, segments=segments)
