"""What gates and reports make of an uncertain position bias, and of a log with too little support."""

import re

import numpy as np
import pytest

import receval
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import BIAS, BY_APPEAL, simulate_fixed_order, simulate_impressions
from tests.support.numpy_off_policy import run_kernel


def assert_no_verdict(result):
    assert not re.search("is significantly (better|worse)", result.to_markdown())
    assert result.comparisons[["p_value", "p_adjusted"]].isna().all(axis=None)


def test_evaluate_gives_no_verdict_on_logged_positions_unless_they_are_random():
    log = simulate_impressions(0, 2000)
    models = {
        "old": log[["request", "item", "position"]],
        "new": log[["request", "item", "appeal"]].rename(columns={"appeal": "score"}),
    }
    settings = {"metrics": ["ndcg@4"], "columns": {"user": "request"}, "gates": ["gain(ndcg@4) > -1%"]}
    truth = log[["request", "item", "click"]]
    biased = receval.evaluate(models, truth.assign(serp_position=log["position"]), **settings)
    assert not biased.passed
    assert biased.comparisons["p_value"].isna().all()
    assert "evaluate_logged" in repr(biased)
    assert receval.evaluate(models, truth.assign(position=log["position"]), random_order=True, **settings).passed


@pytest.mark.compatibility
def test_evaluate_logged_widens_the_interval_for_a_bias_from_randomised_rows():
    log = simulate_impressions(2, 3000, shuffled_fraction=0.2)
    result = receval.evaluate_logged(log, BY_APPEAL, randomised="shuffled")
    click_rates = log[log["shuffled"]].groupby("position")["click"].mean()
    bias = (click_rates / click_rates[1]).tolist()
    assert result.positions["position_bias"].tolist() == approx(bias)
    exact = run_kernel(log, BY_APPEAL, position_bias=bias).finalize()
    assert result["reward"] == approx({row.model: row.value for row in exact.summary})
    assert result.comparisons["standard_error"][0] > 2 * exact.comparisons[0].standard_error


def test_evaluate_logged_gives_no_verdict_under_an_assumed_bias():
    """The shuffle loses reward, but seems to gain under all three assumed curves."""
    log = simulate_fixed_order(np.linspace(0.3, 0.2, 6), np.arange(1, 7) ** -0.15, 4000)
    log["noise"] = np.random.default_rng(1).random(len(log))
    result = receval.evaluate_logged(log, {"shuffle": {"score": "noise"}}, gates=["gain(reward) >= 0", "reward >= 0"])
    assert [gate["status"] for gate in result.gates if gate["model"] == "shuffle"] == ["failed", "failed"]
    assert "assumed position bias" in result.diagnostics["withheld"][0]
    assert (result.sensitivity["lift"] > 0).tolist() == [True] * 3
    assert result.sensitivity[["p_value", "p_adjusted"]].isna().all(axis=None)
    assert_no_verdict(result)


def test_evaluate_logged_gives_no_verdict_on_items_that_were_never_shown():
    policies = {"new": {"lists": {user: [99, 3, 2, 1] for user in range(300)}}}
    log = simulate_impressions(4, 300)
    result = receval.evaluate_logged(log, policies, position_bias=BIAS, gates=["gain(reward) > 0"])
    assert result.diagnostics["support"][0] == approx(BIAS[1:].sum() / BIAS.sum())
    assert not result.passed
    assert_no_verdict(result)


def test_evaluate_logged_gives_no_verdict_on_a_gain_that_missing_weight_could_explain():
    """The policy has about the log's reward, but snips gives the mean reward to the position that it leaves out."""
    rows = [
        (request, slot, slot, int(slot < 25 and (request + slot) % 10 == 0), 0.04, 0.0398 if slot < 25 else 0)
        for request in range(400)
        for slot in range(1, 26)
    ]
    log = make_table("request item position click propensity p", *rows)
    result = receval.evaluate_logged(log, {"new": {"probability": "p"}}, gates=["gain(reward) > 0.01"])
    assert not result.passed
    assert "the difference could come from" in result.diagnostics["withheld"][0]
    assert_no_verdict(result)


def test_evaluate_logged_gives_no_verdict_in_a_segment_without_scores():
    log = simulate_impressions(7, 1000)
    log["device"] = np.where(log["request"] % 20 == 0, "tv", "web")
    log["appeal"] = log["appeal"].where(log["device"] == "web")
    log["user"] = log["user"].astype(str).where(log["request"] % 2 == 0, "")
    result = receval.evaluate_logged(log, BY_APPEAL, position_bias=BIAS, segments=["device"])
    p_values = result.segment_comparisons.set_index("segment_value")["p_value"]
    assert p_values.isna().to_dict() == {"tv": True, "web": False}
    assert result.quality["requests_without_user"] == log["request"].nunique() // 2
