"""The specification of a summary: its metrics, models, segments and sampling unit."""

from __future__ import annotations

from dataclasses import dataclass, field

from receval.config.job import Statistics
from receval.metrics.definitions import MetricAtK
from receval.metrics.requirements import RATINGS
from receval.schema.columns import Columns

# The prefix of a column that holds the baseline's value for the same user.
BASELINE_PREFIX = "_base_"


@dataclass(frozen=True)
class AggregationSpec:
    """What to estimate from a table of per-user rows.

    Attributes:
        metrics: The metrics to estimate, including `score_metric`.
        models: The model names. A single unnamed model is None.
        baseline: The model that the others are compared with.
        score_metric: The metric whose weighted sum over objectives is the score.
        weights: The weight of each objective, which applies if the run turns out to have a score.
        segments: The segment names, in the order of their columns.
        has_user_weights: Whether the rows have a `weight` column.
        statistics: The confidence level, and the methods for intervals and tests.
        unit: The SQL expression of the sampling unit. A unit's rows are summed before any variance is computed.
        baselines: The built-in baselines among `models`. Every other model is compared with each of them too.
        split_by: The columns that distinguish a user's rows. If `segment` is among them, the rows already have the
            columns `segment` and `segment_value`.
        named_primary_metric: The metric that the setting `primary_metric` names.
        default_primary_metric: The primary metric of a run that names none and has no score.
    """

    metrics: list[MetricAtK]
    models: list[str | None]
    baseline: str | None = None
    score_metric: MetricAtK | None = None
    weights: dict[str, float] = field(default_factory=dict)
    segments: list[str] = field(default_factory=list)
    has_user_weights: bool = False
    statistics: Statistics = field(default_factory=Statistics)
    unit: str = Columns.USER
    baselines: list[str] = field(default_factory=list)
    split_by: tuple[str, ...] = ()
    named_primary_metric: MetricAtK | None = None
    default_primary_metric: MetricAtK | None = None

    @property
    def has_score(self) -> bool:
        return bool(self.score_metric and self.weights)

    @property
    def primary_metric(self) -> MetricAtK | None:
        """The metric of the headline, or None if that is the score."""
        if self.named_primary_metric or self.has_score:
            return self.named_primary_metric
        return self.default_primary_metric or self.metrics[0]

    @property
    def per_user_metrics(self) -> list[MetricAtK]:
        return [metric for metric in self.metrics if not metric.metric.is_item_level]

    @property
    def has_comparisons(self) -> bool:
        return len(self.models) > 1 and self.baseline is not None

    @property
    def has_user_baseline(self) -> bool:
        """Whether models are compared with a baseline that is not built in."""
        return self.has_comparisons and self.baseline not in self.baselines

    @property
    def candidates(self) -> list[str | None]:
        """The models that are compared with `baseline`."""
        if not self.has_comparisons:
            return []
        user_models = [model for model in self.models if model not in self.baselines] or self.models
        return [model for model in user_models if model != self.baseline]

    @property
    def references(self) -> list[str | None]:
        """The models that others are compared with, `baseline` first."""
        has_user_model = len(self.baselines) < len(self.models)
        if not has_user_model:
            return [self.baseline]
        return list(dict.fromkeys([self.baseline, *self.baselines]))

    @property
    def has_intervals(self) -> bool:
        return self.statistics.intervals != "none"

    @property
    def uses_bootstrap(self) -> bool:
        return self.statistics.intervals == "bootstrap"

    @property
    def uses_randomization_test(self) -> bool:
        return self.has_comparisons and self.has_intervals and self.statistics.test == "randomisation"

    @property
    def has_segmented_rows(self) -> bool:
        """Whether the rows already have the columns `segment` and `segment_value`."""
        return Columns.SEGMENT in self.split_by

    @property
    def is_clustered(self) -> bool:
        """Whether a sampling unit can have several rows for one model, objective and segment."""
        return self.unit != Columns.USER or (bool(self.split_by) and not self.has_segmented_rows)

    @property
    def compares_ratings(self) -> bool:
        return self.has_comparisons and any(RATINGS in metric.metric.requirements for metric in self.metrics)

    @property
    def pairs_objectives(self) -> bool:
        """Whether the score needs sums across a unit's objectives, for its variance or its wins and losses."""
        return self.has_score and (self.has_intervals or self.has_comparisons)

    def get_metric(self, name: str) -> MetricAtK:
        """Return the metric called `name`, such as "ndcg@10"."""
        for metric in self.metrics:
            if metric.name == name:
                return metric
        raise KeyError(name)
