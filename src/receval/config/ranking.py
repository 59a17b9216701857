"""The settings of `evaluate`, which are also the keys of its config file."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from receval.config.base import FiniteNumber, Section, StringKeys, split_names
from receval.config.baselines import parse_baseline
from receval.config.conventions import Convention
from receval.config.dates import Window
from receval.config.in_memory_data import LOCATION_KEYS, is_in_memory_data
from receval.config.job import JobSettings
from receval.config.sources import NamedSource, Source
from receval.config.splits import SplitRules
from receval.schema.stored_settings import remove_secrets

DEFAULT_K = 20
DEFAULT_PRIMARY_METRIC = f"ndcg@{DEFAULT_K}"
USER_POPULATIONS = ("truth", "predicted", "common")
BUILT_IN_SEGMENTS = ("activity", "popularity")
BUILT_IN_ITEM_SEGMENTS = ("familiarity", "item_popularity")


class CustomMetric(Section):
    """A user-defined metric."""

    function: Any
    """A function of `(ranked, truth)`, or a reference to one as `file.py:function` or `module:function`."""
    better: Literal["higher", "lower"] = "higher"
    """The direction in which the metric improves, for comparisons and gates."""


class MetricOptions(Section):
    """The parameters of individual metrics."""

    distance: Literal["cosine", "jaccard", "euclidean", "pearson"] | None = None
    """The distance between two items, for the diversity and similarity metrics. By default it is `cosine` for vectors
    and `jaccard` for tags."""
    rbp_persistence: float = Field(default=0.8, gt=0, lt=1)
    """The probability that a user continues to the next item, in rank-biased precision (`rbp`)."""
    rbo_persistence: float = Field(default=0.9, gt=0, lt=1)
    """The persistence parameter of rank-biased overlap (`rbo`). A lower value gives the top ranks more weight."""
    err_max_grade: FiniteNumber = Field(default=4, gt=0, le=1000)
    """The highest grade of the scale, in expected reciprocal rank (`err`)."""
    min_propensity: float = Field(default=0.01, gt=0, le=1)
    """The lower bound at which `ips_recall` clips propensities."""
    errors: Literal["pooled", "per_user"] = "pooled"
    """Whether rating errors such as `rmse` are micro-averaged over all pairs (`pooled`) or macro-averaged over users
    (`per_user`)."""


class RankingSettings(JobSettings):
    """The settings of an evaluation of predictions against ground truth."""

    predictions: dict[str, Source] = {}
    """The source of one model's predictions, or a dict of sources by model name. It is required unless there are
    `baselines`."""
    truth: Source | None = None
    """The source of the ground truth, or in Python a split. It is required unless there are `events`."""
    events: Source | None = None
    """An interaction log, which `split` divides into the history and the ground truth."""
    split: SplitRules | None = None
    """How to split `events`, such as `{"last": "7d"}`."""
    accept_repeats: bool = False
    """Whether to accept a history that contains nearly all of the ground truth, which usually indicates leakage."""
    among_candidates: bool | None = None
    """Whether the model scored only the ground truth's own (user, item) pairs. By default this is inferred from the
    data."""

    metrics: list[Any] | None = Field(default=None, min_length=1)
    """The metrics to compute, as names such as `ndcg@10` or as functions. The default is `precision`, `recall`,
    `capped_recall`, `map`, `ndcg`, `mrr` and `hit_rate` at k = 20."""
    custom_metrics: dict[str, CustomMetric] = {}
    """User-defined metrics by name, each a function, a reference to one, or a table of `function` and `better`."""
    metric_options: MetricOptions = MetricOptions()
    """The parameters of individual metrics."""
    convention: Convention = Convention()
    """The name of a preset that reproduces another library's metrics, or a table of switches."""
    min_relevance: FiniteNumber | None = None
    """The lowest grade that is relevant. By default every grade above 0 is."""
    grades: Annotated[dict[str, FiniteNumber] | None, StringKeys] = Field(default=None, min_length=1)
    """The grade of each text label in the ground truth, such as `{"E": 3, "I": 0}`."""
    primary_metric: str | None = None
    """The metric of the report's headline. By default it is the score, else the first of `metrics`, else `ndcg@20`."""

    score_metric: str = f"capped_recall@{DEFAULT_K}"
    """The metric whose weighted sum over the objectives is the score."""
    objectives: Annotated[dict[str, str] | None, StringKeys] = None
    """A list of the objectives to evaluate, or a map from the data's names and codes to them. By default all are
    evaluated."""
    allow_empty_objectives: bool = False
    """Whether to accept a weighted or selected objective that has no ground truth. It adds 0 to the score."""

    users: Source | str = "truth"
    """The users to evaluate: all with ground `truth`, those that a model `predicted` for, those `common` to all models,
    or those in a source."""
    window: Window | None = None
    """The time window whose events are the ground truth, if `truth` is an event log."""
    history: Source | None = None
    """The source of the users' earlier interactions, such as the training set."""
    exclude_seen: bool = False
    """Whether to remove the items in a user's `history` from both the predictions and the ground truth."""
    catalog: Source | None = None
    """The source of the items, with their titles, groups, and the vectors, tags, values or propensities that metrics
    need."""
    catalog_size: int | None = Field(default=None, ge=1)
    """The number of items, for metrics that need nothing else from `catalog`."""
    candidates: Source | None = None
    """The source of the candidates that the ranker chose from, for the retrieval and ranking breakdown in
    `result.funnel`."""

    baseline: str | None = None
    """The model that the others are compared with. By default it is the first."""
    baselines: list[str] = []
    """The built-in models to compare every other with: `popular`, `popular:7d`, `repeat`, `repeat:frequent` and
    `covisit`. They are built from the history."""
    item_segments: list[str] = []
    """The columns of `catalog` to break recall and exposure down by. With `history`, `familiarity` and
    `item_popularity` are built in."""
    random_order: bool = False
    """Whether the ground truth's logged positions were random, so that position bias favors no model."""
    min_coverage: float | None = Field(default=None, ge=0, le=1)
    """The fraction of users or pairs on which a gated metric must be computed. By default 80% must have a prediction,
    and 20% a defined value."""

    store_lists: bool = False
    """Whether to also store each predicted list, down to the largest cutoff."""
    store_items: bool = True
    """Whether to also store the per-item table."""

    @field_validator("predictions", mode="before")
    @classmethod
    def _index_by_model(cls, value: Any) -> Any:
        """Give a single unnamed model the name ""."""
        is_keyed = isinstance(value, dict) and value.keys().isdisjoint(LOCATION_KEYS) and not is_in_memory_data(value)
        return value if is_keyed else {"": value}

    @field_validator("metrics", mode="before")
    @classmethod
    def _to_metric_list(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value.split(",")
        return [value] if callable(value) else value

    @field_validator("primary_metric")
    @classmethod
    def _normalize_metric_name(cls, name: str | None) -> str | None:
        return name and name.lower().replace(" ", "")

    @field_validator("item_segments", mode="before")
    @classmethod
    def _deduplicate_item_segments(cls, value: Any) -> Any:
        names = split_names(value)
        return list(dict.fromkeys(names)) if isinstance(names, list | tuple) else names

    @field_validator("baselines", mode="before")
    @classmethod
    def _normalize_baselines(cls, value: Any) -> Any:
        if not isinstance(value, Iterable):
            return value
        names = list(dict.fromkeys(str(name).strip().lower() for name in split_names(value)))
        for name in names:
            parse_baseline(name)
        return names

    @field_validator("custom_metrics", mode="before")
    @classmethod
    def _wrap_functions(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {name: metric if isinstance(metric, dict) else {"function": metric} for name, metric in value.items()}

    @field_validator("objectives", mode="before")
    @classmethod
    def _to_objective_mapping(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return {str(name): str(name) for name in value}
        return value

    @field_validator("users", mode="plain")
    @classmethod
    def _parse_users(cls, value: Any) -> Source | str:
        if isinstance(value, str) and value in USER_POPULATIONS:
            return value
        return Source.model_validate(value)

    @property
    def inputs(self) -> list[NamedSource]:
        """The configured inputs: the predictions first, then the ground truth, then the others."""
        inputs = [NamedSource("predictions", source, model) for model, source in self.predictions.items()]
        sources_by_kind = {
            "truth": self.truth,
            "history": self.history,
            "catalog": self.catalog,
            "candidates": self.candidates,
            "users": self.users,
            "segments": self.segments.table if self.segments else None,
        }
        inputs += [NamedSource(kind, source) for kind, source in sources_by_kind.items() if isinstance(source, Source)]
        return inputs

    @property
    def sources(self) -> dict[str, Source]:
        """The source of each of `inputs` and of `events`, by the input's name."""
        sources = {named_source.name: named_source.source for named_source in self.inputs}
        if self.events:
            sources["events"] = self.events
        return sources

    def to_record(self) -> dict[str, Any]:
        """Return the settings as JSON values, with functions by name and without in-memory data or secrets."""
        record = self.model_dump(mode="json", exclude={"metrics", "custom_metrics", "users"})
        record["users"] = self.users if isinstance(self.users, str) else self.users.model_dump(mode="json")
        record["metrics"] = self.metrics and [_get_metric_name(metric) for metric in self.metrics]
        record["custom_metrics"] = {
            name: _get_metric_name(metric.function) for name, metric in self.custom_metrics.items()
        }
        return dict(remove_secrets(record))


def _get_metric_name(metric: Callable[..., Any] | str) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "function")
