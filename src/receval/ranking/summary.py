"""Summarize a pipeline's per-user rows as a run: its result tables and its metadata."""

from __future__ import annotations

from pyspark.sql import DataFrame

from receval.config.provenance import build_provenance
from receval.config.ranking import RankingSettings
from receval.errors import ConfigError, InputError
from receval.metrics.item_counts import compute_item_metrics
from receval.ranking.checks.consistency import check_catalog
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.checks.lists import AmongCandidates
from receval.ranking.coverage import measure_coverage
from receval.ranking.definition import build_definition, describe_inputs
from receval.ranking.filters import filter_ranked_rows
from receval.ranking.funnel import compute_funnel
from receval.ranking.item_segments import summarize_item_segments
from receval.ranking.model_counters import collect_model_counters
from receval.ranking.pipeline import RankingPipeline
from receval.ranking.preflight import resolve_score
from receval.ranking.rollouts import compare_arms
from receval.ranking.served_comparisons import build_served_sums, compare_on_served_users
from receval.ranking.sums import build_check_sums, build_coverage_sums
from receval.schema.metadata import RankingMetadata
from receval.schema.rows import SCORE
from receval.schema.run import Run
from receval.schema.tables import ResultTables
from receval.stats.aggregation import aggregate_rows
from receval.stats.leaders import find_best_models
from receval.stats.spec import AggregationSpec
from receval.stats.summarize import summarize_rows
from receval.stats.sums import GROUP_KEYS, Group, SufficientStatistics
from receval.stats.tables import (
    ItemValues,
    apply_holm_correction,
    describe_contents,
    list_objectives,
    withhold_p_values,
)
from receval.stats.units import explode_segments


def summarize_run(pipeline: RankingPipeline, run_id: str, stored: DataFrame | None, lenient: bool) -> Run:
    """Aggregate and check the per-user rows, and return the run.

    Args:
        pipeline: The pipeline that defines the rows.
        run_id: The id to record.
        stored: The rows as they were stored or cached, so that the inputs are read only once. None recomputes them.
        lenient: Whether an objective may be missing from the predictions or the ground truth.
    """
    plan = pipeline.plan
    settings = pipeline.settings
    rows = pipeline.rows if stored is None else stored
    statistics = _aggregate_main_pass(pipeline, rows, is_stored=stored is not None)
    check_result = pipeline.check(rows, statistics, lenient)

    is_among_candidates = check_result.among_candidates is AmongCandidates.YES
    objectives = list_objectives(statistics, pipeline.spec)
    spec = resolve_score(plan, pipeline.spec, objectives, is_among_candidates)
    if not spec.weights and any(gate.metric == SCORE for gate in plan.gates):
        raise ConfigError("gates: a run among candidates has no score by default. Give `weights`, or name a metric.")

    tables = _build_main_tables(rows, spec, statistics, _compute_item_values(pipeline, stored, spec), settings)
    withheld = _find_withheld_models(pipeline)
    best_models = [] if withheld else find_best_models(rows, spec, tables)
    if plan.arms:
        tables.comparisons += compare_arms(rows, spec, plan.arms)
        apply_holm_correction(tables.comparisons)
    item_depth = plan.get_item_depth(has_score=bool(spec.weights))
    if settings.item_segments:
        tables.item_segments, tables.item_segment_comparisons = summarize_item_segments(
            pipeline, spec, objectives, item_depth
        )
    withhold_p_values(tables, withheld)
    check_catalog(DataCheckContext(pipeline.inputs, plan, pipeline.spec, rows, statistics, lenient), tables)
    if candidates := pipeline.inputs.side_inputs.get("candidates"):
        user = pipeline.build_ranked_user()
        tables.funnel = compute_funnel(
            rows, candidates, spec, plan.score_metric, user, tables.summary, statistics.max_candidate_count
        )

    contents = describe_contents(spec, statistics, tables)
    selected_objectives = list((settings.objectives or {}).values())
    empty_objectives = [name for name in dict.fromkeys([*spec.weights, *selected_objectives]) if name not in objectives]
    metadata = RankingMetadata(
        **dict(pipeline.per_user_schema),
        **dict(contents),
        **build_provenance(settings, run_id, pipeline.spark.version),
        definition=build_definition(pipeline, contents, is_among_candidates),
        inputs=describe_inputs(pipeline),
        splits=[split.record for split in plan.splits],
        window=_format_window(settings),
        among_candidates=check_result.among_candidates is not AmongCandidates.NO,
        depth=plan.depth,
        item_depth=item_depth,
        arms=list(plan.arms),
        leaders=best_models,
        coverage=measure_coverage(plan, spec, statistics),
        candidate_count=plan.candidate_count,
        withheld=withheld,
        unit=pipeline.unit_columns,
        empty_objectives=empty_objectives,
        # If `objectives` selects some, only those are expected to have ground truth.
        complete=set(selected_objectives or spec.weights).isdisjoint(empty_objectives),
        grades=statistics.grade_range,
        counts=collect_model_counters(pipeline, spec, statistics, check_result),
    )
    return Run(metadata, tables)


