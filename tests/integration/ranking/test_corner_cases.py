"""Inputs that other evaluators have computed wrongly, and others of their kind."""

import math

import pytest

import receval
from tests.support.helpers import approx, collect_per_user, get_metric_values, get_nonzero_counters, make_table

# Each case is one user: the grades, the list, and the expected values.
SINGLE_USER_CASES = {
    "AP divides by T": ({"a": 1, "b": 1, "c": 1, "d": 1}, "ab", {"map_at_2": 0.5}),
    "grades count": ({"a": 3, "b": 1}, "ba", {"ndcg_at_2": 0.7098}),
    "the ideal is sorted and cut": ({"c": 1, "b": 2, "a": 4}, "abc", {"ndcg_at_2": 1}),
    "recall has a cutoff": ({"a": 1, "b": 1}, "axb", {"recall_at_2": 0.5}),
    "a repeat is not a hit": ({"p": 1, "q": 1}, "ppq", {"recall_at_2": 0.5, "ndcg_at_2": 0.6131}),
    "precision divides by k": ({"a": 1}, "xayz", {"precision_at_4": 0.25, "capped_recall_at_4": 1}),
    "short list": ({"a": 1, "b": 1}, "ab", {"ndcg_at_5": 1, "map_at_5": 1, "precision_at_5": 0.4}),
    "MRR takes the first hit": ({"a": 1, "b": 1}, "xab", {"mrr_at_3": 0.5, "map_at_3": 0.5833}),
    "empty list": ({"b": 1}, "", {"precision_at_4": 0}),
    "a null keeps its rank": ({"a": 1}, [None, "a"], {"mrr_at_3": 0.5}),
    "fractional grades": ({"a": 0.5, "b": 0, "c": -1}, "cba", {"mrr_at_3": 1 / 3, "ndcg_at_5": 0.5}),
}


def evaluate_single_user_cases(metrics, **settings):
    lists = []
    truth = []
    for user, (grades, items, _) in SINGLE_USER_CASES.items():
        lists.append((user, list(items)))
        truth += [(user, item, grade) for item, grade in grades.items()]
    inputs = (make_table("user items", *lists), make_table("user item grade", *truth))
    return collect_per_user(receval.evaluate(*inputs, metrics, **settings))


@pytest.mark.compatibility
def test_evaluate_computes_each_single_user_case():
    metrics = {column.replace("_at_", "@") for _, _, expected in SINGLE_USER_CASES.values() for column in expected}
    per_user = evaluate_single_user_cases(sorted(metrics))
    for user, (_, _, expected) in SINGLE_USER_CASES.items():
        assert per_user.loc[user, list(expected)].to_dict() == approx(expected, 1e-4), user


def test_evaluate_follows_the_mllib_convention():
    per_user = evaluate_single_user_cases(["map@2"], convention="mllib")
    assert per_user.loc["AP divides by T", "map_at_2"] == approx(1)


def test_evaluate_follows_trec_eval_in_ties_and_gains():
    predictions = make_table(
        "user item rank score",
        *[(1, "m", 1, 0.4), (1, "n", 2, 0.4)],
        *[(2, "10", 1, 0.4), (2, "9", 2, 0.4)],
        *[(4, "b", 1, 0.9), (4, "a", 2, 0.4)],
    )
    truth = make_table("user item grade", (1, "m", 1), (2, "10", 1), (3, "x", 0), (4, "a", 3), (4, "b", 1))
    per_user = collect_per_user(receval.evaluate(predictions, truth, ["mrr", "ndcg@2"], convention="trec_eval"))
    assert per_user["mrr"].tolist() == [0.5, 0.5, 0, 1]
    assert per_user.loc[4, "ndcg_at_2"] == approx(0.7967, 1e-4)


def test_evaluate_counts_users_in_only_one_input():
    result = receval.evaluate(
        make_table("user items", ("u1", ["a"]), ("u3", ["c"]), ("u4", ["d"])),
        make_table("user item grade", ("u1", "a", 1), ("u2", "b", 1), ("u4", "d", 0)),
        ["recall@1"],
        statistics={"confidence": 0.995},
    )
    assert result.summary[["value", "users", "value_among_served"]].values.tolist() == [[0.5, 2, 1]]
    assert get_nonzero_counters(result) == {"users_without_predictions": 1, "users_without_truth": 2}
    assert "1 users have ground truth but no predictions, and score 0" in result.to_markdown()
    assert "Grades run from 0 to 1; a hit has a grade above 0" in result.to_markdown()
    assert "99.5% confidence interval" in repr(result)


