"""Real data in every supported shape, and the output of a real model."""

import json

import numpy as np
import pandas as pd
import pytest

import receval
from tests.support.helpers import approx, get_metric_values, make_table
from tests.support.input_loading import (
    collect_model_rankings,
    collect_rankings,
    collect_rows,
    load_inputs,
    load_partial_inputs,
)

METRICS = ["ndcg@20", "map@5"]
# This exceeds the number of sampled rows.
USER_COUNT = 250


@pytest.fixture(scope="module")
def all_rows(data):
    rows = pd.read_parquet(data / "movietweetings" / "item-knn.parquet").sort_values(["user_id", "rank"])
    rows = rows[rows["rank"] <= 20]
    # The file's scores have ties, which only its ranks break.
    return rows.assign(score=1 / rows["rank"])


@pytest.fixture(scope="module")
def truth(data):
    return pd.read_parquet(data / "movietweetings" / "truth.parquet").drop(columns="timestamp")


@pytest.fixture(scope="module")
def rows(all_rows):
    return all_rows[all_rows["user_id"].isin(all_rows["user_id"].unique()[:USER_COUNT])]


@pytest.fixture(scope="module")
def lists(rows):
    return group_lists(rows)


def group_lists(rows):
    return rows.groupby("user_id", as_index=False).agg(items=("item_id", list), scores=("score", list))


def assert_rankings_equal(models, truth, lists):
    """Assert that each of `models` loads as `lists`, in the item id type of `truth`."""
    item_type = type(truth["item_id"].tolist()[0])
    expected = {user: list(map(item_type, items)) for user, items in zip(lists["user_id"], lists["items"], strict=True)}
    for name, rankings in collect_model_rankings(load_inputs(models, truth.head(10))).items():
        assert {int(user): items for user, items in rankings.items()} == expected, name


def test_evaluate_gives_the_reference_values_for_rows_and_lists(data, all_rows, truth):
    expected = json.loads((data / "movietweetings" / "expected.json").read_text())["item-knn.parquet"]
    all_lists = group_lists(all_rows)
    reversed_lists = all_lists.assign(items=all_lists["items"].str[::-1], scores=all_lists["scores"].str[::-1])
    models = {
        "scored rows": all_rows.drop(columns="rank"),
        "lists": all_lists.drop(columns="scores"),
        "scored lists": {"data": reversed_lists, "columns": {"score": "scores"}},
    }
    result = receval.evaluate(models, truth, METRICS, statistics={"intervals": "none"}, report=False)
    for name in models:
        assert get_metric_values(result, model=name) == approx({metric: expected[metric] for metric in METRICS}), name


def test_load_inputs_reads_typed_shapes(spark, rows, lists, truth, tmp_path):
    pair_lists = [sorted(zip(*row, strict=True)) for row in zip(lists["items"], lists["scores"], strict=True)]
    users = lists[["user_id"]]
    maps = users.assign(recommendations=[dict(pairs) for pairs in pair_lists])
    maps.to_json(tmp_path / "maps.jsonl", orient="records", lines=True)
    lists.to_parquet(tmp_path / "lists.parquet")
    typed_lists = spark.read.parquet(str(tmp_path / "lists.parquet"))
    entries = "array_sort(arrays_zip(items, scores))"
    wide = pd.DataFrame(lists["items"].tolist(), columns=[f"rec_{rank}" for rank in range(1, 21)]).sort_index(axis=1)
    new_names = {"user_id": "customer_id", "item_id": "movieId", "score": "prediction"}
    structs = [[{"movie": item, "rating": score} for item, score in pairs] for pairs in pair_lists]
    models = {
        "other names": rows.rename(columns=new_names).drop(columns="rank"),
        "indexed lists": lists.drop(columns="scores").set_index("user_id"),
        "structs": users.assign(recs=structs),
        "dicts": maps,
        "json maps": tmp_path / "maps.jsonl",
        "spark map": typed_lists.selectExpr("user_id", f"map_from_entries({entries}) as top"),
        "parallel": typed_lists.selectExpr("user_id", f"{entries}.items as items", f"{entries}.scores as scores"),
        "wide": users.join(wide),
    }
    assert_rankings_equal(models, truth, lists)


def test_load_inputs_reads_lists_in_text(lists, truth, tmp_path):
    formatters = {
        "spaces": " ".join,
        "commas": ", ".join,
        "pipes": "|".join,
        "python": str,
        "json": json.dumps,
        "numpy": lambda items: str(np.array(items)),
        "torch": lambda items: f"tensor({list(map(int, items))}, device='cuda:0')",
        "r": lambda items: f"c({', '.join(items)})",
        "numpy numbers": lambda items: str(np.array(items).astype(int)),
        "numpy scalars": lambda items: str(list(np.array(items).astype(int))),
    }
    for name, format_list in formatters.items():
        predictions = lists[["user_id"]].assign(prediction=lists["items"].map(format_list))
        predictions.to_csv(tmp_path / f"{name}.csv", index=False)
    lists.to_csv(tmp_path / "with scores.csv")
    assert_rankings_equal({path.stem: path for path in tmp_path.iterdir()}, truth.astype({"item_id": int}), lists)


