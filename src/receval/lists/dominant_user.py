"""Decide whether one user id stands for many people, as -1 does for all anonymous visitors."""

from __future__ import annotations

import re
from dataclasses import dataclass

# This excludes 0, the most active user where ids are indexed by frequency, and large negative numbers, such as hashes.
PLACEHOLDER_ID = re.compile(
    r"(?i)-(\d{1,3}|9+|2147483648)|0{4}[0-]*|9{6,}|[\W_]*"
    r"(anon|anonymous|guest|unknown|undefined|null|none|nan|n/?a|missing|default|not.?set|logged.?out|)[\W_]*"
)
# The minimums for a dominant id: its rows, its fraction of all rows, and its multiple of the other users' mean.
MIN_ROW_COUNT = 20
MIN_ROW_FRACTION = 0.1
MIN_RATIO = 10
# The further minimums for an id that is not a placeholder.
MIN_ORDINARY_ROW_COUNT = 100
MIN_OTHER_USER_COUNT = 20
MIN_RATIO_TO_SECOND = 20


@dataclass(frozen=True)
class LargestUser:
    """The user with the most rows. `total_row_count` and `user_count` include that user."""

    id: str
    row_count: int
    second_row_count: int
    total_row_count: int
    user_count: int

    @property
    def is_dominant(self) -> bool:
        """An ordinary id must hold most rows and far exceed the second user, which the head of a power law does not."""
        if not can_dominate(self.row_count, self.total_row_count, self.user_count):
            return False
        if PLACEHOLDER_ID.fullmatch(self.id):
            return True
        return (
            self.user_count > MIN_OTHER_USER_COUNT
            and self.row_count >= max(MIN_ORDINARY_ROW_COUNT, MIN_RATIO_TO_SECOND * self.second_row_count)
            and self.row_count > self.total_row_count / 2
        )


def can_dominate(row_count: float, total_row_count: float, user_count: float) -> bool:
    """Return whether any id with `row_count` rows could be dominant. An upper bound on `row_count` rules all out."""
    if user_count < 2:
        return False
    others_mean = (total_row_count - row_count) / (user_count - 1)
    return row_count >= max(MIN_ROW_COUNT, MIN_ROW_FRACTION * total_row_count, MIN_RATIO * others_mean)
