"""Build runs from per-user values, with the real estimators and gates and without Spark."""

import datetime as dt
import json
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from receval.config.gates import parse_gate
from receval.gates.evaluation import check_gates
from receval.gates.history import find_unresolved_gates, select_history
from receval.ranking.coverage import measure_coverage
from receval.ranking.validation import make_plan
from receval.schema.columns import get_segment_column
from receval.schema.metadata import RankingMetadata
from receval.schema.rows import ServedComparisonRow
from receval.schema.run import Run
from receval.stats.keys import CounterSum, NamedSum
from receval.stats.spec import AggregationSpec
from receval.stats.tables import build_tables, describe_contents
from tests.support.numpy_sums import aggregate_frames, summarize_frames, to_columns

FIRST_DATE = dt.date(2026, 1, 5)
# The settings that a run's definition copies.
DEFINING_SETTINGS = ("min_relevance", "objectives", "exclude_seen", "metric_options", "convention", "users", "window")


def simulate_recall(random, user_count, hit_probability, missing_fraction=0.0):
    """Return per-user rows of recall@20, for users with one to three relevant items. One without a list scores 0."""
    truth_sizes = random.integers(1, 4, user_count)
    has_list = random.random(user_count) >= missing_fraction
    recall = random.binomial(truth_sizes, hit_probability) / truth_sizes
    return pd.DataFrame({"recall_at_20": recall * has_list, "list_length": 20 * has_list})


def simulate_auc(random, user_count, mean, missing_fraction=0.0):
    """Return per-user rows of auc. The users who keep their list are the easy ones."""
    auc = np.sort(random.beta(8 * mean, 8 * (1 - mean), user_count))
    has_list = np.arange(user_count) >= missing_fraction * user_count
    return pd.DataFrame({"auc": np.where(has_list, auc, np.nan), "list_length": 20 * has_list})


def simulate_rmse(random, user_count, error_size, missing_fraction=0.0):
    """Return per-user rows of rmse, with one rating each. The ratings that keep their prediction are the easy ones."""
    squared_errors = np.sort(random.normal(0, error_size, user_count) ** 2)[::-1]
    is_predicted = np.arange(user_count) >= missing_fraction * user_count
    squared_errors = np.where(is_predicted, squared_errors, np.nan)
    return pd.DataFrame(
        {
            "rmse": squared_errors**0.5,
            "rmse_numerator": squared_errors,
            "rmse_denominator": np.where(is_predicted, 1, np.nan),
            "pairs_without_prediction": 1 - is_predicted,
        }
    )


def make_run(models, metrics="recall@20", baseline=None, baselines=(), weights=None, segments=(), **metadata):
    """Return a run of per-user rows.

    Args:
        models: The rows of each model by name, or those of one unnamed model, as `numpy_sums` describes them.
        metrics: The name of a metric, or a list of names. With `weights`, the first is the score metric.
        baseline: The setting `baseline`.
        baselines: Those of `models` that count as built-in baselines.
        weights: The weight of each value of the column `objective` in the score.
        segments: The names of the columns to segment by.
        **metadata: Fields of the run's metadata, such as `date`, `name` or `candidate_count`.
    """
    if not isinstance(models, dict):
        models = {None: models}
    metric_names = [metrics] if isinstance(metrics, str) else list(metrics)
    settings = {
        "predictions": {model or "": "unused" for model in models if model not in baselines},
        "truth": "unused",
        "history": "unused",
        "metrics": metric_names,
        "baseline": baseline,
        "baselines": baselines,
    }
    if weights:
        settings |= {"weights": weights, "score_metric": metric_names[0]}
    if segments:
        settings["segments"] = segments
    plan, settings_json = _make_plan(json.dumps(settings))
    spec = AggregationSpec(
        metrics=list(plan.requested_metrics),
        models=list(models),
        baseline=baseline or next(iter(baselines or models)),
        baselines=list(baselines),
        score_metric=plan.requested_metrics[0] if weights else None,
        weights=dict(weights or {}),
        segments=list(segments),
    )
    frames = {model: _rename_segments(to_columns(rows), segments) for model, rows in models.items()}
    statistics = aggregate_frames(spec, frames, _list_coverage_summands(spec))
    tables = build_tables(spec, statistics, min_segment_size=plan.settings.small_segment_size if segments else 0)
    tables.served_comparisons = _compare_on_served_users(spec, frames)

    contents = describe_contents(spec, statistics, tables)
    stored_settings = json.loads(settings_json)
    definition = {key: stored_settings[key] for key in DEFINING_SETTINGS}
    definition |= {"weights": contents.weights, "score_metric": contents.score_metric}
    definition |= {"among_candidates": False, "user weights": False}
    fields = {
        "product_version": "",
        "spark_version": "",
        "run_id": "",
        "name": "default",
        "date": None,
        "written_at": "",
        "settings": stored_settings,
        "convention": "",
        "definition": definition,
        "inputs": {},
        "window": None,
        "among_candidates": False,
        "depth": None,
        "user_columns": ["user"],
        "user_types": ["bigint"],
        "unit": ["user"],
        "segments": list(segments),
        "empty_objectives": [],
        "complete": True,
        "grades": None,
        "counts": [_count_users(columns) for columns in frames.values()],
        "coverage": measure_coverage(plan, spec, statistics),
    }
    return Run(RankingMetadata.model_validate(dict(contents) | fields | metadata), tables)


