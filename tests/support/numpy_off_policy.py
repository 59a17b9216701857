"""Run the real off-policy kernel and estimators without Spark, with NumPy in place of Spark's aggregations.

A log is a pandas DataFrame or a dict of arrays, with columns named after their roles and each request's rows adjacent.
A policy's `lists` are a dict by request. A segment must be constant within a user.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from receval.config.off_policy import LOGGING_POLICY, OffPolicySettings
from receval.lists.ragged import get_offsets, to_list_array
from receval.off_policy.aggregation import build_kernel_config
from receval.off_policy.columns import LogColumns, PolicyColumns, get_reward_column
from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import CounterKey, Counters
from receval.off_policy.kernel import sum_request_batches
from receval.off_policy.position_bias import PositionBias
from receval.off_policy.tables import finalize_tables
from receval.off_policy.totals import LogTotals, PolicySupport, PolicyTotals
from receval.stats.sums import ALL_USERS, Segment
from tests.support.numpy_sums import summarize_frames

POLICY_LIST_TYPE = pa.list_(pa.struct([("item", pa.list_(pa.int64()))]))


@dataclass
class KernelResult:
    """The kernel's sums and the segment values, with an array entry per sampling unit."""

    units: dict
    context: EstimationContext

    @property
    def totals(self):
        return self.context.totals

    def summarize(self, curve_index=0):
        """Return the tables of `stats`, which have only sampling error."""
        context = self.context
        frames = {LOGGING_POLICY: self._build_rows(map(get_reward_column, range(len(context.rewards))), "rows")}
        for index, name in enumerate(context.settings.policies):
            columns = PolicyColumns(index)
            rewards = [columns.get_weighted_reward(curve_index, reward) for reward in range(len(context.rewards))]
            frames[name] = self._build_rows(rewards, columns.weight)
        return summarize_frames(context.spec, frames, min_segment_size=context.settings.small_segment_size)

    def finalize(self):
        """Return the tables of `evaluate_logged`."""
        spec = self.context.spec
        selections = {ALL_USERS: slice(None)}
        for name, column in zip(spec.segments, spec.split_by, strict=True):
            values = self.units[column]
            selections |= {Segment(name, str(value)): values == value for value in np.unique(values)}
        support_by_segment = {}
        for segment, selection in selections.items():
            sums = {name: values[selection].sum() for name, values in self.units.items() if name not in spec.split_by}
            indexes = range(len(self.totals.policies))
            support_by_segment[segment] = [PolicySupport.from_sums(sums, index) for index in indexes]
        summaries = [self.summarize(index) for index in range(len(self.context.bias.curves) or 1)]
        return finalize_tables(summaries, self.context, support_by_segment)

    def _build_rows(self, reward_columns, weight_column):
        rewards = self.context.rewards
        (metric,) = self.context.spec.metrics
        aggregation = metric.metric.aggregation
        unit_count = len(self.units["rows"])
        rows = {name: np.tile(self.units[name], len(rewards)) for name in self.context.spec.split_by}
        rows["user"] = np.tile(np.arange(unit_count), len(rewards))
        rows["objective"] = np.repeat(np.array(rewards, object), unit_count)
        terms = {
            "earned": np.concatenate([self.units[name] for name in reward_columns]),
            "weight": np.tile(self.units[weight_column], len(rewards)),
            "rows": np.tile(self.units["rows"], len(rewards)),
            "requests": np.tile(self.units["requests"], len(rewards)),
        }
        rows |= {column: terms[name] for column, name in zip(metric.term_columns, aggregation.terms, strict=True)}
        rows[metric.column] = terms["earned"] / terms["requests"]
        return rows


