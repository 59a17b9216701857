"""Build the report's tables of overall results. Those by segment are in `breakdowns`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from receval.report.blocks import Cell, PivotEntry, Table, Tone
from receval.report.findings import classify_comparison, select_primary_rows
from receval.report.formatting import (
    MISSING_VALUE,
    format_confidence_level,
    format_count,
    format_estimate,
    format_metric_label,
    format_number,
    has_interval,
)
from receval.schema.metadata import GateStatus, OffPolicyMetadata
from receval.schema.rows import SCORE, ComparisonRow, FunnelRow, MetricRow
from receval.schema.run import Run

SUMMARY_KEY = "summary"
VISIBLE_POSITION_COUNT = 10
MAX_POSITION_COUNT = 100
MIN_PRINTED_P_VALUE = 0.001
# The column names, by the `part` of a funnel row.
FUNNEL_COLUMNS = {
    "achieved": "achieved",
    "ranked_too_low": "ranked too low",
    "never_retrieved": "never retrieved",
    "ceiling": "ceiling",
}
SOURCE_COLUMNS = {"source_alone": "ceiling with it alone", "only_from_source": "lost without it"}
GATE_TONES: dict[GateStatus, Tone] = {
    "passed": Tone.SUCCESS,
    "failed": Tone.FAILURE,
    "skipped": Tone.WARNING,
    "inconclusive": Tone.WARNING,
}


@dataclass(frozen=True)
class _MetricCell:
    """A cell of a table with a row per metric. The user count is such a row too."""

    model: str | None
    objective: str | None
    metric: str
    text: str

    @classmethod
    def from_row(cls, row: MetricRow, text: str) -> _MetricCell:
        return cls(row.model, row.objective, row.metric, text)


def build_summary_table(run: Run) -> Table:
    """Return every metric's estimate, and the user counts."""
    rows = run.tables.summary
    cells = [_MetricCell.from_row(row, format_estimate(row)) for row in rows]
    # Metrics can skip different users. The first metric's count is shown.
    user_counts: dict[tuple[str | None, str | None], int | None] = {}
    for row in rows:
        if row.metric != SCORE:
            user_counts.setdefault((row.model, row.objective), row.users)
    cells += _build_user_count_cells(user_counts)
    note = ""
    if any(has_interval(row) for row in rows):
        note = f"± is half the width of the {format_confidence_level(run)} confidence interval."
    return _pivot_metrics(run, SUMMARY_KEY, "Metrics", cells, note)


def build_served_table(run: Run) -> Table:
    """Return the metrics without the users who got no list. Several models are shown on the same users."""
    if len(run.models) == 1:
        cells = [
            _MetricCell.from_row(row, format_number(row.value_among_served))
            for row in run.tables.summary
            if math.isfinite(row.value_among_served)
        ]
        return _pivot_metrics(run, "served", "Among users who got a list", cells)
    rows = [row for row in run.tables.among_served if math.isfinite(row.value)]
    cells = [_MetricCell.from_row(row, format_number(row.value)) for row in rows]
    cells += _build_user_count_cells({(row.model, row.objective): row.users for row in rows if row.users is not None})
    return _pivot_metrics(run, "served", "Among users who got a list from every model", cells)


def _build_user_count_cells(user_counts: dict[tuple[str | None, str | None], int | None]) -> list[_MetricCell]:
    return [
        _MetricCell(model, objective, "users", format_count(user_count))
        for (model, objective), user_count in user_counts.items()
    ]


def _pivot_metrics(run: Run, key: str, title: str, cells: Iterable[_MetricCell], note: str = "") -> Table:
    """Return a column per model, or for a single model a column per objective."""
    if len(run.models) > 1:
        entries = [PivotEntry((cell.objective, cell.metric), cell.model, cell.text) for cell in cells]
        return Table.from_entries(key, title, ["objective", "metric"], entries, note)
    entries = [PivotEntry((cell.metric,), cell.objective, cell.text) for cell in cells if cell.metric != SCORE]
    return Table.from_entries(key, title, ["metric"], entries, note)


def build_comparison_table(run: Run) -> Table:
    """Return each model's differences from its baselines, with their hypothesis tests."""
    metadata = run.metadata
    rows = run.tables.comparisons
    has_several_candidates = len(metadata.arms or run.models) > 2
    has_several_baselines = len({row.baseline for row in rows}) > 1
    is_paired = not isinstance(metadata, OffPolicyMetadata) and any(row.model not in metadata.arms for row in rows)

    label_columns: dict[str, list[str | Cell]] = {}
    if has_several_candidates:
        label_columns["model"] = [str(row.model) for row in rows]
    if has_several_baselines:
        label_columns["against"] = [str(row.baseline) for row in rows]
    label_columns["metric"] = [format_metric_label(row) for row in rows]
    label_columns["result"] = [_build_finding_cell(run, row) for row in rows]
    number_columns: dict[str, list[str | Cell]] = {
        "difference": [format_number(row.difference, "+.4f") for row in rows],
        "lift": [format_number(row.lift, "+.1%") for row in rows],
        f"{format_confidence_level(run)} confidence interval": [_format_interval(row) for row in rows],
        "adjusted p-value": [_format_p_value(row.p_adjusted) for row in rows],
    }
    if is_paired:
        number_columns["won / tied / lost"] = [_format_outcomes(row) for row in rows]
    columns = label_columns | number_columns

    candidate_name = rows[0].model if rows and not has_several_candidates else "Models"
    baseline_name = rows[0].baseline if rows and not has_several_baselines else "each baseline"
    return Table(
        key="comparisons",
        title=f"{candidate_name} against {baseline_name}",
        header=list(columns),
        rows=list(zip(*columns.values(), strict=True)),
        label_column_count=len(label_columns),
        note=_explain_comparisons(run, is_paired),
    )


