"""Build the tables of `receval history` and `receval metrics`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from receval.errors import ConfigError
from receval.metrics.definitions import Metric
from receval.metrics.registry import get_builtin_metrics
from receval.report.blocks import PivotEntry, Table
from receval.report.formatting import format_count, format_number
from receval.report.grouping import group_rows
from receval.schema.quality_counters import QualityCounter

# In a history, the data quality counters are the metrics of this objective.
QUALITY_OBJECTIVE = "quality"
# The random suffix of a run id is enough to distinguish the runs of one date.
RUN_ID_SUFFIX_LENGTH = 6
CUTOFF_SUFFIXES = {"required": "@k", "optional": "[@k]", "none": ""}


def filter_history(history: pd.DataFrame, metric_names: str) -> pd.DataFrame:
    """Return the rows of `history` whose metric is among the comma-separated `metric_names`."""
    requested_metrics = metric_names.lower().replace(" ", "").split(",")
    stored_metrics = list(history["metric"].unique())
    for metric in requested_metrics:
        if metric not in stored_metrics:
            raise ConfigError(f'--metrics: no run has "{metric}". The runs have {", ".join(stored_metrics)}.')
    return history[history["metric"].isin(requested_metrics)]


def build_history_tables(history: pd.DataFrame) -> list[Table]:
    """Return a table per job, model, objective and segment column, with a row per run."""
    shows_definition = history["definition"].nunique() > 1
    history = _move_model_to_title(_fill_missing_labels(history))
    tables = []
    for title_parts, group in history.groupby(["name", "title_model", "objective", "segment"], sort=False):
        # A counter that is 0 in every run gets no column.
        is_ever_nonzero = group["value"].ne(0).groupby(group["metric"]).transform("any")
        shown_rows = group[is_ever_nonzero | (group["objective"] != QUALITY_OBJECTIVE)]
        entries = [_build_history_entry(row, shows_definition) for row in shown_rows.itertuples()]
        title = " · ".join(filter(None, title_parts))
        tables.append(
            Table.from_entries("history", title, ["date", "run", "model", "segment_value", "status"], entries)
        )
    return tables


def _fill_missing_labels(history: pd.DataFrame) -> pd.DataFrame:
    """Replace null labels with empty strings, and add the segment columns if `history` lacks them."""
    label_columns = ["model", "objective", "segment", "segment_value"]
    history = history.reindex(columns=list(dict.fromkeys([*history.columns, *label_columns])))
    return history.astype(dict.fromkeys(label_columns, object)).fillna(dict.fromkeys(label_columns, ""))


def _move_model_to_title(history: pd.DataFrame) -> pd.DataFrame:
    """Move `model` to `title_model`. A job whose only model is renamed keeps one table, with a model column."""
    models_per_run = history.groupby("run_id")["model"].transform("nunique")
    has_one_model_per_run = models_per_run.groupby(history["name"]).transform("max") == 1
    has_several_names = history.groupby("name")["model"].transform("nunique") > 1
    is_renamed = has_one_model_per_run & has_several_names
    return history.assign(
        title_model=history["model"].mask(is_renamed, ""), model=history["model"].where(is_renamed, "")
    )


def _build_history_entry(row: Any, shows_definition: bool) -> PivotEntry:
    statuses = []
    if not row.passed:
        statuses.append("failed")
    if not row.complete:
        statuses.append("incomplete")
    if row.accepted:
        statuses.append("accepted")
    if row.withheld:
        statuses.append("no verdict")
    if shows_definition:
        statuses.append(f"definition {row.definition}")
    date = str(row.date or "")
    labels = (date, row.run_id[-RUN_ID_SUFFIX_LENGTH:], row.model, row.segment_value, ", ".join(statuses))
    is_count = row.objective == QUALITY_OBJECTIVE and row.metric != QualityCounter.SHARE_WITHOUT_PREDICTIONS
    return PivotEntry(labels, row.metric, format_count(row.value) if is_count else format_number(row.value))


def build_metric_tables() -> list[Table]:
    """Return a table of definitions per family of built-in metrics."""
    tables = []
    for family, metrics in group_rows(get_builtin_metrics().values(), lambda metric: metric.family.name).items():
        rows = [[metric.name + CUTOFF_SUFFIXES[metric.cutoff], _describe_metric(metric)] for metric in metrics]
        tables.append(Table("metrics", family.capitalize(), ["metric", "definition"], rows, label_column_count=2))
    return tables


def _describe_metric(metric: Metric) -> str:
    bounds = " to ".join(f"{bound:g}".replace("inf", "∞") for bound in metric.value_range)
    direction = "neither direction" if metric.better == "neither" else metric.better
    sentences = [" ".join(metric.doc.split()), f"From {bounds}; {direction} is better."]
    sentences += [f"Needs {required_input}." for required_input in metric.required_inputs]
    return " ".join(sentences)
