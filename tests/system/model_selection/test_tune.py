"""Test hyperparameter tuning from end to end."""

import random

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import receval
from receval.spark.versions import is_connect
from tests.support.helpers import approx, collect_per_user, make_table
from tests.support.interaction_logs import get_day_start

USER_COUNT = 60
HISTORY = make_table("shopper item", *((user, user) for user in range(USER_COUNT)))
TRUTH = make_table("user item", *((user, user) for user in range(USER_COUNT)))
COLUMNS = {"history.user": "shopper"}
DIFFERENT_ROWS = "two evaluations returned different rows"


def predict_seen_item(train, users, k, offset=0, label=""):
    return train.join(users, "shopper").selectExpr("shopper as user", f"array(item + {offset}) as items")


def compute_model_means(result):
    return collect_per_user(result).groupby("model")["recall_at_1"].mean().to_dict()


def test_tune_takes_a_ground_truth_and_agrees_with_the_headline():
    grid = [{"offset": 0, "label": "a"}, {"offset": 1, "label": "a"}, {"offset": 0, "label": "b"}]
    settings = {"history": HISTORY, "columns": COLUMNS, "baselines": ["repeat"], "accept_repeats": True}
    tuned = receval.tune(predict_seen_item, grid, TRUTH, "recall@1", **settings)

    assert tuned.table["value"].tolist() == approx([1, 1, 0])
    text = " ".join(repr(tuned).split())
    assert 'is "offset=0, label=a", with recall@1 1.0000; "offset=0, label=b" and repeat are not significantly' in text
    assert text.endswith(
        'By recall@1, the best configuration is "offset=0, label=a". It is not significantly different from '
        '"offset=0, label=b" and repeat; significantly better than "offset=1, label=a".'
    )


def test_tune_applies_gates_and_comparisons_to_the_best_configuration_over_folds():
    def predict_user_id(train, users, k, offset, label):
        return {user: [user + offset] for user in range(USER_COUNT)}

    rows = [(user, user, get_day_start(day)) for user in range(USER_COUNT) for day in range(4)]
    folds = receval.folds(make_table("user item ts", *rows), last="1d", count=3)
    grid = [{"offset": 1, "label": "a"}, {"offset": 0, "label": "a"}, {"offset": 0, "label": "b"}]
    tuned = receval.tune(predict_user_id, grid, folds[1:], "recall@1", gates=["recall@1>=0.1"])

    assert tuned.best_params == {"offset": 0, "label": "a"}
    assert tuned.alike == ["offset=0, label=b"]
    assert [(gate["model"], gate["status"]) for gate in tuned.result.gates] == [(tuned.best, "passed")]
    assert set(tuned.result.comparisons["baseline"]) == {tuned.best}


def test_tune_selects_by_a_catalog_metric_without_a_history():
    def predict_items(train, users, k, item_count):
        assert train is None
        return users.select("user", F.array(F.col("user") % item_count).alias("items"))

    tuned = receval.tune(predict_items, {"item_count": [6, 30]}, truth=TRUTH, metric="coverage@1", catalog_size=60)
    assert tuned.table["value"].tolist() == approx([0.5, 0.1])
    assert repr(tuned).endswith("By coverage@1, the best configuration is item_count=30. No difference was tested.")


def test_tune_selects_by_one_objective():
    truth = pd.concat([TRUTH.assign(type="a"), TRUTH.assign(item=TRUTH["item"] + 1, type="b")])
    settings = {"history": HISTORY, "columns": COLUMNS, "weights": {"a": 0.9, "b": 0.1}}
    tuned = receval.tune(predict_seen_item, {"offset": [0, 1]}, truth, "b.recall@1", **settings)
    expected = "By b recall@1, the best configuration is offset=1. It is significantly better than offset=0."
    assert repr(tuned).endswith(expected)


def test_tune_separates_configurations_that_overwrite_one_output(spark, tmp_path):
    # Only user 0 has the item that offset 0 recommends. All others have the item of offset 1.
    truth = TRUTH.assign(item=[0] + [1] * (USER_COUNT - 1))
    shared_array = np.zeros((USER_COUNT, 1), dtype=int)

    def write_predictions(train, users, k, output, offset):
        if output == "array":
            shared_array[:] = offset
            return shared_array
        rows = pd.DataFrame({"user": range(USER_COUNT), "item": offset, "rank": 1})
        if output == "csv_path":
            rows.to_csv(tmp_path / "lists.csv", index=False)
            return tmp_path / "lists.csv"
        writer = spark.createDataFrame(rows).write.mode("overwrite")
        writer.option("path", str(tmp_path / "table")).saveAsTable("overwritten_lists")
        return spark.table("overwritten_lists") if output == "table" else "overwritten_lists"

    outputs = ["table", "table_name", "csv_path", "array"]
    try:
        if is_connect(spark):
            for output in outputs[:-1]:
                with pytest.raises(receval.InputError, match=f'"output={output}, offset=0" on .*{DIFFERENT_ROWS}'):
                    receval.tune(write_predictions, {"output": output, "offset": [0, 1]}, truth, "recall@1")
            outputs = ["array"]
        tuned = receval.tune(write_predictions, {"output": outputs, "offset": [0, 1]}, truth, "recall@1")
    finally:
        spark.sql("drop table if exists overwritten_lists")

    expected = {}
    for output in outputs:
        expected[f"output={output}, offset=0"] = 1 / USER_COUNT
        expected[f"output={output}, offset=1"] = 1 - 1 / USER_COUNT
    assert tuned.result["recall@1"] == approx(expected)
    assert compute_model_means(tuned.result) == approx(expected)


@pytest.mark.compatibility
def test_tune_evaluates_a_random_lazy_model_once(spark):
    def predict_random_item(train, users, k, seed):
        draw_item = F.udf(lambda _: random.SystemRandom().randrange(1, 3), "long")
        return users.select("user", F.array(draw_item("user")).alias("items"))

    truth = pd.DataFrame({"user": range(200), "item": 2})
    if is_connect(spark):
        with pytest.raises(receval.InputError, match=f'"seed=1" on .*{DIFFERENT_ROWS}'):
            receval.tune(predict_random_item, {"seed": [1, 2]}, truth, "recall@1")
        return
    tuned = receval.tune(predict_random_item, {"seed": [1, 2]}, truth, "recall@1")
    values = tuned.table.set_index("model")["value"].to_dict()
    assert tuned.result["recall@1"] == approx(values)
    assert compute_model_means(tuned.result) == approx(values)
