"""Run hand-written Spark queries that do not validate their input. Each function returns {metric: value}."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from benchmarks.metric_names import get_cutoffs, parse_metric_names
from benchmarks.spark_session import read_predictions_and_truth, read_table

PAIR_KEYS = ["user_id", "item_id"]


def run_row_number_join(data_directory, metrics):
    """Rank every prediction with row_number, and then join on user and item."""
    predictions, truth = read_predictions_and_truth(data_directory)
    [metric] = parse_metric_names(metrics)
    rank = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("score")))
    top_items = predictions.select(*PAIR_KEYS, rank.alias("rank")).where(f"rank <= {metric.k}")
    matches = truth.join(top_items, PAIR_KEYS, "left")
    per_user = matches.groupBy("user_id").agg(F.expr("count(rank) / count(*) as recall"))
    return {metric.name: per_user.agg(F.avg("recall")).first()[0]}


def run_exploded_join(data_directory, metrics):
    """Explode both tables of the `otto` workload, and then join on session, objective and item."""
    predictions, truth = read_predictions_and_truth(data_directory)
    [metric] = parse_metric_names(metrics)
    predicted_items = predictions.selectExpr("session", "type", "posexplode(labels) as (slot, item)")
    relevant_items = truth.selectExpr("session", "type", "explode(ground_truth) as item")
    matches = relevant_items.join(predicted_items, ["session", "type", "item"], "left")
    per_user = matches.groupBy("session", "type").agg(F.expr(f"count_if(slot < {metric.k}) / count(*) as recall"))
    per_objective = per_user.groupBy("type").avg("recall").collect()
    return {f"{objective}.{metric.name}": value for objective, value in per_objective}


def run_bare_join(data_directory, metrics):
    """Compute recall with one join, which is the minimum that a Spark job does with these files."""
    predictions, truth = read_predictions_and_truth(data_directory)
    [metric] = parse_metric_names(metrics)
    matches = truth.join(predictions, PAIR_KEYS, "left")
    per_user = matches.groupBy("user_id").agg(F.expr(f"count_if(rank <= {metric.k}) / count(*) as recall"))
    return {metric.name: per_user.agg(F.avg("recall")).first()[0]}


def compute_weighted_recalls(data_directory, metrics):
    """Compute recall weighted by price and by inverse propensity."""
    predictions, truth = read_predictions_and_truth(data_directory)
    catalog = read_table(data_directory, "catalog")
    matches = truth.join(catalog, "item_id").join(predictions, PAIR_KEYS, "left")
    user_sums = ["sum(price) as value", "sum(1 / propensity) as weight"]
    estimates = {}
    for k in get_cutoffs(metrics):
        user_sums.append(f"sum(if(rank <= {k}, price, 0)) as value_{k}")
        user_sums.append(f"sum(if(rank <= {k}, 1 / propensity, 0)) as weight_{k}")
        estimates[f"value_recall@{k}"] = f"sum(value_{k}) / sum(value)"
        estimates[f"ips_recall@{k}"] = f"avg(weight_{k} / weight)"
    per_user = matches.groupBy("user_id").agg(*map(F.expr, user_sums))
    return dict(zip(estimates, per_user.selectExpr(*estimates.values()).first(), strict=True))


def scan_inputs(data_directory, metrics):
    predictions, truth = read_predictions_and_truth(data_directory)
    _execute_query(predictions.select(*PAIR_KEYS, "score").union(truth))
    return {}


def join_inputs(data_directory, metrics):
    predictions, truth = read_predictions_and_truth(data_directory)
    keys = ["session", "type"] if "type" in truth.columns else PAIR_KEYS
    _execute_query(truth.join(predictions, keys, "left"))
    return {}


def _execute_query(frame):
    frame.write.format("noop").mode("overwrite").save()
