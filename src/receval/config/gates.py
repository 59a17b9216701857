"""Parse the text of a gate, such as `score>=0.5` or `drop(orders.recall@20, 7)<=5%`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

SUBJECT_PATTERN = r"""
    (?:(?P<model>[^:()<>]+):)?
    (?:(?P<objective>[^:()<>]+)\.)?
    (?P<metric>\w+(?:@\d+)?)
    (?:\[(?P<segment>[^=\]]+)=(?P<segment_value>[^\]]+)\])?
"""
GATE_PATTERN = re.compile(
    rf"""\s*(?:(?P<function>significant_drop|drop|gain)\(\s*)?
    {SUBJECT_PATTERN}
    (?(function)\s*(?:,\s*(?P<runs>[1-9]\d*)(?P<weeks>w)?\s*)?\))
    \s*(?P<operator>[<>]=?)\s*
    (?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<percent>%)?\s*""",
    re.VERBOSE,
)
# The drop functions, with their default number of reference runs.
DEFAULT_REFERENCE_COUNTS = {"drop": 1, "significant_drop": 7}


@dataclass(frozen=True)
class Gate:
    """A parsed gate: `function(model:objective.metric[segment=segment_value], reference_count) operator bound`.

    Attributes:
        function: "drop", "significant_drop", "gain", or None for a bound on the metric's value.
        reference_count: The number of earlier runs that a drop is measured against.
        by_weekday: Whether those runs must be of the same weekday.
        bound: The threshold. If `is_percent` is set, it is already divided by 100.
    """

    text: str
    function: str | None
    model: str | None
    objective: str | None
    metric: str
    segment: str | None
    segment_value: str | None
    reference_count: int
    by_weekday: bool
    operator: str
    bound: float
    is_percent: bool

    @property
    def is_on_quality(self) -> bool:
        """Whether `metric` names a data quality counter."""
        return self.objective == "quality"

    @property
    def is_drop(self) -> bool:
        """Whether the gate compares the run with earlier runs."""
        return self.function in DEFAULT_REFERENCE_COUNTS

    def has_function_and_segment_of(self, other: Gate) -> bool:
        """Return whether `other` applies the same function to the same segment."""
        return (self.function, self.segment, self.segment_value) == (other.function, other.segment, other.segment_value)


@lru_cache(maxsize=1000)
def parse_gate(text: str) -> Gate:
    """Parse `text`. Raise ValueError if it is not a gate, or is one that an improvement would fail."""
    match = GATE_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(
            f'"{text}" is not a gate. Examples: score>=0.5, orders.recall@20>=0.4, drop(score)<=0.01, '
            "significant_drop(score, 4w)<=5%, gain(ndcg@10)>=0, quality.share_without_predictions<=2%"
        )
    is_drop = match["function"] in DEFAULT_REFERENCE_COUNTS
    if match["function"] and is_drop != match["operator"].startswith("<"):
        raise ValueError(f'"{text}" would fail on an improvement. Write drop(...)<= or gain(...)>=')
    if match["runs"] and not is_drop:
        raise ValueError(f'"{text}": only drop(...) and significant_drop(...) take a number of runs')
    return Gate(
        text=text.strip(),
        function=match["function"],
        model=match["model"],
        objective=match["objective"],
        metric=match["metric"].lower(),
        segment=match["segment"],
        segment_value=match["segment_value"],
        reference_count=int(match["runs"] or DEFAULT_REFERENCE_COUNTS.get(match["function"], 1)),
        by_weekday=bool(match["weeks"]),
        operator=match["operator"],
        bound=float(match["bound"]) / (100 if match["percent"] else 1),
        is_percent=bool(match["percent"]),
    )
