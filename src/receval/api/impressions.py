"""Off-policy evaluation from an impression log: `evaluate_logged`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, Never

from receval.api.result import Result
from receval.api.types import Options, OutputLocation, Source
from receval.execution.artifacts import RunArtifacts
from receval.execution.attempts import start_attempt
from receval.execution.materialization import wrap_computed_rows
from receval.execution.runner import execute_job
from receval.execution.sessions import get_job_session
from receval.off_policy.aggregation import infer_first_position
from receval.off_policy.impression_log import open_impression_log
from receval.off_policy.pipeline import compute_weighted_impressions
from receval.off_policy.plan import OffPolicyPlan, plan_off_policy_run
from receval.off_policy.summary import summarize_impressions
from receval.report.tracking import require_mlflow
from receval.spark.progress import run_step
from receval.storage.store import Store


def evaluate_logged(
    log: Source | None = None,
    policies: Mapping[str, Options] | None = None,
    *,
    estimator: Literal["position", "ips", "snips"] | None = None,
    position_bias: Sequence[float] | None = None,
    randomised: str | bool | None = None,
    clip: float | None = None,
    rewards: Sequence[str] | str | None = None,
    weights: Mapping[str, float] | None = None,
    columns: Mapping[str, str | Mapping[str, str]] | None = None,
    first_position: Literal[0, 1] | None = None,
    ids: Literal["checked", "numbers", "text"] | None = None,
    complete_log: bool | None = None,
    accept_mixed_rows: bool | None = None,
    accept_dominant_user: bool | None = None,
    segments: Sequence[str] | Source | None = None,
    statistics: Options | None = None,
    gates: Sequence[str] | None = None,
    output: OutputLocation | None = None,
    name: str | None = None,
    date: dt.date | str | None = None,
    empty_days: Sequence[dt.date | str] | None = None,
    report: bool | None = None,
    mlflow: bool | Mapping[str, str] | None = None,
    spark: Options | None = None,
    **unknown_settings: Never,
) -> Result:
    """Estimate the reward per request of new policies from an impression log, by off-policy evaluation.

    Clicks in a log favor the items that the logging policy showed at the top, so ranking metrics favor that policy.
    This function corrects for that with an importance weight w on each logged reward r. It compares each target policy
    with the logging policy, whose name is "logged", with confidence intervals and hypothesis tests.

    There are three estimators. All assume that an item's reward does not depend on the items beside it.

    - "position" is the position-based model, Σ w·r / requests. w is the examination probability of the item's new
      position divided by that of its logged position. It suits any log, even one with a fixed order.
    - "ips" is inverse propensity scoring (IPS), Σ w·r / requests. w is the target policy's probability of the logged
      item and position divided by the logged propensity. It requires a randomized logging policy.
    - "snips" is self-normalized IPS, which divides that estimate by the mean weight. It has less variance, and a small
      bias that vanishes as the log grows.

    A policy gets no hypothesis test, and fails every gate on its reward, if its effective sample size or its support
    is too small, or if the position bias is only assumed. `result.diagnostics` gives the reason.

    Args:
        log: The impression log, with a row for each item that was shown, clicked or not. Its columns are the request,
            the item, the position and the rewards, and optionally the user and the propensity.
        policies: The target policies by name. `{"score": column}` reorders each request's logged items by a column of
            the log. `{"probability": column}` gives the policy's probability of each logged item at its position.
            `{"lists": predictions}` gives its lists, keyed by request, by user or by both.
        estimator: The default is "snips" if the log has a propensity and neither `position_bias` nor `randomised` is
            set, and otherwise "position".
        position_bias: The examination probability of each position, from the first on. Without it or `randomised`,
            the position estimator assumes 1/position, and `result.sensitivity` shows two alternatives.
        randomised: A column that marks the rows that were shown in random order, or True for all rows. The position
            bias is estimated from them, and the confidence intervals include its error.
        clip: The maximum importance weight, for "ips" and "snips". Clipping reduces variance and adds bias.
        rewards: The reward columns, each of which is an objective. By default they are the keys of `weights`, or else
            the columns with names such as "click" and "purchase".
        weights: The weight of each reward in the score.
        columns: The column of each role whose name is not recognized, such as `{"request": "slate"}`.
        first_position: The number of the top position. By default it is 0 if the log has a position 0, and otherwise 1.
        ids: Whether text ids such as "007" and "7" are an error ("checked"), equal numbers or different text.
        complete_log: Whether the log has every item that was shown, although it seems to have only clicked rows.
        accept_mixed_rows: Whether a policy's rows that seem to come from two lists are accepted as ties and repeats.
        accept_dominant_user: Whether to accept a user id that has a large fraction of the requests as one real user.
        segments: The columns to break the results down by, which must be constant within a request, or a table of
            users.
        statistics: The keys `confidence`, `intervals`, `resamples` and `seed`. The sampling unit is always the user,
            or the request where there is none.
        gates: The conditions that the run must meet, such as "gain(reward) >= 0".
        output: Where to store the run. By default it is not stored.
        name: The job's name, which separates its run history from that of other jobs in a shared output.
        date: The day of the log, which fills `{date}` in paths and filters.
        empty_days: The weekdays and dates that have no data, such as "saturday".
        report: Whether to store the HTML report with the run. It is True by default.
        mlflow: Whether to log the run to MLflow, or `{"experiment": name}`.
        spark: The Spark configuration, for a session that receval starts.
        unknown_settings: Any other keyword is an error that suggests the nearest setting.

    Returns:
        The result. `summary` has each policy's estimated reward, `comparisons` its difference from the logging policy,
        `diagnostics` its effective sample size and support, and `positions` the logged reward by position.

    Raises:
        ConfigError: If the settings are invalid. The message lists every problem.
        InputError: If the log is malformed or violates the estimator's assumptions, as one of only clicked rows does.
        EmptyDay: If `date` is one of `empty_days`.

    Example:
        >>> import pandas as pd
        >>> log = pd.DataFrame({"request": 1, "item": [7, 8], "position": [1, 2], "click": [0, 1], "s": [0.1, 0.9]})
        >>> evaluate_logged(log, {"new": {"score": "s"}}, position_bias=[1, 0.5])["reward"]
        {'logged': 1.0, 'new': 2.0}
    """
    settings = {
        "log": log,
        "policies": policies,
        "estimator": estimator,
        "position_bias": position_bias,
        "randomised": randomised,
        "clip": clip,
        "rewards": rewards,
        "weights": weights,
        "columns": columns,
        "first_position": first_position,
        "ids": ids,
        "complete_log": complete_log,
        "accept_mixed_rows": accept_mixed_rows,
        "accept_dominant_user": accept_dominant_user,
        "segments": segments,
        "statistics": statistics,
        "gates": gates,
        "output": output,
        "name": name,
        "date": date,
        "empty_days": empty_days,
        "report": report,
        "mlflow": mlflow,
        "spark": spark,
    }
    return execute_off_policy_plan(plan_off_policy_run({**unknown_settings, **settings}))


def execute_off_policy_plan(plan: OffPolicyPlan) -> Result:
    """Evaluate a validated `plan`, check its gates, and publish the run to its outputs."""
    settings = plan.settings
    if settings.mlflow:
        require_mlflow()
    spark = get_job_session(settings)
    attempt_id = start_attempt(spark, settings, settings.output)
    with run_step(spark, "Reading the log"):
        log = open_impression_log(spark, settings)
        # This also validates a sample of the requests, so it runs even if the first position is configured.
        inferred_position = infer_first_position(log)
    first_position = inferred_position if settings.first_position is None else settings.first_position

    @contextmanager
    def compute_run(primary_store: Store | None, run_id: str) -> Iterator[RunArtifacts]:
        with compute_weighted_impressions(log, settings, first_position) as impressions:
            with run_step(spark, "Summarizing"):
                run = summarize_impressions(impressions, run_id)
                rows = impressions.build_rows()
            verification_spec = impressions.context.spec if log.can_change else None
            yield wrap_computed_rows(spark, run, rows, impressions.schema, primary_store, verification_spec)

    return Result(execute_job(spark, settings, plan.gates, settings.output, compute_run, attempt_id))
