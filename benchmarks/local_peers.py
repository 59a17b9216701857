"""Run the single-machine libraries. Each function returns {metric: value}, and its time includes reading the files."""

import json
from pathlib import Path

from benchmarks.metric_names import parse_metric_names

OTTO_OBJECTIVES = ("clicks", "carts", "orders")
OTTO_CUTOFF = 20


def run_rectools(data_directory, metrics):
    from rectools import metrics as rectools_metrics

    classes = {
        "precision": rectools_metrics.Precision,
        "recall": rectools_metrics.Recall,
        "map": rectools_metrics.MAP,
        "ndcg": rectools_metrics.NDCG,
        "mrr": rectools_metrics.MRR,
        "hit_rate": rectools_metrics.HitRate,
        "f1": rectools_metrics.F1Beta,
        "mcc": rectools_metrics.MCC,
        "accuracy": rectools_metrics.Accuracy,
        "novelty": rectools_metrics.MeanInvUserFreq,
    }
    calculators = {metric.name: classes[metric.family](k=metric.k) for metric in parse_metric_names(metrics)}
    predictions = _read_table(data_directory, "predictions")
    truth = _read_table(data_directory, "truth")
    extra_inputs = {}
    if Path(data_directory, "catalog").exists():
        extra_inputs["prev_interactions"] = _read_table(data_directory, "history")
        extra_inputs["catalog"] = _read_table(data_directory, "catalog")["item_id"]
        predictions = predictions[predictions["user_id"].isin(truth["user_id"])]
    return rectools_metrics.calc_metrics(calculators, predictions, truth, **extra_inputs)


def run_ranx(data_directory, metrics):
    from ranx import Qrels, Run, evaluate

    id_columns = {"q_id_col": "user_id", "doc_id_col": "item_id"}
    truth = _read_with_text_ids(data_directory, "truth").astype({"relevance": "int64"})
    qrels = Qrels.from_df(truth, score_col="relevance", **id_columns)
    predictions = _read_with_text_ids(data_directory, "predictions").astype({"score": "float64"})
    run = Run.from_df(predictions, score_col="score", **id_columns)
    ranx_names = {name: _to_ranx_name(name) for name in metrics}
    values = evaluate(qrels, run, list(ranx_names.values()), make_comparable=True)
    return {name: float(values[ranx_name]) for name, ranx_name in ranx_names.items()}


def run_python_scorer(data_directory, metrics):
    """Score the OTTO competition files with two dicts and set intersections, since OTTO's scorer is not a package."""
    with Path(data_directory, "labels.jsonl").open() as lines:
        truth = {record["session"]: record["labels"] for record in map(json.loads, lines)}
    predictions = {}
    with Path(data_directory, "submission.csv").open() as lines:
        next(lines)
        for line in lines:
            key, items = line.split(",")
            session, objective = key.split("_")
            predictions.setdefault(int(session), {})[objective] = [int(item) for item in items.split()]
    values = {}
    for objective in OTTO_OBJECTIVES:
        hit_count = 0
        max_hit_count = 0
        for session, labels in truth.items():
            if objective in labels:
                relevant = {labels[objective]} if objective == "clicks" else set(labels[objective])
                hit_count += len(relevant.intersection(predictions.get(session, {}).get(objective, [])[:OTTO_CUTOFF]))
                max_hit_count += min(len(relevant), OTTO_CUTOFF)
        values[f"{objective}.{metrics[0]}"] = hit_count / max_hit_count
    return values


def _read_table(data_directory, name):
    # The time of the plain Python scorer must not include this import.
    import pandas as pd

    return pd.read_parquet(f"{data_directory}/{name}")


def _read_with_text_ids(data_directory, name):
    table = _read_table(data_directory, name)
    return table.assign(**{column: table[column].astype(str).astype(object) for column in ("user_id", "item_id")})


def _to_ranx_name(name):
    return name.replace("dcg@", "dcg_burges@").replace("rbp", "rbp.80").replace("r_precision", "r-precision")
