"""Define `Split`, the public result of splitting an interaction log."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame

from receval.config.splits import SplitRules
from receval.model_selection.coverage import TimeWindow, format_time
from receval.model_selection.interaction_log import InteractionLog
from receval.model_selection.parts import AssignedRows, Part
from receval.model_selection.split_counts import count_parts
from receval.schema.metadata import SplitMetadata
from receval.spark.progress import run_step


@dataclass(frozen=True, repr=False, eq=False)
class Split:
    """A train/test split of an interaction log, or one cross-validation fold.

    `receval.split` and `receval.folds` create it. Its parts are lazy Spark DataFrames with the log's own columns, and
    the columns of a text file are text. `evaluate` accepts a split in place of the ground truth, and then uses `test`
    as the ground truth and `known` as the history. `baseline`, `backtest` and `tune` accept it too.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> log = pd.DataFrame({"user": [1, 1, 1], "item": [7, 8, 9], "timestamp": [1, 2, 3]})
        >>> leave_one_out = receval.split(log, "last")
        >>> [row.item for row in leave_one_out.test.collect()]
        [9]
    """

    log: InteractionLog
    rules: SplitRules
    # Only a split at dates has a window.
    window: TimeWindow | None
    assigned_rows: AssignedRows
    # Folds are numbered from 1.
    fold: int | None = None

    @property
    def train(self) -> DataFrame:
        """The training rows."""
        return self._select_part(Part.TRAIN)

    @property
    def test(self) -> DataFrame:
        """The held-out rows, which are the ground truth of an evaluation."""
        return self._select_part(Part.TEST)

    @property
    def history(self) -> DataFrame:
        """The rows of the test users that a model may read: `train`, or for "sessions" each test session's prefix."""
        return self._select_part(Part.HISTORY if self.has_history else Part.TRAIN)

    @property
    def known(self) -> DataFrame:
        """All rows that a model may read without leakage from `test`: the union of `train` and `history`."""
        return self.train.union(self.history) if self.has_history else self.train

    @property
    def users(self) -> DataFrame:
        """The distinct ids of the test users, under the log's own column names."""
        return self.log.select_users(self.test)

    @property
    def has_history(self) -> bool:
        """Whether `history` is separate from `train`, which is true only for the method "sessions"."""
        return self.rules.method == "sessions"

    @cached_property
    def counts(self) -> dict[str, int | float | None]:
        """The statistics of the split. The first access runs Spark jobs.

        - `train_rows`, `train_users` and `train_items`, and the same for `test` and `history`. A user or an item is
          counted in a part if it has an interaction there.
        - `cold_users` and `cold_items`: those in test without an interaction in train or history.
        - `future_share`: the fraction of test rows that are older than the newest training row. It measures the
          temporal leakage of "last" and "random", and is None for a log without times.
        - `users_cut_in_a_tie`: the number of users for whom the tie-breaking hash decided which event is held out.
        - `dropped_<reason>`: the number of rows that were dropped, for each reason that occurred.
        """
        with run_step(self.log.spark, f"Counting {self.label}"):
            return count_parts(self.assigned_rows.rows, self.rules.method)

    @property
    def label(self) -> str:
        """The split's name in messages, such as "fold 1 (from 2026-11-01 up to 2026-11-08)"."""
        name = "the split" if self.fold is None else f"fold {self.fold}"
        return f"{name} ({self._describe_test_rows()})"

    @property
    def record(self) -> SplitMetadata:
        """The description of the split that is stored with a run. It computes `counts`."""
        window = [bound.isoformat() for bound in self.window if bound] if self.window else None
        return SplitMetadata(label=self.label, method=self.rules.method, window=window, counts=self.counts)

    def __repr__(self) -> str:
        return f"<receval.Split: {self.label}>"

    def _select_part(self, part: Part) -> DataFrame:
        return self.log.restore_columns(self.assigned_rows.select_part(part))

    def _describe_test_rows(self) -> str:
        rules = self.rules
        if rules.method == "last":
            return f"each user's last {rules.n}"
        if rules.method == "random":
            return f"{100 * rules.share:g}% at random"
        if self.window:
            bounds = [format_time(bound) for bound in self.window if bound]
        else:
            bounds = [str(bound) for bound in (rules.at, rules.until) if bound is not None]
        interval = f"from {' up to '.join(bounds)}"
        return f"sessions {interval}" if self.has_history else interval
