"""The matching rules that the manual states, in plain Python, for one user and one model."""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple


class ListRow(NamedTuple):
    """One prediction. Rows sort by ascending `key`, which is the rank or the negated score."""

    key: Any
    item: Any
    score: Any


def get_id_sort_key(item):
    """Sort numeric ids by value, also as text, and before all other ids."""
    is_numeric = isinstance(item, int) or re.fullmatch(r"-?\d+", item)
    return (0, int(item), str(item)) if is_numeric else (1, 0, item)


def replace_nan(number):
    return None if number is None or math.isnan(number) else number


def sort_ties(rows, ties):
    """Sort `rows` by item id under the rule `ties`, with null items last."""
    get_key = {"smaller": get_id_sort_key, "larger": lambda item: item, "larger_text": str}[ties]
    rows_with_item = [row for row in rows if row.item is not None]
    rows_with_item.sort(key=lambda row: get_key(row.item), reverse=ties != "smaller")
    return rows_with_item + [row for row in rows if row.item is None]


def sort_list(entry, config, is_from_rows):
    """Return the items of the list `entry` in rank order, and its anomaly counts."""
    items = entry["item"]
    counts = Counter()
    has_ranks = "rank" in entry
    if not has_ranks and "score" not in entry:
        return items, counts

    scores = [replace_nan(score) for score in entry.get("score") or [None] * len(items)]
    if has_ranks:
        keys = [replace_nan(rank) for rank in entry["rank"]]
    else:
        keys = [None if score is None else -score for score in scores]
    rows = [ListRow(*fields) for fields in zip(keys, items, scores, strict=True)]
    if is_from_rows:
        counts["duplicate_predictions"] = len(rows) - len(set(rows))
        rows = list(set(rows))

    # The sorts are stable, so the last one is the primary order.
    rows.sort(key=lambda row: (row.score is None, row.score or 0))
    rows = sort_ties(rows, config.ties)
    rows.sort(key=lambda row: (row.key is None, row.key or 0))

    ties = [(above, below) for above, below in pairwise(rows) if above.key is not None and above.key == below.key]
    counts["tied_predictions"] = len(ties)
    counts["unordered_predictions"] = sum(row.key is None for row in rows)
    if has_ranks:
        known_scores = [row.score for row in rows if row.score is not None]
        counts["lists_against_scores"] = any(above < below for above, below in pairwise(known_scores))
    if has_ranks and is_from_rows:
        counts["mixed_lists"] = any(above.score is None or above.score != below.score for above, below in ties)
    return [row.item for row in rows], counts


def get_grade(event):
    return event.get("grade", 1)


def is_relevant(grade, config):
    if config.min_relevance is not None:
        return grade is not None and grade >= config.min_relevance
    return config.any_grade_is_relevant or (grade is not None and grade > 0)


def get_first_event_key(event):
    grade = get_grade(event)
    return event["time"], get_id_sort_key(event["item"]), grade is None, -(grade or 0)


def build_truth(events, config, seen_items, prediction_time):
    """Return the ground truth as `{item: (grade, value)}`, and the counts of excluded and merged events."""
    counts = Counter()

    def filter_events(events, predicate, counter):
        kept_events = [event for event in events if predicate(event)]
        counts[counter] = len(events) - len(kept_events)
        return kept_events

    events = [event for event in events if event["item"] is not None]
    if events and "time" in events[0]:
        events = filter_events(events, lambda event: event["time"] is not None, "events_without_time")
        if prediction_time is not None:
            events = filter_events(events, lambda event: event["time"] > prediction_time, "events_before_prediction")
    if events and events[0].get("objective", "a") in config.first_event_objectives:
        events = [min(events, key=get_first_event_key)]
    if config.exclude_seen:
        events = filter_events(events, lambda event: event["item"] not in seen_items, "seen_truth")

    truth = {}
    for item in {event["item"] for event in events}:
        item_events = [event for event in events if event["item"] == item]
        grades = [get_grade(event) for event in item_events if get_grade(event) is not None]
        relevant_events = [event for event in item_events if is_relevant(get_grade(event), config)]
        values = [event["value"] for event in relevant_events if event["value"] is not None]
        truth[item] = (max(grades, default=None), sum(values) if values else None)
    counts["repeated_truth"] = len(events) - len(truth)
    counts["truth_without_grade"] = sum(grade is None for grade, _ in truth.values())
    return truth, counts


def match_case(user, objective, config, is_from_rows):
    """Return the expected output for `user` and `objective`, or None if the case has two different lists."""
    entries = [entry for entry in user["lists_0"] if entry.get("objective", objective) == objective]
    sorted_lists = [sort_list(entry, config, is_from_rows) for entry in entries]
    items, list_counts = sorted_lists[0] if sorted_lists else ([], Counter())
    if any(other_items != items for other_items, _ in sorted_lists):
        return None

    repeat_count = len(items) - items.count(None) - len(set(items) - {None})
    list_counts["duplicate_predictions"] += max(len(entries) - 1, 0)
    list_counts["null_predicted_items"] = items.count(None)
    list_counts["repeated_predictions"] = repeat_count
    has_rank_conflict = list_counts.pop("mixed_lists", False)
    has_unranked_repeat = is_from_rows and repeat_count > 0 and "rank" not in entries[0]
    if config.exclude_seen:
        list_counts["seen_predictions"] = sum(item in user["seen"] for item in items)
        items = [item for item in items if item not in user["seen"]]
    top = items[: config.depth]

    prediction_time = max((entry["time"] for entry in entries if entry.get("time") is not None), default=None)
    events = [event for event in user["events"] if event.get("objective") == objective]
    truth, counts = build_truth(events, config, user["seen"], prediction_time)
    ranks = {item: top.index(item) + 1 for item in top}
    hits = {
        item: (grade, ranks.get(item), value) for item, (grade, value) in truth.items() if is_relevant(grade, config)
    }

    counts["mixed_lists"] = (has_rank_conflict or has_unranked_repeat) and not config.accept_mixed_rows
    counts["users_without_predictions"] = bool(hits) and not items
    counts["users_without_truth"] = not hits and bool(entries)
    if hits:
        counts += list_counts
    return {
        "hits": hits,
        "top": top,
        "seen_ranks": sorted(rank for item, rank in ranks.items() if item in user["seen"]),
        "list_length": len(items),
        "counts": {name: count for name, count in counts.items() if count},
    }
