"""Test that splits and baselines select the same rows in every release and on every kind of Spark session."""

import pytest

import receval
from tests.support.helpers import make_table
from tests.support.interaction_logs import collect_tuples

pytestmark = pytest.mark.compatibility

SEED = 7


def test_split_random_holds_out_a_fixed_hash_range_and_drops_cold_items(spark):
    log = spark.range(60, numPartitions=1).selectExpr("id % 6 as user", "id % 41 as item")
    bucket = f"pmod(xxhash64({SEED}L, string(user), string(item)), {2**40})"
    rows = log.selectExpr("user", "item", f"{bucket} < {2**39} as is_held_out").collect()
    train_items = {row.item for row in rows if not row.is_held_out}
    held_out_pairs = sorted((row.user, row.item) for row in rows if row.is_held_out)
    expected = [(user, item) for user, item in held_out_pairs if item in train_items]

    split = receval.split(log, "random", share=0.5, seed=SEED, drop_cold="items")

    assert 0 < len(expected) < len(held_out_pairs)
    assert collect_tuples(split.test, "user", "item") == expected


def test_split_sessions_divides_a_nested_session_at_a_fixed_hash_of_its_id(spark):
    items = [0, 1, 2, 3, 4]
    test_sessions = [(user, items, [10] * len(items)) for user in range(1, 9)]
    log = make_table("user item ts", (0, items, [0] * len(items)), *test_sessions)
    history_length = f"1 + pmod(xxhash64({SEED}L, string(id)), {len(items) - 1})"
    # An item equals its index in the session, so the next item equals the length of the history.
    expected = [tuple(row) for row in spark.range(1, 9, numPartitions=1).selectExpr("id", history_length).collect()]

    split = receval.split(log, "sessions", at=10, seed=SEED)

    assert collect_tuples(split.test, "user", "item") == expected


def test_baseline_popular_counts_only_its_period():
    history = make_table(
        "user item date",
        *((user, 6, "2026-10-01") for user in range(3)),
        *((user, 7, "2026-10-05") for user in range(2)),
        (0, 8, "2026-10-05"),
    )

    assert collect_tuples(receval.baseline("popular:2d", history, [9]), "rank", "item") == [(1, 7), (2, 8)]
