"""The quantities that a run estimates."""

from __future__ import annotations

from dataclasses import dataclass

from receval.metrics.definitions import MetricAtK
from receval.schema.rows import SCORE
from receval.stats.sums import ALL_USERS, Group, Segment


@dataclass(frozen=True)
class Estimand:
    """The sum of `metric` over objectives in one `segment`, with the objectives' `weights`.

    The score has several objectives. Any other estimand has one.
    """

    metric: MetricAtK
    weights: dict[str | None, float]
    segment: Segment = ALL_USERS
    is_score: bool = False

    @property
    def name(self) -> str:
        """The `metric` of its rows in the result tables."""
        return SCORE if self.is_score else self.metric.name

    @property
    def objective(self) -> str | None:
        """The `objective` of its rows in the result tables."""
        return None if self.is_score else next(iter(self.weights))

    def list_groups(self, model: str | None) -> list[Group]:
        """Return the group of `model` in each objective."""
        return [Group(model, objective, self.segment) for objective in self.weights]

    def list_weighted_groups(self, model: str | None) -> list[tuple[Group, float]]:
        """Return the group of `model` in each objective whose weight is not 0, with that weight."""
        return [(Group(model, objective, self.segment), weight) for objective, weight in self.weights.items() if weight]

    def split_by_objective(self) -> list[Estimand]:
        """Return an estimand for each objective whose weight is not 0. Their values sum to this one's."""
        return [
            Estimand(self.metric, {objective: weight}, self.segment)
            for objective, weight in self.weights.items()
            if weight
        ]