@pytest.mark.compatibility
def test_evaluate_handles_and_counts_ties_nulls_and_duplicates(spark):
    predictions = spark.createDataFrame(
        [
            *[("tie", "n", 0.4), ("tie", "m", 0.4)],
            *[("numeric tie", "10", 0.4), ("numeric tie", "9", 0.4)],
            *[("nan", "a", math.nan), ("nan", "b", None), ("nan", "m", -5.0)],
            *[("loaded twice", "x", 0.9), ("loaded twice", "m", 0.5)] * 2,
            *[("null item", None, 0.9), ("null item", "m", 0.5)],
            *[("64 bits", "a", 0.1), ("64 bits", "m", 0.1 + 1e-12)],
            *[(None, "m", 0.5)] * 3,
        ],
        "user string, item string, score double",
    )
    users = ["tie", "nan", "loaded twice", "null item", "64 bits"]
    truth = make_table(
        "user item", *((user, "m") for user in users), ("numeric tie", "9"), ("tie", "m"), ("tie", None), (None, "m")
    )

    result = receval.evaluate(predictions, truth, ["mrr@2", "recall@2"])

    expected_mrr = dict.fromkeys([*users, "numeric tie"], 1) | {"loaded twice": 0.5, "null item": 0.5}
    assert collect_per_user(result)["mrr_at_2"].to_dict() == expected_mrr
    assert get_metric_values(result)["recall@2"] == 1
    assert get_nonzero_counters(result) == {
        "tied_predictions": 2,
        "unordered_predictions": 2,
        "duplicate_predictions": 2,
        "null_predicted_items": 1,
        "null_prediction_users": 3,
        "null_truth_users": 1,
        "null_truth_items": 1,
        "repeated_truth": 1,
    }


def test_evaluate_uses_ranks_only_for_their_order():
    predictions = make_table(
        "user item rank score",
        *[(1, 5, 0, 0.1), (1, 6, 70, 0.9)],
        *[(2, 6, None, 0.9), (2, 5, 3, 0.1)],
        *[(3, 7, 1, 0.5), (3, 7, 2, 0.4), (3, 6, 3, 0.3)],
        *[(4, 7, 1, 0.5), (4, 6, 1, 0.5)],
    )
    truth = make_table("user item grade", *((user, 6, 1) for user in range(1, 5)), (1, 6, 3), (1, 6, 0))
    result = receval.evaluate(predictions, truth, ["mrr", "dcg"])
    per_user = collect_per_user(result)
    assert per_user["mrr"].tolist() == approx([1 / 2, 1 / 2, 1 / 3, 1])
    assert per_user.loc[1, "dcg"] == approx(7 / math.log2(3))
    assert get_nonzero_counters(result) == {
        "unordered_predictions": 1,
        "repeated_predictions": 1,
        "tied_predictions": 1,
        "repeated_truth": 2,
        "lists_against_scores": 2,
    }


def test_evaluate_micro_averages_the_score_and_adds_zero_for_an_empty_objective():
    truth = make_table(
        "session type items", (1, "clicks", [0]), (2, "clicks", [5]), (1, "carts", [1]), (2, "carts", [2, 3, 4])
    )
    lists = make_table("session items", (1, [1]), (2, [5]), (2, [5]))
    result = receval.evaluate(lists, truth, ["recall@20"])
    assert get_metric_values(result, objective="carts") == {"recall@20": 0.5, "capped_recall@20": 0.25}
    # The item 0 counts as relevant, so the recall of clicks is a half.
    assert result.score == approx(0.1 * 0.5 + 0.3 * 0.25)
    assert not result.complete
    assert result.record["empty_objectives"] == ["orders"]
    assert "orders had no ground truth" in repr(result)
    assert collect_per_user(result, "session")["score_contribution"].sum() == approx(result.score)


def test_evaluate_scores_other_objectives_only_with_weights():
    truth = make_table("user event_type item", (1, 0, 5), (1, 2, 6), (1, 9, 7))
    lists = make_table("user type items", (1, "view", [5]), (1, "buy", [5, 6]))
    settings = {"objectives": {0: "view", 2: "buy"}, "metrics": ["recall@1"]}
    assert receval.evaluate(lists, truth, weights={"view": 2, "buy": 5}, score_metric="MRR", **settings).score == 4.5
    unweighted = receval.evaluate(lists, truth, **settings)
    assert unweighted.score is None
    assert set(unweighted.summary["metric"]) == {"recall@1"}


@pytest.mark.compatibility
def test_evaluate_joins_a_history_to_the_first_column_of_a_composite_user():
    lists = make_table("user request items", (1, "a", [5, 6]), (1, "b", [6, 7]), (1, None, [7]))
    truth = make_table("user request item", (1, "a", 6), (1, "b", 6))
    history = make_table("user item", (1, 5))
    result = receval.evaluate(
        lists, truth, ["mrr"], columns={"user": ["user", "request"]}, history=history, exclude_seen=True
    )
    assert collect_per_user(result, ["user", "request"])["mrr"].to_dict() == {(1, "a"): 1, (1, "b"): 1}
    assert get_nonzero_counters(result) == {"seen_predictions": 1, "null_prediction_users": 1}
