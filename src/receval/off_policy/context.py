"""Everything that the off-policy statistics depend on, apart from the per-user rows. It holds no DataFrame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from receval.config.job import DEFAULT_WEIGHTS
from receval.config.off_policy import LOGGING_POLICY, EstimatorName, OffPolicySettings
from receval.metrics.rewards import REWARD_METRICS
from receval.off_policy.position_bias import PositionBias
from receval.off_policy.totals import LogTotals
from receval.schema.columns import get_segment_column
from receval.schema.rows import SCORE, MetricRow
from receval.stats.spec import AggregationSpec


@dataclass(frozen=True)
class EstimationContext:
    """The settings of a run, what was resolved from its log, and the totals of the kernel's pass."""

    settings: OffPolicySettings
    estimator: EstimatorName
    rewards: list[str]
    bias: PositionBias
    first_position: int
    totals: LogTotals

    @cached_property
    def spec(self) -> AggregationSpec:
        """The aggregation that compares each policy's reward with the logging policy's."""
        settings = self.settings
        metric = REWARD_METRICS[self.estimator]
        weights = settings.weights or {}
        if not weights and set(self.rewards) == set(DEFAULT_WEIGHTS):
            weights = DEFAULT_WEIGHTS
        return AggregationSpec(
            metrics=[metric],
            models=[LOGGING_POLICY, *settings.policies],
            baseline=LOGGING_POLICY,
            score_metric=metric if weights else None,
            weights=dict(weights),
            segments=settings.segment_names,
            statistics=settings.statistics,
            split_by=tuple(map(get_segment_column, range(len(settings.segment_names)))),
        )

    def get_policy_index(self, row: MetricRow) -> int:
        """Return the index of the target policy that `row` is about."""
        return list(self.settings.policies).index(str(row.model))

    def get_reward_weights(self, row: MetricRow) -> dict[int, float]:
        """Return the weight of each reward, by its index, in the value of `row`."""
        weights = self.spec.weights if row.metric == SCORE else {str(row.objective): 1.0}
        return {self.rewards.index(name): weight for name, weight in weights.items()}
