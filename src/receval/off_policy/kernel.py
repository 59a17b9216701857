"""The kernel: weight each logged row for each policy, and sum the rows of each request. It uses no Spark.

The input has a row per request, with a list for each column of the log. The output has a row of sums per request,
followed by a row for each counter of the whole partition.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from receval.lists.ragged import Floats, Integers, count_by_row, get_local_indices, split_batch, to_numpy
from receval.off_policy.columns import LogColumns, PolicyColumns, get_reward_column
from receval.off_policy.counters import CounterKey, Counters, LogCounter
from receval.off_policy.importance_weights import ImportanceWeights, WeightCalculator
from receval.off_policy.logged_requests import KernelConfig, LoggedRequests

# The working memory is a small multiple of this many numbers.
MAX_BATCH_ELEMENTS = 1_000_000


class SparseReward(NamedTuple):
    """The logged rows with a positive reward, and their values. They are few, and only they need weighting."""

    row_indexes: Integers
    values: Floats


def sum_request_batches(
    batches: Iterable[pa.RecordBatch], config: KernelConfig, key_columns: list[str]
) -> Iterator[pa.RecordBatch]:
    """Yield the `key_columns` and the sums of each request in `batches`, and then one batch of counters."""
    counters = Counters()
    schema = None
    for batch in batches:
        for requests in split_batch(batch, MAX_BATCH_ELEMENTS):
            sums = _sum_requests(LoggedRequests(requests, config), counters)
            columns = {name: requests[name] for name in key_columns}
            columns[LogColumns.COUNTER] = pa.nulls(len(requests), pa.string())
            columns[LogColumns.POSITION] = pa.nulls(len(requests), pa.int32())
            columns |= {name: sums[name] for name in config.sum_columns}
            output = pa.RecordBatch.from_pydict(columns)
            schema = output.schema
            yield output
    if schema:
        counter_rows = [
            {LogColumns.COUNTER: key.encode(), LogColumns.POSITION: position, LogColumns.ROWS: value}
            for key, position, value in counters
        ]
        yield pa.RecordBatch.from_pylist(counter_rows, schema)


def _sum_requests(requests: LoggedRequests, counters: Counters) -> dict[str, Floats]:
    """Return each of the kernel's sums for each request, and add to `counters`."""
    _count_logged_rows(requests, counters)
    _count_missing_positions(requests, counters)
    sums = {LogColumns.REQUESTS: np.ones(len(requests.sizes)), LogColumns.ROWS: requests.sizes.astype(float)}
    rewards = [_read_reward(requests, index, counters) for index in range(len(requests.config.rewards))]
    for index, reward in enumerate(rewards):
        sums[get_reward_column(index)] = _sum_by_request(requests, reward.row_indexes, reward.values)
    calculator = WeightCalculator(requests, counters)
    for index in range(len(requests.config.policies)):
        sums |= _sum_policy(requests, index, calculator.compute_weights(index), rewards, counters)
    return sums


def _count_logged_rows(requests: LoggedRequests, counters: Counters) -> None:
    counters.add_by_position(CounterKey(LogCounter.IMPRESSIONS), requests.positions)
    counters.add(CounterKey(LogCounter.OUTCOME_ROWS), to_numpy(requests.batch[LogColumns.OUTCOME_ROWS]).sum())
    is_below_gap = requests.sorted_slots != get_local_indices(requests.sizes)
    counters.add(CounterKey(LogCounter.ROWS_BELOW_GAP), np.count_nonzero(is_below_gap))
    propensities = requests.propensities
    if propensities is not None:
        counters.add_by_position(CounterKey(LogCounter.PROPENSITY_SUM), requests.positions, propensities)
        counters.add_by_position(CounterKey(LogCounter.SQUARED_PROPENSITY_SUM), requests.positions, propensities**2)