def _aggregate_main_pass(pipeline: RankingPipeline, rows: DataFrame, is_stored: bool) -> SufficientStatistics:
    spec = pipeline.spec
    extra_sums = {
        **build_check_sums(rows.columns, pipeline.case_counters, spec),
        **build_coverage_sums(pipeline.plan, spec),
        **build_served_sums(spec),
    }
    return aggregate_rows(rows, spec, extra_sums, is_stored=is_stored)


def _build_main_tables(
    rows: DataFrame,
    spec: AggregationSpec,
    statistics: SufficientStatistics,
    item_values: ItemValues,
    settings: RankingSettings,
) -> ResultTables:
    summary = summarize_rows(
        rows, spec, statistics=statistics, item_values=item_values, min_segment_size=settings.small_segment_size
    )
    # A run keeps only the tables, and not the sums that `summary` also holds.
    tables = ResultTables(
        summary=summary.summary,
        comparisons=summary.comparisons,
        segments=summary.segments,
        segment_comparisons=summary.segment_comparisons,
        among_served=summary.among_served,
    )
    tables.served_comparisons = compare_on_served_users(rows, spec, statistics, tables)
    return tables


def _compute_item_values(pipeline: RankingPipeline, stored: DataFrame | None, spec: AggregationSpec) -> ItemValues:
    """Compute the item-level metrics, such as catalog coverage, which have no per-user value."""
    metrics = [metric for metric in spec.metrics if metric.metric.is_item_level]
    if not metrics:
        return {}
    if stored is None:
        lists = pipeline.build_item_metric_lists()
    else:
        lists = filter_ranked_rows(stored, pipeline.settings.convention.empty_truth)
    catalog = pipeline.inputs.side_inputs.get("catalog")
    catalog_size = pipeline.catalog_size
    group_rows = compute_item_metrics(
        explode_segments(lists, spec), GROUP_KEYS, metrics, catalog.frame if catalog else None, catalog_size
    ).collect()
    shown_count = max((row.items_shown for row in group_rows), default=0)
    if catalog_size and shown_count > catalog_size:
        raise InputError(
            f"catalog_size: it is {catalog_size:,}, but the lists show {shown_count:,} different items. Correct it, "
            "or give the items themselves as `catalog`."
        )
    return {Group.from_row(row): row.asDict() for row in group_rows}


def _find_withheld_models(pipeline: RankingPipeline) -> dict[str, str]:
    """Return the reason for each model whose comparisons get no hypothesis test."""
    position_columns = pipeline.inputs.truth.column_mapping.get("position")
    if not position_columns or pipeline.settings.random_order or not pipeline.spec.has_comparisons:
        return {}
    return dict.fromkeys(map(str, pipeline.spec.models), describe_position_bias(position_columns[0]))


def describe_position_bias(column: str) -> str:
    """Explain why a ground truth with the display positions `column` cannot support a hypothesis test."""
    return (
        f'the ground truth has logged positions ("{column}"), and clicks have position bias. Use evaluate_logged. '
        "If the order was random, set random_order = true. If the column is not a display position, set "
        'columns={"truth.position": ""}.'
    )


def _format_window(settings: RankingSettings) -> list[str] | None:
    if not settings.window:
        return None
    return [bound.isoformat() for bound in settings.window.get_bounds(settings.date)]
