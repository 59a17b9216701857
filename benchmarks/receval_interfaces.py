"""Run receval through each of its interfaces. Each function returns {metric: value}."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import receval
from benchmarks.metric_names import parse_metric_name
from benchmarks.spark_session import get_benchmark_session, read_table

JOB_PATH = Path(__file__).parents[1] / "jobs" / "evaluate.py"
DEFAULT_FILE_NAMES = ("predictions", "truth")


def run_evaluate(
    data_directory,
    metrics,
    stores_run=False,
    model_count=1,
    extra_inputs=(),
    segments=None,
    file_names=DEFAULT_FILE_NAMES,
    ranks_by_score=False,
    **settings,
):
    """Call `receval.evaluate` on a workload's files.

    Args:
        data_directory: The workload's directory.
        metrics: The metric names.
        stores_run: Whether the run is written to a temporary output directory.
        model_count: The number of models, which all have the same predictions.
        extra_inputs: Settings that get the table of the same name. `candidates` gets the predictions.
        segments: Columns of the table `users` to segment by.
        file_names: The files of the predictions and the ground truth.
        ranks_by_score: Whether the rank column is dropped, so that the lists must be sorted by score.
        **settings: Other settings of `evaluate`.
    """
    spark = get_benchmark_session()
    predictions, truth = (f"{data_directory}/{name}" for name in file_names)
    if ranks_by_score:
        predictions = spark.read.parquet(predictions).drop("rank")
    for setting in extra_inputs:
        table_name = "predictions" if setting == "candidates" else setting
        settings[setting] = f"{data_directory}/{table_name}"
    if segments:
        settings["segments"] = {"table": f"{data_directory}/users", "by": segments}
    if model_count > 1:
        predictions = {f"model {index}": predictions for index in range(model_count)}
    with tempfile.TemporaryDirectory(dir=data_directory) as output_directory:
        output = output_directory if stores_run else None
        result = receval.evaluate(predictions, truth, metrics, output=output, **settings)
    return _get_metric_values(result.to_dict()["summary"])


def run_auc_over_all_users(data_directory, metrics):
    """Count an undefined AUC as 0, as RePlay does, whereas receval excludes that user."""
    get_benchmark_session()
    result = receval.evaluate(f"{data_directory}/predictions", f"{data_directory}/truth", metrics)
    auc = result.summary.set_index("metric").loc["auc"]
    user_count = auc["users"] + result.quality["undefined_auc"]
    return {"auc": auc["value"] * auc["users"] / user_count}


def run_evaluate_on_pandas(data_directory, metrics):
    get_benchmark_session()
    predictions = pd.read_parquet(f"{data_directory}/predictions")
    truth = pd.read_parquet(f"{data_directory}/truth")
    return _get_metric_values(receval.evaluate(predictions, truth, metrics).to_dict()["summary"])


def run_weighted_recall(data_directory, metrics):
    get_benchmark_session()
    recalls = receval.weighted_recall(f"{data_directory}/predictions", f"{data_directory}/truth")[1]
    return {f"{objective}.capped_recall@20": value for objective, value in recalls.items()}


def run_precision_recall_by_user(data_directory, metrics):
    metric = parse_metric_name(metrics[0])
    truth = read_table(data_directory, "truth")
    predictions = read_table(data_directory, "predictions")
    per_user = receval.precision_recall_by_user(truth, predictions, cutoffs=[metric.k])
    return {metric.name: per_user.where("count > 0").selectExpr("avg(recall)").first()[0]}


def run_command(data_directory, metrics, file_names=DEFAULT_FILE_NAMES, uses_spark_submit=False):
    """Run `receval run` in a subprocess."""
    program = [sys.executable, "-m", "receval"]
    if uses_spark_submit:
        spark_submit = Path(sys.executable).with_name("spark-submit")
        program = [spark_submit, "--master", "local[*]", "--driver-memory", "2g", JOB_PATH]
    predictions_name, truth_name = file_names
    flags = [
        f"--predictions={data_directory}/{predictions_name}",
        f"--truth={data_directory}/{truth_name}",
        f"--metrics={','.join(metrics)}",
        "--json",
    ]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    process = subprocess.run([*program, "run", *flags], capture_output=True, text=True, check=True, env=environment)
    # spark-submit merges standard error into standard output.
    json_line = next(line for line in process.stdout.splitlines() if line.startswith('{"score"'))
    return _get_metric_values(json.loads(json_line)["summary"])


def _get_metric_values(summary_rows):
    """Return the values by metric name, which is prefixed with the objective if there is one."""
    return {".".join(filter(None, (row["objective"], row["metric"]))): row["value"] for row in summary_rows}
