"""The metric conventions on which evaluation libraries differ, and a preset for each library."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import model_validator

from receval.config.base import Section

TieBreaking = Literal["smaller", "larger", "larger_text"]

PRESETS: dict[str, dict[str, str]] = {
    "default": {},
    "trec_eval": {
        "gain": "linear",
        "order_by": "score",
        "ties": "larger_text",
        "gain_from": "positive",
        "empty_truth": "zero",
    },
    "mllib": {"gain": "binary", "ap_divisor": "capped", "empty_truth": "zero"},
    "recommenders": {
        "gain": "binary",
        "ap_divisor": "capped",
        "relevant": "all",
        "order_by": "score",
        "no_predictions": "drop",
    },
    "replay": {
        "gain": "binary",
        "ap_divisor": "capped",
        "relevant": "all",
        "order_by": "score",
        "ties": "larger",
    },
    "rectools": {"gain": "binary", "relevant": "all", "ideal_list": "full"},
}


class Convention(Section):
    """The conventions that define the metrics: a preset's name, or a table of switches with an optional `preset`."""

    preset: str = "default"
    """The library whose conventions the other switches default to: `default`, `trec_eval`, `mllib`, `recommenders`,
    `replay` or `rectools`."""
    gain: Literal["exponential", "linear", "binary"] = "exponential"
    """The gain of an item in NDCG: 2^grade − 1, the grade itself, or 1."""
    gain_from: Literal["relevant", "positive"] = "relevant"
    """The items that have a gain: the `relevant` ones, or all with a `positive` grade regardless of `min_relevance`."""
    ideal_list: Literal["truth", "full"] = "truth"
    """The list that normalizes NDCG: the user's ground truth, or a `full` list of k hits."""
    ap_divisor: Literal["truth", "capped"] = "truth"
    """The divisor of average precision: the ground truth size T, or min(T, k) if `capped`."""
    relevant: Literal["positive", "all"] = "positive"
    """The ground truth rows that are relevant: those with a `positive` grade, or `all`."""
    order_by: Literal["rank", "score"] = "rank"
    """The column that orders predictions that have both a rank and a score."""
    ties: TieBreaking = "smaller"
    """The item id that comes first in a tie. `larger_text` compares ids as text."""
    empty_truth: Literal["skip", "zero"] = "skip"
    """Whether a user without relevant items is skipped, or scores 0 and stays in the mean."""
    no_predictions: Literal["zero", "drop"] = "zero"
    """Whether a user without predictions scores 0, or is dropped from the mean."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, value: Any) -> Any:
        switches = {"preset": value} if isinstance(value, str) else value
        if not isinstance(switches, dict):
            return value
        preset = str(switches.get("preset", "default")).lower()
        if preset not in PRESETS:
            raise ValueError(f'there is no convention "{preset}". Choose from {", ".join(PRESETS)}')
        return {**PRESETS[preset], **switches, "preset": preset}

    def __str__(self) -> str:
        """Return the preset's name, followed by the switches that differ from it."""
        preset_values = dict(Convention.model_validate(self.preset))
        overrides = [f"{name}={value}" for name, value in self if value != preset_values[name]]
        if not overrides:
            return self.preset
        return f"{self.preset} ({', '.join(overrides)})"
