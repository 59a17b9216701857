"""Test the order of events with equal times. A bias toward popular item ids would distort every metric."""

import pytest

import receval
from tests.support.helpers import get_metric_values, make_table
from tests.support.interaction_logs import collect_lists, collect_tuples, collect_values, simulate_baskets


def test_split_last_breaks_ties_independently_of_item_id():
    log = simulate_baskets(user_count=2_000)
    split = receval.split(log.drop(columns="step"), "last")
    held_out_items = collect_values(split.test)
    # The ten smallest ids are the most popular. Holding out each user's largest id would give 0.
    popular_fraction = sum(item < 10 for item in held_out_items) / len(held_out_items)
    assert popular_fraction == pytest.approx((log.item < 10).mean(), abs=0.035)
    assert split.counts["users_cut_in_a_tie"] == 2_000


def test_split_last_orders_ties_by_seed_or_sequence_in_any_row_order_and_format(tmp_path):
    def collect_test_pairs(source, seed):
        test = receval.split(source, "last", seed=seed).test
        return {(int(row.user), int(row.item)) for row in test.collect()}

    log = simulate_baskets(user_count=50, basket_size=12)
    path = tmp_path / "log.csv"
    log[::-1].to_csv(path, index=False)
    test_pairs = collect_test_pairs(log, seed=0)
    assert collect_test_pairs(path, seed=0) == test_pairs
    assert collect_test_pairs(log, seed=1) != test_pairs

    split = receval.split(path, "last", columns={"sequence": "step"})
    assert collect_values(split.test, "step") == ["11"] * 50
    assert split.counts["users_cut_in_a_tie"] == 0


def test_split_last_treats_a_list_of_items_with_one_time_as_a_tie():
    split = receval.split(make_table("user items ts", *((user, [1, 2, 3], 1) for user in range(30))), "last")
    assert set(collect_values(split.test, "items")) == {1, 2, 3}
    assert split.counts["users_cut_in_a_tie"] == 30


def test_split_last_does_not_leak_a_duplicate_into_train():
    rows = [(user, user + step, step, 0) for user in range(20) for step in range(3)]
    duplicates = [(user, item, time, 1) for user, item, time, _ in rows[::2]]
    log = make_table("user item ts delivery", *rows, *duplicates, (99, 990, 0, 0), (99, 990, 0, 1))
    split = receval.split(log, "last")
    assert collect_tuples(split.test, *log.columns) == sorted(row for row in rows + duplicates if row[2] == 2)
    assert set(collect_tuples(split.train, "user", "item")).isdisjoint((user, user + 2) for user in range(20))


def build_daily_sessions():
    """Return two training sessions, then 40 sessions with dates only, whose items are in descending order of id."""
    dates = {session: "2026-11-01" if session < 2 else "2026-11-02" for session in range(42)}
    rows = [(session, 9 - step, date, step) for session, date in dates.items() for step in range(4)]
    return make_table("session item date step", *rows)


def assert_next_event_is_held_out(split):
    history = collect_tuples(split.history, "session", "item")
    # The last item of a session's history is its smallest.
    last_items = dict(reversed(history))
    expected = [(session, last_items[session] - 1) for session in range(2, 42)]
    assert collect_tuples(split.test, "session", "item") == expected
    assert len(history) == sum(10 - item for item in last_items.values())
    assert split.counts["users_cut_in_a_tie"] == 0


def test_split_sessions_counts_ties_and_follows_a_named_sequence():
    log = build_daily_sessions()
    assert receval.split(log, "sessions", last="1d").counts["users_cut_in_a_tie"] == 40
    assert_next_event_is_held_out(receval.split(log, "sessions", last="1d", columns={"sequence": "step"}))


def test_split_sessions_keeps_the_order_of_nested_events(tmp_path):
    sessions = build_daily_sessions().groupby("session")[["item", "date"]].apply(lambda rows: rows.to_dict("records"))
    sessions.rename("events").reset_index().to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    assert_next_event_is_held_out(receval.split(tmp_path / "log.jsonl", "sessions", last="1d"))


def test_baseline_follows_the_order_of_a_nested_log():
    log = make_table("uid item_ids timestamps", *((user, [3, 9, 1, 5, 2], [1, 1, 1, 1, 1]) for user in range(5)))
    predictions = receval.baseline("repeat", receval.split(log, "last"))
    assert predictions.columns == ["uid", "item_ids", "rank"]
    assert collect_lists(predictions) == {user: [5, 1, 9, 3] for user in range(5)}


def test_baselines_do_not_order_a_basket_by_item_id():
    # Each basket has 25 items that no other user has, and then two bestsellers with the largest ids.
    baskets = {user: [*range(25 * user, 25 * user + 25), 100_000, 100_001] for user in range(200)}
    history = make_table("user item date", *((user, item, "2026-01-01") for user in baskets for item in baskets[user]))
    truth = make_table("user item", *((user, item) for user in baskets for item in (100_000, 100_001, 200_000)))
    result = receval.evaluate(truth=truth, history=history, baselines=["repeat", "covisit"], metrics=["hit_rate@5"])
    # Five random items of 27 include one of two with probability 0.34. The order by id gives 0.
    assert 0.24 < get_metric_values(result, model="repeat")["hit_rate@5"] < 0.44
    assert get_metric_values(result, model="covisit")["hit_rate@5"] > 0.4
