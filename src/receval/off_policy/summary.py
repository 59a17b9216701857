"""Build the run of an off-policy evaluation: its result tables and its metadata."""

from __future__ import annotations

from typing import Any

from receval.config.off_policy import LOGGING_POLICY
from receval.config.provenance import build_provenance
from receval.off_policy.aggregation import collect_support
from receval.off_policy.columns import LogColumns
from receval.off_policy.context import EstimationContext
from receval.off_policy.rows import WeightedImpressions
from receval.off_policy.tables import finalize_tables, get_withholding_reasons
from receval.schema.json_values import replace_non_finite
from receval.schema.metadata import EstimatorMetadata, OffPolicyMetadata, SummaryMetadata
from receval.schema.quality_counters import LIST_COUNTERS, QualityCounter
from receval.schema.run import Run
from receval.stats.keys import EVALUATED_COUNT
from receval.stats.leaders import find_best_models
from receval.stats.summarize import summarize_rows
from receval.stats.sums import SufficientStatistics
from receval.stats.tables import describe_contents

# The settings of `evaluate` that every run's `definition` has. An off-policy run records their defaults.
RANKING_DEFINITION_KEYS = (
    "min_relevance",
    "objectives",
    "exclude_seen",
    "metric_options",
    "users",
    "window",
    "among_candidates",
)


def summarize_impressions(impressions: WeightedImpressions, run_id: str) -> Run:
    """Estimate each policy's reward, and compare it with the logging policy's."""
    context = impressions.context
    settings = context.settings
    spec = context.spec
    summaries = [
        summarize_rows(impressions.build_rows(curve_index), spec, min_segment_size=settings.small_segment_size)
        for curve_index in range(len(context.bias.curves) or 1)
    ]
    statistics = summaries[0].statistics
    support_by_segment = collect_support(impressions.units, spec, context.totals)
    tables = finalize_tables(summaries, context, support_by_segment)

    withholding_reasons = get_withholding_reasons(tables)
    best_models = []
    # The tests between policies would not include the error of an estimated or assumed position bias.
    if not withholding_reasons and context.bias.origin in (None, "given"):
        best_models = find_best_models(impressions.build_rows(), spec, tables)
    contents = describe_contents(spec, statistics, tables)
    metadata = OffPolicyMetadata(
        **dict(impressions.schema),
        **dict(contents),
        **build_provenance(settings, run_id, impressions.units.sparkSession.version),
        definition=_build_definition(context, contents),
        inputs=impressions.log.metadata,
        window=None,
        among_candidates=False,
        depth=None,
        unit=impressions.schema.user_columns,
        empty_objectives=[],
        complete=True,
        grades=None,
        counts=[_build_counts(impressions, statistics, model) for model in (LOGGING_POLICY, *settings.policies)],
        leaders=best_models,
        withheld=withholding_reasons,
        estimator=_describe_estimator(context),
    )
    return Run(metadata, tables)


def _build_definition(context: EstimationContext, contents: SummaryMetadata) -> dict[str, Any]:
    """Return what must be equal for two runs to be comparable. Its keys and values are part of the stored format."""
    settings = context.settings
    recorded_settings = settings.to_record()
    return {key: recorded_settings[key] for key in RANKING_DEFINITION_KEYS} | {
        "weights": contents.weights,
        "score_metric": contents.score_metric,
        "convention": {},
        "user weights": False,
        "user columns": 1,
        "estimator": [context.estimator, settings.clip, settings.position_bias, context.bias.origin],
    }


def _describe_estimator(context: EstimationContext) -> EstimatorMetadata:
    curve = context.bias.known_curve
    slot_count = max(context.totals.impressions) - context.first_position + 1
    return EstimatorMetadata(
        name=context.estimator,
        clip=context.settings.clip,
        bias=context.bias.origin,
        position_bias=None if curve is None else replace_non_finite(curve[:slot_count].tolist()),
        first_position=context.first_position,
    )


def _build_counts(
    impressions: WeightedImpressions, statistics: SufficientStatistics, model: str
) -> dict[str, float | None]:
    """Return the data quality counters of `model`. The logging policy has no lists, so its list counters are 0."""
    totals = impressions.context.totals
    has_users = LogColumns.USER in impressions.log.key_roles
    counts: dict[str, float] = {
        QualityCounter.USERS: statistics.get_model_count(model, EVALUATED_COUNT),
        QualityCounter.REQUESTS: totals.request_count,
        QualityCounter.IMPRESSIONS: totals.row_count,
        QualityCounter.REQUESTS_WITHOUT_USER: totals.anonymous_request_count if has_users else 0,
        QualityCounter.REQUESTS_WITHOUT_LIST: 0,
        **dict.fromkeys(LIST_COUNTERS, 0),
    }
    if model != LOGGING_POLICY:
        index = list(impressions.context.settings.policies).index(model)
        counts[QualityCounter.REQUESTS_WITHOUT_LIST] = totals.request_count - totals.policies[index].listed_requests
        counts |= {name: totals.counters.get_total(name, index) for name in LIST_COUNTERS}
    return {str(name): int(count) for name, count in counts.items()}
