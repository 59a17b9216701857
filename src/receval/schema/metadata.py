"""A run's metadata, which is stored as the JSON record. The field names are the stored keys."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from receval.schema.columns import get_segment_column, get_stored_segment_column

FORMAT_VERSION = 4

Direction = Literal["higher", "lower", "neither"]
CoverageKind = Literal["pairs", "lists", "defined"]
GateStatus = Literal["passed", "failed", "skipped", "inconclusive"]


class InputMetadata(BaseModel):
    """An input's source, its column mapping, and in `guesses` what was inferred about its schema."""

    source: str | None
    format: str | None = None
    where: str | None = None
    columns: dict[str, list[str]] = {}
    guesses: list[str] = []


class MetricMetadata(BaseModel):
    """A metric at its cutoff, such as "ndcg@10", with the text that defines it."""

    name: str
    better: Direction
    family: str
    definition: str

    @property
    def cutoff(self) -> int | None:
        _, _, cutoff = self.name.partition("@")
        return int(cutoff) if cutoff else None


class ScoreContribution(BaseModel):
    """How a per-user row contributes to the score.

    The contribution is the row's `column`, times its user weight if `is_weighted`, times a factor. `factors` has an
    entry of (model, objective, factor) for each weighted objective.
    """

    column: str
    is_weighted: bool
    factors: list[tuple[str | None, str | None, float | None]]


class GateResult(BaseModel):
    """The result of one gate for one model and objective.

    A `significant_drop` gate also has its `reference` value, and in `noise` the margin that a significant drop exceeds.
    """

    gate: str
    model: str | None
    objective: str | None
    metric: str
    status: GateStatus
    value: float | None
    message: str
    reference: float | None = None
    noise: float | None = None


class MetricCoverage(BaseModel):
    """The `fraction` of the data on which a metric that skips users or pairs was computed.

    `kind` is "pairs" for the ground truth ratings with a prediction, "lists" for the users who were not skipped for
    lack of a list, and "defined" for the users with a defined value.
    """

    model: str | None
    objective: str | None
    metric: str
    segment: str | None = None
    segment_value: str | None = None
    kind: CoverageKind
    fraction: float
    user_count: int


class PerUserSchema(BaseModel):
    """The columns of the per-user table. `columns` has all but the keys, with segments under their working names."""

    user_columns: list[str]
    user_types: list[str]
    item_column: str = "item"
    columns: list[str] = []
    segments: list[str] = []

    @property
    def stored_names(self) -> dict[str, str]:
        """The stored name of each of `columns`."""
        segment_names = {
            get_segment_column(index): get_stored_segment_column(name) for index, name in enumerate(self.segments)
        }
        return {column: segment_names.get(column, column) for column in self.columns}


class SplitMetadata(BaseModel):
    """One split of an interaction log. `window` is the test window of a temporal split."""

    label: str
    method: str
    window: list[str] | None
    counts: dict[str, int | float | None]


class BestModel(BaseModel):
    """The `best` model in the primary metric, and the models that are not significantly different from it."""

    objective: str | None
    best: str
    alike: list[str]


class ChangeCause(BaseModel):
    """One cause of a metric's change, and the part of the change that is attributed to it."""

    cause: str
    detail: str
    effect: float


class MetricChange(BaseModel):
    """A metric's change between the runs `against` and `run`. `noise` is the change's margin of error."""

    model: str | None
    objective: str | None
    metric: str
    run: str
    against: str
    before: float
    after: float
    noise: float | None
    causes: list[ChangeCause]
    notes: list[str]


class EstimatorMetadata(BaseModel):
    """An off-policy estimator and its parameters. `bias` is the origin of `position_bias`."""

    name: str
    clip: float | None
    bias: Literal["given", "estimated", "assumed"] | None
    position_bias: list[float | None] | None
    first_position: int


class SummaryMetadata(BaseModel):
    """The models, objectives and metrics that the result tables hold."""

    models: list[str | None]
    baseline: str | None
    # The models that receval built from the history.
    baselines: list[str] = []
    objectives: list[str | None]
    weights: dict[str, float] | None
    score_metric: str | None
    # The name of a metric, or "score".
    primary_metric: str
    metrics: list[MetricMetadata]
    contribution: ScoreContribution | None
    # The names of the result tables that have rows.
    tables: list[str]


class RunMetadata(PerUserSchema, SummaryMetadata):
    """The metadata that every run has.

    `definition` has the settings that determine what the metrics mean. `counts` has each model's data quality counters.
    """

    # What a metric is averaged over, as messages name it.
    population_name: ClassVar[str]

    format_version: int = FORMAT_VERSION
    product_version: str
    spark_version: str
    run_id: str
    name: str
    date: str | None
    written_at: str
    settings: dict[str, Any]
    convention: str
    definition: dict[str, Any]
    inputs: dict[str, InputMetadata]
    window: list[str] | None
    among_candidates: bool
    depth: int | None
    unit: list[str]
    empty_objectives: list[str]
    complete: bool
    grades: list[float] | None
    counts: list[dict[str, int | float | None]]
    gates: list[GateResult] = []
    coverage: list[MetricCoverage] = []
    # The number of models from which the gated one was selected on the same data.
    candidate_count: int = 1
    splits: list[SplitMetadata] = []
    # The cutoff of the per-item and item segment tables, and the per-item table's row count if it was stored.
    item_depth: int | None = None
    item_rows: int | None = None
    # The models of a rollout, by decreasing number of users. Together they are the run's one model.
    arms: list[str] = []
    leaders: list[BestModel] = []
    # The explanation of a failed drop gate.
    change: MetricChange | None = None
    # For each model whose comparisons have no hypothesis test, the reason.
    withheld: dict[str, str] = {}

    @property
    def confidence(self) -> float:
        """The confidence level of the run's intervals."""
        return float(self.settings["statistics"]["confidence"])


class RankingMetadata(RunMetadata):
    """The metadata of a run that compares predictions with ground truth."""

    population_name: ClassVar[str] = "users"

    # Every stored record has this key, which distinguishes the two kinds of run.
    estimator: None = None


class OffPolicyMetadata(RunMetadata):
    """The metadata of a run on an impression log."""

    population_name: ClassVar[str] = "requests"

    estimator: EstimatorMetadata
