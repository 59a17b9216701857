"""The queries that name the cause of a result that would otherwise be a plausible zero."""

import pandas as pd
import pytest

import receval
from tests.support.helpers import assert_input_error, get_metric_values, get_nonzero_counters, make_table

USERS = range(25)
LISTS = make_table("user items", *((user, [100 + user, user]) for user in USERS))
TRUTH = make_table("user item", *((user, user) for user in USERS))
CLICK_LISTS = make_table("user type items", (1, "clicks", [5]))
CLICKS = make_table("user type item grade", (1, "clicks", 5, 1))


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        (CLICK_LISTS, pd.concat([CLICKS, CLICKS.assign(type="order")]), 'no rows for the objective "order".*clicks'),
        (CLICK_LISTS, CLICKS.drop(columns="type"), "truth has no objective column"),
        (CLICK_LISTS, CLICKS.assign(user=2), "no user in common.*predictions: 1.*truth: 2"),
        (CLICK_LISTS, CLICKS.head(0), "truth is empty"),
        (CLICK_LISTS.head(0), CLICKS, "no predictions"),
        (CLICK_LISTS, CLICKS.assign(grade=0), "no relevant item"),
        (CLICKS.drop(columns="grade"), CLICKS, "no rank or score column"),
        pytest.param(
            CLICK_LISTS,
            make_table("user type item", *((1, str(index), 5) for index in range(60))),
            "over 50 objectives",
            marks=pytest.mark.compatibility,
        ),
        (LISTS, TRUTH.assign(item=TRUTH["item"] + 1000), 'no item in common.*mapped back.*"0".*"1000"'),
    ],
)
def test_evaluate_rejects_inputs_that_cannot_match(predictions, truth, message):
    assert_input_error(message, predictions, truth, "recall@1")


@pytest.mark.compatibility
def test_evaluate_rejects_grades_that_overflow_the_exponential_gain():
    assert_input_error("too large for exponential gain.*linear", CLICK_LISTS, CLICKS.assign(grade=5000), "ndcg")


def test_evaluate_accepts_a_zero_when_the_inputs_share_users_and_items():
    truth = TRUTH.assign(item=(TRUTH["item"] + 1) % 25, type="clicks")
    result = receval.evaluate(LISTS, truth, ["mrr"], weights={"clicks": 1, "late": 1}, allow_empty_objectives=True)
    assert get_metric_values(result)["mrr"] == 0
    assert result.score == 0
    assert get_nonzero_counters(result) == {}


@pytest.mark.parametrize(
    ("predictions", "symptom"),
    [
        (make_table("user item rank", (1, "a", 1), (1, "b", 1)), "two items at one rank"),
        (make_table("user item rank score", (1, "a", 1, 0.9), (1, "a", 1, 0.8)), "two items at one rank"),
        (make_table("user items", (1, ["a"]), (1, ["b"])), "two different lists"),
    ],
)
def test_evaluate_rejects_mixed_lists(predictions, symptom):
    message = f"1 users have .*{symptom} .for example user 1"
    assert_input_error(message, predictions, make_table("user item", (1, "a")), "recall@2")


def test_evaluate_rejects_a_user_segment_that_describes_items():
    truth = make_table("user item kind", *((user, item, f"kind {item}") for user in USERS for item in (1, 2)))
    assert_input_error("several values for 25 of 25.*item_segments", LISTS, truth, segments=["kind"])


def test_evaluate_rejects_a_catalog_size_below_the_number_of_recommended_items():
    assert_input_error("it is 3, but the lists show 50", LISTS, TRUTH, "coverage@2", catalog_size=3)


def test_evaluate_rejects_a_gate_on_an_uncomputed_counter():
    with pytest.raises(receval.ConfigError) as raised:
        receval.evaluate(LISTS, TRUTH, gates=["quality.items_not_in_catalog<=0", "quality.seen_truth<=0"])
    assert "It requires `catalog`" in str(raised.value)
    assert "It requires `exclude_seen`" in str(raised.value)
