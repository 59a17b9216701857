"""Test that `backtest` evaluates each fold and model on the lists that the model returned for it."""

import tempfile
import uuid
from pathlib import Path

import numpy as np
import pytest
from pyspark.sql import functions as F

import receval
from receval.spark.versions import is_connect
from tests.support.helpers import approx, collect_per_user, get_metric_values, make_table
from tests.support.interaction_logs import get_day_start

USER_COUNT = 60


def simulate_log():
    """On each of five days, a user buys either the item with the user's own id or that day's new item."""
    generator = np.random.default_rng(0)
    rows = []
    for user in range(USER_COUNT):
        for day in range(5):
            item = user if generator.random() < user / USER_COUNT else 100 + day
            rows.append((user, item, get_day_start(day)))
    return make_table("shopper sku ts", *rows)


LOG = simulate_log()


@pytest.fixture(scope="module")
def folds(spark):
    return receval.folds(LOG, last="1d", count=2, columns={"user": "shopper"})


@pytest.fixture
def create_als(spark):
    if is_connect(spark):
        pytest.skip("the test server for serverless compute has no ALS")
    from pyspark.ml.recommendation import ALS

    return lambda max_iterations: ALS(
        rank=2, implicitPrefs=True, maxIter=max_iterations, numUserBlocks=1, numItemBlocks=1
    )


def test_backtest_pools_folds_by_user_and_gives_a_model_only_the_past(folds, tmp_path):
    calls = []

    def predict_with_spark(train, users, k):
        return users.select("shopper", F.array("shopper").alias("items"))

    def predict_with_dict(train, users, k, history):
        calls.append((train.agg(F.max("ts")).first()[0], history.columns, users.columns, k))
        return {user: [user] for user in range(USER_COUNT)}

    models = {"spark": predict_with_spark, "dict": predict_with_dict}
    result = receval.backtest(models, folds, ["recall@1"], baselines=["popular"], output=tmp_path)

    assert calls == [(get_day_start(day), ["shopper", "sku", "ts"], ["shopper"], 1) for day in (2, 3)]
    test = LOG[LOG.ts >= get_day_start(3)]
    hits = test.shopper == test.sku
    user_means = hits.groupby(test.shopper).mean()
    row = result.summary.set_index("model").loc["dict"]
    expected = (user_means.mean(), user_means.sem(), USER_COUNT)
    assert (row["value"], row["standard_error"], row["users"]) == approx(expected)
    fold_values = result.segments.loc[result.segments["model"] == "spark", "value"]
    assert fold_values.tolist() == approx(hits.groupby(test.ts).mean().tolist())
    compared_pairs = result.comparisons[["model", "baseline"]].values.tolist()
    assert compared_pairs == [["dict", "spark"], ["spark", "popular"], ["dict", "popular"]]
    assert len(collect_per_user(receval.load(tmp_path), ["model", "shopper", "fold"])) == 3 * USER_COUNT * len(folds)


@pytest.mark.compatibility
def test_backtest_evaluates_each_fold_before_its_path_is_overwritten(spark, tmp_path):
    # Every user buys a new item each day, except user 0. Repeating the latest item therefore has a recall of 1 / 200.
    rows = [(user, day if user else 0, get_day_start(day)) for user in range(200) for day in range(3)]
    folds = receval.folds(make_table("user item ts", *rows), last="1d", count=2)

    def create_model(get_path):
        def predict_latest(train, users, k):
            path = str(get_path())
            train.groupBy("user").agg(F.array(F.max("item")).alias("items")).write.mode("overwrite").parquet(path)
            return spark.read.parquet(path).withColumn("created_at", F.current_timestamp())

        return predict_latest

    model = create_model(lambda: tmp_path / "lists")
    if is_connect(spark):
        message = '"predict_latest" on fold 1 .*two evaluations returned different rows.*a new path'
        with pytest.raises(receval.InputError, match=message):
            receval.backtest(model, folds, ["recall@1"])
        model = create_model(lambda: tmp_path / uuid.uuid4().hex)
    result = receval.backtest(model, folds, ["recall@1"])

    assert result["recall@1"] == approx(0.005)
    assert collect_per_user(result).groupby("fold")["recall_at_1"].mean().tolist() == approx([0.005, 0.005])


def raise_error_lazily(train, users, k):
    return users.selectExpr("shopper", "array(if(shopper > 5, raise_error('no factors'), 1)) as items")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda train, users, k: 1 / 0, 'the model "ranker" failed with ZeroDivisionError'),
        (lambda train, users, k: None, 'the model "ranker": it returned None'),
        (raise_error_lazily, 'the model "ranker" failed with .*no factors'),
        (lambda train, users, k: {1000: [1]}, "predictions ranker have no user in common"),
    ],
)
def test_backtest_names_the_fold_and_the_cause_of_a_failure(folds, model, message):
    with pytest.raises(receval.InputError, match=rf"(?s)fold 1 \(from 2026-11-04 up to 2026-11-05\): .*{message}"):
        receval.backtest({"ranker": model}, folds, ["recall@1"])


def test_backtest_reports_a_jvm_failure_as_a_setup_error(spark, folds):
    if is_connect(spark):
        pytest.skip("Spark Connect gives no access to the JVM")

    def cause_stack_overflow(train, users, k):
        spark._jvm.java.util.regex.Pattern.matches("(a|b)*", "ab" * 500_000)

    with pytest.raises(receval.SetupError, match='StackOverflowError while it ran the model "cause_stack_overflow"'):
        receval.backtest(cause_stack_overflow, folds, ["recall@1"])


# There are two clusters of five items. Each user buys one cluster, an item per day.
CLUSTERED_LOG = make_table(
    "user item ts",
    *((user, user % 2 * 5 + (user // 2 + day) % 5, get_day_start(day)) for user in range(20) for day in range(5)),
)


def test_backtest_gets_the_exact_unseen_top_k_of_als_for_ids_beyond_32_bits(create_als):
    log = CLUSTERED_LOG.assign(user=CLUSTERED_LOG.user + 2**40, item="sku " + CLUSTERED_LOG.item.astype(str))
    result = receval.backtest(create_als(3), receval.split(log, last="1d"), ["recall@1"], exclude_seen=True)
    assert get_metric_values(result) == {"recall@1": 1}


def test_backtest_fits_als_for_many_iterations_with_missing_ratings(spark, create_als):
    log = CLUSTERED_LOG.assign(rating=[1, None] * 50)
    is_test = log.ts == get_day_start(4)
    settings = {"history": log[~is_test], "exclude_seen": True, "convention": {"relevant": "all"}}
    result = receval.backtest(create_als(30), log[is_test], ["recall@1"], **settings)

    assert result["recall@1"] == 1
    assert spark.sparkContext.getCheckpointDir() is None
    assert not list(Path(tempfile.gettempdir()).glob(".receval-checkpoints-*"))
    assert result.hits.where("rank = 1").count() == 20
