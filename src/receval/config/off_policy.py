"""The settings of `evaluate_logged`, which are also the keys of a config file that has a `log`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from receval.config.base import AsList, FiniteNumber, Section
from receval.config.job import JobSettings
from receval.config.ranking import RankingSettings
from receval.config.sources import NamedSource, Source
from receval.schema.stored_settings import remove_secrets

# The model name of the policy that produced the log.
LOGGING_POLICY = "logged"
REWARD_METRIC = "reward"

EstimatorName = Literal["position", "ips", "snips"]
PolicyKind = Literal["score", "probability", "lists"]


class Policy(Section):
    """A target policy, which has exactly one of these keys."""

    score: str | None = Field(default=None, min_length=1)
    """A column of the log, by which the policy reorders each request's items, highest first. Ties go to the smaller
    item id, and missing scores go last."""
    probability: str | None = Field(default=None, min_length=1)
    """A column of the log with the probability that the policy shows the logged item at the logged position. It
    requires a propensity column."""
    lists: Source | None = None
    """The source of the policy's predictions, keyed by request, by user or by both."""

    @model_validator(mode="before")
    @classmethod
    def _require_table(cls, value: Any) -> Any:
        if not isinstance(value, dict | Policy):
            raise ValueError(
                'specify its kind: {"score": "column"}, {"probability": "column"} or {"lists": predictions}'
            )
        return value

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        if sum(value is not None for value in (self.score, self.probability, self.lists)) != 1:
            raise ValueError("give one of score, probability and lists")
        return self

    @property
    def kind(self) -> PolicyKind:
        """The name of the key that is set."""
        if self.score:
            return "score"
        return "probability" if self.probability else "lists"

    @property
    def column(self) -> str | None:
        """The column of the log that defines the policy, or None if it has `lists`."""
        return self.score or self.probability


class OffPolicySettings(JobSettings):
    """The settings of an off-policy evaluation on an impression log."""

    log: Source | None = None
    """The source of the impression log, with a row for each item that was shown. It is required."""
    policies: dict[str, Policy] = {}
    """The target policies by name. Each is compared with the logging policy, whose name is `logged`."""
    rewards: Annotated[list[str], AsList, Field(min_length=1)] | None = None
    """The reward columns, each of which is an objective. By default they are the keys of `weights`, or else the columns
    with names such as `click` and `purchase`."""
    estimator: EstimatorName | None = None
    """The estimator: the `position`-based model, inverse propensity scoring (`ips`) or self-normalized IPS (`snips`).
    The default is `snips` if the log has a propensity and neither `position_bias` nor `randomised` is set, and
    otherwise `position`."""
    position_bias: list[Annotated[FiniteNumber, Field(gt=0)]] | None = Field(default=None, min_length=1)
    """The examination probability of each position, from the first on. Without it or `randomised`, the `position`
    estimator gives estimates but no hypothesis test."""
    randomised: bool | str = False
    """A column that marks the rows that were shown in random order, or true for all rows. The position bias is
    estimated from them."""
    clip: FiniteNumber | None = Field(default=None, ge=1)
    """The maximum importance weight, for `ips` and `snips`. Clipping reduces variance and adds bias."""
    first_position: Literal[0, 1] | None = None
    """The number of the top position. By default it is 0 if the log has a position 0, and otherwise 1."""
    complete_log: bool = False
    """Whether the log has every item that was shown, although it seems to have only clicked rows."""

    @field_validator("position_bias", mode="before")
    @classmethod
    def _convert_array(cls, value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else value

    @property
    def sources(self) -> dict[str, Source]:
        """The sources of the log, of the policies' lists and of the segments, by the input's name."""
        sources = {"log": self.log} if self.log else {}
        for name, policy in self.policies.items():
            if policy.lists:
                sources[NamedSource("predictions", policy.lists, name).name] = policy.lists
        if self.segments and self.segments.table:
            sources["segments"] = self.segments.table
        return sources

    def to_ranking_settings(self) -> RankingSettings:
        """Return the shared settings with the defaults of `evaluate`, by whose rules the policies' lists are read."""
        shared_values = {name: value for name, value in self if name in JobSettings.model_fields}
        return RankingSettings.model_construct(**shared_values)

    def to_record(self) -> dict[str, Any]:
        """Return the settings as JSON values, without in-memory data or secrets.

        The stored format has the keys of `evaluate` in every run, so those are recorded with their defaults.
        """
        record = self.to_ranking_settings().to_record()
        record["score_metric"] = REWARD_METRIC
        record |= remove_secrets(self.model_dump(mode="json"))
        return record
