"""Estimate three policies from an impression log. Each function returns {policy: reward per request}.

Imports are local, because no environment has both Spark and vw-estimators.
"""

SLOT_COUNT = 10
POLICIES = range(3)
POSITION_BIAS = [1 / position for position in range(1, SLOT_COUNT + 1)]


def get_score_column(policy):
    return f"score_{policy}"


def get_probability_column(policy):
    return f"chance_{policy}"


def run_receval(data_directory, metrics, policy_kind):
    """Call `receval.evaluate_logged` with policies that are given by "score" or by "probability"."""
    import receval
    from benchmarks.spark_session import get_benchmark_session

    get_benchmark_session()
    if policy_kind == "score":
        policies = {str(policy): {"score": get_score_column(policy)} for policy in POLICIES}
        settings = {"position_bias": POSITION_BIAS}
    else:
        policies = {str(policy): {"probability": get_probability_column(policy)} for policy in POLICIES}
        settings = {"estimator": "ips"}
    return receval.evaluate_logged(f"{data_directory}/log", policies, **settings)["reward"]


def run_query(data_directory, metrics, policy_kind):
    """Compute the same sums, with the second moments that a confidence interval over users needs, and no checks."""
    from pyspark.sql import functions as F

    from benchmarks.spark_session import read_table

    log = read_table(data_directory, "log")
    if policy_kind == "score":
        log = log.repartition("user_id")
    weights = [f"{_build_weight_sql(policy, policy_kind)} as weight_{policy}" for policy in POLICIES]
    impressions = log.selectExpr("user_id", "position", "click", *weights)

    user_sums = ["count_if(position = 1) as requests", "sum(click) as clicks"]
    estimates = {"logged": "sum(clicks) / sum(requests)"}
    interval_sums = []
    for policy in POLICIES:
        user_sums += [
            f"sum(weight_{policy} * click) as reward_{policy}",
            f"sum(weight_{policy}) as weight_sum_{policy}",
            f"sum(pow(weight_{policy}, 2)) as squared_weight_sum_{policy}",
        ]
        estimates[str(policy)] = f"sum(reward_{policy}) / sum(requests)"
        interval_sums += [
            f"sum(pow(reward_{policy}, 2))",
            f"sum(reward_{policy} * requests)",
            f"sum(reward_{policy} * clicks)",
            f"sum(weight_sum_{policy})",
            f"sum(squared_weight_sum_{policy})",
        ]
    per_user = impressions.groupBy("user_id").agg(*map(F.expr, user_sums))
    totals = per_user.selectExpr(*estimates.values(), *interval_sums).first()
    return dict(zip(estimates, totals, strict=False))


def run_vw_estimators(data_directory, metrics):
    """Compute the IPS estimate and its Gaussian confidence interval, which both take one example at a time."""
    import pandas as pd
    from estimators.bandits import gaussian, ips

    columns = ["click", "propensity", *map(get_probability_column, POLICIES)]
    log = pd.read_parquet(f"{data_directory}/log", columns=columns)
    clicks = log["click"].to_numpy().tolist()
    propensities = log["propensity"].to_numpy().tolist()
    values = {}
    for policy in POLICIES:
        estimator = ips.Estimator()
        interval = gaussian.Interval()
        probabilities = log[get_probability_column(policy)].to_numpy().tolist()
        for example in zip(propensities, clicks, probabilities, strict=True):
            estimator.add_example(*example)
            interval.add_example(*example)
        interval.get()
        values[str(policy)] = estimator.get() * SLOT_COUNT
    return values


def _build_weight_sql(policy, policy_kind):
    """Return SQL for an impression's importance weight. Under POSITION_BIAS it is the old position over the new."""
    if policy_kind == "probability":
        return f"{get_probability_column(policy)} / propensity"
    order = f"{get_score_column(policy)} desc, item_id"
    return f"position / row_number() over (partition by user_id, request_id order by {order})"
