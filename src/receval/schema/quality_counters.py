"""The data quality counters of a run, and their descriptions."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto


class QualityCounter(StrEnum):
    """A counter in a run's record. Its stored key is its name in lower case.

    A metric that is undefined for some users has one more counter, whose key starts with UNDEFINED_PREFIX.
    """

    USERS = auto()
    TRUTH_ITEMS = auto()
    SHARE_WITHOUT_PREDICTIONS = auto()
    REQUESTS = auto()
    IMPRESSIONS = auto()
    RECOMMENDATIONS = auto()
    RATED_PAIRS = auto()
    NULL_TRUTH_USERS = auto()
    NULL_TRUTH_ITEMS = auto()
    REPEATED_TRUTH = auto()
    TRUTH_WITHOUT_GRADE = auto()
    EVENTS_WITHOUT_TIME = auto()
    EVENTS_BEFORE_PREDICTION = auto()
    HISTORY_WITHOUT_TIME = auto()
    TRUTH_RETURNS = auto()
    HISTORY_NON_INTERACTIONS = auto()
    HISTORY_FUTURE_EVENTS = auto()
    SEEN_TRUTH = auto()
    ITEMS_WITHOUT_VALUE = auto()
    ITEMS_WITHOUT_PROPENSITY = auto()
    TRUTH_WITHOUT_FEATURES = auto()
    USERS_WITHOUT_PREDICTIONS = auto()
    USERS_WITHOUT_TRUTH = auto()
    USERS_NOT_SELECTED = auto()
    NULL_PREDICTION_USERS = auto()
    NULL_PREDICTED_ITEMS = auto()
    EMPTY_SLOTS = auto()
    LISTS_AGAINST_SCORES = auto()
    UNORDERED_PREDICTIONS = auto()
    TIED_PREDICTIONS = auto()
    REPEATED_PREDICTIONS = auto()
    DUPLICATE_PREDICTIONS = auto()
    SEEN_PREDICTIONS = auto()
    PAIRS_WITHOUT_PREDICTION = auto()
    USERS_WITH_OTHER_PAIRS = auto()
    ITEMS_NOT_IN_CATALOG = auto()
    NO_ITEM_IN_COMMON = auto()
    HITS_OUTSIDE_CANDIDATES = auto()
    REQUESTS_WITHOUT_USER = auto()
    REQUESTS_WITHOUT_LIST = auto()


UNDEFINED_PREFIX = "undefined_"

# Each description follows a count. The counters of the ground truth are the same for every model.
TRUTH_COUNTERS: dict[str, str] = {
    QualityCounter.NULL_TRUTH_USERS: "ground truth rows have no user or no objective, and are excluded",
    QualityCounter.NULL_TRUTH_ITEMS: "ground truth rows have no item, and are excluded",
    QualityCounter.REPEATED_TRUTH: "ground truth rows repeat an item, which counts once, with its highest grade",
    QualityCounter.TRUTH_WITHOUT_GRADE: "ground truth items have no grade",
    QualityCounter.EVENTS_WITHOUT_TIME: "events have no time, and are excluded",
    QualityCounter.EVENTS_BEFORE_PREDICTION: "events are not later than the prediction, and are excluded",
    QualityCounter.HISTORY_WITHOUT_TIME: "history rows have no time, and are excluded",
    QualityCounter.TRUTH_RETURNS: "ground truth rows are returns, with a negative quantity, and are excluded",
    QualityCounter.HISTORY_NON_INTERACTIONS: "history rows are impressions or returns, and are excluded",
    QualityCounter.HISTORY_FUTURE_EVENTS: (
        "history rows are dated far after the rest, and are excluded from recent popularity"
    ),
    QualityCounter.SEEN_TRUTH: "ground truth rows are of items that the user had seen, and are excluded",
    QualityCounter.ITEMS_WITHOUT_VALUE: "relevant items have no value, and count as 0",
    QualityCounter.ITEMS_WITHOUT_PROPENSITY: "relevant items have no propensity, and are excluded from ips_recall",
    QualityCounter.TRUTH_WITHOUT_FEATURES: "relevant items are not described in the catalog, and have no similarity",
}
MODEL_COUNTERS: dict[str, str] = {
    QualityCounter.USERS_WITHOUT_PREDICTIONS: "{users} have ground truth but no predictions, and {treatment}",
    QualityCounter.USERS_WITHOUT_TRUTH: "users have predictions but no relevant ground truth, and are excluded",
    QualityCounter.USERS_NOT_SELECTED: "{users} have ground truth but are excluded by the `users` setting",
    QualityCounter.NULL_PREDICTION_USERS: "prediction rows have no user or no objective, and are excluded",
    QualityCounter.NULL_PREDICTED_ITEMS: (
        "predictions have no item id of the ground truth's kind; each keeps its rank and is not a hit"
    ),
    QualityCounter.EMPTY_SLOTS: "predictions are -1, which is padding and not an item",
    QualityCounter.LISTS_AGAINST_SCORES: "lists are not in the order of their scores, and are ordered by rank",
    QualityCounter.UNORDERED_PREDICTIONS: "predictions have no score or rank, and are ranked last",
    QualityCounter.TIED_PREDICTIONS: "predictions tie with the previous one, and are ordered by item id",
    QualityCounter.REPEATED_PREDICTIONS: (
        "predictions repeat an item in their list; each takes a rank and is not a hit"
    ),
    QualityCounter.DUPLICATE_PREDICTIONS: "prediction rows are exact copies of another, and count once",
    QualityCounter.SEEN_PREDICTIONS: "predictions are of items that the user had seen, and are excluded",
    QualityCounter.PAIRS_WITHOUT_PREDICTION: (
        "ground truth ratings have no predicted value, and are excluded from the errors"
    ),
    QualityCounter.USERS_WITH_OTHER_PAIRS: (
        "{users} have other pairs predicted than by the baseline, so errors are not tested"
    ),
    QualityCounter.ITEMS_NOT_IN_CATALOG: "recommendations are of items that the catalog lacks or does not describe",
    QualityCounter.NO_ITEM_IN_COMMON: (
        "model has no item in common with the ground truth. If that is unexpected, check the ids"
    ),
    QualityCounter.HITS_OUTSIDE_CANDIDATES: "hits are not among the candidates, and count as retrieved",
}
REQUEST_COUNTERS: dict[str, str] = {
    QualityCounter.REQUESTS_WITHOUT_USER: "requests have no user, and each is a sampling unit of its own",
    QualityCounter.REQUESTS_WITHOUT_LIST: "requests have no list or no scores, and earn no reward",
}

VOLUME_COUNTERS = (QualityCounter.USERS, QualityCounter.TRUTH_ITEMS, QualityCounter.SHARE_WITHOUT_PREDICTIONS)
LOG_VOLUME_COUNTERS = (QualityCounter.REQUESTS, QualityCounter.IMPRESSIONS)
# The totals that other counters are fractions of.
DENOMINATOR_COUNTERS = (QualityCounter.RECOMMENDATIONS, QualityCounter.RATED_PAIRS)
TOTAL_COUNTERS = (*VOLUME_COUNTERS, *LOG_VOLUME_COUNTERS, *DENOMINATOR_COUNTERS)
# The counters of predicted lists that an impression log has too.
LIST_COUNTERS = (
    QualityCounter.TIED_PREDICTIONS,
    QualityCounter.UNORDERED_PREDICTIONS,
    QualityCounter.DUPLICATE_PREDICTIONS,
    QualityCounter.REPEATED_PREDICTIONS,
    QualityCounter.NULL_PREDICTED_ITEMS,
    QualityCounter.EMPTY_SLOTS,
    QualityCounter.LISTS_AGAINST_SCORES,
)
IMPRESSION_LOG_COUNTERS = (QualityCounter.USERS, *LOG_VOLUME_COUNTERS, *REQUEST_COUNTERS, *LIST_COUNTERS)
# The counters that are the same for every model.
SHARED_COUNTERS = (*TRUTH_COUNTERS, QualityCounter.REQUESTS_WITHOUT_USER)
GATEABLE_COUNTERS = (*VOLUME_COUNTERS, *MODEL_COUNTERS, *TRUTH_COUNTERS)
# The counters that only some runs compute, and what each requires.
COUNTER_REQUIREMENTS: dict[str, str] = {
    QualityCounter.TRUTH_WITHOUT_GRADE: "a grade column",
    QualityCounter.EVENTS_WITHOUT_TIME: "`window`",
    QualityCounter.EVENTS_BEFORE_PREDICTION: "`window`, and a time column in the predictions",
    QualityCounter.HISTORY_WITHOUT_TIME: "`window`, and a time column in `history`",
    QualityCounter.TRUTH_RETURNS: "a quantity column in `truth`",
    QualityCounter.HISTORY_NON_INTERACTIONS: "an event type, label or quantity column in `history`",
    QualityCounter.HISTORY_FUTURE_EVENTS: "a baseline with a period, such as popular:7d",
    QualityCounter.SEEN_TRUTH: "`exclude_seen`",
    QualityCounter.SEEN_PREDICTIONS: "`exclude_seen`",
    QualityCounter.ITEMS_WITHOUT_VALUE: "value_recall",
    QualityCounter.ITEMS_WITHOUT_PROPENSITY: "ips_recall",
    QualityCounter.TRUTH_WITHOUT_FEATURES: "truth_similarity",
    QualityCounter.USERS_NOT_SELECTED: "the `users` setting",
    QualityCounter.PAIRS_WITHOUT_PREDICTION: "a predictive metric, such as rmse",
    QualityCounter.USERS_WITH_OTHER_PAIRS: "several models, and a predictive metric",
    QualityCounter.ITEMS_NOT_IN_CATALOG: "`catalog`",
    QualityCounter.LISTS_AGAINST_SCORES: "a rank and a score column",
    QualityCounter.HITS_OUTSIDE_CANDIDATES: "`candidates`",
}


def sum_over_models(counters_by_model: Sequence[Mapping[str, float | None]]) -> dict[str, int]:
    """Sum each counter but the totals over the models. A counter that the models share is counted once."""
    names = dict.fromkeys(name for counters in counters_by_model for name in counters if name not in TOTAL_COUNTERS)
    sums = {}
    for name in names:
        counts = [counters.get(name) or 0 for counters in counters_by_model]
        sums[str(name)] = int(max(counts) if name in SHARED_COUNTERS else sum(counts))
    return sums


def describe_counters(counts: Mapping[str, float | None], has_objectives: bool, unserved_score_zero: bool) -> list[str]:
    """Return a sentence for each nonzero counter in `counts`, except for the totals."""
    users = "user-objective pairs" if has_objectives else "users"
    treatment = "score 0" if unserved_score_zero else "are excluded"
    descriptions = MODEL_COUNTERS | TRUTH_COUNTERS | REQUEST_COUNTERS
    sentences = []
    for name, count in counts.items():
        if not count or name in TOTAL_COUNTERS:
            continue
        if name in descriptions:
            description = descriptions[name].format(users=users, treatment=treatment)
        else:
            metric = name.removeprefix(UNDEFINED_PREFIX)
            description = f"{users} have no defined {metric}, and are excluded from its mean"
        sentences.append(f"{count:,.0f} {description}.")
    return sentences
