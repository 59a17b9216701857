"""Test which rows each split method holds out, and what it counts."""

import datetime as dt
from collections import Counter

import pandas as pd
import pytest
from pyspark.sql import functions as F

import receval
from receval.spark.versions import is_connect
from tests.support import reference_splits
from tests.support.helpers import approx, make_table
from tests.support.interaction_logs import (
    collect_events,
    collect_tuples,
    collect_values,
    get_day_start,
    simulate_events,
)

# Each event has a time of its own, and every tenth has a duplicate.
EVENTS = [event._replace(ts=event.ts + index) for index, event in enumerate(simulate_events(seed=1))]
EVENTS += EVENTS[::10]
LOG = pd.DataFrame(EVENTS)


@pytest.fixture(scope="module")
def shuffled_log(spark):
    return spark.createDataFrame(LOG.sample(frac=1, random_state=3)).repartition(3)


@pytest.fixture(scope="module")
def csv_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    LOG[::-1].to_csv(path, index=False)
    return path


def select_days(first_day, end_day):
    return LOG[LOG.ts.between(get_day_start(first_day), get_day_start(end_day), inclusive="left")]


def list_events(rows):
    return sorted(rows.itertuples(index=False, name=None))


def test_folds_train_on_everything_before_their_window(shuffled_log, csv_log):
    for log in (csv_log, shuffled_log):
        folds = receval.folds(log, last="3d", count=2)
        for fold, first_day in zip(folds, (4, 7), strict=True):
            assert collect_events(fold.train) == list_events(select_days(0, first_day))
            assert collect_events(fold.test) == list_events(select_days(first_day, first_day + 3))

    train = select_days(0, 4)
    test = select_days(4, 7)
    assert folds[0].counts == {
        "train_rows": len(train),
        "train_users": train.user.nunique(),
        "train_items": train.item.nunique(),
        "test_rows": len(test),
        "test_users": test.user.nunique(),
        "test_items": test.item.nunique(),
        "cold_users": len(set(test.user) - set(train.user)),
        "cold_items": len(set(test.item) - set(train.item)),
        "future_share": 0,
        "users_cut_in_a_tie": 0,
        "dropped_after_test": len(LOG) - len(train) - len(test),
    }


def test_split_drops_cold_users_and_items():
    train = select_days(0, 4)
    test = select_days(4, 7)
    has_known_user = test.user.isin(train.user)
    split = receval.split(LOG, at="2026-11-05", until="2026-11-08", drop_cold=True)
    assert collect_events(split.test) == list_events(test[has_known_user & test.item.isin(train.item)])
    assert split.counts["dropped_of_cold_users"] == (~has_known_user).sum()


@pytest.mark.compatibility
def test_split_uses_the_days_of_the_time_zone_and_keeps_column_types():
    times = pd.to_datetime(["2026-10-24 12:00", "2026-10-24 23:59", "2026-10-25 00:00", "2026-10-25 23:59", None])
    log = pd.DataFrame({"User ID": 1, "sku": list("abcde"), "timestamp": times})
    for events in (log, log.assign(timestamp=times.tz_localize("Europe/Berlin"))):
        split = receval.split(events, last="1d", timezone="Europe/Berlin")
        assert collect_values(split.test, "sku") == ["c", "d"]
        column_types = dict(split.train.dtypes)
        assert column_types["sku"] == "string"
        assert column_types["timestamp"] in ("timestamp", "timestamp_ntz")
    assert split.counts["dropped_without_time"] == 1


def test_split_excludes_and_counts_a_time_outlier():
    rows = [(user, (user + day) % 7, dt.date(2026, 11, day)) for day in range(1, 15) for user in range(100)]
    split = receval.split(make_table("user item date", *rows, (0, 1, dt.date(2027, 6, 1))), last="7d")
    assert split.label == "the split (from 2026-11-08 up to 2026-11-15)"
    assert split.test.count() == 700
    assert (split.counts["test_users"], split.counts["dropped_as_time_outliers"]) == (100, 1)


