"""Generate synthetic inputs without duplicates or ties, on which all evaluators should agree.

Item popularity is skewed, the number of relevant items is heavy-tailed, hits are more frequent at the top of a list,
and 2% of the users have no list.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.file_formats import write_competition_files, write_input_shapes
from benchmarks.off_policy import POLICIES, SLOT_COUNT, get_probability_column, get_score_column

OTTO_ITEM_COUNT = 1_855_603
OTTO_FIRST_SESSION_ID = 12_899_779
# Each user has this many items beyond the list, from which the relevant items that are misses are drawn.
UNLISTED_ITEM_COUNT = 60
UNSERVED_USER_FRACTION = 0.02
MIN_USER_COUNT = 200
MIN_PARTITION_COUNT = 8
ROWS_PER_PARTITION = 6_500_000

MILLISECONDS_PER_DAY = 86_400_000
# 1 October 2026.
LOG_START_MS = 1_790_812_800_000
LOG_DAY_COUNT = 56


class TruthProfile(NamedTuple):
    """The fraction of users with relevant items, their mean number, and the probability that one is in the list."""

    user_fraction: float
    mean_size: float
    hit_probability: float


OTTO_PROFILES = {
    "clicks": TruthProfile(0.97, 1.0, 0.52),
    "carts": TruthProfile(0.17, 1.9, 0.41),
    "orders": TruthProfile(0.08, 2.1, 0.65),
}
RANKED_PROFILE = TruthProfile(0.9, 10, 0.25)
HISTORY_PROFILE = TruthProfile(1, 20, 0)


@dataclass(frozen=True)
class Workload:
    """A synthetic data set.

    Attributes:
        kind: "otto" and "otto-text" have a list per session and objective. "events" is an interaction log, and
            "impressions" an impression log. "ranked", "unsorted", "skewed", "text", "shop" and "shapes" have a row
            per user and item.
        user_count: The number of users or sessions.
        list_length: The number of predictions of each user, or for a log, the mean number of rows.
        item_count: The size of the catalog.
        seed: The random seed.
    """

    kind: str
    user_count: int
    list_length: int = 100
    item_count: int = OTTO_ITEM_COUNT
    seed: int = 0

    def with_scale(self, factor, seed):
        return replace(self, user_count=max(MIN_USER_COUNT, int(self.user_count * factor)), seed=seed)

    def prepare_directory(self, data_root: Path) -> Path:
        """Return the workload's directory in `data_root`, and generate its files unless they are complete."""
        directory = data_root / f"{self.kind}-{self.user_count}-{self.list_length}-{self.item_count}-{self.seed}"
        success_marker = directory / "done"
        if not success_marker.exists():
            self._write_files(directory)
            success_marker.touch()
        return directory

    def _write_files(self, directory):
        partition_count = max(MIN_PARTITION_COUNT, self.user_count * self.list_length // ROWS_PER_PARTITION)
        for partition, users in enumerate(np.array_split(np.arange(self.user_count), partition_count)):
            for name, table in self._generate_tables(users, partition, partition_count).items():
                (directory / name).mkdir(parents=True, exist_ok=True)
                pq.write_table(table, directory / name / f"{partition}.parquet")
        if self.kind == "otto-text":
            write_competition_files(directory)
        if self.kind == "shapes":
            write_input_shapes(directory, self.list_length)

    def _generate_tables(self, users, partition, partition_count):
        generator = np.random.default_rng([self.seed, partition])
        if self.kind == "events":
            return _generate_events(self, generator, partition, partition_count)
        if self.kind == "impressions":
            return _generate_impressions(self, generator, users)
        if self.kind in ("otto", "otto-text"):
            return _generate_otto_tables(self, generator, users)
        return _generate_row_tables(self, generator, users)


class Sample(NamedTuple):
    """The lists as a matrix with a row per user, and the ground truth as parallel arrays that are sorted by row."""

    lists: np.ndarray
    truth_rows: np.ndarray
    truth_items: np.ndarray


def _draw_sample(generator, user_count, list_length, item_count, profile):
    width = list_length + UNLISTED_ITEM_COUNT
    # Cumulative positive steps give distinct items, and multiplying by a prime scatters their ids.
    steps = (generator.random((user_count, width)) ** 6 * (item_count // width - 1)).astype(np.int32) + 1
    items = (generator.permuted(steps.cumsum(axis=1, dtype=np.int64), axis=1) * 7919 % item_count).astype(np.int32)

    truth_sizes = generator.geometric(1 / profile.mean_size, user_count).clip(max=UNLISTED_ITEM_COUNT)
    has_truth = generator.random(user_count) < profile.user_fraction
    rows = np.repeat(np.arange(user_count), np.where(has_truth, truth_sizes, 0))
    hit_columns = (generator.random(len(rows)) ** 3 * list_length).astype(int)
    miss_columns = generator.integers(list_length, width, len(rows))
    is_hit = generator.random(len(rows)) < profile.hit_probability
    cells = np.unique(rows * width + np.where(is_hit, hit_columns, miss_columns))
    return Sample(items[:, :list_length], cells // width, items.ravel()[cells])


def _generate_otto_tables(workload, generator, users):
    sessions = users + OTTO_FIRST_SESSION_ID
    is_served = generator.random(len(sessions)) >= UNSERVED_USER_FRACTION
    list_offsets = np.arange(is_served.sum() + 1) * workload.list_length
    predictions = []
    truth = []
    for objective, profile in OTTO_PROFILES.items():
        sample = _draw_sample(generator, len(sessions), workload.list_length, workload.item_count, profile)
        listed_items = sample.lists[is_served].ravel()
        predictions.append(_build_list_table(sessions[is_served], objective, "labels", list_offsets, listed_items))
        rows, first_indexes = np.unique(sample.truth_rows, return_index=True)
        truth_offsets = np.append(first_indexes, len(sample.truth_items))
        truth.append(_build_list_table(sessions[rows], objective, "ground_truth", truth_offsets, sample.truth_items))
    return {
        "predictions": pa.concat_tables(predictions).sort_by("session"),
        "truth": pa.concat_tables(truth).sort_by("session"),
    }


def _build_list_table(sessions, objective, list_name, offsets, items):
    lists = pa.ListArray.from_arrays(offsets.astype(np.int32), items)
    return pa.table({"session": sessions, "type": pa.repeat(objective, len(sessions)), list_name: lists})


def _generate_events(workload, generator, partition, partition_count):
    """Generate one time range of a sorted log. Every user is in the first and the last, and a bot has 2% of rows."""
    row_count = workload.user_count * workload.list_length // partition_count
    users = (generator.random(row_count) ** 2 * workload.user_count).astype(np.int64)
    bot_id = workload.user_count
    users[generator.random(row_count) < 0.02] = bot_id
    if partition in (0, partition_count - 1):
        users[generator.permutation(row_count)[: workload.user_count]] = np.arange(workload.user_count)
    items = (generator.random(row_count) ** 4 * workload.item_count).astype(np.int32)
    duration = LOG_DAY_COUNT * MILLISECONDS_PER_DAY // partition_count
    first_time = LOG_START_MS + partition * duration + duration % row_count
    times = first_time + np.arange(row_count) * (duration // row_count)
    tables = {"events": pa.table({"user_id": users, "item_id": items, "ts": times})}
    if partition == 0:
        tables["users"] = pa.table({"user_id": np.arange(0, workload.user_count + 1, 10)})
    return tables


def _generate_row_tables(workload, generator, users):
    predictions, truth = _generate_predictions_and_truth(workload, generator, users)
    if workload.kind == "text":
        truth = _with_text_ids(truth)
        predictions = _with_text_ids(predictions).take(generator.permutation(len(predictions)))
    if workload.kind == "unsorted":
        predictions = predictions.sort_by([("user_id", "ascending"), ("item_id", "ascending")])
    tables = {"predictions": predictions, "truth": truth}
    if workload.kind == "shop":
        tables |= _generate_shop_tables(workload, generator, users, predictions)
    return tables


def _generate_predictions_and_truth(workload, generator, users):
    groups = [(users, workload.list_length)]
    if workload.kind == "skewed":
        # The number of rows is unchanged, but 1% of the users have half of them.
        heavy_count = max(1, len(users) // 100)
        groups = [(users[:heavy_count], workload.list_length * 50), (users[heavy_count:], workload.list_length // 2)]
    predictions = []
    truth = []
    for group, list_length in groups:
        sample = _draw_sample(generator, len(group), list_length, workload.item_count, RANKED_PROFILE)
        is_served = generator.random(len(group)) >= UNSERVED_USER_FRACTION
        predictions.append(_build_ranked_rows(generator, group[is_served], sample.lists[is_served]))
        grades = generator.integers(1, 4, len(sample.truth_items), np.int32)
        truth.append(_build_truth_rows(group[sample.truth_rows], sample.truth_items, grades))
    if workload.kind == "skewed" and users[0] == 0:
        # One further user has 100,000 predictions and as many relevant items.
        items = np.arange(100_000, dtype=np.int32)
        predictions.append(_build_ranked_rows(generator, np.array([-1]), 2 * items[None]))
        truth.append(_build_truth_rows(np.full(len(items), -1), 3 * items, items % 3 + 1))
    return pa.concat_tables(predictions), pa.concat_tables(truth)


def _generate_shop_tables(workload, generator, users, predictions):
    sample = _draw_sample(generator, len(users), workload.list_length, workload.item_count, HISTORY_PROFILE)
    seen = pa.table({"user_id": users[sample.truth_rows], "item_id": sample.truth_items})
    keys = ["user_id", "item_id"]
    tables = {
        # Recommenders rejects predictions that are also in the history.
        "history": seen.join(predictions.select(keys), keys, join_type="left anti"),
        "users": pa.table({"user_id": users, "country": generator.choice(["DE", "FR", "PL", "ES"], len(users))}),
    }
    if users[0] == 0:
        catalog = {
            "item_id": np.arange(workload.item_count, dtype=np.int32),
            "features": list(generator.normal(size=(workload.item_count, 32))),
            "price": generator.uniform(1, 99, workload.item_count),
            "propensity": generator.uniform(0.01, 1, workload.item_count),
        }
        tables["catalog"] = pa.table(catalog)
    return tables


def _build_ranked_rows(generator, users, lists):
    list_length = lists.shape[1]
    ranks = np.tile(np.arange(1, list_length + 1, dtype=np.int32), len(users))
    scores = (1 / (ranks + 0.9 * generator.random(len(ranks)))).astype(np.float32)
    columns = {"user_id": np.repeat(users, list_length), "item_id": lists.ravel(), "score": scores, "rank": ranks}
    return pa.table(columns)


def _build_truth_rows(users, items, grades):
    return pa.table({"user_id": users, "item_id": items, "relevance": grades})


def _generate_impressions(workload, generator, users):
    """Generate requests of SLOT_COUNT randomly ordered items, in time order, which scatters a user's requests."""
    request_count = len(users) * workload.list_length // SLOT_COUNT
    first_request_id = users[0] * workload.list_length // SLOT_COUNT
    row_count = request_count * SLOT_COUNT
    positions = np.tile(np.arange(1, SLOT_COUNT + 1, dtype=np.int32), request_count)
    relevance = generator.random(row_count, np.float32) ** 3
    columns = {
        "user_id": generator.integers(0, workload.user_count, request_count).repeat(SLOT_COUNT),
        "request_id": (first_request_id + np.arange(request_count)).repeat(SLOT_COUNT),
        "item_id": generator.integers(0, workload.item_count, row_count, np.int32),
        "position": positions,
        "click": (generator.random(row_count) < 0.5 * relevance / positions).astype(np.int32),
        "propensity": np.full(row_count, 1 / SLOT_COUNT),
    }
    for policy in POLICIES:
        columns[get_score_column(policy)] = relevance + generator.normal(0, 0.2 * (policy + 1), row_count)
        columns[get_probability_column(policy)] = generator.random(row_count) * 2 / SLOT_COUNT
    return {"log": pa.table(columns)}


def _with_text_ids(table):
    """Replace the user and item ids, which are the first two columns, with hashes of 20 hexadecimal digits."""
    for index, name in enumerate(("user_id", "item_id")):
        codes, distinct_ids = pd.factorize(table[name].to_numpy())
        hashes = pa.array([f"{(int(value) + 1) * 0x9E3779B97F4A7C15F39D % 2**80:020x}" for value in distinct_ids])
        table = table.set_column(index, name, hashes.take(codes))
    return table
