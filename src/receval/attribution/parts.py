"""Break a snapshot's metric down into parts, each with a fraction of the population and a value."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from receval.attribution.metric_snapshot import MetricSnapshot
from receval.schema.columns import ROLLOUT_SEGMENT
from receval.schema.metadata import OffPolicyMetadata
from receval.schema.quality_counters import QualityCounter
from receval.stats.estimands import Estimand
from receval.stats.estimators import Estimator
from receval.stats.inference import SMALL_SAMPLE_UNIT_COUNT
from receval.stats.keys import Subset
from receval.stats.sums import ALL_USERS, Group, SufficientStatistics

# The breakdown whose only part is the whole population.
OVERALL = ""
OBJECTIVE_BREAKDOWN = "objective"
ITEM_BREAKDOWN = "item"
# The largest variance of a value from 0 to 1.
MAX_UNIT_VARIANCE = 0.25
FRACTION_TOLERANCE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Part:
    """One part of a breakdown, for one objective.

    Attributes:
        name: A segment's value or an item's id. None is the remainder, which is never a cause.
        fraction: The part's fraction of the objective's population.
        value: The part's value, scaled so that the fraction-weighted values sum to the metric's value.
        variance: The sampling variance of `value`.
        served_fraction: The fraction of the part that got a list.
        served_value: The value among those who got a list.
        display_value: The value to quote in messages.
    """

    breakdown: str
    name: str | None
    objective: str
    fraction: float
    value: float
    variance: float
    unit_count: float
    served_fraction: float
    served_value: float
    display_value: float


@dataclass(frozen=True)
class ItemCredits:
    """The items whose credit changed most. A user's value is credited in equal parts to their hits.

    The two frames have the same index, a row per objective and item, and these columns:

    - `objective` and `item`.
    - `credit`: the item's part of the metric's value.
    - `fraction`: its fraction of the ground truth.
    - `unit_count`: the number of users to whom it is relevant.
    - `recall`: the fraction of them for whom it is a hit.
    - `value`: `credit` divided by `fraction`.
    - `sum_of_squares`: the sum over those users of their squared values, on the scale of `value`.

    The numbers are NaN where a run's ground truth lacks the item.
    """

    before: pd.DataFrame
    after: pd.DataFrame


def build_user_parts(snapshot: MetricSnapshot) -> list[Part]:
    """Return the whole population, each segment, each ground truth size and each serving model as parts."""
    if snapshot.statistics is None:
        parts = list(_build_parts_from_summary(snapshot))
    else:
        parts = [
            part
            for objective in snapshot.weights
            for part in _build_parts_from_statistics(snapshot, snapshot.statistics, objective)
        ]
    metadata = snapshot.run.metadata
    if isinstance(metadata, OffPolicyMetadata):
        parts = _apply_served_requests(parts, snapshot, is_self_normalized=metadata.estimator.name == "snips")

    other_parts = [part for part in parts if part.breakdown != ROLLOUT_SEGMENT]
    if metadata.arms:
        arms = [part for part in parts if part.breakdown == ROLLOUT_SEGMENT and part.name in metadata.arms]
    else:
        arms = [_to_single_arm(part, snapshot.model) for part in parts if part.breakdown == OVERALL]
    return [*other_parts, *_normalize_fractions(arms)]


def _build_parts_from_summary(snapshot: MetricSnapshot) -> Iterator[Part]:
    """Yield only the whole population, which needs no per-user rows."""
    unserved_fraction = 0.0
    if snapshot.run.metadata.settings["convention"]["no_predictions"] == "zero":
        unserved_fraction = snapshot.counts.get(QualityCounter.SHARE_WITHOUT_PREDICTIONS) or 0
    for objective in snapshot.weights:
        row = snapshot.get_objective_estimate(objective)
        is_fully_served = math.isnan(row.value_among_served)
        yield Part(
            breakdown=OVERALL,
            name="",
            objective=objective,
            fraction=1,
            value=row.value,
            variance=row.standard_error**2,
            unit_count=math.nan if row.users is None else row.users,
            served_fraction=1 if is_fully_served else 1 - unserved_fraction,
            served_value=row.value if is_fully_served else row.value_among_served,
            display_value=row.value,
        )


def _build_parts_from_statistics(
    snapshot: MetricSnapshot, statistics: SufficientStatistics, objective: str
) -> Iterator[Part]:
    metric = snapshot.metric
    estimator = Estimator(snapshot.aggregation_spec, statistics)
    overall_group = Group(snapshot.model, objective or None)
    overall = estimator.estimate(Estimand(metric, {overall_group.objective: 1.0}), snapshot.model)
    overall_numerator, *_, overall_weight = statistics.get_term_sums(overall_group, metric)
    # This is 1 unless the value is not the plain ratio of its sums, as with rmse.
    scale = overall.value * overall_weight / overall_numerator if overall_numerator else 1

    for group in statistics.groups:
        if group.objective != overall_group.objective:
            continue
        numerator, *_, weight = statistics.get_term_sums(group, metric)
        if not weight:
            continue
        served_numerator, *_, served_weight = statistics.get_term_sums(group, metric, Subset.SERVED)
        row = estimator.estimate(Estimand(metric, {group.objective: 1.0}, group.segment), snapshot.model)
        unit_count = row.users or 0
        variance = row.standard_error**2
        if unit_count < SMALL_SAMPLE_UNIT_COUNT:
            # A small sample can underestimate its own variance.
            variance = max(variance, overall.standard_error**2 * overall_weight / weight)
        yield Part(
            breakdown=group.segment.name or OVERALL,
            name="" if group.segment == ALL_USERS else group.segment.value,
            objective=objective,
            fraction=weight / overall_weight,
            value=scale * numerator / weight,
            variance=variance,
            unit_count=unit_count,
            served_fraction=served_weight / weight,
            served_value=_divide(scale * served_numerator, served_weight),
            display_value=row.value,
        )


def _apply_served_requests(parts: Sequence[Part], snapshot: MetricSnapshot, is_self_normalized: bool) -> list[Part]:
    """Take the served fraction from the counters, since lists are missing by request and rows are by user."""
    request_count = snapshot.counts[QualityCounter.REQUESTS] or 1
    served_fraction = 1 - (snapshot.counts[QualityCounter.REQUESTS_WITHOUT_LIST] or 0) / request_count
    divisor = 1 if is_self_normalized else served_fraction
    return [replace(part, served_fraction=served_fraction, served_value=_divide(part.value, divisor)) for part in parts]


def _to_single_arm(overall: Part, model: str | None) -> Part:
    """Represent a run without a rollout as one arm, which has all served users."""
    return replace(
        overall,
        breakdown=ROLLOUT_SEGMENT,
        name=model or "",
        fraction=overall.served_fraction,
        value=overall.served_value,
        served_fraction=1,
        display_value=overall.served_value,
    )


def _normalize_fractions(arms: Sequence[Part]) -> list[Part]:
    """Make the fractions relative to the served users, so that fewer lists do not look like another mix of models."""
    totals: dict[str, float] = defaultdict(float)
    for arm in arms:
        totals[arm.objective] += arm.fraction
    return [replace(arm, fraction=_divide(arm.fraction, totals[arm.objective])) for arm in arms]


def build_objective_parts(user_parts: Sequence[Part], weights: Mapping[str, float]) -> list[Part]:
    """Return each objective of `weights` as a part of one population, whose objective is ""."""
    total_weight = sum(weights.values())
    return [
        replace(
            part,
            breakdown=OBJECTIVE_BREAKDOWN,
            name=part.objective,
            objective="",
            fraction=_divide(weights[part.objective], total_weight),
        )
        for part in user_parts
        if part.breakdown == OVERALL and part.objective in weights
    ]


def build_item_segment_parts(snapshot: MetricSnapshot) -> list[Part]:
    """Return each item segment as a part, with its recall scaled to the metric's value."""
    if not snapshot.is_hit_based:
        return []
    rows = [
        row
        for row in snapshot.run.tables.item_segments
        if row.model == snapshot.model and row.truth_share > 0 and (row.objective or "") in snapshot.weights
    ]
    parts = []
    for row in rows:
        siblings = [other for other in rows if (other.segment, other.objective) == (row.segment, row.objective)]
        hit_fraction = sum(other.truth_share * other.recall for other in siblings if math.isfinite(other.recall))
        overall_recall = hit_fraction / sum(other.truth_share for other in siblings)
        objective = row.objective or ""
        scale = snapshot.get_objective_estimate(objective).value / overall_recall if overall_recall > 0 else 1
        unit_count = math.nan if row.users is None else row.users
        if unit_count >= SMALL_SAMPLE_UNIT_COUNT:
            variance = row.standard_error**2
        else:
            variance = _divide(MAX_UNIT_VARIANCE, unit_count)
        parts.append(
            Part(
                breakdown=row.segment or "",
                name=row.segment_value or "",
                objective=objective,
                fraction=row.truth_share,
                value=row.recall * scale,
                variance=variance * scale**2,
                unit_count=unit_count,
                served_fraction=1,
                served_value=row.recall * scale,
                display_value=row.recall,
            )
        )
    return parts


