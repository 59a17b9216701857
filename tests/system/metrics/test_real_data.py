"""The command line on public datasets, against values that other evaluators computed."""

import json

import pytest

from tests.support.helpers import approx


def run_command(cli, *arguments):
    status, stdout, stderr = cli("run", *arguments, "--json")
    assert status == 0, stderr
    return json.loads(stdout)


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def get_summary_values(output, **labels):
    return {row["metric"]: row["value"] for row in output["summary"] if labels.items() <= row.items()}


def test_run_reproduces_the_otto_score_with_the_shipped_config(cli, data, tmp_path):
    directory = data / "otto"
    expected = read_expected(directory)
    sources = ["--predictions", directory / "submission.csv", "--truth", directory / "test_labels.jsonl"]

    output = run_command(cli, "conf/otto.toml", *sources, "--output", tmp_path)

    assert output["score"] == approx(expected["score"])
    for objective, recall in expected["capped_recall@20"].items():
        assert get_summary_values(output, objective=objective)["capped_recall@20"] == approx(recall)
    # A session has one relevant click, so the custom metric all_found equals its recall.
    assert get_summary_values(output, objective="clicks")["all_found@20"] == approx(0.2)
    assert get_summary_values(output, objective="orders")["all_found@20"] == 0
    assert output["comparisons"] is None


def test_run_reproduces_ranking_metrics_on_movietweetings(cli, data):
    directory = data / "movietweetings"
    expected = {model: read_expected(directory)[f"{model}.parquet"] for model in ("popular", "item-knn")}
    metrics = [name for name in expected["popular"] if "@" in name]
    model_flags = [f"--predictions={model}={directory / model}.parquet" for model in expected]

    output = run_command(cli, *model_flags, "--truth", directory / "truth.parquet", "--metrics", ",".join(metrics))

    for model, values in expected.items():
        assert get_summary_values(output, model=model) == approx({name: values[name] for name in metrics})
    assert {row["users"] for row in output["summary"]} == {expected["popular"]["users"]}
    assert output["quality"]["users_without_predictions"] == 2 * expected["popular"]["users_without_predictions"]


def test_run_reproduces_rating_errors_on_movietweetings(cli, data):
    directory = data / "movietweetings"
    expected = read_expected(directory)["predicted-ratings.parquet"]
    sources = ["--predictions", directory / "predicted-ratings.parquet", "--truth", directory / "truth.parquet"]

    output = run_command(cli, *sources, "--metrics", "mae,rmse")

    assert get_summary_values(output) == approx({"mae": expected["mae"], "rmse": expected["rmse"]})
    assert output["quality"]["pairs_without_prediction"] == expected["true_pairs_without_prediction"]


@pytest.mark.parametrize("min_relevance", [1, 2])
def test_run_reproduces_trec_deep_learning_results(cli, data, min_relevance):
    directory = data / "trec-dl19"
    expected = {model: values[f"min_relevance={min_relevance}"] for model, values in read_expected(directory).items()}
    model_flags = [f"--predictions={model}={directory / model}" for model in expected]
    settings = ["--min-relevance", min_relevance, "--metrics", ",".join(expected["bm25.run"])]

    output = run_command(cli, "conf/trec.toml", *model_flags, "--truth", directory / "qrels.txt", *settings)

    for model, values in expected.items():
        assert get_summary_values(output, model=model) == approx(values)


@pytest.mark.parametrize(
    ("case", "qrels", "flags"),
    [
        ("qrels.test", "qrels.test", []),
        ("qrels.rel_level, min_relevance=2", "qrels.rel_level", ["--min-relevance=2"]),
    ],
    ids=["binary", "graded"],
)
def test_run_reproduces_the_trec_eval_test_suite(cli, data, case, qrels, flags):
    directory = data / "trec-eval"
    expected = read_expected(directory)[case]
    sources = ["--predictions", directory / "results.test", "--truth", directory / qrels]

    output = run_command(cli, *sources, "--convention", "trec_eval", "--metrics", ",".join(expected), *flags)

    assert get_summary_values(output) == approx(expected)
