"""Inspect the query plan of a ranking run's per-user rows."""

import io
import re
from contextlib import redirect_stdout

from receval.execution.ranking_run import open_pipeline
from receval.ranking.validation import make_plan
from tests.support.helpers import make_random_rows


def write_plan_inputs(directory):
    """Write a ground truth, and predictions in three shapes, as Parquet and CSV files. Return `directory`."""
    rows, truth = make_random_rows(1)
    rows = rows.assign(unused="x", day="2026-01-01")
    lists = rows.groupby(["user", "day", "unused"], as_index=False).agg(items=("item", list))
    tables = {
        "rows": rows,
        "typed rows": rows.assign(type="orders"),
        "lists": lists.assign(type="orders"),
        "truth": truth.assign(type="orders", ts=1_767_225_599),
    }
    for name, table in tables.items():
        table.to_parquet(directory / f"{name}.parquet")
        table.to_csv(directory / f"{name}.csv", index=False)
    return directory


def explain_rows(mode, dropped_columns=(), **settings):
    """Return the output of `DataFrame.explain(mode)` for the per-user rows of a run with `settings`."""
    rows = open_pipeline(make_plan(settings)).rows
    if dropped_columns:
        rows = rows.drop(*dropped_columns)
    with redirect_stdout(io.StringIO()) as output:
        rows.explain(mode)
    return output.getvalue()


def measure_method_sizes(spark, directory, shape, extension, uses_all_features):
    """Return the largest method size of each generated stage. HotSpot only interprets a method over 8,000 bytes."""
    predictions = directory / f"{shape}.{extension}"
    truth = directory / f"truth.{extension}"
    settings = {"predictions": predictions, "truth": truth}
    if uses_all_features:
        metrics = ["ndcg@5", "novelty@5", "rbo@5", "repeat_rate@5"]
        metrics += [f"{name}@{k}" for name in ("ndcg", "mcc", "novelty", "repeat_rate") for k in range(6, 20)]
        settings |= {
            "predictions": {"a": predictions, "b": predictions},
            "candidates": predictions,
            "history": truth,
            "exclude_seen": True,
            "window": {"start": "2026-01-01", "end": "2026-01-02", "first_event": ["orders"]},
            "segments": ["activity", "popularity"],
            "metrics": metrics,
            "catalog_size": 100,
        }
    # Adaptive execution would postpone code generation until the query runs.
    options = {"spark.sql.codegen.wholeStage": "true", "spark.sql.adaptive.enabled": "false"}
    options["spark.sql.codegen.factoryMode"] = "FALLBACK"
    previous_options = {key: spark.conf.get(key) for key in options}
    try:
        for key, value in options.items():
            spark.conf.set(key, value)
        code = explain_rows("codegen", **settings)
    finally:
        for key, value in previous_options.items():
            spark.conf.set(key, value)
    return [int(size) for size in re.findall(r"maxMethodCodeSize:(-?\d+)", code)]