def build_item_parts(
    item_credits: ItemCredits, user_parts_before: Sequence[Part], user_parts_after: Sequence[Part]
) -> tuple[list[Part], list[Part]]:
    """Return for both runs a part per item of `item_credits`, and a remainder per objective."""
    unit_variance = _compute_pooled_variance(item_credits)
    return (
        _build_run_item_parts(item_credits.before, unit_variance, user_parts_before),
        _build_run_item_parts(item_credits.after, unit_variance, user_parts_after),
    )


def _compute_pooled_variance(item_credits: ItemCredits) -> pd.Series:
    """Return each item's variance between users. It pools both runs, since an item that is never a hit has none."""
    before = item_credits.before
    after = item_credits.after
    unit_count = before["unit_count"].fillna(0) + after["unit_count"].fillna(0)
    sum_of_squares = before["sum_of_squares"].fillna(0) + after["sum_of_squares"].fillna(0)
    value_sum = (before["value"] * before["unit_count"]).fillna(0) + (after["value"] * after["unit_count"]).fillna(0)
    return (sum_of_squares / unit_count - (value_sum / unit_count) ** 2).clip(lower=0)


def _build_run_item_parts(items: pd.DataFrame, unit_variance: pd.Series, user_parts: Sequence[Part]) -> list[Part]:
    items = items.assign(variance=unit_variance / items["unit_count"]).dropna(subset="fraction")
    parts = [
        Part(
            breakdown=ITEM_BREAKDOWN,
            name=row.item,
            objective=row.objective,
            fraction=row.fraction,
            value=row.value,
            variance=row.variance,
            unit_count=row.unit_count,
            served_fraction=1,
            served_value=row.value,
            display_value=row.recall,
        )
        for row in items.itertuples()
    ]
    for overall in (part for part in user_parts if part.breakdown == OVERALL):
        objective_items = items[items["objective"] == overall.objective]
        fraction = 1 - objective_items["fraction"].sum()
        if fraction > FRACTION_TOLERANCE:
            value = (overall.value - objective_items["credit"].sum()) / fraction
            remainder = replace(overall, breakdown=ITEM_BREAKDOWN, name=None, fraction=fraction, value=value)
            parts.append(replace(remainder, served_fraction=1, served_value=value))
    return parts


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
