"""Test how an event log is flattened, and how its times, labels and event order are parsed."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import receval
from receval.config.validation import parse_partial_settings
from receval.model_selection.event_order import get_order_keys
from receval.model_selection.hourly_counts import MICROSECONDS_PER_DAY, read_hourly_counts
from receval.model_selection.log_loader import load_log
from tests.support.helpers import make_table
from tests.support.interaction_logs import START_TIME, build_ga4_event, collect_tuples, collect_values

EPOCH_SECONDS = 1_700_000_000


@pytest.fixture
def load_events(spark):
    """Return a function that loads a log as a leave-one-out split does."""

    def load_source(source, columns=None):
        return load_log(
            spark, parse_partial_settings({"events": source, "columns": columns, "split": {"method": "last"}})
        )

    return load_source


def collect_items_in_order(log):
    """Return the items of a log with one user, from the earliest to the latest event."""
    keys = get_order_keys(log.frame, prefix="_")
    return [row[-1] for row in sorted(map(tuple, log.frame.selectExpr(*keys, "_item").collect()))]


def write_json_lines(directory, records):
    path = directory / "log.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def test_read_hourly_counts_skips_null_times(spark):
    events = spark.sql(f"select explode(array(-1, 5, 7, null, {MICROSECONDS_PER_DAY})) as time")
    counts = read_hourly_counts(events)
    assert counts.last_times.tolist() == [-1, 7, MICROSECONDS_PER_DAY]
    assert counts.event_counts.tolist() == [1, 2, 1]
    assert read_hourly_counts(events.where("time is null")) is None


@pytest.mark.compatibility
@pytest.mark.parametrize(
    "sequence",
    [
        "array(9, 10, 11)",
        "array(0.5d, 2d, 1e10)",
        "array('9', '10', '10.5')",
        "array('9:15', '10:00:01', '10:00:01.5')",
        "array(date'2026-01-01', date'2026-01-02', date'2026-02-01')",
    ],
)
def test_get_order_keys_sorts_equal_times_by_sequence(spark, sequence):
    events = spark.sql(f"select id as user, 1 as time, posexplode({sequence}) as (item, sequence) from range(5)")
    ordered = events.coalesce(1).sortWithinPartitions("user", *map(F.expr, get_order_keys(events)))
    assert [row.item for row in ordered.collect()] == [0, 1, 2] * 5


@pytest.mark.parametrize(
    "times",
    [
        pytest.param([0, EPOCH_SECONDS * 1000, EPOCH_SECONDS + 99], id="mixed units"),
        pytest.param(["-1", "2023-11-14 22:13:20", str(EPOCH_SECONDS + 99)], id="date text and seconds"),
        # As epoch times, 4e11 would precede 1e9.
        pytest.param([10**9, 5 * 10**9, 4 * 10**11], id="counter"),
        pytest.param(["1", "2", "10"], id="counter as text"),
    ],
)
def test_load_log_orders_epoch_units_and_counters(load_events, times):
    log = make_table("user item", (1, 5), (1, 10), (1, 20)).assign(ts=times)
    assert collect_items_in_order(load_events(log)) == [5, 10, 20]


def test_load_log_rejects_mixed_epoch_units_with_an_implausible_value(load_events):
    log = make_table("user item ts", *[(1, 10, EPOCH_SECONDS * 1000)] * 100, (1, 20, EPOCH_SECONDS + 99), (1, 30, 77))
    with pytest.raises(receval.InputError, match="seconds and milliseconds, but 1 of its 102 values, such as 77"):
        load_events(log)
    assert collect_items_in_order(load_events({"data": log, "where": "ts != 77"}))[-1] == 20
    assert collect_items_in_order(load_events({"data": log, "time_format": "microseconds"}))[-1] == 10


DATED_LOG = make_table("user item date", (1, 10, 20261101), (1, 30, 20261102), (1, 20, 20261102))
DATED_LOG_SECONDS = np.array([1_793_500_000, 1_793_580_000, 1_793_590_000])


@pytest.mark.parametrize(
    ("columns", "message", "remedy"),
    [
        ({"logged_at": DATED_LOG_SECONDS}, 'holds only dates, and "logged_at".*events.time', {"time": "logged_at"}),
        ({"hourmin": [1400, 900, 1000]}, 'holds only dates, and "hourmin".*events.sequence', {"sequence": "hourmin"}),
        (
            {"time": ["14:00", "9:00", "10:00"]},
            '"time": "date", "sequence": "time"',
            {"time": "date", "sequence": "time"},
        ),
    ],
)
def test_split_rejects_a_date_that_omits_the_order(load_events, columns, message, remedy):
    log = DATED_LOG.assign(**columns)
    with pytest.raises(receval.InputError, match=message):
        receval.split(log, "last")
    assert collect_items_in_order(load_events(log, remedy)) == [10, 30, 20]


def test_load_log_prefers_time_ms_to_date_and_ignores_unrelated_times(load_events):
    assert collect_items_in_order(load_events(DATED_LOG.assign(time_ms=DATED_LOG_SECONDS * 1000))) == [10, 30, 20]
    unrelated = DATED_LOG.assign(play_time_ms=[5_000, 9_000, 100], signup=pd.Timestamp(dt.date(2020, 1, 1)))
    assert load_events(unrelated).columns["time"] == ["date"]


@pytest.mark.parametrize("date_name", ["event_date", "OrderDate", "dt"])
def test_split_rejects_a_time_of_day_beside_the_event_date(load_events, date_name):
    log = make_table(f"user item {date_name} time", (1, 10, "2026-10-01", 2300), (1, 20, "2026-10-02", 900))
    with pytest.raises(receval.InputError, match=f'time of day of "{date_name}"'):
        receval.split(log, "last")
    assert collect_items_in_order(load_events(log, {"time": date_name, "sequence": "time"})) == [10, 20]


def test_load_log_accepts_a_counter_beside_an_attribute_date(load_events):
    log = make_table("user item release_date time", (1, 10, "2026-10-01", 2), (1, 20, "2026-10-02", 1))
    assert collect_items_in_order(load_events(log)) == [20, 10]


@pytest.mark.parametrize(
    ("columns", "expected_items"),
    [
        pytest.param({"target": [1, 1, 0]}, [10, 20], id="target label"),
        pytest.param({"target": [20, 30, 0]}, [10, 20, 30], id="target ids"),
        pytest.param({"target": ["b", "c", None]}, [10, 20, 30], id="target text ids"),
        pytest.param({"y": [1, 1, 0]}, [10, 20], id="y label"),
        pytest.param({"x": [5, 6, 7], "y": [300, 200, 0]}, [10, 20, 30], id="y coordinate"),
    ],
)
def test_load_log_marks_the_interactions_by_an_inferred_label(load_events, columns, expected_items):
    log = load_events(make_table("user item ts", (1, 10, 1), (1, 20, 2), (1, 30, 3)).assign(**columns))
    assert collect_values(log.frame.where("_is_interaction and _is_target"), "_item") == expected_items


def test_load_log_reads_target_as_the_item(load_events):
    log = load_events(make_table("user target ts", (1, 1, 1), (1, 2, 2), (1, 0, 3)))
    assert collect_values(log.frame.where("_is_interaction"), "_item") == [0, 1, 2]


def test_load_log_leaves_a_list_without_items_unexploded(load_events, tmp_path):
    reviews = [
        {"user_id": "u", "parent_asin": "A", "timestamp": START_TIME, "images": []},
        {"user_id": "u", "parent_asin": "B", "timestamp": START_TIME + 1, "images": [{"url": "a"}, {"url": "b"}]},
    ]
    log = load_events(write_json_lines(tmp_path, reviews), {"item": "parent_asin"})
    rows = collect_tuples(log.restore_columns(log.frame), "parent_asin", "images")
    assert rows == [("A", []), ("B", [("a",), ("b",)])]


GA4_EVENTS = [
    build_ga4_event(1, "view_item", "A"),
    build_ga4_event(1, "page_view", ""),
    build_ga4_event(2, "purchase", "BC"),
]


@pytest.mark.compatibility
def test_split_explodes_a_list_of_item_structs_and_counts_an_empty_list(tmp_path):
    split = receval.split(write_json_lines(tmp_path, GA4_EVENTS), last="1d")
    assert collect_tuples(split.test, "item_id", "event_name") == [("B", "purchase"), ("C", "purchase")]
    assert (split.counts["train_rows"], split.counts["dropped_without_item"]) == (1, 1)


@pytest.mark.compatibility
@pytest.mark.parametrize(("item_name", "column"), [("items", "item_id"), ("items.item_id", "`items.item_id`")])
def test_load_log_explodes_the_list_or_field_that_columns_names(load_events, tmp_path, item_name, column):
    log = load_events(write_json_lines(tmp_path, GA4_EVENTS), {"item": item_name})
    rows = collect_tuples(log.restore_columns(log.frame), "event_name", column)
    assert rows == [("page_view", None), ("purchase", "B"), ("purchase", "C"), ("view_item", "A")]


USER_LISTS = make_table(
    "uid item_ids timestamps is_organic tags",
    (1, [7, 9, 8], [5, 100_000, 100_000], [1, 0, 1], ["a"]),
    (2, [9, 7], [10, 99_995], [0, 0], ["a", "b"]),
)


@pytest.mark.compatibility
def test_split_explodes_parallel_lists():
    split = receval.split(USER_LISTS, at=100_000)
    assert collect_tuples(split.test, "uid", "item_ids", "is_organic", "tags") == [(1, 8, 1, ["a"]), (1, 9, 0, ["a"])]


def test_load_log_rejects_parallel_lists_of_different_lengths(load_events):
    log = USER_LISTS.assign(timestamps=[[5, 6, 7], [10]])
    with pytest.raises(receval.InputError, match=r'"timestamps" and "item_ids" differ in length in 1 rows.*where'):
        load_events(log)
    filtered_log = load_events({"data": log, "where": "size(`timestamps`) = size(`item_ids`)"})
    assert collect_items_in_order(filtered_log) == [7, 9, 8]


@pytest.mark.parametrize(
    ("list_name", "has_order"), [("line_items", False), ("basket", False), ("items", False), ("events", True)]
)
def test_load_log_ignores_the_order_of_a_basket(load_events, list_name, has_order):
    log = pd.DataFrame({"user": [1], "ts": 1, list_name: [[{"sku": sku} for sku in range(5)]]})
    assert ("_sequence" in load_events(log).frame.columns) == has_order


@pytest.mark.parametrize(
    ("item_name", "baskets", "options", "expected"),
    [
        ("items", ["7 8", "8 9"], {}, ["8", "9"]),
        ("item_id", ["[7, 8]", "[8, 9]"], {}, ["8", "9"]),
        ("product", ["milk|rye bread", "rye bread|tea"], {"lists": "|"}, ["rye bread", "tea"]),
        ("product", ["milk", "rye bread"], {}, ["rye bread"]),
        ("products", ["milk", "rye bread"], {"lists": False}, ["rye bread"]),
    ],
)
def test_load_log_explodes_baskets_that_are_stored_as_text(
    load_events, tmp_path, item_name, baskets, options, expected
):
    path = tmp_path / "log.csv"
    pd.DataFrame({"user": 1, "date": ["2026-11-01", "2026-11-02"], item_name: baskets}).to_csv(path, index=False)
    log = load_events({"path": str(path), **options})
    assert collect_values(log.restore_columns(log.frame).where("date = '2026-11-02'"), item_name) == expected
