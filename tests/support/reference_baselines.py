"""Implement the baselines in plain Python, as the manual defines them."""

from collections import Counter, defaultdict
from itertools import permutations

from tests.support.interaction_logs import SECONDS_PER_DAY


def collect_tie_hashes(spark, id_count=100):
    """Return Spark's hash of each item id under the key (None, item), and of each pair of ids."""
    pairs = spark.range(id_count).toDF("first").crossJoin(spark.range(id_count).toDF("item"))
    rows = pairs.selectExpr("*", "xxhash64(string(first), string(item))", "xxhash64(string(item))").collect()
    hashes = {}
    for first_id, item, pair_hash, item_hash in rows:
        hashes[first_id, item] = pair_hash
        hashes[None, item] = item_hash
    return hashes


def build_list(name, events, user, hashes):
    """Return the full list of the baseline `name` for `user`. The only supported period is "popular:2d"."""

    def sort_items(scores, group):
        return sorted(scores, key=lambda item: (scores[item], hashes[group, item]), reverse=True)

    if name.startswith("popular"):
        period_end = (max(event.ts for event in events) // 3_600 + 1) * 3_600
        period_start = period_end - 2 * SECONDS_PER_DAY if name == "popular:2d" else 0
        pairs = {(event.user, event.item) for event in events if event.ts >= period_start}
        return sort_items(Counter(item for _, item in pairs), None)

    times_by_user = defaultdict(lambda: defaultdict(set))
    for event in events:
        times_by_user[event.user][event.item].add(event.ts)
    if name == "repeat:frequent":
        return sort_items({item: (len(times), max(times)) for item, times in times_by_user[user].items()}, user)

    latest_items = {}
    for event_user, times_by_item in times_by_user.items():
        scores = {item: (max(times), len(times)) for item, times in times_by_item.items()}
        latest_items[event_user] = sort_items(scores, event_user)
    if name == "repeat":
        return latest_items.get(user, [])

    seeds = latest_items.get(user, [])[:5]
    pairs = (pair for items in latest_items.values() for pair in permutations(items[:20], 2))
    return sort_items(Counter(item for seed, item in pairs if seed in seeds), user)
