"""Describe the data that a run excluded, where that is enough to change what its metrics mean."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from receval.report.notes import DROPPED_COUNT_PREFIX
from receval.schema.quality_counters import SHARED_COUNTERS, UNDEFINED_PREFIX, QualityCounter, describe_counters
from receval.schema.run import Run

LARGE_FRACTION = 0.05
LARGE_CATALOG_MISS_FRACTION = 0.005
# For each counter of unusable data, the total that it is compared with.
DENOMINATORS: dict[str, QualityCounter] = {
    QualityCounter.NULL_TRUTH_USERS: QualityCounter.TRUTH_ITEMS,
    QualityCounter.NULL_TRUTH_ITEMS: QualityCounter.TRUTH_ITEMS,
    QualityCounter.EVENTS_WITHOUT_TIME: QualityCounter.TRUTH_ITEMS,
    QualityCounter.HISTORY_WITHOUT_TIME: QualityCounter.TRUTH_ITEMS,
    QualityCounter.TRUTH_RETURNS: QualityCounter.TRUTH_ITEMS,
    QualityCounter.TRUTH_WITHOUT_GRADE: QualityCounter.TRUTH_ITEMS,
    QualityCounter.ITEMS_WITHOUT_VALUE: QualityCounter.TRUTH_ITEMS,
    QualityCounter.ITEMS_WITHOUT_PROPENSITY: QualityCounter.TRUTH_ITEMS,
    QualityCounter.TRUTH_WITHOUT_FEATURES: QualityCounter.TRUTH_ITEMS,
    QualityCounter.NULL_PREDICTION_USERS: QualityCounter.USERS,
    QualityCounter.NULL_PREDICTED_ITEMS: QualityCounter.USERS,
    QualityCounter.UNORDERED_PREDICTIONS: QualityCounter.USERS,
    QualityCounter.PAIRS_WITHOUT_PREDICTION: QualityCounter.RATED_PAIRS,
}
DENOMINATOR_PHRASES = {
    QualityCounter.TRUTH_ITEMS: "ground truth items",
    QualityCounter.USERS: "evaluated users",
    QualityCounter.RATED_PAIRS: "ground truth ratings",
}
# The counts of rows that a split dropped although no setting asked it to.
DROPPED_ROW_PHRASES = {
    "dropped_without_user": "have no user",
    "dropped_without_item": "have no item",
    "dropped_without_time": "have no time",
}


def describe_exclusions(run: Run, models: list[str | None]) -> list[str]:
    """Return a sentence for each large exclusion from the event log, the ground truth and the lists of `models`."""
    sentences = list(_describe_split_exclusions(run))
    for model in models:
        counts = run.quality_by_model[model]
        prefix = f"{model}: " if len(run.models) > 1 else ""
        for counter, sentence in _describe_large_counts(run, counts):
            sentences.append(sentence if counter in SHARED_COUNTERS else prefix + sentence)
        recommendation_count = counts.get(QualityCounter.RECOMMENDATIONS)
        catalog_miss_count = counts.get(QualityCounter.ITEMS_NOT_IN_CATALOG) or 0
        if recommendation_count and catalog_miss_count / recommendation_count > LARGE_CATALOG_MISS_FRACTION:
            fraction = catalog_miss_count / recommendation_count
            sentences.append(f"{prefix}{fraction:.1%} of the recommendations are of items that the catalog lacks.")
    return list(dict.fromkeys(sentences))


def _describe_split_exclusions(run: Run) -> Iterator[str]:
    if not run.metadata.splits:
        return
    # Every fold has the same log, so the last one represents all.
    counts = run.metadata.splits[-1].counts
    row_count = sum(
        count or 0 for name, count in counts.items() if name.endswith("_rows") or name.startswith(DROPPED_COUNT_PREFIX)
    )
    if outlier_count := counts.get("dropped_as_time_outliers"):
        yield f"{outlier_count:,} events are dated long after the end of the log, and are excluded as outliers."
    for name, phrase in DROPPED_ROW_PHRASES.items():
        dropped_count = counts.get(name) or 0
        if dropped_count > LARGE_FRACTION * row_count:
            yield f"{dropped_count / row_count:.1%} of the log's rows {phrase}, and are excluded."


def _describe_large_counts(run: Run, counts: Mapping[str, float | None]) -> Iterator[tuple[str, str]]:
    """Yield the name and description of each counter that is a large fraction of its total."""
    has_objectives = run.metadata.objectives != [None]
    for counter, count in counts.items():
        denominator = QualityCounter.USERS if counter.startswith(UNDEFINED_PREFIX) else DENOMINATORS.get(counter)
        if denominator is None:
            continue
        total = counts.get(denominator)
        if count and total and count > LARGE_FRACTION * total:
            (sentence,) = describe_counters({counter: count}, has_objectives, unserved_score_zero=True)
            yield counter, f"{sentence} There are {total:,.0f} {DENOMINATOR_PHRASES[denominator]}."
