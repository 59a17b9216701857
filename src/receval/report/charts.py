"""Draw the charts of the HTML report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from receval.report.blocks import Chart, RunCharts
from receval.report.breakdowns import build_user_breakdown
from receval.report.formatting import format_confidence_level, format_metric_label, format_segment_label, has_interval
from receval.report.grouping import group_rows
from receval.report.plotting import (
    PALETTE,
    STYLE,
    TICK_STEPS,
    add_legend,
    add_model_legend,
    create_panels,
    get_bar_offset,
    get_model_color,
    to_data_uri,
    truncate_label,
)
from receval.report.tables import FUNNEL_COLUMNS, select_funnel_rows
from receval.report.trend_chart import draw_trend_chart
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.report_data import RankingCurves
from receval.schema.rows import SCORE, FunnelRow, SummaryRow
from receval.schema.run import Run

MAX_OBJECTIVES = 6
MAX_BAR_GROUPS = 40
MAX_HISTOGRAM_COLUMNS = 3
INTERVAL_COLOR = "#111827"
# By the `part` of a funnel row, in stacking order.
FUNNEL_COLORS = {"achieved": PALETTE[0], "ranked_too_low": "#f59e0b", "never_retrieved": "#d5d9e0"}
# The `part` of the funnel rows that hold the ceiling with the first `detail` candidates.
CEILING_CURVE_PART = "first_candidates"


def draw_charts(run: Run, curves: Sequence[RankingCurves], earlier_runs: Sequence[Run]) -> RunCharts:
    """Draw every chart for which there is data."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        return RunCharts(
            summary=_draw_summary_chart(run),
            segments=_draw_segment_chart(run),
            curves=_draw_curve_chart(run, curves),
            distributions=_draw_distribution_chart(run, curves),
            funnel=_draw_funnel_chart(run),
            trend=draw_trend_chart(run, earlier_runs),
        )


def _draw_summary_chart(run: Run) -> Chart | None:
    rows = run.tables.summary
    if score_metric := run.metadata.score_metric:
        title = f"The score, and {score_metric} for each objective"
        bars = [(row.objective or SCORE, row) for row in rows if row.metric in (SCORE, score_metric)]
    elif isinstance(run.metadata, OffPolicyMetadata):
        title = "Reward per request"
        bars = [(format_metric_label(row), row) for row in rows]
    else:
        title = "Metrics from 0 to 1"
        bars = [(format_metric_label(row), row) for row in rows if 0 <= row.value <= 1]
    caption = ""
    if any(has_interval(row) for _, row in bars):
        caption = f"Black lines are {format_confidence_level(run)} confidence intervals."
    return _draw_bar_chart(run, bars, title, caption)


def _draw_segment_chart(run: Run) -> Chart | None:
    bars = [
        (" ".join(filter(None, (format_segment_label(row), row.objective))), row)
        for row in build_user_breakdown(run).visible_rows
        if not row.small
    ]
    return _draw_bar_chart(run, bars)


def _draw_bar_chart(
    run: Run, bars: Sequence[tuple[str, SummaryRow]], title: str = "", caption: str = ""
) -> Chart | None:
    """Draw each of `bars`, which are pairs of (label, row), with its confidence interval. A label groups its models."""
    labels = list(dict.fromkeys(label for label, _ in bars))[:MAX_BAR_GROUPS]
    bars = [(label, row) for label, row in bars if math.isfinite(row.value) and label in labels]
    if not bars:
        return None
    models = [model for model in run.models if any(row.model == model for _, row in bars)]
    panel_height = len(labels) * (0.2 * len(models) + 0.16)
    canvas, (panel,) = create_panels(1, 1, panel_height, left_margin=0.22)
    thickness = 0.78 / len(models)
    for label, row in bars:
        y = labels.index(label) + get_bar_offset(models.index(row.model), len(models), thickness)
        panel.barh(y, row.value, thickness * 0.9, color=get_model_color(run, row.model))
        bar_end = row.value
        if has_interval(row):
            panel.plot([row.low, row.high], [y, y], color=INTERVAL_COLOR, linewidth=1.1)
            bar_end = row.high
        panel.annotate(f"{row.value:.3f}", (bar_end, y), (5, 0), textcoords="offset points", va="center", size=8.5)
    panel.margins(x=0.08)
    panel.set_yticks(range(len(labels)), [truncate_label(label) for label in labels])
    panel.set(ylim=(len(labels) - 0.5, -0.5), title=title)
    panel.grid(axis="x")
    add_model_legend(canvas, run, models)
    return Chart(to_data_uri(canvas), caption)


