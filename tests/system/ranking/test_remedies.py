"""A run rejects misleading inputs, and following the remedy in its error gives the right value."""

import re

import pandas as pd
import pytest

import receval
from tests.support.helpers import (
    approx,
    assert_input_error,
    evaluate_metric,
    get_metric_values,
    get_nonzero_counters,
    make_table,
)

USERS = range(25)
LISTS = make_table("user items", *((user, [100 + user, user]) for user in USERS))
TRUTH = make_table("user item", *((user, user) for user in USERS))


def test_evaluate_rejects_scores_of_the_test_set_alone(spark):
    rows = [(user, item, 1.0 + item, 1_790_000_000 + 10**5 * item) for user in USERS for item in (1, 2)]
    truth = spark.createDataFrame(rows, "user int, item int, rating double, timestamp long")
    predictions = truth.selectExpr("*", "rating + 1 as prediction")
    assert_input_error(r"25 users.*model.transform\(test\).*among_candidates = true", predictions, truth, "ndcg@10")
    result = receval.evaluate(predictions, truth, ["ndcg@10"], among_candidates=True)
    assert get_metric_values(result) == {"ndcg@10": 1}
    assert result.record["among_candidates"]
    assert evaluate_metric(predictions, truth, "rmse") == 1


def test_evaluate_distinguishes_labeled_candidates_from_perfect_lists():
    labeled = make_table("user type item prediction label", (1, "orders", 5, 0.9, 0), (1, "orders", 6, 0.5, 1))
    result = receval.evaluate(labeled.drop(columns="label"), labeled.drop(columns="prediction"), ["mrr"])
    assert (get_metric_values(result), result.score, result.record["among_candidates"]) == ({"mrr": 0.5}, None, True)
    models = {"lists": make_table("user items", *((user, [user]) for user in USERS)), "ranks": TRUTH.assign(rank=1)}
    perfect = receval.evaluate(models, TRUTH, ["mrr"])
    assert (get_metric_values(perfect), perfect.record["among_candidates"]) == ({"mrr": 1}, False)
    assert evaluate_metric(TRUTH.assign(score=0.5), TRUTH, among_candidates=False) == 1


@pytest.mark.compatibility
def test_evaluate_rejects_ids_that_differ_only_in_form():
    lists = make_table("user items", (1, ["caf\u00e9-1"]))
    truth = make_table("user item", (1, "CAFE\u0301-1 "))
    assert_input_error("differ only in case, padding or Unicode form", lists, truth)
    result = receval.evaluate(lists, truth, ["mrr"], ids="text")
    assert get_metric_values(result) == {"mrr": 0}
    assert get_nonzero_counters(result) == {"no_item_in_common": 1}
    assert "no item in common with the ground truth" in repr(result)


OTHER_USERS = TRUTH.assign(user=TRUTH["user"] + 500)
OTHER_ITEMS = TRUTH.assign(item=TRUTH["item"] + 500)


@pytest.mark.parametrize(
    ("message", "metric", "settings"),
    [
        ("history: it has no user in common", "mrr", {"history": OTHER_USERS, "exclude_seen": True}),
        ("history and the truth and predictions have no item", "repeat_rate@2", {"history": OTHER_ITEMS}),
        ("history: it has no item in common", "novelty@2", {"history": OTHER_USERS.assign(item=999)}),
        ("catalog: it has no item in common", "coverage@2", {"catalog": OTHER_ITEMS}),
        ("catalog: it has no item in common", "value_recall@2", {"catalog": OTHER_ITEMS.assign(price=1)}),
        ("candidates: it has no user in common", "recall@2", {"candidates": OTHER_USERS}),
        ("segments: it has no user in common", "mrr", {"segments": make_table("user country", (500, "DE"))}),
    ],
)
def test_evaluate_rejects_a_side_input_that_matches_nothing(message, metric, settings):
    assert_input_error(message, LISTS, TRUTH, metric, **settings)