@pytest.mark.compatibility
def test_split_accepts_a_value_of_a_numeric_time_column():
    log = make_table("user item timestamp", *((1, step, 50_000 * step) for step in range(5)))
    split = receval.split(log, at=100_000, until="200000")
    assert split.label == "the split (from 100000 up to 200000)"
    assert collect_values(split.test) == [2, 3]
    in_seconds = receval.split({"data": log, "time_format": "seconds"}, at=100_000, last="1d")
    assert collect_values(in_seconds.test) == [2, 3]
    since_epoch = receval.split(log.assign(timestamp=log.timestamp + 1_793_491_200), at=1_793_591_200)
    assert collect_values(since_epoch.test) == [2, 3, 4]


def test_split_last_matches_the_reference_and_measures_leakage(shuffled_log, csv_log):
    train, test = reference_splits.split_last_events(EVENTS, event_count=2)
    for log in (csv_log, shuffled_log):
        split = receval.split(log, "last", n=2)
        assert collect_events(split.train) == train
        assert collect_events(split.test) == test
    last_train_time = max(event.ts for event in train)
    assert split.counts["future_share"] == approx(sum(event.ts < last_train_time for event in test) / len(test))


def test_split_last_keeps_adjacent_duplicates_in_a_list_on_one_side():
    log = make_table("user item ts", (1, [5, 6, 7, 7], [1, 2, 3, 3]), (2, [5, 6, 5], [1, 1, 1]), (3, [5, 5], [1, 1]))
    assert collect_tuples(receval.split(log, "last").test, "user", "event_index") == [(1, 2), (1, 3), (2, 2)]


SHOP_LOG = make_table(
    "user item type quantity ts",
    *[(1, 1, "purchase", 1, 1), (1, 2, "impression", 1, 2), (1, 2, "purchase", 1, 3)],
    *[(1, 3, "impression", 1, 4), (1, 2, "purchase", -1, 5)],
    *[(2, 3, "impression", 1, 1), (2, 1, "purchase", 1, 2)],
    *[(3, 1, "view", 1, 1), (3, 3, "purchase", 1, 2), (3, 4, "view", 1, 3)],
)


@pytest.mark.compatibility
def test_split_last_holds_out_interactions_and_all_later_rows():
    split = receval.split(SHOP_LOG, "last")
    assert collect_tuples(split.test, "user", "ts") == [(1, 3), (1, 4), (1, 5), (3, 3)]
    assert collect_tuples(split.train, "user", "ts") == [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (3, 2)]
    # In train, item 2 has only an impression.
    assert (split.counts["test_items"], split.counts["cold_items"]) == (2, 2)
    purchases = receval.split(SHOP_LOG, "last", objectives=["purchase"])
    assert collect_tuples(purchases.test, "user", "ts") == [(1, 3), (1, 4), (1, 5), (3, 2), (3, 3)]


def test_split_counts_a_user_with_only_impressions_as_cold():
    split = receval.split(SHOP_LOG[SHOP_LOG.user != 3], at=2, drop_cold="users")
    assert collect_tuples(split.test, "user", "ts") == [(1, 2), (1, 3), (1, 4), (1, 5)]
    assert split.counts["dropped_of_cold_users"] == 1


def test_split_random_keeps_each_pair_on_one_side(shuffled_log, csv_log):
    split = receval.split(shuffled_log, "random", share=0.3)
    train = collect_events(split.train)
    test = collect_events(split.test)
    text_split = receval.split(csv_log, "random", share=0.3)
    assert (collect_events(text_split.train), collect_events(text_split.test)) == (train, test)
    assert sorted(train + test) == sorted(EVENTS)
    test_pairs = {(event.user, event.item) for event in test}
    assert test_pairs.isdisjoint((event.user, event.item) for event in train)
    assert len(test) / len(EVENTS) == pytest.approx(0.3, abs=0.1)

    without_times = receval.split(LOG.drop(columns="ts"), "random", share=0.3, seed=1)
    assert set(collect_tuples(without_times.test, "user", "item")) != test_pairs
    assert without_times.counts["future_share"] is None


