"""Draw the chart of a job's metrics over its runs."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from receval.config.gates import parse_gate
from receval.gates.comparability import find_changed_settings
from receval.report.blocks import Chart
from receval.report.formatting import format_metric_label
from receval.report.plotting import add_model_legend, create_panels, get_model_color, to_data_uri, truncate_label
from receval.schema.metadata import GateResult
from receval.schema.rows import SCORE
from receval.schema.run import Run

MAX_RUNS = 60
MAX_PANELS = 4
FAILED_RUN_COLOR = "#dc2626"


def draw_trend_chart(run: Run, earlier_runs: Sequence[Run]) -> Chart | None:
    """Draw the gated and primary metrics of `run` and of the comparable `earlier_runs`, if there are any."""
    comparable_runs = [other for other in earlier_runs if not find_changed_settings(run, other)]
    if not comparable_runs:
        return None
    runs = [*comparable_runs, run][-MAX_RUNS:]
    labels = _select_metric_labels(run)
    tick_indices = sorted({0, len(runs) // 2, len(runs) - 1})
    tick_labels = [f"{dt.date.fromisoformat(runs[index].effective_date):%m-%d}" for index in tick_indices]

    canvas, panels = create_panels(1, len(labels), panel_height=1.6)
    for panel, label in zip(panels, labels, strict=True):
        for model in run.models:
            _plot_values(panel, runs, model, label)
            _plot_margin_band(panel, runs, model, label)
        panel.set_xticks(tick_indices, tick_labels)
        panel.set(title=truncate_label(label, max_length=26))
        panel.grid(axis="y")
    add_model_legend(canvas, run, run.models)
    return Chart(to_data_uri(canvas), _build_caption(run, len(earlier_runs) - len(comparable_runs)))


def _build_caption(run: Run, incomparable_count: int) -> str:
    sentences = ["A red cross is a run that failed a gate."]
    if any(gate_result.noise for gate_result in run.metadata.gates):
        sentences.append(
            "The band is the margin of error around each run's reference: a single run inside it is not significantly "
            "different."
        )
    if incomparable_count:
        sentences.append(f"{incomparable_count} runs with other metric definitions are not shown.")
    return " ".join(sentences)


def _select_metric_labels(run: Run) -> list[str]:
    primary_metrics = (SCORE, run.metadata.score_metric or run.primary_metric)
    labels = [format_metric_label(gate_result) for gate_result in _select_results_with_margin(run)]
    labels += [format_metric_label(row) for row in run.tables.summary if row.metric in primary_metrics]
    return list(dict.fromkeys(labels))[:MAX_PANELS]


def _select_results_with_margin(run: Run) -> list[GateResult]:
    """Return the results of the `significant_drop` gates on a row of the summary."""
    gate_results = []
    for gate_result in run.metadata.gates:
        if gate_result.noise is None:
            continue
        gate = parse_gate(gate_result.gate)
        if not gate.segment and not gate.is_on_quality:
            gate_results.append(gate_result)
    return gate_results


def _plot_values(panel: Axes, runs: Sequence[Run], model: str | None, label: str) -> None:
    """Plot the metric `label` of `model`, which is named as in the last of `runs`."""
    latest_run = runs[-1]
    values = {}
    for index, run in enumerate(runs):
        matching_model = latest_run.find_matching_model(model, run)
        for row in run.tables.summary:
            if row.model == matching_model and format_metric_label(row) == label and math.isfinite(row.value):
                values[index] = row.value
    panel.plot(list(values), list(values.values()), color=get_model_color(latest_run, model), marker=".")
    failed_indices = [index for index in values if not runs[index].passed]
    failed_values = [values[index] for index in failed_indices]
    panel.scatter(failed_indices, failed_values, color=FAILED_RUN_COLOR, marker="x", zorder=3)


def _plot_margin_band(panel: Axes, runs: Sequence[Run], model: str | None, label: str) -> None:
    """Shade the margin of error around the reference of each of `runs`."""
    latest_run = runs[-1]
    references = np.full(len(runs), np.nan)
    margins = np.full(len(runs), np.nan)
    for index, run in enumerate(runs):
        matching_model = latest_run.find_matching_model(model, run)
        for gate_result in _select_results_with_margin(run):
            if gate_result.model == matching_model and format_metric_label(gate_result) == label:
                references[index] = gate_result.reference
                margins[index] = gate_result.noise
    color = get_model_color(latest_run, model)
    panel.fill_between(
        range(len(runs)), references - margins, references + margins, color=color, alpha=0.14, linewidth=0
    )
