"""The working column names of an impression log, and of the kernel's sums."""

from __future__ import annotations

from typing import Final, NamedTuple


class LogColumns:
    """The fixed column names. Rewards, policies and segments add their own."""

    USER: Final = "user"
    REQUEST: Final = "request"
    ITEM: Final = "item"
    POSITION: Final = "position"
    PROPENSITY: Final = "propensity"
    RANDOMIZED: Final = "randomized"
    # Whether any reward, or any flag such as a click, is above 0.
    HAS_OUTCOME: Final = "has_outcome"

    # The kernel's input also has these. The request's id is for messages, because REQUEST is null beside a user.
    REQUEST_ID: Final = "request_id"
    OUTCOME_ROWS: Final = "outcome_rows"

    # The kernel's output has these. COUNTER is null in a row of sums. A counter's row has its value in ROWS.
    COUNTER: Final = "counter"
    REQUESTS: Final = "requests"
    ROWS: Final = "rows"
    # The aggregation by sampling unit adds this, for the counters that are maximums.
    MAX_ROWS: Final = "max_rows"


def get_reward_column(reward_index: int) -> str:
    """Return the column of a logged reward, or of its sum."""
    return f"reward_{reward_index}"


class PolicyColumns(NamedTuple):
    """The column names of the policy at `policy_index`."""

    policy_index: int

    @property
    def definition(self) -> str:
        """The input column with the policy's scores, probabilities or lists."""
        return f"policy_{self.policy_index}"

    @property
    def weight(self) -> str:
        """The sum of the importance weights, after clipping."""
        return f"weight_{self.policy_index}"

    @property
    def listed_requests(self) -> str:
        """The number of requests for which the policy has a list or scores."""
        return f"listed_{self.policy_index}"

    @property
    def supported_exposure(self) -> str:
        """The part of `exposure` that the log has data for. With propensities, it is the sum of unclipped weights."""
        return f"supported_{self.policy_index}"

    @property
    def exposure(self) -> str:
        """The sum of the position bias over the positions that the policy fills. With propensities, the row count."""
        return f"exposure_{self.policy_index}"

    def get_weighted_reward(self, curve_index: int, reward_index: int) -> str:
        """Return the column of Σ weight × reward, under the position bias curve at `curve_index`."""
        return f"weighted_reward_{self.policy_index}_{curve_index}_{reward_index}"
