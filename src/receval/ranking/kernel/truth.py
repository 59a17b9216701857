"""Reduce a batch's events to the ground truth items that each case is evaluated on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from receval.lists.id_encoding import IdEncoder
from receval.lists.ragged import Floats, Integers, ListIndex, Mask, count_by_row, equals_previous, to_numpy
from receval.ranking.kernel.config import MatchConfig
from receval.ranking.kernel.counters import CaseCounts
from receval.schema.quality_counters import QualityCounter

MAX_FLOAT32 = 1e38


class TruthRows(NamedTuple):
    """Parallel arrays with the case, the item code and the grade of ground truth rows."""

    cases: Integers
    items: Integers
    grades: Floats


class GroundTruth:
    """The ground truth rows of a batch, sorted by case. The methods filter and reorder them in place.

    Attributes:
        fields: The names of the events' fields.
        cases: The case of each row.
        items: The item code of each row.
        counts: The number of rows per case that each filter removed or flagged.
        unused_rows: The rows that `drop_unused_rows` removed.
    """

    unused_rows: TruthRows

    def __init__(
        self, events: pa.Array, event_cases: Integers, event_items: Integers, case_count: int, config: MatchConfig
    ) -> None:
        """Keep the `events` whose code in `event_items` is not null."""
        self._events = events
        self._case_count = case_count
        self._config = config
        # The merged `value` by event index, once `merge_repeated_items` has summed any.
        self._merged_values: Floats | None = None
        non_null_indexes = np.flatnonzero(event_items)
        self._event_indexes = non_null_indexes[np.argsort(event_cases[non_null_indexes], kind="stable")]
        self.fields = {field.name for field in events.type}
        self.cases = event_cases[self._event_indexes]
        self.items = event_items[self._event_indexes]
        self.counts: CaseCounts = {}

    @property
    def sizes(self) -> Integers:
        """The number of rows of each case."""
        return count_by_row(self.cases, self._case_count)

    @property
    def grades(self) -> Floats:
        """The grade of each row: NaN where it is null, and 1 if the events have no grade field."""
        return self._get_floats("grade") if "grade" in self.fields else np.ones(len(self.items))

    @property
    def is_relevant(self) -> Mask:
        """Whether each row's grade is relevant."""
        threshold = self._config.min_relevance
        if threshold is None:
            return np.ones(len(self.items), bool) if self._config.any_grade_is_relevant else self.grades > 0
        # A grade of 0.7 that was stored as float32 is slightly below the float64 threshold 0.7.
        float32_threshold = float(np.float32(np.clip(threshold, -MAX_FLOAT32, MAX_FLOAT32)))
        grades = self.grades
        is_relevant: Mask = (grades >= threshold) | (grades == float32_threshold)
        return is_relevant

    def count_by_case(self, is_counted: Mask) -> Integers:
        """Count, for each case, the rows where `is_counted`."""
        return count_by_row(self.cases[is_counted], self._case_count)

    def get_field(self, name: str) -> pa.Array:
        """Return each row's value of the event field `name`."""
        if name == "value" and self._merged_values is not None:
            return pa.array(self._merged_values[self._event_indexes], from_pandas=True)
        return self._events.field(name).take(self._event_indexes)

    def get_grade_range(self) -> tuple[Floats, Floats]:
        """Return the lowest and the highest grade of each case, or NaN for a case without grades."""
        min_grades = np.full(self._case_count, np.nan)
        max_grades = np.full(self._case_count, np.nan)
        case_offsets = np.flatnonzero(~equals_previous(self.cases))
        if len(case_offsets):
            grades = self.grades
            min_grades[self.cases[case_offsets]] = np.fmin.reduceat(grades, case_offsets)
            max_grades[self.cases[case_offsets]] = np.fmax.reduceat(grades, case_offsets)
        return min_grades, max_grades

    def exclude(self, is_excluded: Mask, counter: QualityCounter) -> None:
        """Remove the rows where `is_excluded`, and count them under `counter`."""
        self.counts[counter] = self.count_by_case(is_excluded)
        self._select(~is_excluded)

    def filter_by_time(self, prediction_times: Integers | None) -> None:
        """Remove the events that have no time, and those that are not later than their case's prediction."""
        self.exclude(to_numpy(self.get_field("time").is_null()), QualityCounter.EVENTS_WITHOUT_TIME)
        if prediction_times is not None:
            is_too_early = to_numpy(self.get_field("time")) <= prediction_times[self.cases]
            self.exclude(is_too_early, QualityCounter.EVENTS_BEFORE_PREDICTION)

    def select_first_events(self, is_affected_case: Mask, encoder: IdEncoder) -> None:
        """Keep only the earliest event of each case in `is_affected_case`, with its highest grade.

        The fields `tie_key_*` order events with equal times. The item id decides only if their hashes collide.
        """
        # The last key of `lexsort` is the primary one.
        tie_key_names = sorted((name for name in self.fields if name.startswith("tie_key_")), reverse=True)
        tie_keys = [_rank_values(self.get_field(name)) for name in tie_key_names]
        times = to_numpy(self.get_field("time"))
        self._select(np.lexsort((-self.grades, encoder.get_sort_keys(self.items), *tie_keys, times, self.cases)))
        self._select(~(equals_previous(self.cases) & is_affected_case[self.cases]))

    def merge_repeated_items(self, code_count: int) -> None:
        """Keep one row per case and item, preferring the highest grade, then time, then propensity."""
        repeat_cases, _, _ = ListIndex(self.sizes, self.items, code_count).find_repeats()
        self.counts[QualityCounter.REPEATED_TRUTH] = count_by_row(repeat_cases, self._case_count)
        if not len(repeat_cases):
            return
        tie_keys = [-self._get_floats(name) for name in ("propensity", "time") if name in self.fields]
        self._select(np.lexsort((*tie_keys, -self.grades, self.items, self.cases)))
        item_offsets = np.flatnonzero(~equals_previous(self.cases, self.items))
        if self._config.sum_repeated_values:
            self._merged_values = np.full(len(self._events), np.nan)
            self._merged_values[self._event_indexes[item_offsets]] = self._sum_relevant_values(item_offsets)
        self._select(item_offsets)

    def drop_unused_rows(self) -> None:
        """Move the rows that no requested metric reads to `unused_rows`."""
        grades = self.grades
        is_used = self.is_relevant | self._config.keep_all_truth
        if self._config.positive_grades_have_gain:
            is_used |= grades > 0
        self.unused_rows = TruthRows(self.cases[~is_used], self.items[~is_used], grades[~is_used])
        self._select(is_used)

    def sort_by_grade(self) -> None:
        """Sort each case's rows by descending grade, so that a row's position is its rank in the ideal list."""
        if "grade" in self.fields:
            distinct_grades, grade_ranks = np.unique(-self.grades, return_inverse=True)
            self._select(np.argsort(self.cases * len(distinct_grades) + grade_ranks, kind="stable"))

    def _sum_relevant_values(self, group_offsets: Integers) -> Floats:
        """Sum `value` over the relevant rows of each group. A group without any such value has NaN."""
        values = np.where(self.is_relevant, self._get_floats("value"), np.nan)
        min_values = np.fmin.reduceat(values, group_offsets)
        sums = np.add.reduceat(np.nan_to_num(values, posinf=np.inf), group_offsets)
        # A negative value, such as a refund, replaces the sum so that value_recall can reject it.
        return np.where(min_values >= 0, sums, min_values)

    def _select(self, rows: Mask | Integers) -> None:
        self._event_indexes = self._event_indexes[rows]
        self.cases = self.cases[rows]
        self.items = self.items[rows]

    def _get_floats(self, name: str) -> Floats:
        values: Floats = to_numpy(self._events.field(name).cast(pa.float64(), safe=False), np.nan)
        return values[self._event_indexes]


def _rank_values(values: pa.Array) -> Integers:
    """Return dense ranks, which keep the exact order of decimals. Nulls come first, as in Spark."""
    ranks = to_numpy(pc.rank(values, tiebreaker="dense")).astype(np.int64)
    return np.where(to_numpy(values.is_valid()), ranks, 0)
