"""Test splits, baselines and tuning on OTTO's sessions and on MovieTweetings."""

import json
from collections import Counter

import pandas as pd
import pytest

import receval
from receval.spark.versions import is_connect
from tests.support import reference_splits
from tests.support.helpers import approx, get_metric_values
from tests.support.interaction_logs import Event, collect_tuples


@pytest.fixture(scope="module")
def ratings(spark, data):
    return spark.read.parquet(*(str(data / "movietweetings" / f"{name}.parquet") for name in ("history", "truth")))


def test_split_sessions_matches_the_reference_on_otto(data):
    path = data / "otto" / "sessions.jsonl"
    events = [
        Event(session["session"], event["aid"], event["type"], event["ts"])
        for session in map(json.loads, path.read_text().splitlines())
        for event in session["events"]
    ]
    split = receval.split(path, "sessions", last="7d")
    train, history, test = (
        [Event(*row) for row in collect_tuples(part, "session", "aid", "type", "ts")]
        for part in (split.train, split.history, split.test)
    )
    # The sample ends on 28 August 2022.
    test_start_ms = pd.Timestamp("2022-08-22").value // 10**6
    history_sizes = Counter(event.user for event in history)
    assert (train, history, test) == reference_splits.split_sessions(events, test_start_ms, history_sizes)

    result = receval.evaluate(truth=split, baselines=["repeat"], metrics=["recall@20"])
    seen_pairs = {(event.user, event.item) for event in history}
    hits = [(event.user, event.item) in seen_pairs for event in test if event.type == "clicks"]
    assert get_metric_values(result, objective="clicks")["recall@20"] == approx(sum(hits) / len(hits))


def test_folds_cover_every_week_of_movietweetings(ratings):
    counts = receval.folds(ratings, last="7d", count=24)[-1].counts
    assert counts["train_rows"] + counts["test_rows"] == 100_000


def test_tune_finds_als_worse_than_recent_popularity_on_movietweetings(spark, ratings):
    if is_connect(spark):
        pytest.skip("the test server for serverless compute has no ALS")
    from pyspark.ml.recommendation import ALS
    from pyspark.ml.tuning import ParamGridBuilder

    als = ALS(implicitPrefs=True, maxIter=3, numUserBlocks=2, numItemBlocks=2)
    grid = ParamGridBuilder().addGrid(als.rank, [2, 16]).build()
    # A quarter of the users and the most popular items are enough for a significant difference.
    all_ratings = ratings.toPandas()
    top_items = all_ratings["item_id"].value_counts().nlargest(400, keep="all").index
    sample = all_ratings[all_ratings["item_id"].isin(top_items) & (all_ratings["user_id"] % 4 == 0)]
    split = receval.split(sample, last="14d")
    tuned = receval.tune(als, grid, split, baselines=["popular:7d"], exclude_seen=True)

    values = tuned.table["value"]
    assert tuned.best_params in ({"rank": 2}, {"rank": 16})
    assert values.is_monotonic_decreasing
    assert values.min() > 0.01
    expected = f"{tuned.best}, with ndcg@10 {values[0]:.4f}, is significantly worse than popular:7d"
    assert expected in " ".join(repr(tuned).split())