def _count_missing_positions(requests: LoggedRequests, counters: Counters) -> None:
    """Count the positions above each request's last row, and those of them that have no row.

    Several consecutive rows may be a later page, so no row is expected above them.
    """
    sizes = requests.sizes
    top_positions = requests.sorted_positions[requests.offsets]
    last_positions = requests.sorted_positions[requests.offsets + sizes - 1]
    is_contiguous = (sizes > 1) & (last_positions - top_positions + 1 == sizes)
    range_starts = np.where(is_contiguous, top_positions, np.minimum(top_positions, requests.config.first_position))
    position_count = int(last_positions.max()) + 1
    last_row_counts = count_by_row(last_positions, position_count)
    expected_counts = np.cumsum(count_by_row(range_starts, position_count) - last_row_counts).astype(float)
    present_counts = count_by_row(requests.sorted_positions, position_count) - last_row_counts
    positions = np.arange(position_count)
    counters.add_by_position(CounterKey(LogCounter.EXPECTED_ROWS), positions, expected_counts)
    counters.add_by_position(CounterKey(LogCounter.MISSING_ROWS), positions, expected_counts - present_counts)
    counters.add(CounterKey(LogCounter.CONTIGUOUS_REQUESTS), np.count_nonzero(is_contiguous))


def _read_reward(requests: LoggedRequests, reward_index: int, counters: Counters) -> SparseReward:
    """Validate and count the values of a reward column, and return the positive ones."""
    values = requests.read_column(get_reward_column(reward_index))
    is_null = np.isnan(values)
    is_valid = is_null | ((values >= 0) & (values < np.inf))
    name = requests.config.rewards[reward_index]
    requests.validate_rows(is_valid, name, values, "A reward must be finite and at least 0.")
    counters.add(CounterKey(LogCounter.ZERO_REWARDS, reward_index=reward_index), np.count_nonzero(values == 0))
    counters.add(CounterKey(LogCounter.UNIT_REWARDS, reward_index=reward_index), np.count_nonzero(values == 1))
    counters.add(CounterKey(LogCounter.NULL_REWARDS, reward_index=reward_index), np.count_nonzero(is_null))
    row_indexes = np.flatnonzero(values > 0)
    reward = SparseReward(row_indexes, values[row_indexes])
    counters.add_by_position(
        CounterKey(LogCounter.REWARD_SUM, reward_index=reward_index), requests.positions[row_indexes], reward.values
    )
    return reward


def _sum_policy(
    requests: LoggedRequests,
    policy_index: int,
    weights: ImportanceWeights,
    rewards: list[SparseReward],
    counters: Counters,
) -> dict[str, Floats]:
    """Clip a policy's `weights`, and return its sums for each request. Counters refer to the first bias curve."""
    clip = requests.config.clip
    clipped_by_curve = [values.clip(max=clip) for values in weights.by_curve] if clip else weights.by_curve
    clipped = clipped_by_curve[0]
    counters.add(CounterKey(LogCounter.SQUARED_WEIGHT_SUM, policy_index), float(clipped @ clipped))
    counters.add(CounterKey(LogCounter.MAX_WEIGHT, policy_index), clipped.max())
    columns = PolicyColumns(policy_index)
    sums = {
        columns.weight: np.add.reduceat(clipped, requests.offsets),
        columns.listed_requests: weights.has_list.astype(float),
        columns.supported_exposure: np.add.reduceat(weights.supported_exposure, requests.offsets),
        columns.exposure: weights.exposure,
    }
    for reward_index, (row_indexes, values) in enumerate(rewards):
        for curve_index, curve_weights in enumerate(clipped_by_curve):
            column = columns.get_weighted_reward(curve_index, reward_index)
            sums[column] = _sum_by_request(requests, row_indexes, curve_weights[row_indexes] * values)
        excess_weights = weights.by_curve[0][row_indexes] - clipped[row_indexes]
        counters.add(CounterKey(LogCounter.CLIPPED_REWARD, policy_index, reward_index), float(excess_weights @ values))
        if weights.target_slots is not None:
            # A weight is the bias at the target slot divided by the bias at the logged slot.
            key = CounterKey(LogCounter.BIAS_GRADIENT, policy_index, reward_index)
            weighted_rewards = clipped[row_indexes] * values
            counters.add_by_position(key, weights.target_slots[row_indexes], weighted_rewards)
            counters.add_by_position(key, requests.slots[row_indexes], -weighted_rewards)
    return sums


def _sum_by_request(requests: LoggedRequests, row_indexes: Integers, values: Floats) -> Floats:
    return np.bincount(requests.request_indexes[row_indexes], values, len(requests.sizes)).astype(float)
