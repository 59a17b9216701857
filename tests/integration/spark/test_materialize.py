import random

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import receval
from receval.spark.fingerprints import compute_fingerprint
from receval.spark.materialize import is_repeatable, mark_repeatable, materialize_frame
from receval.spark.versions import is_connect

pytestmark = pytest.mark.compatibility


def test_is_repeatable_recognizes_volatile_query_plans(spark, tmp_path):
    spark.range(9).selectExpr("id", "id % 3 as first", "id as Sample").write.parquet(str(tmp_path / "rows"))
    rows = spark.read.parquet(str(tmp_path / "rows"))
    wide_columns = [f"id + {index} as c{index}" for index in range(40)]
    volatile_frames = {
        "rand": rows.selectExpr(*wide_columns, "rand() as score"),
        "sample": rows.sample(0.5),
        "limit": rows.limit(3),
        "dropDuplicates": rows.dropDuplicates(["first"]),
        "row_number": rows.withColumn("rank", F.row_number().over(Window.partitionBy("first").orderBy("id"))),
        "collect_list": rows.groupBy("first").agg(F.collect_list("id")),
        "current_timestamp": rows.where("timestamp_seconds(id) < current_timestamp()"),
        "udf": rows.select(F.udf(lambda value: value, "long")("id")),
        "mapInPandas": rows.mapInPandas(lambda batches: batches, rows.schema),
    }
    repeatable_frames = {
        "scan": rows.where("id > 2").selectExpr(*wide_columns),
        "distinct": rows.distinct(),
        "join": rows.join(rows.groupBy("first").count(), "first"),
        "marked": mark_repeatable(rows.limit(9)),
    }
    frames = volatile_frames | repeatable_frames
    assert [name for name, frame in frames.items() if is_repeatable(frame)] == list(repeatable_frames)
    assert materialize_frame(rows, "events") is rows


def test_materialize_frame_evaluates_once_or_raises(spark):
    frame = spark.range(50).withColumn("score", F.udf(lambda _: random.SystemRandom().random(), "double")("id"))
    if is_connect(spark):
        with pytest.raises(receval.InputError, match=r"events: two evaluations .*50 rows, with other values in score"):
            materialize_frame(frame, "events")
    else:
        materialized = materialize_frame(frame, "events")
        assert sorted(materialized.collect()) == sorted(materialized.collect())
    assert materialize_frame(spark.range(50).sample(0.5, seed=1), "events").count() > 0


def test_compute_fingerprint_ignores_row_order_and_rounding_noise(spark):
    def compute_variant(item="id", score="id / 7", nested="id"):
        columns = ["id", f"{item} as item", f"{score} as score", f"map('a.b', array(struct({nested} as x, 0.1d))) as m"]
        return compute_fingerprint(spark.range(20).repartition(random.randint(1, 3)).selectExpr(*columns))

    expected = compute_variant()
    assert expected.describe_difference(compute_variant(score="id / 7 * (1 + 1e-14)")) is None
    assert expected.describe_difference(compute_variant(score="(19 - id) / 7")) == "20 rows, with other values in score"
    assert expected.describe_difference(compute_variant(nested="id + 1")) == "20 rows, with other values in m"
    assert "other combinations" in expected.describe_difference(compute_variant(item="19 - id"))
