"""The data of an HTML report that is computed from per-user rows. Its size does not depend on the number of users."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Histogram:
    """The fraction of users in each bin of a metric from 0 to 1. The first bin holds the users at exactly 0."""

    metric: str
    fractions: list[float]


@dataclass(frozen=True)
class RankingCurves:
    """One model's metrics for one objective, at each cutoff from 1 on."""

    model: str | None
    objective: str | None
    precision: list[float]
    recall: list[float]
    hit_rate: list[float]
    histogram: Histogram | None = None


@dataclass(frozen=True)
class ItemHitChange:
    """An item's hits under a model and under the baseline. `truth_count` is its number of ground truth rows."""

    item: object
    title: str | None
    truth_count: int
    baseline_hit_count: int
    hit_count: int

    @property
    def change(self) -> int:
        return self.hit_count - self.baseline_hit_count


@dataclass(frozen=True)
class ExampleLists:
    """One user's list under each model, as pairs of (title, is_hit), and the relevant items that all lists miss."""

    user: str
    objective: str | None
    lists: dict[str | None, list[tuple[str, bool]]]
    missed_titles: list[str]


@dataclass(frozen=True)
class ReportData:
    """What the HTML report shows beside the run's result tables. A part is empty if its rows are unavailable."""

    curves: Sequence[RankingCurves] = ()
    item_changes: Sequence[ItemHitChange] = ()
    examples: Sequence[ExampleLists] = ()
    shows_user_ids: bool = False