def test_split_sessions_matches_the_reference_and_accounts_for_every_row(shuffled_log, csv_log):
    text_split = receval.split(csv_log, "sessions", at="2026-11-06")
    parts = tuple(map(collect_events, (text_split.train, text_split.history, text_split.test)))
    history_sizes = Counter(event.user for event in parts[1])
    assert parts == reference_splits.split_sessions(EVENTS, get_day_start(5), history_sizes)
    assert len(set(history_sizes.values())) > 2

    split = receval.split(shuffled_log, "sessions", at="2026-11-06")
    assert tuple(map(collect_events, (split.train, split.history, split.test))) == parts
    row_counts = [count for name, count in split.counts.items() if name.endswith("_rows") or name.startswith("dropped")]
    assert sum(row_counts) == len(EVENTS)


def test_split_sessions_divides_a_session_between_interactions():
    training_session = [(0, 0, 1, 0), (0, 1, 1, 1), (0, 2, 1, 2)]
    # Each test session has the same two clicks among impressions, as (item, clicked, ts).
    events = [(0, 0, 10), (1, 1, 11), (0, 0, 12), (2, 1, 13), (1, 0, 14)]
    test_sessions = [(session, *event) for session in range(1, 21) for event in events]
    short_session = [(21, 0, 0, 10), (21, 1, 1, 11)]
    log = make_table("session item clicked ts", *training_session, *test_sessions, *short_session)
    split = receval.split(log, "sessions", at=10)
    assert collect_values(split.history, "ts") == [10] * 20 + [11] * 20
    assert collect_values(split.test, "ts") == [12] * 20 + [13] * 20
    assert split.counts["dropped_in_short_sessions"] == 2


@pytest.mark.compatibility
def test_split_sessions_orders_mixed_epoch_units():
    start = 1_700_000_000
    log = make_table(
        "user item ts", (1, 10, start - 20), (1, 20, start - 10), (2, 10, (start + 1) * 1000), (2, 20, start + 99)
    )
    assert collect_values(receval.split(log, "sessions", at=start).test) == [20]


@pytest.mark.parametrize(("rules", "test_row_count"), [({"method": "last"}, 4), ({"method": "sessions", "at": 6}, 2)])
def test_split_accepts_an_unused_variant_column(spark, rules, test_row_count):
    if spark.version < "4":
        pytest.skip("VARIANT requires Spark 4")
    log = spark.range(12).selectExpr("id div 3 as user", "id % 3 as item", "id as ts", "parse_json('{}') as payload")
    split = receval.split(log, **rules)
    assert len(split.test.collect()) == split.counts["test_rows"] == test_row_count


@pytest.mark.compatibility
def test_split_never_has_a_row_of_a_nondeterministic_log_on_both_sides(spark):
    log = spark.range(2_000).selectExpr("id % 500 as user", "id as item", "id as ts")
    log = log.where(F.expr("java_method('java.lang.Math', 'random') < '0.7'"))
    if is_connect(spark):
        with pytest.raises(receval.InputError, match="events: two evaluations returned different rows"):
            receval.split(log, "last")
        return
    split = receval.split(log, "last")
    train = collect_values(split.train)
    test = collect_values(split.test)
    assert set(train).isdisjoint(test)
    assert (len(train), len(test)) == (split.counts["train_rows"], split.counts["test_rows"])


def test_split_command_writes_the_folds_and_overwrites_nothing(cli, tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet")
    command = ("split", tmp_path / "log.parquet", "--last", "3d", "--folds", 2, "--output", tmp_path / "parts")
    status, stdout, _ = cli(*command)
    assert status == 0
    test = pd.read_parquet(tmp_path / "parts" / "fold-2" / "test")
    assert f"test has {len(test)} rows" in stdout.splitlines()[1]
    status, _, stderr = cli(*command)
    assert status == 2
    assert "exists already" in stderr
