"""A run gives no value, and passes no gate, for what it did not measure."""

import math

import pytest

import receval
from tests.support.helpers import approx, assert_input_error, evaluate_metric, make_random_rows, make_table


def get_statuses(result):
    return [gate["status"] for gate in result.gates]


@pytest.mark.parametrize("is_stored", [False, True])
def test_evaluate_counts_items_outside_the_catalog_for_a_gate(tmp_path, is_stored):
    result = receval.evaluate(
        make_table("user items", (1, [5, 6]), (2, [7, 8])),
        make_table("user item", (1, 5), (2, 9)),
        ["recall@2"],
        catalog=make_table("item", 5, 7, 9),
        gates=["quality.items_not_in_catalog<=0"],
        output=tmp_path if is_stored else None,
        report=False,
    )
    assert [(gate["status"], gate["value"]) for gate in result.gates] == [("failed", 2)]


def test_evaluate_gives_no_score_to_an_arm_or_segment_that_lacks_an_objective():
    arms = {
        "a": make_table("user items", *((user, [1]) for user in range(0, 80, 2))),
        "b": make_table("user items", *((user, [1]) for user in range(1, 80, 2))),
    }
    clicks = [(user, "clicks", 1, user % 2) for user in range(80)]
    orders = [(user, "orders", 1, 1) for user in range(1, 80, 2)]
    truth = make_table("user type item odd", *clicks, *orders)
    gates = ["gain(score)>=0", "b:score[odd=0]>=0"]
    result = receval.evaluate(
        arms, truth, ["recall@20"], users="predicted", baseline="a", segments=["odd"], gates=gates
    )
    assert math.isnan(result.score["a"])
    assert result.score["b"] == approx(0.7)
    assert get_statuses(result) == ["failed", "failed"]
    segment_scores = result.segments[result.segments["metric"] == "score"]
    assert segment_scores["value"].isna().tolist() == [True, True, True, False]
    assert "a: the score is undefined" in repr(result)
    assert "better" not in repr(result)
    assert "better" not in result.report().html.partition('id="summary"')[0].partition("<body>")[2]


def test_evaluate_sums_the_values_of_repeated_purchases():
    lists = make_table("user items", (1, ["A"]))
    purchases = [(1, "A", 10, 1)] * 3 + [(1, "B", 10, 1), (1, "A", 99, 0), (1, "A", None, 1)]
    truth = make_table("user item value label", *purchases)
    assert evaluate_metric(lists, truth, "value_recall@1") == approx(0.75)
    catalog = make_table("item price", ("A", 10), ("B", 10))
    assert evaluate_metric(lists, truth.drop(columns="value"), "value_recall@1", catalog=catalog) == 0.5
    assert_input_error("negative", lists, truth.assign(value=[10, -1, 10, 10, 0, 0]), "value_recall@1")


def test_evaluate_leaves_explained_variance_undefined_for_constant_ratings():
    predictions, truth = make_random_rows(1)
    result = receval.evaluate(predictions, truth.assign(relevance=3.3), ["r2", "explained_variance"], gates=["r2>=0"])
    assert result.summary["value"].isna().all()
    assert result.per_user.where("r2 is not null or explained_variance is not null").isEmpty()
    assert get_statuses(result) == ["failed"]


def test_evaluate_attributes_only_additive_metrics_to_segments():
    old, truth = make_random_rows(1)
    new, _ = make_random_rows(2)
    additive_metrics = ["rmse", "spearman"]
    result = receval.evaluate(
        {"old": old, "new": new},
        truth.assign(half=truth["user"] % 2),
        ["explained_variance", "r2", *additive_metrics],
        segments=["half"],
    )
    contributions = result.segment_comparisons.groupby("metric")["contribution"].sum(min_count=1).dropna()
    differences = result.comparisons.set_index("metric")["difference"]
    assert contributions.to_dict() == approx(differences[additive_metrics].to_dict())


def test_evaluate_does_not_test_rating_errors_on_different_pairs():
    truth = make_table("user item rating", *((user, item, 3.0) for user in range(60) for item in range(2)))
    old = truth.assign(score=3.1 + truth["item"] + truth["user"] / 1000).drop(columns="rating")
    # The new model is worse on the easy item, and has no prediction for the hard one.
    new = old.assign(score=(old["score"] + 0.1).where(old["item"] == 0))
    settings = {"metrics": ["rmse"], "gates": ["gain(rmse)>=0"]}
    result = receval.evaluate({"old": old, "new": new}, truth, **settings)
    assert get_statuses(result) == ["failed"]
    assert result.quality["users_with_other_pairs"] == 60
    assert "better" not in repr(result)
    on_shared_pairs = receval.evaluate({"old": old, "new": new}, {"data": truth, "where": "item = 0"}, **settings)
    assert "new is significantly worse than old" in repr(on_shared_pairs)
