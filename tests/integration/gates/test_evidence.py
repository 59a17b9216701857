"""Gates on whole evaluations pass only with enough evidence, and still pass a sound model."""

import pandas as pd
import pytest

import receval
from tests.support.gate_inputs import TRUTH, USER_COUNT, make_lists
from tests.support.helpers import approx, make_table


def list_statuses(result):
    return [(gate["model"], gate["status"]) for gate in result.gates]


def test_gates_fail_when_the_model_column_has_only_the_baseline():
    settings = {"baseline": "old", "baselines": ["popular"], "history": TRUTH.assign(item=2)}
    gates = ["gain(recall@1)>=0", "recall@1>=0.9", "old:recall@1>=0.9"]
    result = receval.evaluate(make_lists(95).assign(model="old"), TRUTH, ["recall@1"], gates=gates, **settings)
    assert list_statuses(result) == [(None, "failed"), (None, "failed"), ("old", "passed")]
    assert "checked for no model" in result.gates[0]["message"]


def test_gain_must_hold_on_the_users_whom_the_baseline_served():
    models = {"old": make_lists(58, range(500)), "worse": make_lists(46), "better": make_lists(70)}
    gates = ["gain(recall@1)>=0", "quality.share_without_predictions<=2%", "gain(recall@1[odd=1])>=0"]
    truth = TRUTH.assign(odd=TRUTH["user"] % 2)
    result = receval.evaluate(models, truth, ["recall@1"], baseline="old", gates=gates, segments=["odd"])
    gains = [("worse", "failed"), ("better", "passed")]
    assert list_statuses(result) == [*gains, ("old", "failed"), ("worse", "passed"), ("better", "passed"), *gains]
    served = result.served_comparisons.iloc[0]
    assert (served["value"], served["baseline_value"], served["users"]) == approx((0.46, 0.58, 500))
    assert "from old and a value under both, worse is significantly worse in recall@1 0.4600" in repr(result)


def test_gain_does_not_pass_on_a_baseline_without_scores():
    def make_scores(hit_percentage):
        hit_scores = (TRUTH["user"] % 100 < hit_percentage) * 2.0
        return pd.concat([TRUTH.assign(score=hit_scores), TRUTH.assign(item=0, score=1.0)], ignore_index=True)

    old = make_scores(70)
    for scored_count, served_value in ((500, 0.7), (0, None)):
        models = {"old": old.assign(score=old["score"].where(old["user"] < scored_count)), "new": make_scores(50)}
        result = receval.evaluate(models, TRUTH, ["recall@1"], gates=["gain(recall@1)>=0"])
        assert result.comparisons["low"][0] > 0
        assert not result.passed
        assert result.to_dict()["served_comparisons"][0]["baseline_value"] == pytest.approx(served_value)
        assert "predictions have no score or rank" in repr(result)


@pytest.mark.parametrize(("metric", "users"), [("auc", "truth"), ("mrr", "predicted")])
def test_gain_does_not_reward_skipping_hard_users(metric, users):
    """The old model ranks the last 19% of the users wrongly. The new one skips them, and is worse on the rest."""
    models = {
        "old": make_table("user items", *((user, [1, 2] if user < 810 else [2, 1]) for user in range(USER_COUNT))),
        "new": make_table("user items", *((user, [1, 2] if user % 20 else [2, 1]) for user in range(810))),
    }
    result = receval.evaluate(models, TRUTH, [metric], users=users, gates=[f"gain({metric})>=0"])
    assert result.comparisons["low"][0] > 0
    assert not result.passed
    assert result.served_comparisons[["baseline_value", "users"]].to_numpy().tolist() == [[1, 810]]


def test_rating_gates_need_predictions_for_most_pairs():
    truth = TRUTH.assign(rating=3.0, odd=TRUTH["user"] % 10 == 1)
    scores = TRUTH.assign(score=3.5 + TRUTH["user"] / 10_000)
    models = {
        "sparse": scores.assign(score=scores["score"].where(scores["user"] < 20)),
        "nearly complete": scores.assign(score=scores["score"].where(~truth["odd"] | (scores["user"] < 100))),
    }
    gates = ["rmse<=1", "rmse[odd=true]<=1"]
    result = receval.evaluate(models, truth, ["rmse"], gates=gates, segments=["odd"])
    assert [status for _, status in list_statuses(result)] == ["failed", "passed", "failed", "failed"]
    assert "only 2.0% of the ground truth ratings have a prediction" in result.gates[0]["message"]
    assert "sparse: 980 ground truth ratings have no predicted value" in repr(result)
    assert "min_coverage = 0.02" in result.gates[0]["message"]
    assert receval.evaluate(models["sparse"], truth, ["rmse"], gates=["rmse<=1"], min_coverage=0.02).passed


def test_gates_need_lists_for_most_users_where_a_metric_skips_the_rest():
    models = {
        "sparse": make_table("user items", *((user, [1, 2]) for user in range(20))),
        # Half of these lists have no hit, so that auc is undefined by nature.
        "complete": make_table("user items", *((user, [1 + 2 * (user % 2), 2]) for user in range(USER_COUNT))),
    }
    metrics = ["auc", "entropy@2", "recall@2"]
    result = receval.evaluate(models, TRUTH, metrics, gates=["auc>=0.9", "entropy@2>=0.5", "recall@2>=0.01"])
    assert [status for _, status in list_statuses(result)] == ["failed", "passed"] * 2 + ["passed"] * 2
    served_only = receval.evaluate(
        models["sparse"], TRUTH, ["recall@2"], gates=["recall@2>=0.9"], convention={"no_predictions": "drop"}
    )
    assert served_only["recall@2"] == 1
    assert not served_only.passed
