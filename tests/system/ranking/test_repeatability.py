"""A run gives consistent results, or an error, when its lazy inputs are non-deterministic or overwritten."""

import random

import pandas as pd
import pytest
from pyspark.sql import functions as F

import receval
from receval.spark.versions import is_connect
from tests.support.helpers import approx, collect_per_user

USER_COUNT = 60
TRUTH = {user: [0] for user in range(USER_COUNT)}
CHANGED_INPUTS = "its inputs have changed or are non-deterministic"


def draw_bit():
    """Return a column that Spark takes for deterministic, and that differs in each evaluation."""
    return F.udf(lambda _: random.SystemRandom().randrange(2), "long")("user")


def create_users(spark):
    return spark.range(USER_COUNT).toDF("user")


def evaluate_or_follow_remedy(spark, tmp_path, frame, evaluate):
    """Evaluate `frame`. On Spark Connect, expect an error and evaluate a written copy."""
    if is_connect(spark):
        with pytest.raises(receval.InputError, match=r"two evaluations returned different rows.*Write the rows"):
            evaluate(frame)
        frame.write.parquet(str(tmp_path / "copy"))
        frame = spark.read.parquet(str(tmp_path / "copy"))
    return evaluate(frame)


@pytest.mark.compatibility
def test_evaluate_reads_one_random_table_once_as_predictions_and_truth(spark, tmp_path):
    rows = create_users(spark).select("user", F.array(draw_bit()).alias("items")).selectExpr("*", "items as bought")

    def evaluate_frame(frame):
        predictions = {"data": frame, "columns": {"item": "items"}, "where": "user < 50"}
        truth = {"data": frame, "columns": {"item": "bought"}, "where": "user >= 10"}
        return receval.evaluate(predictions, truth, ["recall@1"])

    assert evaluate_or_follow_remedy(spark, tmp_path, rows, evaluate_frame)["recall@1"] == approx(40 / 50)


def test_evaluate_assigns_each_user_one_model_from_a_random_model_column(spark, tmp_path):
    rows = create_users(spark).select("user", F.array(F.lit(0)).alias("items"), draw_bit().alias("model"))
    result = evaluate_or_follow_remedy(
        spark, tmp_path, rows, lambda frame: receval.evaluate(frame, TRUTH, ["recall@1"], users="predicted")
    )
    assert result.summary["users"].sum() == USER_COUNT
    assert collect_per_user(result).index.tolist() == list(range(USER_COUNT))


@pytest.mark.compatibility
def test_result_of_random_predictions_matches_its_summary(spark):
    predictions = create_users(spark).select("user", F.array(draw_bit()).alias("items"))
    result = receval.evaluate(
        predictions, TRUTH, ["recall@1"], segments=create_users(spark).selectExpr("*", "user as g")
    )
    if is_connect(spark):
        with pytest.raises(receval.InputError, match=CHANGED_INPUTS):
            _ = result.per_user
        return
    recalls = collect_per_user(result)["recall_at_1"]
    assert recalls.mean() == approx(result["recall@1"])
    assert {row.user: float(row.relevant) for row in result.ranked.collect()} == recalls.to_dict()


def test_evaluate_accepts_an_unread_volatile_column(spark):
    predictions = create_users(spark).selectExpr("user", "array(0) as items", "uuid() as trace", "now() as scored")
    result = receval.evaluate(predictions, TRUTH, ["recall@1"], statistics={"intervals": "bootstrap"})
    assert collect_per_user(result)["recall_at_1"].tolist() == [1] * USER_COUNT


def test_result_raises_after_an_input_changed(spark, tmp_path):
    path = tmp_path / "predictions.csv"
    pd.DataFrame({"user": range(USER_COUNT), "item": 0, "rank": 1}).to_csv(path, index=False)
    result = receval.evaluate(path, TRUTH, ["recall@1"])
    stored = receval.evaluate(path, TRUTH, ["recall@1"], output=tmp_path / "runs", report=False)
    pd.DataFrame({"user": range(USER_COUNT), "item": [0, 1] * 30, "rank": 1}).to_csv(path, index=False)

    for read_rows in (
        lambda: result.per_user,
        lambda: result.hits,
        lambda: result.ranked,
        lambda: result.items,
        result.report,
        lambda: result.write(tmp_path / "copy"),
    ):
        with pytest.raises(receval.InputError, match=rf"{CHANGED_INPUTS}: recall@1 was 1 .* is now 0\.5"):
            read_rows()
    assert collect_per_user(stored)["recall_at_1"].mean() == 1


def test_result_raises_after_an_input_was_deleted(spark, tmp_path):
    path = tmp_path / "predictions.parquet"
    pd.DataFrame({"user": range(USER_COUNT), "item": 0, "rank": 1}).to_parquet(path)
    result = receval.evaluate(path, TRUTH, ["recall@1"])
    assert collect_per_user(result)["recall_at_1"].mean() == 1
    path.unlink()
    with pytest.raises(receval.InputError, match=f"{CHANGED_INPUTS}: a file or table that it read was deleted"):
        _ = result.ranked
