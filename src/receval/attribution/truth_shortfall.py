"""Detect missing ground truth, as when events arrive late."""

from __future__ import annotations

import math
from dataclasses import dataclass

from receval.attribution.metric_snapshot import MetricSnapshot
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.quality_counters import QualityCounter

# A count is short if it falls below this fraction of what the traffic predicts.
SHORTFALL_RATIO = 0.8
# In standard errors of a Poisson count. It is high, because one user's ground truth items are correlated.
MIN_Z_SCORE = 5
# Users have less ground truth each if the number of items per user falls below this fraction.
ITEMS_PER_USER_RATIO = 0.9


@dataclass(frozen=True)
class TruthShortfall:
    """A drop in the volume of ground truth. `objectives` are those that lost users."""

    detail: str
    objectives: list[str]
    has_fewer_items_per_user: bool


def find_truth_shortfall(before: MetricSnapshot, after: MetricSnapshot) -> TruthShortfall | None:
    """Return the ground truth that `after` lacks, if any. A day of low traffic, with fewer lists too, lacks none."""
    if isinstance(after.run.metadata, OffPolicyMetadata):
        return None
    traffic_ratio = _estimate_traffic(after) / _estimate_traffic(before)

    def is_short(count_before: float, count_after: float) -> bool:
        is_large = count_after < SHORTFALL_RATIO * min(traffic_ratio, 1) * count_before
        return is_large and count_before - count_after > MIN_Z_SCORE * math.sqrt(count_before + count_after)

    clauses = []
    items_before = before.counts[QualityCounter.TRUTH_ITEMS] or 0
    items_after = after.counts[QualityCounter.TRUTH_ITEMS] or 0
    if is_short(items_before, items_after):
        clauses.append(f"The ground truth has {items_after:,.0f} items, against {items_before:,.0f}")
    objectives = []
    for objective in filter(None, before.weights):
        users_before = before.get_user_count(objective)
        users_after = after.get_user_count(objective)
        if not users_after or is_short(users_before, users_after):
            objectives.append(objective)
            clauses.append(f"{objective} has ground truth for {users_after:,} users, against {users_before:,}")
    if not clauses:
        return None

    items_per_user_before = items_before / (before.counts[QualityCounter.USERS] or 1)
    items_per_user_after = items_after / (after.counts[QualityCounter.USERS] or 1)
    return TruthShortfall(
        detail=f"{'; '.join(clauses)}. Check for late or lost events.",
        objectives=objectives,
        has_fewer_items_per_user=items_per_user_after < ITEMS_PER_USER_RATIO * items_per_user_before,
    )


def _estimate_traffic(snapshot: MetricSnapshot) -> float:
    """Return about how many users have a list or ground truth, and at least 1."""
    if snapshot.run.metadata.objectives == [None]:
        users_with_truth = snapshot.counts[QualityCounter.USERS] or 0
    else:
        # The counter counts a user once per objective.
        users_with_truth = max(row.users or 0 for row in snapshot.run.tables.summary if row.model == snapshot.model)
    return users_with_truth + (snapshot.counts.get(QualityCounter.USERS_WITHOUT_TRUTH) or 0) or 1
