"""Simulate a shop's daily runs, each with other users and at most one injected fault, and explain them with pandas."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from receval.attribution.causes import ItemDescription, ItemEvidence
from receval.attribution.explanation import explain_change
from receval.attribution.metric_snapshot import MetricSnapshot, select_snapshots
from receval.attribution.parts import ItemCredits
from receval.attribution.queries import MAX_CREDITED_ITEMS
from receval.schema.columns import ROLLOUT_SEGMENT, get_segment_column
from tests.support.numpy_sums import aggregate_frames
from tests.support.run_builder import make_run

ITEM_COUNT = 300
BESTSELLER = 1
CATALOG = pd.DataFrame({"item": range(1, ITEM_COUNT + 1)})
CATALOG["title"] = "Product " + CATALOG["item"].astype(str)
CATALOG["aisle"] = "aisle " + (CATALOG["item"] % 4).astype(str)


def simulate_day(seed, fault=None, user_count=6000):
    """Return lists and ground truth. The probability of a hit depends on the user's platform."""
    random = np.random.default_rng(seed)
    traffic = [0.75, 0.15, 0.1] if fault == "traffic" else [0.4, 0.35, 0.25]
    platform_indices = random.choice(3, user_count, p=traffic)
    platforms = np.array(["web", "ios", "android"])[platform_indices]
    hit_probability = np.array([0.3, 0.6, 0.1 if fault == "segment" else 0.55])[platform_indices]
    has_new_model = random.random(user_count) < {"model": 1, "rollout": 0.1}.get(fault, 0)
    hit_probability = hit_probability * np.where(has_new_model, 0.75, 1)

    users = np.repeat(np.arange(user_count), random.integers(1, 4, user_count))
    is_bestseller = random.random(len(users)) < 0.15
    items = np.where(is_bestseller, BESTSELLER, random.integers(2, ITEM_COUNT + 1, len(users)))
    truth = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    truth["platform"] = platforms[truth["user"]]

    hits = truth[random.random(len(truth)) < hit_probability[truth["user"]]]
    if fault == "item":
        hits = hits[hits["item"] != BESTSELLER]
    filler_items = random.integers(2, ITEM_COUNT + 1, 5 * user_count)
    filler = pd.DataFrame({"user": np.arange(user_count).repeat(5), "item": filler_items})
    lists = pd.concat([hits[["user", "item"]], filler]).drop_duplicates()
    lists["rank"] = lists.groupby("user").cumcount() + 1
    lists["model"] = np.where(has_new_model[lists["user"]], "v2", "v1")
    lists = lists[lists["rank"] <= 5]

    if fault == "no list":
        lists = lists[lists["user"] % 4 > 0]
    if fault == "truth":
        # Only the early events have arrived, and the lists were better at the late ones.
        truth = truth[random.random(len(truth)) < np.where(truth.index.isin(hits.index), 0.35, 0.5)]
    return [frame.assign(user=frame["user"] + seed * user_count) for frame in (lists, truth)]


@dataclass(frozen=True)
class DailyRun:
    """A run of recall@5. `matches` has a row per ground truth item, with its rank, and `rows` one per user."""

    run: object
    matches: pd.DataFrame
    rows: pd.DataFrame

    def load_snapshot(self, snapshot=None):
        """Return the equivalent of `queries.load_snapshot`."""
        snapshot = snapshot or MetricSnapshot(self.run, self.run.primary_model, None, "recall@5")
        spec = snapshot.aggregation_spec
        # No user has over three relevant items, so each size is a bucket of its own.
        columns = [*self.run.metadata.segments, "truth_size"]
        rows = self.rows.assign(**{get_segment_column(index): self.rows[name] for index, name in enumerate(columns)})
        return replace(snapshot, has_rows=True, statistics=aggregate_frames(spec, {snapshot.model: rows}))

    def compute_item_credits(self):
        """Return the columns of ItemCredits by objective and item. A hit earns 1 / truth_size of its user's recall."""
        matches = self.matches.assign(objective=self.matches.get("objective", ""), is_hit=self.matches["rank"].notna())
        by_objective = matches.groupby("objective")
        pair_counts = by_objective["user"].transform("size")
        user_counts = by_objective["user"].transform("nunique")
        credits = matches["is_hit"] / matches.groupby(["objective", "user"])["item"].transform("size") / user_counts
        values = credits * pair_counts
        matches = matches.assign(credit=credits, fraction=1 / pair_counts, value=values, squared_value=values**2)
        return matches.groupby(["objective", "item"]).agg(
            credit=("credit", "sum"),
            fraction=("fraction", "sum"),
            unit_count=("user", "size"),
            recall=("is_hit", "mean"),
            value=("value", "mean"),
            sum_of_squares=("squared_value", "sum"),
        )


def evaluate_day(day, lists, truth, weights=None, **counters):
    """Return the DailyRun of December `day`. With `weights`, `truth` has the column `objective`."""
    matches = truth.merge(lists[["user", "item", "rank"]], how="left", on=["user", "item"])
    keys = ["user", "objective"] if weights else ["user"]
    rows = matches.groupby(keys, as_index=False).agg(
        platform=("platform", "first"), hit_count=("rank", "count"), truth_size=("item", "size")
    )
    rows["recall_at_5"] = rows["hit_count"] / rows["truth_size"]
    rows["list_length"] = rows["user"].map(lists["user"].value_counts()).fillna(0)

    models = list(lists["model"].value_counts().index)
    rollout = {"segments": ["platform"]}
    if len(models) > 1:
        rows[ROLLOUT_SEGMENT] = rows["user"].map(lists.groupby("user")["model"].first())
        rollout = {"segments": ["platform", ROLLOUT_SEGMENT], "arms": models}
    counts = {
        "users": len(rows),
        "truth_items": len(truth),
        "users_without_truth": len(np.setdiff1d(lists["user"], truth["user"])),
        "share_without_predictions": float((rows["list_length"] == 0).mean()),
    }
    run = make_run(
        {models[0]: rows}, "recall@5", weights=weights, date=f"2026-12-{day:02}", counts=[counts | counters], **rollout
    )
    return DailyRun(run, matches, rows)


def explain_days(earlier, later, **options):
    """Return the MetricChange between two DailyRuns, as `receval.diff` would compute it."""
    before, after = select_snapshots(earlier.run, later.run, later.run.primary_model)
    credits_before, credits_after = earlier.compute_item_credits().align(later.compute_item_credits(), axis=0)
    objective_weights = credits_after.index.get_level_values("objective").map(after.weights)
    changes = (credits_after["credit"].fillna(0) - credits_before["credit"].fillna(0)).abs() * objective_weights
    largest = changes.nlargest(MAX_CREDITED_ITEMS).index
    frames = [frame.loc[largest].reset_index().astype({"item": str}) for frame in (credits_before, credits_after)]
    evidence = ItemEvidence(ItemCredits(*frames), describe_catalog_items)
    return explain_change(earlier.load_snapshot(before), later.load_snapshot(after), evidence, **options)


def describe_catalog_items(item_ids):
    titles = CATALOG.set_index("item")["title"]
    return {item: ItemDescription(titles[int(item)]) for item in item_ids}
