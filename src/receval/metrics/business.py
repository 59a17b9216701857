"""Weighted variants of recall, in which each relevant item has its own weight."""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.metrics import requirements
from receval.metrics.definitions import MetricFamily, RatioAggregation, metric
from receval.metrics.ranked_user import RankedUser
from receval.spark.sql import build_raise_error

BUSINESS = MetricFamily("business")


@metric(
    BUSINESS,
    "value_recall",
    requirements=(requirements.VALUE,),
    aggregation=RatioAggregation(),
    settings=("repeated values",),
)
def value_recall(user: RankedUser, k: int) -> tuple[Column, Column]:
    """Value-weighted recall, micro-averaged over users: the value of the hits / the value of all relevant items.

    Values in the ground truth are summed over an item's relevant rows. An item without a value counts as 0, and is
    reported in the data quality counters. Use it for the fraction of revenue that the lists cover. It ignores whether
    a purchase would have happened without the recommendation.
    """
    value_error = build_raise_error(
        "value_recall: the value", "value", "is negative or infinite. Exclude refunds with `where`."
    )
    item_value = f"""case
        when value is null then 0d
        when value < 0 or value = double('inf') then {value_error}
        else value end"""
    return user.sum(item_value, where=user.is_hit(k)), user.sum(item_value, where="relevant")


@metric(BUSINESS, "ips_recall", requirements=(requirements.PROPENSITY,), settings=("min_propensity",))
def inverse_propensity_recall(user: RankedUser, k: int) -> Column:
    """Recall with self-normalized inverse propensity scoring: each relevant item has the weight
    1 / max(propensity, `min_propensity`).

    `min_propensity` is 0.01 by default. An item without a propensity is excluded, and is reported in the data quality
    counters. Use it to correct exposure bias when the ground truth was logged under another recommender. It ignores
    items that had no probability of being seen.
    """
    propensity_error = build_raise_error(
        "ips_recall: the propensity", "propensity", "is not a probability from 0 to 1."
    )
    weight = f"""case
        when propensity is null then 0d
        when propensity between 0 and 1 then 1 / greatest(propensity, {user.options.min_propensity}d)
        else {propensity_error} end"""
    return F.try_divide(user.sum(weight, where=user.is_hit(k)), user.sum(weight, where="relevant"))