def run_kernel(log, policies, estimator="position", rewards=("click",), bias=None, **settings):
    """Run the kernel on `log`. `bias` replaces the PositionBias that `settings` imply."""
    settings = OffPolicySettings(policies=policies, **settings)
    if bias is None and estimator != "position":
        bias = PositionBias(None, {})
    elif bias is None and settings.position_bias:
        bias = PositionBias.from_values(settings.position_bias)
    elif bias is None:
        bias = PositionBias.from_assumptions()
    log = {name: np.asarray(values) for name, values in log.items()}
    row_count = len(log["item"])
    log = {"request": np.arange(row_count), "position": np.ones(row_count)} | log
    sizes = np.diff(np.flatnonzero(np.diff(log["request"], prepend=-1, append=-1)))
    first_rows = get_offsets(sizes)
    first_position = 1 if settings.first_position is None else settings.first_position
    config = build_kernel_config(settings, list(rewards), bias, first_position)
    batch = build_batch(log, sizes, settings, rewards, uses_propensities=estimator != "position")
    *request_batches, counter_batch = sum_request_batches([batch], config, [])

    request_sums = pa.Table.from_batches(request_batches)
    unit_ids = log.get("user", log["request"])[first_rows]
    _, first_requests, unit_codes = np.unique(unit_ids, return_index=True, return_inverse=True)
    units = {name: np.bincount(unit_codes, request_sums[name].to_numpy()) for name in config.sum_columns}
    totals = sum_totals(units, counter_batch, len(policies))
    context = EstimationContext(settings, estimator, list(rewards), bias, first_position, totals)
    for name, column in zip(settings.segment_names, context.spec.split_by, strict=True):
        units[column] = log[name][first_rows[first_requests]]
    return KernelResult(units, context)


def build_batch(log, sizes, settings, rewards, uses_propensities):
    """Return the kernel's input for `log`, whose requests have `sizes` rows."""
    first_rows = get_offsets(sizes)
    request_ids = log["request"][first_rows]
    numbers = {get_reward_column(index): log[name] for index, name in enumerate(rewards)}
    numbers[LogColumns.POSITION] = log["position"]
    if uses_propensities:
        numbers[LogColumns.PROPENSITY] = log["propensity"]
    has_outcome = np.any([log[name] > 0 for name in rewards], axis=0)
    arrays = {
        LogColumns.REQUEST_ID: request_ids,
        LogColumns.ITEM: to_list_array(sizes, log["item"]),
        LogColumns.OUTCOME_ROWS: np.add.reduceat(has_outcome.astype(int), first_rows),
    }
    for index, policy in enumerate(settings.policies.values()):
        column = PolicyColumns(index).definition
        if policy.column:
            numbers[column] = log[policy.column]
        else:
            lists = policy.lists.data
            structs = [[{"item": lists[request]}] if request in lists else None for request in request_ids]
            arrays[column] = pa.array(structs, POLICY_LIST_TYPE)
    arrays |= {name: to_list_array(sizes, values.astype(float)) for name, values in numbers.items()}
    return pa.RecordBatch.from_pydict(arrays)


def sum_totals(units, counter_batch, policy_count):
    """Return the equivalent of `collect_totals`."""
    counters = Counters()
    for row in counter_batch.select(["counter", "position", "rows"]).to_pylist():
        counters.add(CounterKey.decode(row["counter"]), row["rows"], row["position"])
    row_counts = units["rows"]
    policies = [
        PolicyTotals(
            weight=units[columns.weight].sum(),
            listed_requests=units[columns.listed_requests].sum(),
            supported_exposure=units[columns.supported_exposure].sum(),
            exposure=units[columns.exposure].sum(),
            weight_squared=(units[columns.weight] ** 2).sum(),
            weight_times_rows=(units[columns.weight] * row_counts).sum(),
        )
        for columns in map(PolicyColumns, range(policy_count))
    ]
    return LogTotals(
        counters,
        unit_count=len(row_counts),
        request_count=units["requests"].sum(),
        max_unit_requests=units["requests"].max(),
        row_count=row_counts.sum(),
        rows_squared=(row_counts**2).sum(),
        policies=policies,
    )
