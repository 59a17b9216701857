"""Assemble reports from blocks. This is the only module that states their order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from receval.report import breakdowns, changes, tables
from receval.report.blocks import (
    Block,
    ChartPanel,
    ExampleList,
    Glossary,
    Headline,
    Methodology,
    NoteList,
    RunCharts,
    Table,
    to_cell,
)
from receval.report.glossary import build_glossary
from receval.report.headline import build_headline
from receval.report.notes import build_data_quality_notes, build_methodology
from receval.schema.metadata import MetricChange
from receval.schema.report_data import ReportData
from receval.schema.run import Run


def build_page(run: Run, report_data: ReportData | None = None, charts: RunCharts | None = None) -> list[Block]:
    """Return the report of `run` as an ordered list of blocks, none of which is empty."""
    report_data = report_data or ReportData()
    charts = charts or RunCharts()
    change = run.metadata.change
    trend = ChartPanel("trend", "Trend", charts.trend)
    # The trend is the first thing to check when a gate did not pass.
    leads_with_trend = any(gate_result.status in ("failed", "inconclusive") for gate_result in run.metadata.gates)
    blocks: list[Block | None] = [
        build_headline(run),
        changes.build_cause_table(change) if change else None,
        trend if leads_with_trend else None,
        tables.build_summary_table(run).with_chart(charts.summary),
        tables.build_comparison_table(run),
        build_glossary(run),
        tables.build_diagnostics_table(run),
        tables.build_sensitivity_table(run),
        tables.build_position_table(run),
        breakdowns.build_segment_table(run).with_chart(charts.segments),
        breakdowns.build_item_segment_table(run),
        changes.build_item_hits_table(run, report_data.item_changes),
        ExampleList(report_data.examples, report_data.shows_user_ids),
        ChartPanel("curves", "Metrics by cutoff", charts.curves),
        ChartPanel("distributions", "Distribution over users", charts.distributions),
        tables.build_funnel_table(run).with_chart(charts.funnel),
        tables.build_source_table(run),
        None if leads_with_trend else trend,
        tables.build_gate_table(run),
        tables.build_served_table(run),
        build_data_quality_notes(run),
        changes.build_change_notes(change) if change else None,
        build_methodology(run),
    ]
    return prune_blocks([block for block in blocks if block is not None])


def build_change_page(run: Run, change: MetricChange, changed_items: pd.DataFrame) -> list[Block]:
    """Return the explanation of `change`, whose later run is `run`, as an ordered list of blocks."""
    blocks: list[Block] = [
        Headline(changes.describe_change(change)),
        changes.build_cause_table(change),
        changes.build_changed_items_table(changed_items),
        changes.build_change_notes(change),
        Glossary(build_glossary(run).terms),
    ]
    return prune_blocks(blocks)


def prune_blocks(blocks: Sequence[Block]) -> list[Block]:
    """Drop the empty `blocks`, and the glossary's terms that no other block uses."""
    text = "\n".join(text for block in blocks if _has_content(block) for text in _iter_texts(block)).lower()
    pruned_blocks = []
    for block in blocks:
        if isinstance(block, Glossary):
            block = replace(block, terms=[term for term in block.terms if re.search(term.usage_pattern, text)])
        if _has_content(block):
            pruned_blocks.append(block)
    return pruned_blocks


def _has_content(block: Block) -> bool:
    match block:
        case Table():
            return bool(block.rows or block.collapsed_rows)
        case ChartPanel():
            return block.chart is not None
        case NoteList():
            return bool(block.notes)
        case ExampleList():
            return bool(block.examples)
        case Glossary():
            return bool(block.terms or block.metric_terms)
        case Headline() | Methodology():
            return True


def _iter_texts(block: Block) -> Iterator[str]:
    """Yield the texts of `block` in which a term of the glossary can occur."""
    match block:
        case Headline():
            yield from block.verdict
            yield from block.warnings
        case Table():
            yield block.note
            yield from block.header
            for row in (*block.rows, *block.collapsed_rows):
                yield from (to_cell(content).text for content in row)
        case ChartPanel() if block.chart:
            yield block.chart.caption
        case NoteList() | Methodology():
            yield from block.notes
