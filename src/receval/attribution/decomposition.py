"""Decompose a change over the parts of a breakdown.

With fractions s and values v, the change is exactly Σ Δs·v̄ (the mix effect) + Σ s̄·Δv (the rate effect). What follows
from a part's getting fewer lists is separated from the rate effect, as the serving effect.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from receval.attribution.parts import FRACTION_TOLERANCE, Part

KEY_COLUMNS = ["breakdown", "name", "objective"]
# Represents the remainder's name None, which pandas drops from groups. pandas 1.5 would truncate "\0" to "".
REMAINDER_SENTINEL = "\x01"


@dataclass(frozen=True, kw_only=True)
class PartChange:
    """A part's effects on the change, summed over objectives. Each `_error` is a standard error.

    `excess_effect` is the size of `rate_effect` that remains if the part is expected to change as the other parts did,
    by the same amount or in the same proportion, whichever leaves less.
    """

    breakdown: str
    name: str
    fraction_before: float
    fraction_after: float
    value_before: float
    value_after: float
    served_fraction_before: float
    served_fraction_after: float
    mix_effect: float
    mix_error: float
    serving_effect: float
    serving_error: float
    rate_effect: float
    rate_error: float
    excess_effect: float
    excess_error: float


def decompose_change(
    parts_before: Sequence[Part], parts_after: Sequence[Part], weights: Mapping[str, float]
) -> list[PartChange]:
    """Return the effects of each part of the breakdowns that both runs have, for the objectives in `weights`."""
    shared_breakdowns = {part.breakdown for part in parts_before} & {part.breakdown for part in parts_after}

    def select_parts(parts: Sequence[Part]) -> list[Part]:
        return [part for part in parts if part.breakdown in shared_breakdowns and part.objective in weights]

    before = _to_frame(select_parts(parts_before))
    after = _to_frame(select_parts(parts_after))
    if before.empty and after.empty:
        return []
    keys = pd.concat([before[KEY_COLUMNS], after[KEY_COLUMNS]]).drop_duplicates().sort_values(KEY_COLUMNS)
    keys = keys.reset_index(drop=True)
    before = keys.merge(before, how="left", on=KEY_COLUMNS).drop(columns=KEY_COLUMNS)
    after = keys.merge(after, how="left", on=KEY_COLUMNS).drop(columns=KEY_COLUMNS)

    objective_weight = keys["objective"].map(weights).astype(float)
    part_keys = [keys["breakdown"], keys["name"]]
    # Errors are summed as if a user's objectives were perfectly correlated, which is an upper bound.
    weighted_effects = _compute_effects(keys, before, after).mul(objective_weight, axis=0)
    has_undefined = weighted_effects.isna().groupby(part_keys).any()
    changes = weighted_effects.groupby(part_keys).sum().mask(has_undefined)

    def average_objectives(values: pd.Series) -> pd.Series:
        total_weight = objective_weight.where(values.notna()).groupby(part_keys).sum()
        return (values * objective_weight).groupby(part_keys).sum() / total_weight.where(total_weight > 0)

    direction = np.sign(changes["rate_effect"])
    additive_excess = changes.pop("additive_excess") * direction
    proportional_excess = changes.pop("proportional_excess") * direction
    changes = changes.assign(
        fraction_before=changes["fraction_before"] / sum(weights.values()),
        fraction_after=changes["fraction_after"] / sum(weights.values()),
        value_before=average_objectives(before["display_value"]),
        value_after=average_objectives(after["display_value"]),
        served_fraction_before=average_objectives(before["served_fraction"]),
        served_fraction_after=average_objectives(after["served_fraction"]),
        excess_effect=np.minimum(additive_excess, proportional_excess),
    )
    return [PartChange(**row) for row in changes.reset_index().to_dict("records") if row["name"] != REMAINDER_SENTINEL]


def _to_frame(parts: Sequence[Part]) -> pd.DataFrame:
    column_types = {field.name: object if field.name in KEY_COLUMNS else float for field in fields(Part)}
    frame = pd.DataFrame([vars(part) for part in parts], columns=list(column_types)).astype(column_types)
    frame["name"] = frame["name"].where(frame["name"].notna(), REMAINDER_SENTINEL)

    served_total = (frame["served_fraction"] * frame["served_value"]).fillna(0)
    unserved_fraction = 1 - frame["served_fraction"]
    unserved_value = (frame["value"] - served_total) / unserved_fraction
    return frame.assign(unserved_value=unserved_value.where(unserved_fraction > FRACTION_TOLERANCE))


def _compute_effects(keys: pd.DataFrame, observed_before: pd.DataFrame, observed_after: pd.DataFrame) -> pd.DataFrame:
    """Return the effects of each part and objective. The three frames have the same index."""

    def sum_breakdown(values: pd.Series) -> pd.Series:
        return values.groupby([keys["breakdown"], keys["objective"]]).transform("sum")

    # A part that one run lacks has the fraction 0 there, and an unchanged value.
    fraction_before = observed_before["fraction"].fillna(0)
    fraction_after = observed_after["fraction"].fillna(0)
    before = observed_before.fillna(observed_after)
    after = observed_after.fillna(observed_before)
    mean = (before + after) / 2
    fraction = (fraction_before + fraction_after) / 2
    variance = before["variance"] + after["variance"]

    # Centering leaves the sum of the mix effects unchanged, and gives each part's effect a meaningful sign.
    centered_value = mean["value"] - sum_breakdown(fraction * mean["value"]) / sum_breakdown(fraction)
    fraction_change = fraction_after - fraction_before
    population_before = sum_breakdown(observed_before["unit_count"].fillna(0)).clip(lower=1)
    population_after = sum_breakdown(observed_after["unit_count"].fillna(0)).clip(lower=1)
    fraction_variance = fraction * (1 - fraction).clip(lower=0) * (1 / population_before + 1 / population_after)
    mix_variance = centered_value**2 * fraction_variance + fraction_change**2 * variance / 2

    value_of_list = (mean["served_value"] - mean["unserved_value"]).fillna(0)
    serving_effect = fraction * (after["served_fraction"] - before["served_fraction"]) * value_of_list
    served_fraction = mean["served_fraction"]
    served_variance = served_fraction * (1 - served_fraction) * (1 / before["unit_count"] + 1 / after["unit_count"])

    rate_effect = fraction * (after["value"] - before["value"]) - serving_effect

    def sum_other_parts(values: pd.Series) -> pd.Series:
        return sum_breakdown(values) - values

    others_fraction = sum_other_parts(fraction)
    others_change = sum_other_parts(rate_effect) / others_fraction
    others_value = sum_other_parts(fraction * before["value"]) / others_fraction
    others_variance = sum_other_parts(fraction**2 * variance) / others_fraction**2
    value_ratio = (before["value"] / others_value).where(others_value != 0, 1)
    excess_variance = variance + others_variance * np.maximum(value_ratio**2, 1)

    return pd.DataFrame(
        {
            "fraction_before": fraction_before,
            "fraction_after": fraction_after,
            "mix_effect": fraction_change * centered_value,
            "mix_error": np.sqrt(mix_variance),
            "serving_effect": serving_effect,
            "serving_error": fraction * value_of_list.abs() * np.sqrt(served_variance),
            "rate_effect": rate_effect,
            "rate_error": fraction * np.sqrt(variance),
            "additive_excess": rate_effect - fraction * others_change,
            "proportional_excess": rate_effect - fraction * others_change * value_ratio,
            "excess_error": fraction * np.sqrt(excess_variance),
        }
    )
