"""Compute the report's curves, item changes and example lists with Spark, and render the report from them."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from receval.errors import StoreError
from receval.execution.artifacts import RunArtifacts
from receval.execution.row_sources import PipelineRowSource
from receval.ranking.curves import compute_curves
from receval.ranking.examples import find_item_changes, select_example_users
from receval.report.html import render_html_report
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.report_data import ExampleLists, ItemHitChange, RankingCurves, ReportData
from receval.schema.run import Run
from receval.spark.caching import persist_temporarily
from receval.spark.progress import run_step
from receval.storage.store import translate_store_errors

RENDERING_STEP = "Rendering the report"


def get_report_html(artifacts: RunArtifacts, shows_user_ids: bool = False) -> str:
    """Return the report of a finished run. It is rendered anew if the run has none, or if it must show user ids."""
    if not shows_user_ids and (html := _find_existing_report(artifacts)):
        return html
    source = artifacts.source
    with run_step(artifacts.spark, RENDERING_STEP):
        if isinstance(source, PipelineRowSource):
            return _render_from_pipeline(artifacts, source, shows_user_ids)
        if shows_user_ids and not source.has_lists:
            raise StoreError("user_ids: this run did not store its lists, so it has no examples. Set store_lists.")
        return render_report(artifacts, artifacts.find_rows() if source.has_lists else None, shows_user_ids)


def render_report(artifacts: RunArtifacts, list_rows: DataFrame | None, shows_user_ids: bool = False) -> str:
    """Render the report, omitting each part whose rows are unavailable. The example lists come from `list_rows`."""
    report_data = ReportData(
        item_changes=_compute_item_changes(artifacts),
        examples=_select_examples(artifacts, list_rows),
        curves=_compute_ranking_curves(artifacts),
        shows_user_ids=shows_user_ids,
    )
    return render_html_report(artifacts.run, report_data, artifacts.earlier_runs)


def _find_existing_report(artifacts: RunArtifacts) -> str | None:
    if artifacts.report_html or artifacts.store is None:
        return artifacts.report_html
    with translate_store_errors(artifacts.store):
        return artifacts.store.load_report(artifacts.run.id)


def _render_from_pipeline(artifacts: RunArtifacts, source: PipelineRowSource, shows_user_ids: bool) -> str:
    """Render the report of a run whose rows are not stored, matching its inputs only once for all of the queries."""
    if not artifacts.run.metadata.baseline and source.find_titles() is None:
        # The curves are the only query.
        return render_report(artifacts, None)
    pipeline = source.pipeline.with_item_counts()
    with pipeline.persist_matched_lists(), persist_temporarily(pipeline.rows):
        cached_artifacts = replace(artifacts, source=PipelineRowSource(artifacts.run, pipeline))
        return render_report(cached_artifacts, pipeline.build_list_rows(), shows_user_ids)


def _list_compared_models(run: Run) -> list[str | None]:
    """Return the primary model, followed by the baseline if that is another model."""
    baseline = run.metadata.baseline
    if baseline and baseline != run.primary_model:
        return [run.primary_model, baseline]
    return [run.primary_model]


def _compute_item_changes(artifacts: RunArtifacts) -> list[ItemHitChange]:
    models = _list_compared_models(artifacts.run)
    if len(models) == 1 or artifacts.run.metadata.withheld:
        return []
    items = artifacts.find_items()
    return [] if items is None else find_item_changes(items, *models)


def _select_examples(artifacts: RunArtifacts, list_rows: DataFrame | None) -> list[ExampleLists]:
    if list_rows is None:
        return []
    titles = artifacts.source.find_titles()
    if titles is None:
        return []
    return select_example_users(list_rows, titles, _list_compared_models(artifacts.run), artifacts.run.item_depth)


def _compute_ranking_curves(artifacts: RunArtifacts) -> list[RankingCurves]:
    if isinstance(artifacts.run.metadata, OffPolicyMetadata):
        return []
    rows = artifacts.find_rows()
    return [] if rows is None else compute_curves(rows, artifacts.run)