@cache
def _make_plan(settings_json):
    """Return the plan, and its settings as a run stores them. Validation would dominate the cost of a simulated run."""
    plan = make_plan(json.loads(settings_json))
    return plan, json.dumps(plan.settings.to_record())


def _rename_segments(columns, segments):
    return columns | {get_segment_column(index): columns[name] for index, name in enumerate(segments)}


def _count_users(columns):
    has_list = columns["list_length"][columns["evaluated"]] > 0
    return {"users": len(has_list), "share_without_predictions": float(np.mean(~has_list))}


def _list_coverage_summands(spec):
    """Return the summands that `measure_coverage` reads. Each user has one rating."""
    summands = {
        NamedSum("ranked_users"): lambda columns: columns["evaluated"],
        CounterSum("users_without_predictions"): _has_no_list,
    }
    for metric in spec.per_user_metrics:
        if not metric.metric.family.is_always_defined:
            summands |= {
                CounterSum("rated_pairs"): lambda columns: columns["evaluated"],
                CounterSum("pairs_without_prediction"): _count_unpredicted_pairs,
                NamedSum("skipped_users", metric.name): partial(_is_skipped, metric),
                NamedSum("skipped_users_without_list", metric.name): partial(_is_skipped_without_list, metric),
            }
    return summands


def _has_no_list(columns):
    return columns["evaluated"] & (columns["list_length"] == 0)


def _count_unpredicted_pairs(columns):
    return columns["evaluated"] * columns.get("pairs_without_prediction", 0)


def _is_skipped(metric, columns):
    return columns["evaluated"] & np.isnan(columns[metric.presence_column])


def _is_skipped_without_list(metric, columns):
    return _is_skipped(metric, columns) & _has_no_list(columns)


def _compare_on_served_users(spec, frames):
    """Return the comparisons on the users whom the baseline gave a list, unless those are all users."""
    has_baseline_list = frames[spec.baseline]["list_length"] > 0
    if not spec.has_comparisons or spec.baselines or has_baseline_list.all():
        return []
    served_frames = {
        model: {name: values[has_baseline_list] for name, values in columns.items()}
        for model, columns in frames.items()
    }
    comparisons = summarize_frames(replace(spec, segments=[]), served_frames).comparisons
    return [ServedComparisonRow(**row.to_dict(), segment=None, segment_value=None) for row in comparisons]


class Job:
    """The stored runs of a daily job, gated as the runner gates them."""

    def __init__(self, *gates):
        self.gates = gates
        self.runs = []

    def store_run(self, run, day, gates=None):
        """Evaluate the gates on a copy of `run` dated `day` days after FIRST_DATE, store it, and return it."""
        run_date = str(FIRST_DATE + dt.timedelta(day))
        sequence_number = f"{len(self.runs):06}"
        identity = {"date": run_date, "run_id": sequence_number, "written_at": sequence_number}
        run = replace(run, metadata=run.metadata.model_copy(update=identity))
        stored_runs = sorted(self.runs, key=lambda stored_run: stored_run.sort_key)
        evaluation = check_gates(
            [parse_gate(text) for text in (self.gates if gates is None else gates)],
            run,
            select_history(stored_runs, run.metadata.name, run_date, run_date),
            find_unresolved_gates(stored_runs, run.metadata.name, run_date),
        )
        run.metadata.gates = evaluation.results
        self.runs.append(run)
        return run

    def get_status(self, run, day, gates=None):
        """Store `run`, and return "failed" or else the status of its first gate."""
        stored_run = self.store_run(run, day, gates)
        return stored_run.metadata.gates[0].status if stored_run.passed else "failed"
