"""Provide `backtest`, which fits models on each fold's training rows and evaluates them on its test rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from receval.api.cross_validation import open_backtest_pipeline
from receval.api.result import Result
from receval.api.types import Source
from receval.errors import ConfigError
from receval.execution.attempts import start_attempt
from receval.execution.ranking_run import run_pipeline
from receval.execution.sessions import get_job_session
from receval.metrics.requirements import RATINGS
from receval.model_selection.als import is_als
from receval.model_selection.models import Model, find_model_problems, get_models_by_name
from receval.model_selection.splits import Split
from receval.ranking.plan import RankingPlan
from receval.ranking.validation import make_plan
from receval.report.tracking import require_mlflow


def backtest(
    models: Model | Mapping[str, Model] | None,
    splits: Split | Sequence[Split] | Source | None = None,
    metrics: Any = None,
    **settings: Any,
) -> Result:
    """Cross-validate models: fit each on every fold's training rows, and evaluate its lists on that fold's test rows.

    A model never gets a test row, so the evaluation has no leakage beyond that of the split itself. Each model's output
    is read as soon as the model returns it. On classic Spark, a model may therefore be random, or overwrite the same
    path in every call.

    Args:
        models: One model, a dict of up to 40 by name, or None to evaluate only `baselines`. A model is Spark's `ALS`
            estimator, or a function of `(train, users, k)` that returns predictions in any form that `evaluate`
            accepts. `train` has the training rows and `users` the test users' ids, both as Spark DataFrames. The
            function also gets the split's `history` if it has a parameter of that name.
        splits: The result of `split` or `folds`. For data that is split already, give the ground truth as for
            `evaluate`, and the training rows as the setting `history`.
        metrics: The metrics, as for `evaluate`. Their largest cutoff is the `k` that the models get.
        **settings: Other settings of `evaluate`, such as `baselines`, `exclude_seen`, `gates` and `output`.

    Returns:
        A result with a row per user and fold. `fold` is a segment, and a user who is in several folds is one sampling
        unit in confidence intervals and significance tests.

    Raises:
        ConfigError: If a model or a setting is invalid.
        InputError: If a model raises an exception, or its predictions fail a data check. The message names the fold
            and the model.
        SetupError: If the JVM or the cluster fails while a model runs.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> log = pd.DataFrame({"user": [1, 1, 2, 2], "item": [10, 11, 20, 22], "timestamp": [1, 2, 1, 2]})
        >>> def recommend_successor(train, users, k):
        ...     return train.selectExpr("user", "array(item + 1) as items")
        >>> receval.backtest(recommend_successor, receval.split(log, "last"), ["recall@1"])["recall@1"]
        0.5
    """
    models_by_name = get_models_by_name(models)
    plan, folds = plan_backtest(models_by_name, splits, settings | {"metrics": metrics})
    run_id = start_attempt(get_job_session(plan.settings), plan.settings, plan.settings.output)
    return run_backtest(plan, models_by_name, folds, run_id)


def run_backtest(plan: RankingPlan, models: Mapping[str, Model], splits: Sequence[Split], run_id: str) -> Result:
    """Evaluate `models` and the plan's baselines on `splits`, and publish the result as the run `run_id`."""
    with open_backtest_pipeline(plan, models, splits) as pipeline:
        return Result(run_pipeline(pipeline, plan.settings.output, run_id=run_id))


def plan_backtest(
    models: Mapping[str, Model], splits: object, settings: Mapping[str, Any]
) -> tuple[RankingPlan, list[Split]]:
    """Validate a backtest's arguments without Spark, and return its plan and its folds.

    The list of folds is empty if `splits` is a ground truth.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    if splits is None:
        splits = settings.pop("truth", None)
    folds = _list_folds(splits)
    if problems := [*_find_setting_problems(settings, has_folds=bool(folds)), *find_model_problems(models)]:
        raise ConfigError(*problems)
    if folds:
        settings["events"] = folds[0].log.named_source.source
        settings["split"] = folds[0].rules
    else:
        settings["truth"] = splits
    # The plan needs the models' names before they have made any predictions.
    settings["predictions"] = {str(name): {"table": "?"} for name in models} or None
    plan = make_plan(settings)
    if RATINGS in plan.requirements and any(map(is_als, models.values())):
        raise ConfigError(
            "metrics: a backtest evaluates the top-k lists of ALS. For rating errors, evaluate model.transform(test)."
        )
    if plan.settings.mlflow:
        require_mlflow()
    return plan, folds


def _list_folds(splits: object) -> list[Split]:
    """Return `splits` numbered from 1, or an empty list if it is a ground truth."""
    if isinstance(splits, Split):
        splits = [splits]
    if splits is not None and not isinstance(splits, list | tuple):
        return []
    if not splits or not all(isinstance(split, Split) for split in splits):
        raise ConfigError(
            "splits: give the result of receval.split or receval.folds, or a ground truth with `history`."
        )
    # A copy would lose the cached counts.
    return [split if split.fold == fold else replace(split, fold=fold) for fold, split in enumerate(splits, 1)]


def _find_setting_problems(settings: Mapping[str, Any], has_folds: bool) -> Iterator[str]:
    reserved_keys = ["predictions", "truth", "events", "split"]
    if has_folds:
        reserved_keys.append("history")
    for key in reserved_keys:
        if key in settings:
            yield f"{key}: a backtest takes it from its splits or models."
    if not has_folds and "window" in settings and "history" in settings:
        yield (
            "window: the rows of `history` within it would leak into the models' training data. Give "
            "receval.split(events, at=..., until=...) in place of the ground truth and the history."
        )
