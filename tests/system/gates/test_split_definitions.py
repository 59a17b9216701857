"""Gates compare a run's definition with those of stored runs, so a split's keys and values must not change."""

import pandas as pd

import receval

EVENTS = pd.DataFrame(
    [(user, step % 3, step) for user in range(3) for step in range(6)], columns=["user", "item", "time"]
)
# The keys and values that format 2 stored for every split by time, apart from `hours`.
FORMAT_2_SPLIT = {"method": "time", "n": 1, "share": 0.2, "drop_cold": False, "first_event": None}


def get_split_definition(events, **split):
    result = receval.evaluate(events=events, split=split, baselines=["popular"], metrics=["recall@1"])
    return result.record["definition"]["split"]


def test_definition_of_a_split_by_date_equals_that_of_format_2():
    events = EVENTS.assign(time=pd.Timestamp("2026-11-01") + pd.to_timedelta(EVENTS["time"], unit="D"))

    assert get_split_definition(events, last="2d") == FORMAT_2_SPLIT | {"hours": 48}


def test_definition_of_a_split_on_a_counter_has_the_length_of_its_window():
    assert get_split_definition(EVENTS, at=3, until=5) == FORMAT_2_SPLIT | {"hours": None, "length": 2}
