"""One model's metric in one run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from receval.errors import ConfigError
from receval.metrics.definitions import MetricAtK
from receval.schema.columns import Columns, get_segment_column
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import SCORE, SummaryRow
from receval.schema.run import Run
from receval.stats.spec import AggregationSpec
from receval.stats.stored_metrics import restore_metric
from receval.stats.sums import SufficientStatistics
from receval.stats.units import build_unit_sql

# The name of a derived segment: the user's number of relevant items, in buckets.
TRUTH_SIZE_SEGMENT = "(truth size)"


@dataclass(frozen=True)
class MetricSnapshot:
    """The metric `metric_name`, which may be the score, of one model in one run.

    Attributes:
        has_rows: Whether the run's per-user rows are available. They may have been pruned, or never stored.
        statistics: The sums of those rows under `aggregation_spec`, if the metric is decomposable.
    """

    run: Run
    model: str | None
    objective: str | None
    metric_name: str
    has_rows: bool = False
    statistics: SufficientStatistics | None = None

    @cached_property
    def metric(self) -> MetricAtK:
        """The metric itself, or the one that the score is a weighted sum of."""
        name = self.run.metadata.score_metric if self.metric_name == SCORE else self.metric_name
        return restore_metric(next(metric for metric in self.run.metadata.metrics if metric.name == name))

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each objective in the value. A run without objectives has one named ""."""
        if self.metric_name != SCORE:
            return {self.objective or "": 1.0}
        weights = self.run.metadata.weights or {}
        return {name: weight for name, weight in weights.items() if name in self.run.metadata.objectives}

    @property
    def largest_objective(self) -> str:
        """The key of `weights` with the most users."""
        return max(self.weights, key=self.get_user_count)

    @property
    def estimate(self) -> SummaryRow:
        return self._get_summary_row(self.objective, self.metric_name)

    @property
    def counts(self) -> dict[str, float | None]:
        """The model's data quality counters."""
        return self.run.quality_by_model[self.model]

    @property
    def serving_models(self) -> list[str]:
        """The arms of a rollout, or else the model. An unnamed model is ""."""
        return sorted(self.run.metadata.arms) or [self.model or ""]

    @property
    def catalog_miss_fraction(self) -> float | None:
        """The fraction of the recommendations outside the catalog, or None if the run did not count them."""
        recommendation_count = self.counts.get(QualityCounter.RECOMMENDATIONS)
        if not recommendation_count:
            return None
        return (self.counts[QualityCounter.ITEMS_NOT_IN_CATALOG] or 0) / recommendation_count

    @property
    def is_decomposable(self) -> bool:
        """Whether the metric is a sum of contributions of users."""
        definition = self.metric.metric
        return not definition.is_item_level and (definition.aggregation is None or definition.aggregation.is_additive)

    @property
    def is_hit_based(self) -> bool:
        """Whether a user's value can be credited to their hits."""
        definition = self.metric.metric
        return definition.family.name in ("ranking", "business") and definition.name != "auc"

    @cached_property
    def aggregation_spec(self) -> AggregationSpec:
        """How to aggregate the per-user rows. For a ranking run, the last segment is TRUTH_SIZE_SEGMENT."""
        metadata = self.run.metadata
        has_user_weights = Columns.WEIGHT in metadata.columns
        if isinstance(metadata, OffPolicyMetadata):
            return AggregationSpec(
                metrics=[self.metric],
                models=[self.model],
                segments=list(metadata.segments),
                has_user_weights=has_user_weights,
                split_by=tuple(map(get_segment_column, range(len(metadata.segments)))),
            )
        return AggregationSpec(
            metrics=[self.metric],
            models=[self.model],
            segments=[*metadata.segments, TRUTH_SIZE_SEGMENT],
            has_user_weights=has_user_weights,
            unit=build_unit_sql(metadata.user_columns, metadata.unit),
        )

    def get_objective_estimate(self, objective: str) -> SummaryRow:
        """Return the estimate of `metric` for `objective`, which is a key of `weights`."""
        return self._get_summary_row(objective or None, self.metric.name)

    def get_user_count(self, objective: str) -> int:
        """Return the number of evaluated users of `objective`."""
        return self.get_objective_estimate(objective).users or 0

    def _get_summary_row(self, objective: str | None, metric_name: str) -> SummaryRow:
        """Return a row of the summary, or one with an undefined value if the run lacks it."""
        for row in self.run.tables.summary:
            if (row.model, row.objective, row.metric) == (self.model, objective, metric_name):
                return row
        return SummaryRow(model=self.model, objective=objective, metric=metric_name, value=math.nan)


def select_snapshots(
    earlier_run: Run, later_run: Run, model: str | None, metric: str | None = None
) -> tuple[MetricSnapshot, MetricSnapshot]:
    """Return the snapshots of both runs for `model`, which is named as in `later_run`.

    `metric` has the form "recall@20" or "orders.recall@20", and defaults to the primary metric. Raises ConfigError if
    a run lacks the model, or has no value of the metric.
    """
    named_objective, _, metric_name = (metric or later_run.primary_metric).rpartition(".")
    metric_name = metric_name.lower().replace(" ", "")
    objective = None if metric_name == SCORE else named_objective or later_run.metadata.objectives[0]
    before = MetricSnapshot(earlier_run, later_run.find_matching_model(model, earlier_run), objective, metric_name)
    after = MetricSnapshot(later_run, model, objective, metric_name)
    for snapshot in (before, after):
        _validate_model(snapshot, later_run)
        _validate_value(snapshot, metric or metric_name)
    return before, after


def _validate_model(snapshot: MetricSnapshot, later_run: Run) -> None:
    if snapshot.model not in snapshot.run.models:
        models = " and ".join(model or "an unnamed model" for model in snapshot.run.models)
        raise ConfigError(
            f"{snapshot.run.label} has {models}, and none is {snapshot.model or 'unnamed'} as in {later_run.label}."
        )


def _validate_value(snapshot: MetricSnapshot, requested_metric: str) -> None:
    if math.isfinite(snapshot.estimate.value):
        return
    available_metrics = sorted(
        f"{row.objective}.{row.metric}" if row.objective else row.metric
        for row in snapshot.run.tables.summary
        if row.model == snapshot.model and math.isfinite(row.value)
    )
    raise ConfigError(
        f"metric: {snapshot.run.label} has no value for {requested_metric}. "
        f"It has {', '.join(available_metrics) or 'none'}."
    )
