"""Turn the sums of each sampling unit into the per-user rows that every run has."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.config.off_policy import LOGGING_POLICY
from receval.metrics.per_user import build_ratio_column
from receval.off_policy.aggregation import drop_counter_rows
from receval.off_policy.columns import LogColumns, PolicyColumns, get_reward_column
from receval.off_policy.context import EstimationContext
from receval.off_policy.impression_log import ImpressionLog
from receval.schema.columns import PER_USER_KEYS, Columns
from receval.schema.metadata import PerUserSchema
from receval.spark.sql import quote_literal
from receval.spark.user_key import build_user_struct


@dataclass(frozen=True)
class WeightedImpressions:
    """A validated log after the kernel's pass. `units` is the result of `sum_by_unit`."""

    log: ImpressionLog
    units: DataFrame
    context: EstimationContext

    @cached_property
    def unit_roles(self) -> list[str]:
        """The roles that identify a sampling unit."""
        if LogColumns.USER not in self.log.key_roles:
            return [LogColumns.REQUEST]
        if self.context.totals.anonymous_request_count:
            return [LogColumns.USER, LogColumns.REQUEST]
        return [LogColumns.USER]

    @cached_property
    def schema(self) -> PerUserSchema:
        """The columns of `build_rows`. In a log without a request column, a generated row id is the request."""
        log = self.log
        spec = self.context.spec
        (metric,) = spec.metrics
        return PerUserSchema(
            user_columns=[log.get_source_column(role) if role in log.key_roles else "row" for role in self.unit_roles],
            user_types=[
                log.id_types[role].storage_type if role in log.id_types else "bigint" for role in self.unit_roles
            ],
            columns=[metric.column, *metric.term_columns, *spec.split_by, Columns.LIST_LENGTH, Columns.EVALUATED],
            segments=spec.segments,
        )

    def build_rows(self, curve_index: int = 0) -> DataFrame:
        """Return a row per model, sampling unit and reward, under the position bias curve at `curve_index`."""
        spec = self.context.spec
        (metric,) = spec.metrics
        user = self.unit_roles[0] if len(self.unit_roles) == 1 else build_user_struct(self.unit_roles)
        rows = drop_counter_rows(self.units).selectExpr(
            f"{user} as {Columns.USER}",
            LogColumns.ROWS,
            LogColumns.REQUESTS,
            *spec.split_by,
            f"inline(array({', '.join(self._build_structs(curve_index))}))",
        )
        aggregation = metric.metric.aggregation
        assert aggregation
        terms = [F.col(name) for name in aggregation.terms]
        columns = dict(zip(metric.term_columns, terms, strict=True))
        columns[Columns.EVALUATED] = F.lit(True)
        columns[metric.column] = build_ratio_column(aggregation, terms)
        return rows.withColumns(columns).select(*PER_USER_KEYS, *self.schema.columns)

    def _build_structs(self, curve_index: int) -> list[str]:
        """Return the SQL of a struct for each reward and model. The logging policy's weights are all 1."""
        structs = []
        for reward_index, reward in enumerate(self.log.rewards):
            logged_reward = get_reward_column(reward_index)
            structs.append(_build_struct(LOGGING_POLICY, reward, logged_reward, LogColumns.ROWS, LogColumns.REQUESTS))
            for policy_index, name in enumerate(self.context.settings.policies):
                columns = PolicyColumns(policy_index)
                weighted_reward = columns.get_weighted_reward(curve_index, reward_index)
                structs.append(_build_struct(name, reward, weighted_reward, columns.weight, columns.listed_requests))
        return structs


def _build_struct(model: str, reward: str, reward_column: str, weight_column: str, listed_column: str) -> str:
    """Return the SQL of a model's terms of the reward metric. `list_length` is 0 if it has no list for the unit."""
    return (
        f"struct({quote_literal(model)} as model, {quote_literal(reward)} as objective, {reward_column} as earned, "
        f"{weight_column} as weight, if({listed_column} > 0, bigint(rows), 0L) as list_length)"
    )
