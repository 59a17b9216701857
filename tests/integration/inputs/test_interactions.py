"""Which rows of an event table are interactions, including tables that hold several items in a row."""

import json

import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import collect_rows, load_partial_inputs, write_file

DAY_START = 1_796_083_200
WINDOW = {"start": "2026-12-01", "end": "2026-12-02"}
TRUTH = make_table("user item", (1, 7))
TYPED_TRUTH = make_table("user item event_type", (1, 7, "purchase"))
SHOP_EVENTS = make_table(
    "user item event_type",
    *[(1, 1, "Impression"), (1, 2, "view"), (1, 3, "purchase"), (1, 4, "refund"), (1, 5, None)],
)
TWO_FLAGS = make_table("user item is_click is_like", (1, 1, 0, 0), (1, 2, 1, 0), (1, 3, 0, 1))
RATINGS = make_table("user item rating", (1, 1, 0), (1, 2, 2), (1, 3, 5))


def collect_interactions(history):
    """Return whether each interaction of a loaded `history` is positive, by item."""
    return {row.item: row.asDict().get("is_positive", True) for row in history.frame.collect() if row.item is not None}


def make_ga4_event(name, seconds, item_ids):
    return {
        "event_date": "20261201" if seconds >= 0 else "20261130",
        "event_timestamp": (DAY_START + seconds) * 10**6,
        "event_name": name,
        "event_params": [{"key": "page_title", "value": {"string_value": "Shop", "int_value": 1}}],
        "user_pseudo_id": "17.42",
        "user_properties": [{"key": "tier", "value": {"string_value": "gold"}}],
        "device": {"category": "mobile"},
        "platform": "WEB",
        "items": [
            {"item_id": item_id, "item_name": "Mug", "price": 2.5, "quantity": 1, "item_list_index": "3"}
            for item_id in item_ids
        ],
    }


@pytest.mark.parametrize(
    ("history", "settings", "expected"),
    [
        pytest.param(SHOP_EVENTS, {}, {2: True, 3: True, 5: True}, id="event types"),
        pytest.param(
            SHOP_EVENTS,
            {"truth": TYPED_TRUTH, "objectives": ["purchase"]},
            {2: False, 3: True, 5: False},
            id="unselected event types",
        ),
        pytest.param(
            SHOP_EVENTS,
            {"truth": TYPED_TRUTH, "objectives": {"Impression": "purchase"}},
            {1: True, 2: False, 3: True, 5: False},
            id="selected impressions",
        ),
        pytest.param(
            SHOP_EVENTS,
            {"columns": {"history.objective": ""}},
            dict.fromkeys(range(1, 6), True),
            id="event type disabled",
        ),
        pytest.param(TRUTH, {"truth": TYPED_TRUTH, "objectives": ["purchase"]}, {7: True}, id="no event type column"),
        pytest.param(
            make_table("user item type clicked", (1, 1, "impression", 0), (1, 2, "impression", 1)),
            {},
            {2: True},
            id="flag on an impression",
        ),
        pytest.param(TWO_FLAGS, {}, {2: True, 3: True}, id="two inferred flags"),
        pytest.param(
            TWO_FLAGS, {"columns": {"history.relevance": "is_click"}}, {2: True, 3: False}, id="configured flag"
        ),
        pytest.param(TWO_FLAGS, {"truth": TRUTH.assign(is_like=1)}, {2: False, 3: True}, id="flag of the truth"),
        pytest.param(
            TWO_FLAGS, {"columns": {"history.relevance": ""}}, {1: True, 2: True, 3: True}, id="labels disabled"
        ),
        pytest.param(
            make_table("user item clicked", (1, 1, "no"), (1, 2, "yes"), (1, 3, None)),
            {},
            {2: True},
            id="text flag",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table("user item clicks orders", (1, 1, 0, 0), (1, 2, 1, 0), (1, 3, 0, 1)),
            {"truth": TYPED_TRUTH, "objectives": ["orders"]},
            {2: False, 3: True},
            id="flag per objective",
        ),
        pytest.param(RATINGS, {}, {1: False, 2: True, 3: True}, id="ratings"),
        pytest.param(
            RATINGS,
            {"truth": RATINGS, "min_relevance": 4},
            {1: False, 2: False, 3: True},
            id="low ratings",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table("user item rating purchased", (1, 1, 4, 0), (1, 2, 4, 1), (1, 3, None, 0)),
            {},
            {1: True, 2: True},
            id="rating beside a flag",
        ),
        pytest.param(
            make_table("user item rating label", (1, 1, "PG-13", "Sony")), {}, {1: True}, id="item attributes"
        ),
        pytest.param(
            make_table("user item Quantity", (1, 1, "-3"), (1, 2, "0"), (1, 3, "500 g"), (1, 4, None), (1, 5, "-0,5")),
            {},
            {2: True, 3: True, 4: True},
            id="quantities",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table(
                "user item qty", (1, 1, "(3)"), (1, 2, "1,300-"), (1, 3, "\u22122"), (1, 4, "(6 pack)"), (1, 5, "2-3")
            ),
            {},
            {4: True, 5: True},
            id="accounting quantities",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table("user items clicked qty", (1, [1, 2, 3], [0, 1, 1], [1, 1, -1])),
            {},
            {2: True},
            id="parallel lists",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table("user item judgment", (1, 1, "I"), (1, 2, "E")),
            {"truth": TRUTH.assign(judgment="E"), "grades": {"E": 3, "I": 0}},
            {2: True},
            id="mapped grades",
        ),
    ],
)
def test_load_inputs_keeps_interactions_and_marks_positive_ones(history, settings, expected):
    inputs = load_partial_inputs(**{"truth": TRUTH, "history": history, **settings})
    assert collect_interactions(inputs.side_inputs["history"]) == expected


