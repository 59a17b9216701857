"""The kernel's view of a batch of logged requests: its configuration, and the validated rows as flat arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from receval.config.off_policy import PolicyKind
from receval.errors import make_executor_error
from receval.limits import MAX_POSITIONS
from receval.lists.ragged import (
    Floats,
    Integers,
    Mask,
    equals_previous,
    get_list_sizes,
    get_offsets,
    get_row_ids,
    to_numpy,
)
from receval.off_policy.columns import LogColumns, PolicyColumns, get_reward_column


class KernelConfig(NamedTuple):
    """The parameters of the kernel.

    Attributes:
        policies: The name and the kind of each target policy.
        rewards: The names of the rewards.
        bias_curves: The position bias curves to estimate under. Without any, weights come from propensities.
        unknown_bias_hint: The remedy for a position that the first curve has no value for.
        first_position: The number of the top position.
        min_position: The lowest valid position. It is below `first_position` if that was only inferred.
        minus_one_is_an_item: Whether -1 in a policy's list is an item, and not padding.
    """

    policies: tuple[tuple[str, PolicyKind], ...]
    rewards: tuple[str, ...]
    bias_curves: tuple[Floats, ...] = ()
    unknown_bias_hint: str = ""
    clip: float | None = None
    first_position: int = 1
    min_position: int = 0
    accept_mixed_rows: bool = False
    minus_one_is_an_item: bool = False

    @property
    def sum_columns(self) -> list[str]:
        """The names of the sums that the kernel returns for each request."""
        reward_indexes = range(len(self.rewards))
        names = [LogColumns.REQUESTS, LogColumns.ROWS, *map(get_reward_column, reward_indexes)]
        for columns in map(PolicyColumns, range(len(self.policies))):
            names += [columns.weight, columns.listed_requests, columns.supported_exposure, columns.exposure]
            for curve_index in range(len(self.bias_curves) or 1):
                names += [columns.get_weighted_reward(curve_index, index) for index in reward_indexes]
        return names


def describe_duplicate_position(request: object, position: float) -> str:
    """Return the error message for a request that has two rows at `position`."""
    return (
        f'log: request "{str(request)[:80]}" has two rows at position {position:g}. Check the request column, '
        "and whether a join has repeated rows."
    )


class LoggedRequests:
    """The logged rows of a `batch` that has a row per request, and a list for each column of the log.

    Creating one raises an executor error for an invalid position or propensity.

    Attributes:
        sizes: The number of logged rows in each request.
        offsets: The index of each request's first logged row.
        request_indexes: The request of each logged row.
        positions: The position of each logged row, as the log numbers it.
        slots: The zero-based position of each logged row.
        sorted_positions: `positions` in ascending order within each request, and likewise `sorted_slots`.
        bias_curves: The configured curves, each followed by a NaN that stands for all deeper positions.
        logged_biases: For each curve, the position bias of each logged row.
        propensities: The propensity of each logged row, or None if the estimator uses none.
    """

    def __init__(self, batch: pa.RecordBatch, config: KernelConfig) -> None:
        self.batch = batch
        self.config = config
        self.sizes = get_list_sizes(batch[LogColumns.POSITION])
        self.offsets = get_offsets(self.sizes)
        self.request_indexes = get_row_ids(self.sizes)
        self.positions = self._read_positions()
        self.sorted_positions = self._sort_positions()
        # A position below the first shows that the first was inferred wrongly, and the driver repeats the pass.
        self.slots = (self.positions - config.first_position).clip(min=0)
        self.sorted_slots = (self.sorted_positions - config.first_position).clip(min=0)

        self.bias_curves = [np.append(curve, np.nan) for curve in config.bias_curves]
        self.logged_biases = [curve[self.slots.clip(max=len(curve) - 1)] for curve in self.bias_curves]
        if self.logged_biases:
            self.validate_rows(self.logged_biases[0] > 0, "position", self.positions, config.unknown_bias_hint)
        self.propensities = self._read_propensities() if LogColumns.PROPENSITY in batch.schema.names else None

    def read_column(self, name: str) -> Floats:
        """Return the column `name` with a value for each logged row, which is NaN for a null."""
        return to_numpy(self.batch[name].flatten(), np.nan)

    def validate_rows(self, is_valid: Mask, value_name: str, values: Floats | Integers, hint: str) -> None:
        """Raise an executor error that quotes the value of the first logged row that is not valid."""
        if is_valid.all():
            return
        index = int(is_valid.argmin())
        item = str(self.batch[LogColumns.ITEM].flatten()[index])[:80]
        location = ""
        if LogColumns.REQUEST_ID in self.batch.schema.names:
            location = f' in request "{self.format_request(int(self.request_indexes[index]))}"'
        value = "missing" if np.isnan(values[index]) else f"{values[index]:g}"
        raise make_executor_error(f'log: the {value_name} of item "{item}"{location} is {value}. {hint}')

    def format_request(self, request_index: int) -> str:
        """Return a request's id for a message, or its user's id if the log has no request column."""
        column = LogColumns.REQUEST_ID if LogColumns.REQUEST_ID in self.batch.schema.names else LogColumns.USER
        return str(self.batch[column][request_index])[:80]

    def _read_positions(self) -> Integers:
        positions = self.read_column(LogColumns.POSITION)
        min_position = self.config.min_position
        is_valid = (positions >= min_position) & (positions < MAX_POSITIONS) & (positions == np.floor(positions))
        hint = f"It must be an integer from {min_position} to {MAX_POSITIONS - 1:,}."
        self.validate_rows(is_valid, "position", positions, hint)
        return positions.astype(np.int64)

    def _sort_positions(self) -> Integers:
        keys = np.sort(self.request_indexes * MAX_POSITIONS + self.positions)
        is_duplicate = equals_previous(keys)
        if is_duplicate.any():
            request_index, position = divmod(int(keys[is_duplicate.argmax()]), MAX_POSITIONS)
            raise make_executor_error(describe_duplicate_position(self.format_request(request_index), position))
        return keys % MAX_POSITIONS

    def _read_propensities(self) -> Floats:
        propensities = self.read_column(LogColumns.PROPENSITY)
        is_valid = (propensities > 0) & (propensities <= 1)
        self.validate_rows(is_valid, "propensity", propensities, "It must be above 0 and at most 1.")
        return propensities