def test_evaluate_rejects_a_history_that_leaks_the_ground_truth():
    earlier_events = make_table("user item created_at", *((user, 100 + user, "2026-11-01") for user in USERS))
    truth = TRUTH.assign(time="2026-12-01 10:00")
    log = pd.concat([earlier_events, truth.rename(columns={"time": "created_at"})])
    arguments = (LISTS, truth, "repeat_rate@2")
    window = {"start": "2026-12-01", "end": "2026-12-02"}
    assert_input_error("holds 25 of the ground truth's 25 pairs.*history.time", *arguments, history=log)
    assert_input_error('If "created_at" is the time column.*history.time', *arguments, history=log, window=window)
    assert evaluate_metric(*arguments, history=log, window=window, columns={"history.time": "created_at"}) == 0.5
    assert evaluate_metric(*arguments, history=log, accept_repeats=True) == 1


def test_evaluate_rejects_a_dated_run_on_a_whole_log():
    log = make_table("user item time", (1, 5, "2026-11-03"), (1, 6, "2026-12-01 10:00"), (1, 7, "2026-12-09"))
    arguments = (make_table("user items", (1, [6])), log, "recall")
    date = "2026-12-01"
    assert_input_error("from 2026-11-03 to 2026-12-09.*window = ", *arguments, date=date)
    assert evaluate_metric(*arguments, date=date, window={"start": "{date}", "end": "{date+1}"}) == 1
    assert evaluate_metric(*arguments, date=date, columns={"truth.time": ""}) == 1 / 3


def test_evaluate_rejects_rows_of_two_days_and_stores_only_the_attempt(tmp_path):
    predictions = make_table("user item score", (1, "a", 0.9), (1, "b", 0.5), (1, "a", 0.2), (1, "b", 0.8))
    truth = make_table("user item", (1, "b"))
    message = "1 users have .*one item with two scores .for example user 1"
    assert_input_error(message, predictions, truth, output=tmp_path)
    assert [path.parts[-3] for path in tmp_path.rglob("*.parquet")] == ["attempts"]
    result = receval.evaluate(predictions, truth, ["mrr"], accept_mixed_rows=True)
    assert get_metric_values(result) == {"mrr": 0.5}
    assert get_nonzero_counters(result) == {"repeated_predictions": 2}


def test_evaluate_rejects_a_selected_objective_without_ground_truth():
    truth = make_table("user item type", (1, 1, "view"), (2, 9, "purchase"))
    message = "names view, Purchase; the data has purchase, view"
    for objectives in (["view", "Purchase"], {"view": "clicks", "Purchase": "orders"}, {"view": "x", "Purchase": "x"}):
        assert_input_error(message, LISTS, truth, "recall@2", objectives=objectives)
    result = receval.evaluate(
        LISTS, truth, ["recall@2"], objectives=["view", "gift"], allow_empty_objectives=True, gates=["recall@2>=0"]
    )
    assert not result.complete
    assert [gate["status"] for gate in result.gates] == ["passed", "failed"]


def test_evaluate_requires_a_baseline_for_a_gain_gate_on_a_model_column():
    hit_counts = {"old": 90, "new": 10}
    rows = [(model, user, [int(user < hit_counts[model])]) for model in hit_counts for user in range(100)]
    truth = make_table("user item", *((user, 1) for user in range(100)))
    arguments = (make_table("model user items", *rows), truth, ["recall@1"])
    with pytest.raises(receval.ConfigError, match=r"`baseline`. The models are: new, old"):
        receval.evaluate(*arguments, gates=["gain(recall@1)>=0"])
    result = receval.evaluate(*arguments, gates=["gain(recall@1)>=0"], baseline="old")
    assert [gate["status"] for gate in result.gates] == ["failed"]


def test_evaluate_takes_the_objectives_of_candidates_from_the_ground_truth():
    lists = make_table("user items", (1, [5]))
    truth = make_table("user type item", (1, "clicks", 5))
    candidates = make_table("user type item", (1, "clicks", 5), (1, "carts", 6))
    assert_input_error("candidates has objectives", lists, truth.drop(columns="type"), candidates=candidates)
    assert receval.evaluate(lists, truth, ["recall@1"], candidates=candidates).ranked.count() == 1


ALTERNATING_LISTS = make_table("user items", *((user, [user % 2]) for user in range(30)))
# The anonymous rows repeat five items, so the number of distinct items does not reveal them.
ANONYMOUS_TRUTH = make_table(
    "user item value", *((user, 1, 1.0) for user in range(30)), *((-1, index % 5, 1.0) for index in range(270))
)


def evaluate_value_recall(truth, **settings):
    return evaluate_metric(ALTERNATING_LISTS, truth, "value_recall@1", **settings)


