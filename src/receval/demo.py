"""Simulate data for the examples: a shop with two models to compare, and a purchase log."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from receval.api.evaluation import evaluate
from receval.api.result import Result

USER_COUNT = 3000
ITEM_COUNT = 600
FACTOR_COUNT = 8
LIST_LENGTH = 20
AISLES = ("kitchen", "garden", "toys", "sports")
# For each event type, the fraction of users who have it and their maximum number of items.
EVENT_PROFILES = {"clicks": (0.95, 4), "carts": (0.45, 3), "orders": (0.25, 2)}
MAX_CHOSEN_COUNT = 4

# The number of items in each aisle of `simulate_log`.
AISLE_SIZE = 20
SECONDS_PER_DAY = 86_400


def top_slot_hit(ranked: pd.Series, truth: pd.Series) -> pd.Series:
    """1 if the first item, which the app shows as a banner, is relevant."""
    relevant_items = truth.explode()
    first_items = ranked.str[0].reindex(relevant_items.index)
    return (relevant_items == first_items).groupby(level=0).any()


def simulate(seed: int = 7) -> dict[str, pd.DataFrame]:
    """Simulate a shop whose users choose items by popularity and by their latent preferences.

    Args:
        seed: The random seed.

    Returns:
        pandas DataFrames by name. `bestsellers` has the predictions of a popularity model. `personal` has those of a
        two-stage model that observes the preferences with noise, and `candidates` has its retrieval stage. `truth` has
        the clicks, carts and orders. `catalog` and `users` have the attributes of items and users.

    Example:
        >>> from receval.demo import simulate
        >>> list(simulate()["truth"].columns)
        ['user_id', 'type', 'item_id']
    """
    generator = np.random.default_rng(seed)
    users = np.arange(USER_COUNT)
    popularity = -0.8 * np.log(np.arange(1, ITEM_COUNT + 1))
    item_factors = generator.normal(size=(ITEM_COUNT, FACTOR_COUNT))
    user_factors = 0.55 * generator.normal(size=(USER_COUNT, FACTOR_COUNT))
    utility = popularity + user_factors @ item_factors.T
    is_returning = generator.random(USER_COUNT) < 0.75

    truth = _simulate_truth(generator, utility)
    # The model knows less about new visitors.
    noise_scale = np.where(is_returning, 1.6, 4.5)[:, None]
    candidates, personal_lists = _simulate_two_stage_model(generator, utility, noise_scale)
    is_served = generator.random(USER_COUNT) < 0.985

    aisles = np.array(AISLES)[item_factors[:, : len(AISLES)].argmax(axis=1)]
    titles = [f"{aisle.capitalize()} article {item}" for item, aisle in enumerate(aisles)]
    return {
        "bestsellers": pd.DataFrame({"user_id": users, "items": [np.arange(LIST_LENGTH)] * USER_COUNT}),
        "personal": pd.DataFrame({"user_id": users, "items": list(personal_lists)})[is_served],
        "candidates": candidates,
        "truth": truth,
        "catalog": pd.DataFrame({"item_id": range(ITEM_COUNT), "title": titles, "aisle": aisles}),
        "users": pd.DataFrame({"user_id": users, "visitor": np.where(is_returning, "returning", "new")}),
    }


def simulate_log(users: int = 300, items: int = 200, days: int = 42, seed: int = 0) -> pd.DataFrame:
    """Simulate a purchase log that starts on 1 October 2026.

    80% of a user's purchases are from one aisle of 20 items, of which the user prefers a few. The others follow a Zipf
    distribution over the whole catalog.

    Args:
        users: The number of users, who have 15 purchases on average.
        items: The size of the catalog, at least 20.
        days: The length of the log in days.
        seed: The random seed.

    Returns:
        A pandas DataFrame with a row per purchase: `user_id`, `item_id` and `timestamp`.

    Example:
        >>> from receval.demo import simulate_log
        >>> simulate_log(users=10)["user_id"].nunique()
        10
    """
    generator = np.random.default_rng(seed)
    user_ids = np.repeat(np.arange(users), generator.geometric(1 / 15, users))
    event_count = len(user_ids)
    aisles = user_ids % (items // AISLE_SIZE)
    indexes_in_aisle = (user_ids // 7 + generator.geometric(0.25, event_count)) % AISLE_SIZE
    is_from_aisle = generator.random(event_count) < 0.8
    popular_items = generator.zipf(1.5, event_count) % items
    item_ids = np.where(is_from_aisle, aisles * AISLE_SIZE + indexes_in_aisle, popular_items)
    offsets = pd.to_timedelta(generator.integers(0, days * SECONDS_PER_DAY, event_count), unit="s")
    return pd.DataFrame({"user_id": user_ids, "item_id": item_ids, "timestamp": pd.Timestamp("2026-10-01") + offsets})


def run_demo(output_directory: Path) -> Result:
    """Write the simulated shop to `output_directory`, and store a comparison of its two models there."""
    data_directory = output_directory / "data"
    data_directory.mkdir(parents=True, exist_ok=True)
    paths = {}
    for name, table in simulate().items():
        paths[name] = data_directory / f"{name}.parquet"
        if not paths[name].exists():
            table.to_parquet(paths[name], index=False)
    return evaluate(
        {name: paths[name] for name in ("bestsellers", "personal")},
        paths["truth"],
        metrics=["capped_recall@20", "ndcg@20", "top_slot_hit@1"],
        custom_metrics={"top_slot_hit": top_slot_hit},
        baseline="bestsellers",
        segments={"table": paths["users"], "by": ["visitor"]},
        catalog=paths["catalog"],
        item_segments=["aisle"],
        candidates=paths["candidates"],
        gates=["gain(score)>=0"],
        name="demo shop",
        output=output_directory / "runs",
    )


def _select_top_items(scores: np.ndarray, item_count: int) -> np.ndarray:
    """Return for each row of `scores` the indexes of its `item_count` highest values, best first."""
    return np.argsort(-scores, axis=1)[:, :item_count]


def _simulate_truth(generator: np.random.Generator, utility: np.ndarray) -> pd.DataFrame:
    """Sample each user's items from a multinomial logit model. Each event type has a prefix of those items."""
    chosen_items = _select_top_items(utility + generator.gumbel(size=utility.shape), MAX_CHOSEN_COUNT)
    events = []
    for event_type, (user_fraction, max_item_count) in EVENT_PROFILES.items():
        item_counts = generator.integers(1, max_item_count + 1, USER_COUNT)
        has_event = generator.random(USER_COUNT) < user_fraction
        item_counts = np.where(has_event, item_counts, 0)
        users, indexes = np.nonzero(np.arange(MAX_CHOSEN_COUNT) < item_counts[:, None])
        events.append(pd.DataFrame({"user_id": users, "type": event_type, "item_id": chosen_items[users, indexes]}))
    return pd.concat(events)


def _simulate_two_stage_model(
    generator: np.random.Generator, utility: np.ndarray, noise_scale: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the candidates of two retrieval sources, and the lists that a ranker selects from them."""
    users = np.arange(USER_COUNT)
    retrieval_scores = utility + noise_scale * generator.normal(size=utility.shape)
    items_by_source = {
        "similar items": _select_top_items(retrieval_scores, 45),
        "bestsellers": np.tile(np.arange(15), (USER_COUNT, 1)),
    }
    is_candidate = np.zeros(utility.shape, dtype=bool)
    candidates = []
    for source, items in items_by_source.items():
        is_candidate[users[:, None], items] = True
        candidates.append(pd.DataFrame({"user_id": users, "item_id": list(items), "source": source}))
    ranker_scores = utility + noise_scale * generator.normal(size=utility.shape)
    return pd.concat(candidates), _select_top_items(np.where(is_candidate, ranker_scores, -np.inf), LIST_LENGTH)