def _draw_curve_chart(run: Run, curves: Sequence[RankingCurves]) -> Chart | None:
    """Draw a row of panels per objective: precision against recall, and recall and hit rate against k."""
    if not curves or len(curves[0].recall) < 2:
        return None
    objectives = run.metadata.objectives[:MAX_OBJECTIVES]
    views = (("recall", "precision"), ("k", "recall"), ("k", "hit rate"))
    canvas, panels = create_panels(len(objectives), len(views), panel_height=1.45)
    for index, objective in enumerate(objectives):
        row_panels = panels[index * len(views) : (index + 1) * len(views)]
        precision_panel, recall_panel, hit_rate_panel = row_panels
        for curve in curves:
            if curve.objective != objective:
                continue
            cutoffs = range(1, len(curve.recall) + 1)
            color = get_model_color(run, curve.model)
            precision_panel.plot(curve.recall, curve.precision, color=color, linewidth=1.8)
            recall_panel.plot(cutoffs, curve.recall, color=color, linewidth=1.8)
            hit_rate_panel.plot(cutoffs, curve.hit_rate, color=color, linewidth=1.8)
        prefix = f"{truncate_label(objective, max_length=14)}: " if objective else ""
        for panel, (x_label, y_label) in zip(row_panels, views, strict=True):
            panel.set(xlabel=x_label, title=f"{prefix}{y_label} against {x_label}", ylim=(0, None))
            panel.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS, integer=panel is not precision_panel))
            panel.grid(axis="y")
    add_model_legend(canvas, run, run.models)
    return Chart(to_data_uri(canvas), "The metrics for lists of 1 to k items. Recall is macro-averaged over users.")


def _draw_distribution_chart(run: Run, curves: Sequence[RankingCurves]) -> Chart | None:
    """Draw a panel per objective, with each model's histogram."""
    if not any(curve.histogram for curve in curves):
        return None
    objectives = run.metadata.objectives[:MAX_OBJECTIVES]
    column_count = min(len(objectives), MAX_HISTOGRAM_COLUMNS)
    canvas, panels = create_panels(math.ceil(len(objectives) / column_count), column_count, panel_height=1.5)
    bar_width = 0.84 / len(run.models)
    for panel, objective in zip(panels, objectives, strict=False):
        for curve in curves:
            if curve.objective != objective or curve.histogram is None:
                continue
            fractions = curve.histogram.fractions
            offset = get_bar_offset(run.models.index(curve.model), len(run.models), bar_width)
            panel.bar(np.arange(len(fractions)) + offset, fractions, bar_width, color=get_model_color(run, curve.model))
            panel.set(title=truncate_label(objective), xlabel=curve.histogram.metric)
        panel.set_xticks([0, 2, 4, 6, 8, 10], ["0", "≤.2", "≤.4", "≤.6", "≤.8", "≤1"])
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.grid(axis="y")
    for unused_panel in panels[len(objectives) :]:
        unused_panel.set_visible(False)
    add_model_legend(canvas, run, run.models)
    return Chart(to_data_uri(canvas), "The fraction of users at each value. The first bar is users at exactly 0.")


def _draw_funnel_chart(run: Run) -> Chart | None:
    """Draw the first model's funnel, and its ceiling by number of candidates if the candidates are ordered."""
    rows = [row for row in select_funnel_rows(run) if math.isfinite(row.value)]
    if not rows:
        return None
    model = rows[0].model
    rows = [row for row in rows if row.model == model]
    groups = list(group_rows(rows, lambda row: row.objective or row.metric).items())[:MAX_OBJECTIVES]
    has_ceiling_curve = any(row.part == CEILING_CURVE_PART for row in rows)
    column_count = 2 if has_ceiling_curve else 1
    canvas, panels = create_panels(1, column_count, max(1.5, 0.42 * len(groups)), left_margin=0.12)
    _plot_funnel_bars(panels[0], groups)
    panels[0].set(title=truncate_label(model))
    if has_ceiling_curve:
        _plot_ceiling_curves(panels[1], groups)
    add_legend(canvas, {FUNNEL_COLUMNS[part]: color for part, color in FUNNEL_COLORS.items()})
    return Chart(to_data_uri(canvas))


def _plot_funnel_bars(panel: Axes, groups: Sequence[tuple[str, list[FunnelRow]]]) -> None:
    for y, (_, rows) in enumerate(groups):
        values = [row.value for part in FUNNEL_COLORS for row in rows if row.part == part]
        panel.barh(y, values, 0.66, left=np.cumsum(values) - values, color=list(FUNNEL_COLORS.values()))
    panel.set_yticks(range(len(groups)), [truncate_label(label, max_length=16) for label, _ in groups])
    panel.set(ylim=(len(groups) - 0.5, -0.5))


def _plot_ceiling_curves(panel: Axes, groups: Sequence[tuple[str, list[FunnelRow]]]) -> None:
    for index, (label, rows) in enumerate(groups):
        ceilings = {int(row.detail): row.value for row in rows if row.part == CEILING_CURVE_PART and row.detail}
        # The first two colors resemble those of the bars.
        color = PALETTE[(index + 2) % len(PALETTE)]
        panel.plot(list(ceilings), list(ceilings.values()), color=color, label=truncate_label(label))
    panel.set(title="Ceiling with each user's first n candidates", xlabel="n", ylim=(0, None))
    panel.legend(loc="lower right", ncols=2)
    panel.grid(axis="y")