def get_suggested_filter(truth, **settings):
    with pytest.raises(receval.InputError, match=r'user "-1" has 270 of the 300 .*anonymous') as raised:
        evaluate_value_recall(truth, **settings)
    return re.search(r'where = "(.*?)" beside', str(raised.value))[1]


def test_evaluate_rejects_a_dominant_user_over_all_objectives():
    objectives = [f"type {index % 45}" for index in range(len(ANONYMOUS_TRUTH))]
    where = get_suggested_filter(ANONYMOUS_TRUTH.assign(type=objectives))
    assert evaluate_value_recall({"data": ANONYMOUS_TRUTH, "where": where}) == 0.5
    assert evaluate_value_recall(ANONYMOUS_TRUTH, accept_dominant_user=True) == 0.05
    assert evaluate_value_recall(ANONYMOUS_TRUTH, users="predicted") == 0.5


def test_evaluate_suggests_a_user_filter_in_the_spelling_of_the_file(tmp_path):
    path = tmp_path / "truth.csv"
    ANONYMOUS_TRUTH.astype({"user": float}).rename(columns={"user": "User ID"}).to_csv(path, index=False)
    assert evaluate_value_recall({"path": path, "where": get_suggested_filter(path)}) == 0.5


def test_evaluate_suggests_a_user_filter_on_split_events():
    earlier_events = ANONYMOUS_TRUTH.assign(item=9, timestamp="2026-12-01 10:00")
    events = pd.concat([earlier_events, ANONYMOUS_TRUTH.assign(timestamp="2026-12-02 10:00")])
    split = {"at": "2026-12-02"}
    where = get_suggested_filter(None, events=events, split=split)
    assert evaluate_value_recall(None, events={"data": events, "where": where}, split=split) == 0.5


def test_evaluate_accepts_the_most_active_user_of_a_power_law():
    truth = make_table("user item", *((user, item) for user in range(30) for item in range(1 + 400 // (user + 1) ** 2)))
    assert evaluate_metric(make_table("user items", *((user, [0]) for user in range(30))), truth) == 1


# These lists have their best item first, beside scores that are distances.
DISTANCES = {5: 0.1, 6: 0.4, 7: 0.9}
PARALLEL_LISTS = make_table("user items scores", *((user, [5, 6, 7], [0.1, 0.4, 0.9]) for user in range(20)))
STRUCTS = [{"item": item, "score": distance} for item, distance in DISTANCES.items()]
STRUCT_LISTS = make_table("user recs", *((user, STRUCTS) for user in range(20)))
DICT_LISTS = dict.fromkeys(range(20), DISTANCES)
NEAREST_ITEMS = make_table("user item", *((user, 5) for user in range(20)))


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (PARALLEL_LISTS[:2], 'in 2 of 2 lists, "scores" rises.*score = "" .*score = "scores"'),
        (STRUCT_LISTS, 'in 20 of 20 lists, "score" rises'),
        (DICT_LISTS, 'in 20 of 20 lists, "score" rises'),
        (PARALLEL_LISTS.assign(model="ann"), 'in 20 of 20 lists, "scores" rises'),
    ],
    ids=["parallel", "structs", "dict", "model column"],
)
def test_evaluate_rejects_rising_scores(predictions, message):
    assert_input_error(message, predictions, NEAREST_ITEMS)


def test_evaluate_accepts_rising_scores_that_are_named_unordered_or_few():
    models = {}
    for index, (data, score_column) in enumerate(
        [(PARALLEL_LISTS, "scores"), (STRUCT_LISTS, "score"), (DICT_LISTS, "score")]
    ):
        models[f"{index} by position"] = {"data": data, "columns": {"score": ""}}
        models[f"{index} by score"] = {"data": data, "columns": {"score": score_column}}
    models["unordered"] = PARALLEL_LISTS.assign(scores=[[0.1, 0.4, 0.9]] * 15 + [[0.1, 0.9, 0.4]] * 5)
    models["one list"] = PARALLEL_LISTS[:1]
    models["small dict"] = dict.fromkeys(range(3), DISTANCES)
    result = receval.evaluate(models, NEAREST_ITEMS, ["mrr"], statistics={"intervals": "none"})
    assert result.summary["value"].tolist() == approx([1, 1 / 3] * 3 + [1 / 3, 1 / 60, 3 / 60])