def _explain_comparisons(run: Run, is_paired: bool) -> str:
    drops_unserved_users = run.metadata.settings["convention"]["no_predictions"] == "drop"
    if run.metadata.definition["users"] == "predicted" or run.metadata.arms or drops_unserved_users:
        population = "Each model is evaluated on the users that it served."
    else:
        population = "Each model is evaluated on the same users."
    sentences = [
        population,
        "Lift is the difference as a fraction of the baseline's value.",
        "The p-value is the probability of so large a difference between equally good models, Holm-adjusted for the "
        "number of rows. It decides whether a difference is statistically significant.",
    ]
    if is_paired:
        sentences.append("Won, tied and lost count users.")
    return " ".join(sentences)


def _build_finding_cell(run: Run, row: ComparisonRow) -> Cell:
    if row.model in run.metadata.withheld:
        return Cell("no verdict")
    finding = classify_comparison(run, row)
    return Cell(finding.value, finding.tone)


def _format_interval(row: ComparisonRow) -> str:
    return f"{row.low:+.4f} to {row.high:+.4f}" if has_interval(row) else MISSING_VALUE


def _format_p_value(p_value: float) -> str:
    return f"<{MIN_PRINTED_P_VALUE}" if p_value < MIN_PRINTED_P_VALUE else format_number(p_value, ".3f")


def _format_outcomes(row: ComparisonRow) -> str:
    if row.won is None:
        return MISSING_VALUE
    return " / ".join(map(format_count, (row.won, row.tied, row.lost)))


def build_diagnostics_table(run: Run) -> Table:
    """Return how well an impression log supports each policy."""
    header = ["policy", "effective sample size", "support", "mean weight", "max weight"]
    rows = [
        [
            str(row.model),
            format_count(row.effective_sample_size),
            format_number(row.support, ".0%"),
            format_number(row.mean_weight, ".2f"),
            format_number(row.max_weight, ".1f"),
        ]
        for row in run.tables.diagnostics
    ]
    note = (
        "An importance weight is how much more exposure the policy would have given a logged item. The effective "
        "sample size is the number of the policy's own impressions that would be as informative. Support is the "
        "fraction of its recommendations that the log has data on."
    )
    return Table("diagnostics", "Off-policy diagnostics", header, rows, note=note)


def build_sensitivity_table(run: Run) -> Table:
    """Return each policy's lift under each assumed position bias."""
    entries = [
        PivotEntry((row.model, format_metric_label(row)), row.position_bias, format_number(row.lift, "+.1%"))
        for row in select_primary_rows(run, run.tables.sensitivity)
    ]
    note = (
        "Position bias is the probability that a position is examined. It was not given, so these estimates assume "
        "three curves, and none is a hypothesis test."
    )
    return Table.from_entries("sensitivity", "Sensitivity to position bias", ["model", "metric"], entries, note)


def build_position_table(run: Run) -> Table:
    """Return the impressions and the mean reward at each position of an impression log."""
    entries = []
    for row in run.tables.positions:
        labels = (str(row.position),)
        entries.append(PivotEntry(labels, "impressions", format_count(row.impressions)))
        entries.append(PivotEntry(labels, f"{row.objective} per impression", format_number(row.reward)))
        if math.isfinite(row.position_bias):
            entries.append(PivotEntry(labels, "position bias", format_number(row.position_bias, ".3f")))
    table = Table.from_entries("positions", "Logged reward by position", ["position"], entries)
    return table.with_collapsed_rows(VISIBLE_POSITION_COUNT, MAX_POSITION_COUNT)


def select_funnel_rows(run: Run) -> list[FunnelRow]:
    """Return the funnel without the baseline's rows, since the candidates are usually those of the new model."""
    models = _list_funnel_models(run)
    return [row for row in run.tables.funnel if row.model in models]


def _list_funnel_models(run: Run) -> list[str | None]:
    return [model for model in run.user_models if model != run.metadata.baseline] or run.models


def build_funnel_table(run: Run) -> Table:
    """Return each metric's decomposition into retrieval and ranking."""
    entries = [
        PivotEntry((row.model, format_metric_label(row)), FUNNEL_COLUMNS[row.part], format_number(row.value))
        for row in select_funnel_rows(run)
        if row.part in FUNNEL_COLUMNS
    ]
    note = (
        "The ceiling is what a perfect ranker would reach with these candidates. Items never retrieved call for better "
        "candidates, and items ranked too low for a better ranker."
    )
    return Table.from_entries("funnel", "Retrieval and ranking", ["model", "metric"], entries, note)


def build_source_table(run: Run) -> Table:
    """Return what each source of candidates contributes. All models share the sources, so one model is enough."""
    model = _list_funnel_models(run)[-1]
    entries = [
        PivotEntry((format_metric_label(row), row.detail), SOURCE_COLUMNS[row.part], format_number(row.value))
        for row in run.tables.funnel
        if row.part in SOURCE_COLUMNS and row.model == model
    ]
    return Table.from_entries("sources", "Candidate sources", ["metric", "source"], entries)


def build_gate_table(run: Run) -> Table:
    """Return the result of each gate check."""
    rows: list[list[str | Cell]] = [
        [gate_result.gate, Cell(gate_result.status, GATE_TONES[gate_result.status]), gate_result.message]
        for gate_result in run.metadata.gates
    ]
    return Table("gates", "Gates", ["gate", "status", "message"], rows, label_column_count=3)