def test_load_inputs_excludes_returns_from_the_truth_unless_the_quantity_is_disabled():
    events = make_table("user item Quantity", (1, 7, -3), (1, 8, 1))
    truth = load_partial_inputs(events).truth
    assert collect_rows(truth, "item") == [(8,)]
    assert truth.excluded_rows["truth_returns"].count() == 1
    assert collect_rows(load_partial_inputs(events, columns={"truth.quantity": ""}).truth, "item") == [(7,), (8,)]


def test_load_inputs_excludes_impressions_from_first_events():
    events = make_table("user item clicked time", (1, 7, 0, DAY_START), (1, 8, 1, DAY_START + 60))
    inputs = load_partial_inputs(events.assign(type="clicks"), window=WINDOW | {"first_event": ["clicks"]})
    assert collect_rows(inputs.truth, "item") == [(8,)]


def test_load_inputs_orders_first_events_by_their_list_index():
    events = make_table("user item_id ts", (1, [2, 1], [DAY_START, DAY_START]))
    inputs = load_partial_inputs(events, window=WINDOW | {"first_event": ["clicks"]})
    assert collect_rows(inputs.truth, "sequence", "item") == [(0, 2), (1, 1)]


def test_load_inputs_reads_ga4_item_structs(tmp_path):
    events = [
        make_ga4_event("purchase", -60, ["seen"]),
        make_ga4_event("page_view", 10, []),
        make_ga4_event("view_item", 20, ["viewed"]),
        make_ga4_event("purchase", 30, ["mug", "cup", "seen"]),
    ]
    path = write_file(tmp_path, "events.jsonl", "\n".join(map(json.dumps, events)))
    inputs = load_partial_inputs(path, objectives=["purchase"], window=WINDOW, history=path)
    assert collect_rows(inputs.truth, "user", "item") == [("17.42", "cup"), ("17.42", "mug"), ("17.42", "seen")]
    assert collect_interactions(inputs.side_inputs["history"]) == {"seen": True}


@pytest.mark.parametrize("time_type", [int, str])
def test_load_inputs_reads_parallel_event_lists(time_type):
    times = [time_type(DAY_START + seconds) for seconds in (-60, 20, 30, 40, 50)]
    events = make_table(
        "uid item_id timestamp event_type is_organic",
        (1, [1, 2, 3, 4, 1], times, ["like", "listen", "like", "like", "like"], [1, 0, 1, 1, 0]),
        (2, [], [], [], []),
    )
    inputs = load_partial_inputs(events, objectives=["like"], window=WINDOW, history=events)
    assert [item for (item,) in collect_rows(inputs.truth, "item") if item is not None] == [1, 3, 4]
    assert collect_interactions(inputs.side_inputs["history"]) == {1: True}
    assert inputs.side_inputs["history"].excluded_rows["history_without_time"].isEmpty()
