"""One gate, applied to one model and objective of a run."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from receval.config.gates import Gate
from receval.schema.metadata import GateStatus, MetricCoverage
from receval.schema.quality_counters import LOG_VOLUME_COUNTERS, QualityCounter
from receval.schema.rows import SCORE, MetricRow, SegmentMetricRow, SummaryRow
from receval.schema.run import Run

RowType = TypeVar("RowType", bound=MetricRow)

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A value is rounded to this many decimal places, so that rounding error cannot fail one that equals its bound.
COMPARED_DECIMALS = 12
# A fall in one of these counters is a drop. In any other counter, a rise is.
DATA_VOLUME_COUNTERS = (QualityCounter.USERS, QualityCounter.TRUTH_ITEMS, *LOG_VOLUME_COUNTERS)
ACCEPT_ADVICE = "If that is as intended, make this run the reference with `receval accept`."


@dataclass(frozen=True)
class CheckOutcome:
    """The outcome of a GateCheck.

    Attributes:
        status: As in GateResult.
        message: The text that follows the name of the gated metric.
        reference: As in GateResult.
        noise: As in GateResult.
        reference_labels: The runs that a drop was measured against, or None if the history was not replayed.
    """

    status: GateStatus
    message: str
    reference: float | None = None
    noise: float | None = None
    reference_labels: Sequence[str] | None = None


@dataclass(frozen=True)
class GateCheck:
    """A `gate` for one `model` and `objective` of `run`. `history` has the job's earlier runs, latest last."""

    gate: Gate
    run: Run
    history: Sequence[Run]
    model: str | None
    objective: str | None

    @cached_property
    def direction(self) -> int:
        """1 if a higher value is better, and -1 if a lower one is."""
        if self.gate.is_on_quality:
            return 1 if self.gate.metric in DATA_VOLUME_COUNTERS else -1
        return -1 if self.run.get_direction(self.gate.metric) == "lower" else 1

    def get_model(self, run: Run) -> str | None:
        """Return the name of the gated model in `run`, which is this check's run or an earlier one."""
        return self.run.find_matching_model(self.model, run)

    def get_value(self, run: Run) -> float | None:
        """Return the gated value in `run`, or None if it is absent or not finite."""
        if self.gate.is_on_quality:
            return run.quality_by_model.get(self.get_model(run), {}).get(self.gate.metric)
        estimate = self.get_estimate(run)
        return estimate.value if estimate and math.isfinite(estimate.value) else None

    def get_estimate(self, run: Run) -> SummaryRow | None:
        """Return the gated row of the summary or the segments of `run`, if it has one."""
        table: Sequence[SummaryRow] = run.tables.segments if self.gate.segment else run.tables.summary
        rows = self.select_rows(table, self.get_model(run))
        return rows[0] if rows else None

    def get_user_count(self, run: Run) -> int:
        """Return the number of users behind the gated estimate of `run`, or 0 if that is not recorded."""
        estimate = self.get_estimate(run)
        return estimate.users if estimate and estimate.users else 0

    def select_rows(self, table: Sequence[RowType], model: str | None) -> list[RowType]:
        """Return the rows of `model` in `table` that are about the gated metric, objective and segment."""
        gate = self.gate
        return [
            row
            for row in table
            if row.metric == gate.metric
            and row.model == model
            and row.objective == self.objective
            and _get_segment(row) == (gate.segment, gate.segment_value)
        ]

    def select_coverage(self, run: Run, model: str | None) -> list[MetricCoverage]:
        """Return the coverage of the gated metric over all users and in the gated segment."""
        gate = self.gate
        metric: str | None = gate.metric
        objectives = [self.objective]
        if gate.metric == SCORE:
            metric = run.metadata.score_metric
            objectives += [objective for objective, weight in (run.metadata.weights or {}).items() if weight]
        segments = [(None, None), (gate.segment, gate.segment_value)]
        return [
            coverage
            for coverage in run.metadata.coverage
            if coverage.model == model
            and coverage.metric == metric
            and coverage.objective in objectives
            and (coverage.segment, coverage.segment_value) in segments
        ]

    def to_bound_unit(self, change: float, reference: float) -> float:
        """Return `change` as a fraction of `reference` if the gate's bound is a percentage, or else unchanged."""
        if not self.gate.is_percent or not change:
            return change
        return change / abs(reference) if reference else math.copysign(math.inf, change)

    def is_within_bound(self, measured: float) -> bool:
        """Return whether `measured`, in the unit of the gate's bound, satisfies that bound."""
        return bool(OPERATORS[self.gate.operator](round(measured, COMPARED_DECIMALS), self.gate.bound))

    def format_amount(self, amount: float) -> str:
        """Format `amount` in the unit of the gate's bound."""
        # Adding 0.0 turns -0.0 into 0.0.
        return format(amount + 0.0, ".2%" if self.gate.is_percent else ".4g")

    def describe_bound(self, measured: float) -> str:
        """Return a clause such as `must be <= 5.00%, and misses by 2.00%`."""
        gate = self.gate
        requirement = f"must be {gate.operator} {self.format_amount(gate.bound)}"
        if self.is_within_bound(measured):
            return requirement
        return f"{requirement}, and misses by {self.format_amount(abs(measured - gate.bound))}"


def _get_segment(row: MetricRow) -> tuple[str | None, str | None]:
    if isinstance(row, SegmentMetricRow):
        return row.segment, row.segment_value
    return None, None