def test_load_inputs_reads_file_formats(spark, rows, lists, truth, tmp_path):
    trec_run = rows.assign(iteration="Q0", tag="run")[["user_id", "iteration", "item_id", "rank", "score", "tag"]]
    trec_run.to_csv(tmp_path / "trec", sep=" ", header=False, index=False)
    rows = rows.drop(columns="rank")
    rows.to_csv(tmp_path / "index.csv.gz")
    rows.to_csv(tmp_path / "tabs.txt", sep="\t", index=False)
    rows.astype({"user_id": float}).to_csv(tmp_path / "floats.csv", index=False)
    sheet = rows.set_axis([" USER ID", "Item Id ", "Score"], axis=1).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "sheet.csv").write_text(f"Report for May;;\n;;\n{sheet};;\n\n", encoding="utf-8-sig", newline="\r\n")
    rows.to_json(tmp_path / "rows.jsonl.gz", orient="records", lines=True)
    rows.to_parquet(tmp_path / "no extension")
    typed_rows = spark.read.parquet(str(tmp_path / "no extension"))
    typed_rows.write.orc(str(tmp_path / "orc"))
    typed_rows.createOrReplaceTempView("movie_recommendations")
    days = typed_rows.selectExpr("*", "explode(array('2026-01-01', '2026-01-02')) as day")
    days = days.selectExpr("user_id", "item_id", "if(day = '2026-01-01', score, -score) as score", "day")
    days.write.partitionBy("day").csv(str(tmp_path / "days"), header=True)
    models = {path.name: path for path in tmp_path.iterdir()} | {
        "view": "movie_recommendations",
        "days": {"path": tmp_path / "days", "where": "day = '2026-01-01'"},
        "glob": f"{tmp_path}/days/*01-01/*.csv",
    }
    assert_rankings_equal(models, truth, lists)


@pytest.mark.parametrize("shape", ["parallel", "dicts", "text"])
def test_load_inputs_reads_truth_shapes(truth, tmp_path, shape):
    truth = truth[truth["user_id"].isin(truth["user_id"].unique()[:USER_COUNT])]
    lists = truth.groupby("user_id", as_index=False).agg(items=("item_id", list), ratings=("relevance", list))
    lists.to_csv(tmp_path / "truth.csv", index=False)
    dicts = [dict(zip(*row, strict=True)) for row in zip(lists["items"], lists["ratings"], strict=True)]
    sources = {"parallel": lists, "dicts": lists[["user_id"]].assign(truth=dicts), "text": tmp_path / "truth.csv"}
    loaded_rows = collect_rows(load_partial_inputs(sources[shape]).truth, "user", "item", "grade")
    expected_rows = sorted(truth.itertuples(index=False, name=None))
    assert sorted((int(user), item, grade) for user, item, grade in loaded_rows) == expected_rows


def test_evaluate_gives_the_official_score_for_the_otto_event_log(data):
    directory = data / "otto"
    sessions = [json.loads(line) for line in (directory / "sessions.jsonl").read_text().splitlines()]
    submission = pd.read_csv(directory / "submission.csv")
    predictions = pd.DataFrame(
        {
            "session": [session["session"] for session in sessions],
            "labels": submission.loc[submission["session_type"].str.endswith("clicks"), "labels"].to_numpy(),
            "ts": [session["events"][len(session["events"]) // 2 - 1]["ts"] for session in sessions],
        }
    )
    window = {"start": "2022-07-01", "end": "2022-10-01", "first_event": ["clicks"]}
    result = receval.evaluate(predictions, directory / "sessions.jsonl", ["recall@20"], window=window, report=False)
    assert result.score == approx(json.loads((directory / "expected.json").read_text())["score"])


def test_load_inputs_reads_the_output_of_als(spark):
    if "connect" in type(spark).__module__:
        pytest.skip("fitting ALS needs a classic session")
    from pyspark.ml.recommendation import ALS

    rows = [(user, film, float(user * film % 5)) for user in range(4) for film in range(4)]
    ratings = spark.createDataFrame(make_table("userId film rating", *rows))
    als = ALS(userCol="userId", itemCol="film", rank=2, maxIter=1, seed=1, numUserBlocks=1, numItemBlocks=1)
    recommendations = als.fit(ratings).recommendForAllUsers(2).where("userId > 0")
    expected = {row.userId: [entry.film for entry in row.recommendations] for row in recommendations.collect()}
    assert collect_rankings(load_inputs(recommendations, make_table("userId item", (1, 1))).models[None]) == expected
