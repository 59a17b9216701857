"""The examination probability of each position: given by the user, estimated from randomized rows, or assumed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from receval import limits
from receval.config.off_policy import OffPolicySettings
from receval.errors import InputError
from receval.lists.ragged import Floats
from receval.off_policy.columns import LogColumns, get_reward_column
from receval.off_policy.impression_log import ImpressionLog
from receval.off_policy.randomization import validate_random_order

# The exponent of each assumed curve, by its name. The point estimates use the first.
ASSUMED_EXPONENTS = {"1/position": 1.0, "1/√position": 0.5, "1/position^1.5": 1.5}
# The number of rewarded rows that an estimate needs at each position.
MIN_CLICKS = 10


@dataclass(frozen=True)
class PositionBias:
    """The position bias of a run. `origin` is None if the run uses none.

    Attributes:
        curves: The bias at each position from the first on, by the curve's name. It is NaN where unknown.
        log_variances: For an estimated curve, the variance of the logarithm of each value.
    """

    origin: Literal["given", "estimated", "assumed"] | None
    curves: dict[str, Floats]
    log_variances: Floats | None = None

    @classmethod
    def from_values(cls, values: list[float]) -> PositionBias:
        """Return the bias that the user gave as `values`."""
        return cls("given", {"given": np.array(values)})

    @classmethod
    def from_assumptions(cls) -> PositionBias:
        """Return the power laws that are assumed if the bias is neither given nor estimated."""
        positions = np.arange(1.0, limits.MAX_POSITIONS + 1)
        return cls("assumed", {name: positions**-exponent for name, exponent in ASSUMED_EXPONENTS.items()})

    @property
    def known_curve(self) -> Floats | None:
        """The curve that was given or estimated, if any."""
        if self.origin in ("given", "estimated"):
            return next(iter(self.curves.values()))
        return None


def resolve_position_bias(log: ImpressionLog, settings: OffPolicySettings, first_position: int) -> PositionBias:
    """Return the position bias that `settings` call for. Only an estimate queries the log."""
    if settings.position_bias:
        return PositionBias.from_values(settings.position_bias)
    if settings.randomised:
        return _estimate_position_bias(log, settings, first_position)
    if log.estimator == "position" and settings.policies:
        return PositionBias.from_assumptions()
    return PositionBias(None, {})


def _estimate_position_bias(log: ImpressionLog, settings: OffPolicySettings, first_position: int) -> PositionBias:
    """Estimate each position's examination probability from the first reward in the randomized rows of `log`.

    Clicks are divided by the top position's within the same requests, because click rate depends on list length.
    """
    rows = log.frame
    if LogColumns.RANDOMIZED in rows.columns:
        rows = rows.where(F.nanvl(LogColumns.RANDOMIZED, F.lit(0.0)) != 0)
    rows = rows.where(F.col(LogColumns.POSITION).between(0, limits.MAX_POSITIONS - 1))
    click_counts = _count_clicks(rows, log.key_roles)
    top_click_count = click_counts[0].clicks if click_counts else 0
    if top_click_count < MIN_CLICKS:
        raise InputError(
            f"randomised: the marked rows have {top_click_count} rewards at the top position, and an estimate needs "
            f"{MIN_CLICKS} at each. Use a longer period, or give `position_bias`."
        )
    validate_random_order(rows, log, settings)

    curve = np.full(limits.MAX_POSITIONS, np.nan)
    log_variances = np.zeros(limits.MAX_POSITIONS)
    for counts in click_counts:
        if counts.top_position == click_counts[0].top_position and min(counts.clicks, counts.top_clicks) >= MIN_CLICKS:
            slot = counts.position - first_position
            curve[slot] = counts.clicks / counts.top_clicks
            log_variances[slot] = 1 / counts.clicks - 1 / counts.rows + 1 / counts.top_clicks - 1 / top_click_count
    return PositionBias("estimated", {"estimated": curve}, log_variances)


def _count_clicks(rows: DataFrame, key_roles: list[str]) -> list[Row]:
    """Count the `rows`, their `clicks` and their requests' `top_clicks`, ordered by `top_position` and `position`."""
    reward = F.col(get_reward_column(0))
    is_clicked = F.when((reward > 0) & ~F.isnan(reward), 1).otherwise(0)
    rows = rows.select(*key_roles, LogColumns.POSITION, is_clicked.alias("clicked"))
    top_row = F.min(F.struct(LogColumns.POSITION, "clicked")).over(Window.partitionBy(*key_roles))
    by_position = rows.withColumn("top", top_row).groupBy(
        F.col("top.position").cast("int").alias("top_position"),
        F.col(LogColumns.POSITION).cast("int").alias("position"),
    )
    counts = by_position.agg(
        F.count("*").alias("rows"),
        F.sum("clicked").alias("clicks"),
        F.sum("top.clicked").alias("top_clicks"),
    )
    return counts.orderBy("top_position", "position").limit(limits.MAX_POSITIONS).collect()
