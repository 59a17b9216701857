"""Test the lists of the baseline recommenders."""

import numpy as np
import pandas as pd
import pytest

import receval
from receval.model_selection.baselines import BaselineBuilder
from tests.support.helpers import make_table
from tests.support.interaction_logs import collect_lists, simulate_events
from tests.support.reference_baselines import build_list, collect_tie_hashes

EVENTS = simulate_events(seed=2)
# The last user has no history.
USERS = [0, 1, 2, 3, 4, 5, 99]


@pytest.fixture(scope="module")
def tie_hashes(spark):
    return collect_tie_hashes(spark)


def compute_lists(name, history, users=None, **settings):
    return collect_lists(receval.baseline(name, history, users, **settings))


@pytest.mark.parametrize("name", ["popular", "popular:2d", "repeat", "repeat:frequent", "covisit"])
@pytest.mark.parametrize(("exclude_seen", "id_type"), [(False, "bigint"), (True, "string")])
def test_build_lists_matches_the_reference(spark, tie_hashes, name, exclude_seen, id_type):
    ids = [f"{id_type}({role}) as {role}" for role in ("user", "item")]
    history = spark.createDataFrame(pd.DataFrame(EVENTS)).selectExpr(*ids, "ts * 1000000 as time")
    users = spark.createDataFrame(pd.DataFrame({"user": USERS})).selectExpr(ids[0])
    rows = BaselineBuilder(history, users, k=6, exclude_seen=exclude_seen).build_lists(name).collect()

    excluded_pairs = {(event.user, event.item) for event in EVENTS} if exclude_seen else set()
    expected = {}
    for user in USERS:
        items = build_list(name, EVENTS, user, tie_hashes)
        expected[user] = [item for item in items if (user, item) not in excluded_pairs][:6]
    assert {int(row.user): list(map(int, row.item)) for row in rows} == expected


@pytest.mark.compatibility
def test_baseline_returns_unseen_items_for_text_ids_and_omits_empty_lists():
    history = make_table("user item", ("1", "7"), ("1", "8"), ("2", "7"))
    lists = compute_lists("popular", history, [1, 2, 3], exclude_seen=True)
    assert {int(user): list(map(int, items)) for user, items in lists.items()} == {2: [8], 3: [7, 8]}


def test_baseline_popular_ranks_selected_event_types_first_and_omits_impressions():
    history = make_table(
        "user item event_type",
        *((user, 7, "impression") for user in range(3)),
        *((user, 8, "click") for user in range(2)),
        *((user, 9, "view") for user in range(4)),
    )
    assert compute_lists("popular", history, [5], objectives=["click"]) == {5: [8, 9]}
    assert compute_lists("popular", history, [5], objectives=["purchase"]) == {5: [9, 8]}


@pytest.mark.parametrize(
    ("columns", "settings", "expected"),
    [
        ({"clicked": [0, 0, 0, 1]}, {}, [8]),
        ({"target": [0, 0, 0, 1]}, {}, [8]),
        ({"purchased": [0, 0, 0, 1], "rating": 4}, {}, [7, 8]),
        ({"is_click": [1, 1, 1, 1], "is_like": [0, 0, 0, 1]}, {"columns": {"relevance": "is_click"}}, [7, 8]),
        ({"is_click": [0, 0, 0, 1], "is_like": [0, 0, 0, 1]}, {}, [8]),
        ({"rating": [1, 1, 1, 5]}, {"min_relevance": 4}, [8, 7]),
    ],
)
def test_baseline_popular_reads_the_same_label_as_the_ground_truth(columns, settings, expected):
    history = pd.DataFrame({"user": range(4), "item": [7, 7, 7, 8], **columns})
    assert compute_lists("popular", history, [5], **settings) == {5: expected}


def test_baseline_popular_does_not_order_equal_counts_by_item_id():
    history = pd.DataFrame({"user": range(1000), "item": range(1000)})
    assert 300 < np.mean(compute_lists("popular", history, [0], k=50)[0]) < 700


def test_baseline_popular_covers_its_whole_period_if_the_history_ends_after_midnight():
    history = make_table(
        "user item time",
        *((user, 6, "2026-10-01 00:30") for user in range(3)),
        *((user, 7, "2026-10-01 01:00") for user in range(2)),
        (0, 8, "2026-10-02 00:05"),
    )
    assert compute_lists("popular:1d", history, [0]) == {0: [7, 8]}


def test_baseline_repeat_orders_by_recency_or_frequency_and_counts_duplicates_once():
    history = make_table(
        "user item ts step",
        *[(1, 1, 10, 1), (1, 1, 20, 1), (1, 1, 30, 1)],
        *[(1, 2, 10, 2), (1, 2, 40, 1)],
        *[(1, 3, 40, 2)] * 4,
    )
    assert compute_lists("repeat:frequent", history) == {1: [1, 2, 3]}
    assert compute_lists("repeat", history) == {1: [2, 3, 1]}
    assert compute_lists("repeat", history, columns={"sequence": "step"}) == {1: [3, 2, 1]}


def test_baseline_repeat_orders_by_frequency_without_times():
    history = pd.DataFrame({"user": 1, "item": [7, 0, 0, 9, 9, 9]})
    assert compute_lists("repeat", history) == {1: [9, 0, 7]}


def test_baseline_repeat_orders_mixed_epoch_units_in_lists():
    history = make_table("user items timestamps", (1, [10, 20], [1_700_000_000_000, 1_700_000_099]))
    assert compute_lists("repeat", history, [1]) == {1: [20, 10]}


def test_baseline_repeat_rejects_a_time_of_day_beside_the_event_date():
    history = make_table("user item date time", (1, 10, "2026-10-01", 2300), (1, 20, "2026-10-02", 900))
    with pytest.raises(receval.InputError, match='time of day of "date"'):
        receval.evaluate(truth=make_table("user item", (1, 20)), history=history, baselines=["repeat"], metrics=["mrr"])
    assert compute_lists("repeat", history, columns={"time": "date", "sequence": "time"}) == {1: [20, 10]}
    assert compute_lists("repeat", history, columns={"time": "time"}) == {1: [10, 20]}


@pytest.mark.compatibility
def test_baseline_repeat_and_covisit_rank_positive_interactions_first():
    history = make_table(
        "user item type ts",
        *[(1, 1, "purchase", 1), (1, 2, "view", 2), (2, 1, "view", 1), (2, 2, "view", 2)],
        *[(3, 1, "view", 1), (3, 3, "purchase", 2), (4, 1, "view", 1)],
    )
    assert compute_lists("repeat", history, [1], objectives=["purchase"]) == {1: [1, 2]}
    assert compute_lists("covisit", history, [4], objectives=["purchase"]) == {4: [3, 2]}
