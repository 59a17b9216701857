"""Provide `tune`, a grid search over hyperparameters with a backtest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from receval.api.backtesting import plan_backtest
from receval.api.cross_validation import open_backtest_pipeline
from receval.api.result import Result
from receval.api.tuning_summary import SelectionMetric, describe_best_configuration, rank_configurations
from receval.api.types import Source
from receval.errors import ConfigError
from receval.execution.attempts import start_attempt
from receval.execution.ranking_run import run_pipeline
from receval.execution.sessions import get_job_session
from receval.model_selection.hyperparameters import configure_model, expand_grid
from receval.model_selection.models import Model
from receval.model_selection.splits import Split
from receval.ranking.folds import BacktestPipeline
from receval.ranking.plan import RankingPlan
from receval.schema.rows import SCORE


@dataclass(frozen=True, repr=False)
class Tuned:
    """The result of a hyperparameter search with `tune`.

    Printing it shows the backtest's result, and then how the best configuration compares with the other configurations
    and with the baselines.

    Attributes:
        best: The name of the best configuration, such as "rank=8, regParam=0.1".
        best_params: Its hyperparameters, for example for `als.setParams(**tuned.best_params)`.
        alike: The names of the configurations that are not significantly different from the best, by the Holm-adjusted
            test.
        table: A pandas DataFrame with a row per configuration, best first. It has the `model` name, the `objective`
            and the `metric`, the `value` with its confidence interval from `low` to `high`, and a column for each
            hyperparameter. `p_adjusted` is the p-value of the comparison with the best, and `told_from_best` is true if
            that difference is statistically significant.
        result: The backtest of all configurations, in which the best one is the baseline of the comparisons.
    """

    best: str
    best_params: dict[str, Any]
    alike: list[str]
    table: pd.DataFrame
    result: Result
    _description: str

    def __repr__(self) -> str:
        return f"{self.result!r}\n{self._description}"


def tune(
    model: Model,
    grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[Any, Any]],
    splits: Split | Sequence[Split] | Source | None = None,
    metric: str = "ndcg@10",
    **settings: Any,
) -> Tuned:
    """Tune hyperparameters by grid search: backtest each configuration, and compare the others with the best.

    The selection biases the best configuration's own value upward, so keep a later split as a holdout to confirm it.

    Args:
        model: Spark's `ALS` estimator, or a function of `(train, users, k)` as for `backtest`, which takes the
            hyperparameters as keyword arguments.
        grid: The values of each hyperparameter, such as `{"rank": [8, 64]}`, of which every combination is tried. It
            may also be a list of configurations, such as the result of `ParamGridBuilder().build()`. A grid has up to
            40 configurations.
        splits: The result of `split` or `folds`. For data that is split already, give the ground truth as for
            `evaluate`, and the training rows as the setting `history`.
        metric: The metric that selects the best configuration. With several objectives its weighted score is used,
            unless the name has one of them as a prefix, as in "orders.recall@20".
        **settings: Other settings of `evaluate`. Gates apply to the best configuration, and a `gain` gate is corrected
            for the number of configurations.

    Returns:
        The best configuration, a table of all configurations, and the backtest's result.

    Raises:
        ConfigError: If the grid or a setting is invalid, the model lacks a hyperparameter, or `metric` cannot rank the
            configurations.
        InputError: If the model raises an exception, or its predictions fail a data check.
        SetupError: If the JVM or the cluster fails while the model runs.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> history = pd.DataFrame({"user": [1, 2, 3], "item": [10, 20, 30]})
        >>> truth = pd.DataFrame({"user": [1, 2, 3], "item": [11, 21, 32]})
        >>> def recommend_successor(train, users, k, step):
        ...     return train.selectExpr("user", f"array(item + {step}) as items")
        >>> receval.tune(recommend_successor, {"step": [1, 2]}, truth, "recall@1", history=history).best_params
        {'step': 1}
    """
    configurations = expand_grid(grid)
    models = {name: configure_model(model, parameters) for name, parameters in configurations.items()}
    plan, folds, requested_metric = _plan_search(models, splits, SelectionMetric.from_text(metric), settings)
    run_id = start_attempt(get_job_session(plan.settings), plan.settings, plan.settings.output)
    with open_backtest_pipeline(plan, models, folds) as pipeline:
        # The comparisons need the best configuration as their baseline, so a first pass computes only the values.
        first_pass = run_pipeline(_remove_comparisons(pipeline), outputs=[])
        ranking, selection_metric = rank_configurations(
            first_pass.run, Result(first_pass).summary, list(models), requested_metric, plan
        )
        best = str(ranking["model"].iloc[0])
        artifacts = run_pipeline(_with_best_as_baseline(pipeline, best), plan.settings.output, run_id=run_id)
    result = Result(artifacts)
    table = _add_significance(ranking, result.comparisons, best, plan.settings.statistics.confidence)
    alike = [name for name in table.loc[~table["told_from_best"], "model"] if name != best]
    parameters = pd.DataFrame([configurations[name] for name in table["model"]])
    table = table.join(parameters.drop(columns=table.columns, errors="ignore"))
    description = describe_best_configuration(artifacts.run, best, selection_metric)
    return Tuned(best, configurations[best], alike, table, result, description)


def _plan_search(
    models: Mapping[str, Model], splits: object, metric: SelectionMetric, settings: Mapping[str, Any]
) -> tuple[RankingPlan, list[Split], SelectionMetric]:
    """Return the plan and the folds of a backtest that computes `metric`, and that metric under its canonical name."""
    other_metrics = settings.get("metrics") or []
    if isinstance(other_metrics, str):
        other_metrics = other_metrics.split(",")
    metrics = list(other_metrics) if metric.name == SCORE else [metric.name, *other_metrics]
    settings = {**settings, "metrics": metrics or None}
    plan, folds = plan_backtest(models, splits, settings)
    if metric.name != SCORE:
        metric_at_k = plan.requested_metrics[0]
        metric = SelectionMetric(metric_at_k.name, metric.objective)
        # The headline then reports the metric that selects the configuration.
        key = "primary_metric" if metric.objective or metric_at_k.metric.is_item_level else "score_metric"
        plan, folds = plan_backtest(models, splits, {key: metric.name, **settings})
    if plan.settings.baseline not in (None, *plan.settings.baselines):
        raise ConfigError("baseline: the configurations are compared with the best. Name one of `baselines`, or none.")
    return plan, folds, metric


def _remove_comparisons(pipeline: BacktestPipeline) -> BacktestPipeline:
    """Return `pipeline` without comparisons, gates and MLflow logging."""
    settings = pipeline.plan.settings.model_copy(update={"mlflow": False})
    plan = replace(pipeline.plan, gates=(), settings=settings)
    return replace(pipeline, plan=plan, spec=replace(pipeline.spec, baseline=None, baselines=[]))


def _with_best_as_baseline(pipeline: BacktestPipeline, best: str) -> BacktestPipeline:
    """Return `pipeline` with `best` as the baseline of the comparisons, and as the default model of the gates."""
    spec = pipeline.spec
    gates = tuple(replace(gate, model=gate.model or best) for gate in pipeline.plan.gates)
    plan = replace(pipeline.plan, gates=gates, candidate_count=len(spec.models) - len(spec.baselines))
    return replace(pipeline, plan=plan, spec=replace(spec, baseline=best))


def _add_significance(ranking: pd.DataFrame, comparisons: pd.DataFrame, best: str, confidence: float) -> pd.DataFrame:
    """Add the adjusted p-value of each configuration's comparison with `best`, and whether it is significant."""
    keys = ["model", "objective", "metric"]
    p_values = comparisons.loc[comparisons["baseline"] == best, [*keys, "p_adjusted"]]
    table = ranking.merge(p_values, how="left", on=keys)
    table["told_from_best"] = table["p_adjusted"] < 1 - confidence
    return table
