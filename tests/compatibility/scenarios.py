"""One seeded run of each entry point, and the numbers that a snapshot keeps of it.

To record an intended change of results, run `python -m tests.compatibility.scenarios`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import receval

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
USER_COUNT = 150
ITEM_COUNT = 40
TEXT_COLUMNS = {"withheld"}


def make_lists(random, signal, skipped_user_count=0):
    """Return scored lists in which `signal` raises the items that the user prefers."""
    rows = []
    for user in range(skipped_user_count, USER_COUNT):
        scores = random.random(ITEM_COUNT) + signal * (np.arange(ITEM_COUNT) % 5 == user % 5)
        rows += [(user, item, scores[item]) for item in np.argsort(-scores)[:10]]
    return pd.DataFrame(rows, columns=["user", "item", "score"])


def make_events(random, row_count):
    """Return 28 days of events, most of them on the fifth of the catalog that the user prefers."""
    users = random.integers(0, USER_COUNT, row_count)
    preferred_items = 5 * random.integers(0, ITEM_COUNT // 5, row_count) + users % 5
    other_items = random.integers(0, ITEM_COUNT, row_count)
    seconds = random.permutation(row_count) * (28 * 86_400 // row_count)
    return pd.DataFrame(
        {
            "user": users,
            "item": np.where(random.random(row_count) < 0.7, preferred_items, other_items),
            "type": random.choice(["clicks", "carts", "orders"], row_count, p=[0.5, 0.3, 0.2]),
            "time": pd.Timestamp("2026-03-02") + pd.to_timedelta(seconds, unit="s"),
        }
    )


def run_ranking(output_directory):
    random = np.random.default_rng(1)
    predictions = make_lists(random, signal=0.4, skipped_user_count=5)
    truth = make_events(random, 700).drop(columns="time")
    items = np.arange(ITEM_COUNT)
    catalog = pd.DataFrame({"item": items, "title": [f"Item {item}" for item in items], "shelf": items % 3})
    metrics = ["recall@5", "precision@5", "ndcg@10", "map@10", "mrr", "coverage@5", "novelty@5"]
    return receval.evaluate(
        predictions,
        truth,
        metrics,
        score_metric="recall@5",
        history=make_events(random, 500)[["user", "item"]],
        catalog=catalog,
        item_segments=["shelf"],
        output=output_directory,
    )


def run_comparison(output_directory):
    random = np.random.default_rng(2)
    models = {"old": make_lists(random, signal=0.1), "new": make_lists(random, signal=0.5, skipped_user_count=8)}
    users = np.arange(USER_COUNT)
    return receval.evaluate(
        models,
        make_events(random, 700).drop(columns="time"),
        ["recall@5", "ndcg@5"],
        score_metric="recall@5",
        baseline="old",
        segments=pd.DataFrame({"user": users, "country": np.where(users % 3, "DE", "FR")}),
        gates=["gain(score) >= 0", "score >= 0.9"],
        report=False,
    )


def recommend_preferred_items(train, users, k):
    return users.selectExpr("user", "sequence(user % 5, 39, 5) as items")


def run_backtest(output_directory):
    events = make_events(np.random.default_rng(3), 1500).drop(columns="type")
    splits = receval.folds(events, last="7d", count=2)
    return receval.backtest({"preferred": recommend_preferred_items}, splits, ["recall@5"], baselines=["popular"])


def run_impressions(output_directory):
    random = np.random.default_rng(4)
    request_count = 1200
    items = random.permuted(np.tile(np.arange(4), (request_count, 1)), axis=1)
    appeal = np.array([0.05, 0.1, 0.2, 0.45])[items]
    clicks = random.random(items.shape) < appeal * [1, 0.6, 0.45, 0.3]
    log = pd.DataFrame(
        {
            "user": np.arange(request_count).repeat(4) // 3,
            "request": np.arange(request_count).repeat(4),
            "item": items.ravel(),
            "position": np.tile([1, 2, 3, 4], request_count),
            "click": clicks.ravel().astype(int),
            "appeal": appeal.ravel(),
            "is_shuffled": True,
        }
    )
    return receval.evaluate_logged(log, {"new": {"score": "appeal"}}, randomised="is_shuffled")


SCENARIOS = {
    "ranking": run_ranking,
    "comparison": run_comparison,
    "backtest": run_backtest,
    "impressions": run_impressions,
}


def take_snapshot(result):
    """Return the tables, counters, gate statuses, definition and per-user column sums of `result`, without prose."""
    output = result.to_dict()
    snapshot = {}
    for name, rows in output.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict) and name != "gates":
            columns = [column for column in rows[0] if column not in TEXT_COLUMNS]
            snapshot[name] = [columns, *([row[column] for column in columns] for row in rows)]
    per_user = result.per_user
    numeric_columns = [name for name, data_type in per_user.dtypes if data_type in ("double", "int", "bigint")]
    snapshot["per_user"] = sorted(map(list, per_user.groupBy().sum(*numeric_columns).first().asDict().items()))
    snapshot["gates"] = [[gate["gate"], gate["model"], gate["status"], gate["value"]] for gate in result.gates]
    snapshot["quality"] = sorted(map(list, result.quality.items()))
    snapshot["definition"] = [[key, json.dumps(value)] for key, value in sorted(result.record["definition"].items())]
    return snapshot


def format_snapshot(snapshot):
    """Return JSON with one row per line, and floats rounded to 11 significant digits."""
    rounded = json.loads(json.dumps(snapshot), parse_float=lambda text: float(f"{float(text):.11g}"))
    tables = [f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in rounded.items()]
    return "{\n" + ",\n".join(tables) + "\n}\n"


if __name__ == "__main__":
    for scenario_name, run_scenario in SCENARIOS.items():
        with tempfile.TemporaryDirectory() as directory:
            text = format_snapshot(take_snapshot(run_scenario(directory)))
        (SNAPSHOT_DIRECTORY / f"{scenario_name}.json").write_text(text)
