"""The inputs that a metric can require in addition to the ranks of the relevant items."""

from __future__ import annotations

from dataclasses import dataclass

from receval.schema.quality_counters import QualityCounter


@dataclass(frozen=True)
class MetricRequirement:
    """An input that a metric needs, and what the match stage adds to provide it.

    Attributes:
        name: The requirement's identifier.
        description: What the user must provide, as error messages show it. None if the user provides nothing.
        settings: The settings of which at least one must be set.
        role: The column role to load from the ground truth or the catalog.
        case_columns: The optional columns that the match kernel adds to each case.
        truth_attribute: The field that is added to each ground truth item.
        shown_attribute: The field that is added to each recommended item in the column `shown`.
        missing_counter: The counter of the relevant items whose `truth_attribute` is null.
    """

    name: str
    description: str | None = None
    settings: tuple[str, ...] = ()
    role: str | None = None
    case_columns: tuple[str, ...] = ()
    truth_attribute: str | None = None
    shown_attribute: str | None = None
    missing_counter: QualityCounter | None = None


_CATALOG_WITH_FEATURES = "`catalog`, with vectors or tags"

GAINS = MetricRequirement("gains")
# Keeps the ground truth items that were judged not relevant.
JUDGED = MetricRequirement("judged")
LISTS = MetricRequirement("lists", case_columns=("top",))
SCORES = MetricRequirement("scores", case_columns=("scores",))
RATINGS = MetricRequirement("ratings", "a score in the predictions and a grade in the truth")
BASELINE = MetricRequirement("baseline", "several models", case_columns=("shared_from",))
CATALOG_SIZE = MetricRequirement("catalog size", "`catalog` or `catalog_size`", settings=("catalog", "catalog_size"))
SEEN = MetricRequirement("seen", "`history`", settings=("history",), case_columns=("top", "seen_ranks"))
POPULARITY = MetricRequirement(
    "popularity", "`history`", settings=("history",), case_columns=("top",), shown_attribute="users"
)
TRUTH_POPULARITY = MetricRequirement("truth popularity", "`history`", settings=("history",), truth_attribute="users")
FEATURES = MetricRequirement(
    "features",
    _CATALOG_WITH_FEATURES,
    settings=("catalog",),
    role="features",
    case_columns=("top",),
    shown_attribute="features",
)
TRUTH_FEATURES = MetricRequirement(
    "truth features",
    _CATALOG_WITH_FEATURES,
    settings=("catalog",),
    role="features",
    truth_attribute="features",
    missing_counter=QualityCounter.TRUTH_WITHOUT_FEATURES,
)
TAGS = MetricRequirement(
    "tags", "`catalog`, with tags", settings=("catalog",), role="tags", case_columns=("top",), shown_attribute="tags"
)
# The distribution of each user's history over the catalog's tags.
TAG_DISTRIBUTION = MetricRequirement("tag distribution", "`history`", settings=("history",))
VALUE = MetricRequirement(
    "value",
    "a value column in the truth or `catalog`",
    role="value",
    truth_attribute="value",
    missing_counter=QualityCounter.ITEMS_WITHOUT_VALUE,
)
PROPENSITY = MetricRequirement(
    "propensity",
    "a propensity column in the truth or `catalog`",
    role="propensity",
    truth_attribute="propensity",
    missing_counter=QualityCounter.ITEMS_WITHOUT_PROPENSITY,
)
