"""Log a run to MLflow."""

from __future__ import annotations

import json
import math
import re
from contextlib import nullcontext
from typing import Any

from receval.errors import SetupError
from receval.schema.quality_counters import sum_over_models
from receval.schema.run import Run

# MLflow's own limit.
MAX_PARAMETER_LENGTH = 6000
RUN_ID_TAG = "receval.run_id"
RUN_ARTIFACT = "receval/run.json"


def require_mlflow() -> Any:
    """Return the mlflow module, or raise SetupError if it is not installed."""
    try:
        import mlflow
    except ImportError:
        raise SetupError("MLflow is not installed. Install the extra: pip install '.[mlflow]'.") from None
    return mlflow


def log_to_mlflow(run: Run, html: str, markdown: str, result_dict: dict[str, Any], experiment: str | None) -> str:
    """Log the metrics, settings and reports of `run`, and return the MLflow run's id."""
    mlflow = require_mlflow()
    parameters = {
        f"receval.{name}": _format_parameter(value)
        for name, value in run.metadata.settings.items()
        if value not in (None, [], {})
    }
    with _open_run(mlflow, run, experiment) as mlflow_run:
        mlflow.set_tags({RUN_ID_TAG: run.id, "receval.passed": run.passed})
        mlflow.log_metrics(_collect_metrics(run))
        mlflow.log_params(parameters)
        mlflow.log_text(html, "receval/report.html")
        mlflow.log_text(markdown, "receval/summary.md")
        mlflow.log_dict(result_dict | {"record": run.metadata.model_dump(mode="json")}, RUN_ARTIFACT)
        return str(mlflow_run.info.run_id)


def _collect_metrics(run: Run) -> dict[str, float]:
    """Return each defined value and interval bound of the summary, and the data quality counters."""
    metrics: dict[str, float] = {}
    for row in run.tables.summary:
        key = _format_metric_key(row.model, row.objective, row.metric)
        values = {key: row.value, f"{key}.low": row.low, f"{key}.high": row.high}
        metrics |= {name: value for name, value in values.items() if math.isfinite(value)}
    for counter, count in sum_over_models(run.metadata.counts).items():
        metrics[_format_metric_key("quality", counter)] = count
    return metrics


def _format_metric_key(*parts: str | None) -> str:
    """Join `parts` with dots, replacing the characters that MLflow rejects in a metric's name."""
    return ".".join(re.sub(r"[^\w\- ]", "_", part.replace("@", "_at_")) for part in parts if part)


def _format_parameter(value: Any) -> str:
    """Return `value` as JSON, or where to find it if MLflow would truncate it."""
    text = json.dumps(value)
    if len(text) > MAX_PARAMETER_LENGTH:
        return f"{len(text):,} characters: see record.settings in the artifact {RUN_ARTIFACT}"
    return text


def _open_run(mlflow: Any, run: Run, experiment: str | None) -> Any:
    """Return a context manager for the MLflow run to log to: the active one, or else a new one.

    An MLflow run holds one evaluation, since its parameters cannot change. Each further one gets a nested run.
    """
    active_run = mlflow.active_run()
    experiment_id = _get_or_create_experiment(mlflow, experiment) if experiment else None
    if active_run and experiment_id in (None, active_run.info.experiment_id):
        # `active_run` has only the tags that it started with.
        tags = mlflow.get_run(active_run.info.run_id).data.tags
        if tags.get(RUN_ID_TAG, run.id) == run.id:
            return nullcontext(active_run)
        experiment_id = active_run.info.experiment_id
    run_name = f"{run.metadata.name} {run.label}"
    return mlflow.start_run(experiment_id=experiment_id, run_name=run_name, nested=bool(active_run))


def _get_or_create_experiment(mlflow: Any, name: str) -> str:
    """Return the experiment's id. `set_experiment` would also redirect whatever the program logs next."""
    experiment = mlflow.get_experiment_by_name(name)
    return str(experiment.experiment_id if experiment else mlflow.create_experiment(name))
