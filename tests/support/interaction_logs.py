"""Simulate interaction logs, and collect the results of splits and baselines."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

SECONDS_PER_DAY = 86_400
# 1 November 2026, in seconds since the epoch.
START_TIME = 1_793_491_200


class Event(NamedTuple):
    user: int
    item: int
    type: str
    ts: int


def get_day_start(day_index):
    return START_TIME + day_index * SECONDS_PER_DAY


def simulate_events(seed, user_count=40, item_count=12, day_count=10):
    """Return events with few items and two times per day, so that many tie or repeat. Most users span a day or two."""
    generator = np.random.default_rng(seed)
    half_day_count = 2 * day_count
    events = []
    for user in range(user_count):
        first_half_day = generator.integers(0, half_day_count)
        for _ in range(generator.integers(1, 9)):
            is_common_item = generator.random() < 0.9
            item = generator.integers(0, item_count) if is_common_item else generator.integers(item_count, 100)
            half_day = min(first_half_day + generator.integers(0, 3), half_day_count - 1)
            event_type = generator.choice(["clicks", "clicks", "carts", "orders"])
            events.append(Event(user, int(item), str(event_type), int(START_TIME + half_day * SECONDS_PER_DAY // 2)))
    return events


def simulate_baskets(user_count, item_count=200, basket_size=8):
    """Give each user one basket of distinct items. A smaller item id is more popular, as in MovieLens."""
    generator = np.random.default_rng(0)
    weights = 1 / np.arange(1, item_count + 1)
    rows = []
    for user in range(user_count):
        basket = generator.choice(item_count, basket_size, replace=False, p=weights / weights.sum())
        rows += [(user, item, 1, step) for step, item in enumerate(generator.permutation(basket))]
    return pd.DataFrame(rows, columns=["user", "item", "ts", "step"])


def build_ga4_event(day, event_name, item_ids):
    """Return an event in the format of Google Analytics 4, on the given `day` of November 2026."""
    return {
        "event_date": f"2026110{day}",
        "event_timestamp": get_day_start(day - 1) * 10**6,
        "event_name": event_name,
        "user_pseudo_id": "u",
        "event_params": [{"key": "page"}, {"key": "source"}, {"key": "medium"}],
        "items": [{"item_id": item_id, "item_name": "name", "quantity": 1} for item_id in item_ids],
    }


def group_by_user(events):
    """Return each user's events in time order. Equal times keep the order of `events`."""
    events_by_user = defaultdict(list)
    for event in sorted(events, key=lambda event: event.ts):
        events_by_user[event.user].append(event)
    return events_by_user


def collect_events(frame):
    return sorted(Event(int(row.user), int(row.item), row.type, int(row.ts)) for row in frame.collect())


def collect_tuples(frame, *columns):
    return sorted(map(tuple, frame.select(*columns).collect()))


def collect_values(frame, column="item"):
    return sorted(row[0] for row in frame.select(column).collect())


def collect_lists(predictions):
    """Return {user: items in rank order} for the result of `receval.baseline`."""
    lists = defaultdict(list)
    for user, item, _ in sorted(predictions.collect(), key=lambda row: row["rank"]):
        lists[user].append(item)
    return dict(lists)
