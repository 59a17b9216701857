"""The settings that ranking evaluation and off-policy evaluation share."""

from __future__ import annotations

import datetime as dt
from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from receval.config.base import AsList, FiniteNumber, Section, StringKeys, reject_misplaced_keys
from receval.config.dates import DayPattern
from receval.config.in_memory_data import is_dataframe
from receval.config.outputs import Output
from receval.config.sources import ColumnMapping, Source
from receval.schema.column_roles import get_conventional_names, normalize_name

DEFAULT_NAME = "default"
DEFAULT_WEIGHTS = {"clicks": 0.10, "carts": 0.30, "orders": 0.60}
DEFAULT_SMALL_SEGMENT_SIZE = 100


class Segments(Section):
    """The columns to break the results down by."""

    by: Annotated[list[str], AsList]
    """The names of the segment columns. With `history`, `activity` and `popularity` are built in."""
    table: Source | None = None
    """A table of users that has those columns. By default they come from the ground truth or the impression log."""
    small: int = Field(default=DEFAULT_SMALL_SEGMENT_SIZE, ge=0)
    """The number of users below which a segment is marked as a small sample."""


class Statistics(Section):
    """The confidence intervals and hypothesis tests."""

    confidence: float = Field(default=0.95, gt=0, lt=1)
    """The confidence level of the intervals. The significance level of the tests is 1 − `confidence`."""
    intervals: Literal["analytic", "bootstrap", "none"] = "analytic"
    """How confidence intervals are computed: by the delta method, by a Poisson bootstrap, or not at all."""
    test: Literal["t", "randomisation"] = "t"
    """The hypothesis test that compares two models: the paired t-test, or a randomization (permutation) test."""
    resamples: int = Field(default=1000, ge=100, le=10_000)
    """The number of resamples of the bootstrap and of the randomization test."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The random seed of the resamples. Results do not depend on partitioning."""
    unit: Annotated[list[str], AsList, Field(min_length=1)] | None = None
    """The columns that identify the sampling unit, where a user is several columns. By default it is the first."""


class Tracking(Section):
    """Where to log a run in MLflow."""

    experiment: str = Field(min_length=1)
    """The name of the MLflow experiment."""


class JobSettings(Section):
    """The settings of every kind of evaluation."""

    columns: ColumnMapping = {}
    """The column of each role whose name is not recognized, such as `{"user": "shopper"}`. A key such as `truth.item`
    applies to one input, and an empty name disables a role."""
    ids: Literal["checked", "numbers", "text"] = "checked"
    """How text ids such as "007" and "7" are compared: as an error if `checked`, as equal `numbers`, or as different
    `text`."""
    accept_mixed_rows: bool = False
    """Whether rows that seem to come from two lists are accepted as ties and repeated items of one list."""
    accept_dominant_user: bool = False
    """Whether to accept a user id that holds a large fraction of the data, as a placeholder for anonymous visitors
    would."""
    weights: Annotated[dict[str, Annotated[FiniteNumber, Field(ge=0)]] | None, StringKeys] = None
    """The weight of each objective or reward in the score. Clicks, carts and orders have 0.1, 0.3 and 0.6 by
    default."""
    segments: Segments | None = None
    """The user segments to break the results down by: column names, a DataFrame of users, or a table of `by`, `table`
    and `small`."""
    statistics: Statistics = Statistics()
    """The settings of confidence intervals and hypothesis tests."""
    gates: Annotated[list[str], AsList] = []
    """The conditions that the run must meet, such as `gain(ndcg@10) >= 0`. A failed gate shows in `result.passed`, and
    does not raise."""
    name: str = Field(default=DEFAULT_NAME, min_length=1)
    """The job's name, which separates its run history from that of other jobs in a shared output."""
    date: dt.date | None = None
    """The day on which the predictions were made or the impressions were logged. It fills the `{date}` placeholders."""
    empty_days: Annotated[list[DayPattern], AsList] = []
    """The weekdays and dates that have no data, such as `saturday`. Evaluating one raises `EmptyDay`."""
    output: Annotated[list[Output], AsList] = []
    """Where to store the run: a path, a table of output keys, or a list of these. By default it is not stored."""
    report: bool = True
    """Whether to store the HTML report with the run."""
    mlflow: bool | Tracking = False
    """Whether to log the run to MLflow, or a table that names the `experiment`."""
    spark: dict[str, Any] = Field(default={}, exclude=True, repr=False)
    """The Spark configuration, for a session that receval starts. A warning names any key that cannot take effect."""

    @field_validator("spark")
    @classmethod
    def _reject_misplaced_settings(cls, options: dict[str, Any]) -> dict[str, Any]:
        reject_misplaced_keys(key for key in options if key in cls.model_fields)
        return options

    @field_validator("segments", mode="before")
    @classmethod
    def _expand_segments_shorthand(cls, value: Any, info: ValidationInfo) -> Any:
        """Expand column names, or a DataFrame, which stands for all of its columns except the user's."""
        if isinstance(value, str | list | tuple):
            return {"by": value}
        if not is_dataframe(value):
            return value
        user_columns = set(get_conventional_names("user"))
        for role, names in info.data.get("columns", {}).items():
            if "user" in role:
                user_columns.update(map(normalize_name, names))
        return {"table": value, "by": [name for name in value.columns if normalize_name(str(name)) not in user_columns]}

    @property
    def segment_names(self) -> list[str]:
        """The names of the user segment columns."""
        return self.segments.by if self.segments else []

    @property
    def small_segment_size(self) -> int:
        """The number of users below which a segment is a small sample."""
        return self.segments.small if self.segments else DEFAULT_SMALL_SEGMENT_SIZE

    @property
    @abstractmethod
    def sources(self) -> dict[str, Source]:
        """Every source that the job reads, by the input's name."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Return the settings as JSON values for the run's record, without in-memory data or secrets."""
