"""Decide which parts of a change are its causes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from receval.attribution.decomposition import PartChange, decompose_change
from receval.attribution.metric_snapshot import TRUTH_SIZE_SEGMENT, MetricSnapshot
from receval.attribution.parts import (
    ITEM_BREAKDOWN,
    OBJECTIVE_BREAKDOWN,
    OVERALL,
    ItemCredits,
    Part,
    build_item_parts,
    build_item_segment_parts,
    build_objective_parts,
    build_user_parts,
)
from receval.attribution.truth_shortfall import TruthShortfall, find_truth_shortfall
from receval.gates.comparability import find_changed_settings
from receval.schema.columns import ROLLOUT_SEGMENT
from receval.schema.metadata import ChangeCause

# For each kind of cause, the probability of reporting one when nothing changed.
FALSE_POSITIVE_RATE = 0.001
# A part with this fraction of the population is no explanation, since it is nearly the whole.
MAX_PART_FRACTION = 0.9
# A cause is dropped if the earlier ones leave less than this fraction of its effect unexplained.
MIN_UNEXPLAINED_FRACTION = 0.3
# Missing lists are located in a segment that has more than this fraction of their effect.
CONCENTRATED_EFFECT_FRACTION = 0.8
MAX_CAUSES_PER_KIND = 3
# The tested items were selected for their large changes, so their mix effects are corrected for more tests.
ITEM_SELECTION_FACTOR = 10


class CauseKind(StrEnum):
    """The values of the column `cause`."""

    NO_LIST = "no list"
    CATALOG = "catalog"
    TRAFFIC = "traffic"
    SEGMENT = "segment"
    OBJECTIVE = "objective"
    ITEM_SEGMENT = "products"
    ITEM = "item"
    DEMAND = "demand"
    TRUTH = "truth"
    MODEL = "model"
    SETTINGS = "settings"


@dataclass(frozen=True)
class CandidateCause:
    """A possible cause. Candidates with the same `partition` are disjoint, so their effects cannot overlap."""

    kind: CauseKind
    detail: str
    effect: float
    partition: str | None = None


@dataclass(frozen=True)
class ItemDescription:
    """An item's title, and the number of lists that it is in. The counts are None if a run did not store them."""

    title: str | None = None
    list_count_before: int | None = None
    list_count_after: int | None = None


@dataclass(frozen=True)
class ItemEvidence:
    """What is known of single items. `describe` looks items up by id, and is called only for those that are causes."""

    credits: ItemCredits
    describe: Callable[[list[str]], Mapping[str, ItemDescription]]


@dataclass(frozen=True)
class ChangeAttributor:
    """Finds the causes of the change from `before` to `after`.

    Attributes:
        min_effect: The smallest effect that is reported.
        is_renamed_daily: Whether the model has a new name in every run, so that a new name is weak evidence.
    """

    before: MetricSnapshot
    after: MetricSnapshot
    min_effect: float
    is_renamed_daily: bool = False
    item_evidence: ItemEvidence | None = None

    @cached_property
    def change(self) -> float:
        return float(self.after.estimate.value - self.before.estimate.value)

    @cached_property
    def standard_error(self) -> float:
        """The standard error of `change`, for independent samples."""
        return math.hypot(self.before.estimate.standard_error, self.after.estimate.standard_error)

    @cached_property
    def confidence_z_score(self) -> float:
        """The two-sided critical value at the run's own confidence level."""
        return float(ndtri((1 + self.after.run.metadata.confidence) / 2))

    def find_causes(self) -> list[ChangeCause]:
        """Return the causes, largest first.

        Causes outside the model are tried first, then narrow parts before wide ones.
        """
        causes = self._select_new_causes([], self._list_upstream_candidates())
        model_cause = self._find_model_or_settings_change(self._get_unexplained_change(causes))
        if model_cause and self._is_rollout_change:
            causes.append(model_cause)
            model_cause = None

        part_causes = self._select_new_causes(causes, self._list_part_candidates())
        if model_cause and not self.is_renamed_daily:
            # A replaced model explains the parts' changes too.
            location = f" Most of it: {part_causes[0].detail}" if part_causes else ""
            causes.append(replace(model_cause, detail=model_cause.detail + location))
        else:
            causes += part_causes

        unexplained_change = self._get_unexplained_change(causes)
        if truth_cause := self._find_missing_truth(unexplained_change):
            causes.append(truth_cause)
        elif model_cause and self.is_renamed_daily and self._is_notable(unexplained_change, self.standard_error):
            causes.append(replace(model_cause, effect=unexplained_change))

        causes.sort(key=lambda cause: abs(cause.effect), reverse=True)
        return [ChangeCause(cause=cause.kind.value, detail=cause.detail, effect=cause.effect) for cause in causes]

    @cached_property
    def _weights(self) -> dict[str, float]:
        """The weights of the objectives that both runs have."""
        return {name: weight for name, weight in self.after.weights.items() if name in self.before.weights}

    @cached_property
    def _user_parts(self) -> tuple[list[Part], list[Part]]:
        return build_user_parts(self.before), build_user_parts(self.after)

    @cached_property
    def _user_changes(self) -> dict[str, list[PartChange]]:
        return _group_by_breakdown(decompose_change(*self._user_parts, self._weights))

    @property
    def _segment_changes(self) -> list[PartChange]:
        """The changes of the segments that the user configured."""
        derived_breakdowns = (OVERALL, TRUTH_SIZE_SEGMENT, ROLLOUT_SEGMENT)
        return [part for name, parts in self._user_changes.items() if name not in derived_breakdowns for part in parts]

    @property
    def _arm_changes(self) -> list[PartChange]:
        return self._user_changes.get(ROLLOUT_SEGMENT, [])

    @cached_property
    def _truth_shortfall(self) -> TruthShortfall | None:
        return find_truth_shortfall(self.before, self.after)

    @cached_property
    def _changed_settings(self) -> list[str]:
        return find_changed_settings(self.after.run, self.before.run, self.after.metric_name, self.after.objective)

    @property
    def _is_rollout_change(self) -> bool:
        """Whether some model served in both runs, so that only the mix of models can have changed."""
        shared_models = set(self.before.serving_models) & set(self.after.serving_models)
        return bool(shared_models) and not self._changed_settings

    def _get_unexplained_change(self, causes: Iterable[CandidateCause]) -> float:
        return self.change - sum(cause.effect for cause in causes)

    def _is_notable(self, effect: float, standard_error: float, test_count: int = 1) -> bool:
        """Return whether `effect` is both large enough to report and statistically significant."""
        return abs(effect) > self.min_effect and _is_significant(effect, standard_error, test_count)

    def _select_new_causes(
        self, known_causes: Sequence[CandidateCause], candidates: Iterable[CandidateCause]
    ) -> list[CandidateCause]:
        """Return the `candidates` that neither `known_causes` nor earlier candidates already explain."""
        new_causes: list[CandidateCause] = []
        for candidate in candidates:
            causes = [*known_causes, *new_causes]
            unexplained_fraction = self._get_unexplained_change(causes) / candidate.effect
            overlapping_fraction = sum(
                max(cause.effect / candidate.effect, 0)
                for cause in causes
                if candidate.partition is None or cause.partition != candidate.partition
            )
            if unexplained_fraction >= MIN_UNEXPLAINED_FRACTION or overlapping_fraction < 1 - MIN_UNEXPLAINED_FRACTION:
                new_causes.append(candidate)
        return new_causes

    def _list_upstream_candidates(self) -> Iterator[CandidateCause]:
        """Yield the causes that are independent of the quality of the lists."""
        yield from self._find_missing_lists()
        yield from self._find_catalog_misses()
        # Lost events remove the least active users first, which would look like a shift in traffic.
        if self._truth_shortfall and self._truth_shortfall.has_fewer_items_per_user:
            return
        yield from self._find_mix_shifts(self._segment_changes, CauseKind.TRAFFIC, "users")
        for shift in self._find_mix_shifts(self._user_changes.get(TRUTH_SIZE_SEGMENT, []), CauseKind.TRUTH, "users"):
            yield CandidateCause(CauseKind.TRUTH, "The number of ground truth items per user changed.", shift.effect)

    def _list_part_candidates(self) -> Iterator[CandidateCause]:
        """Yield the items, segments, item segments and objectives that changed."""
        yield from self._find_item_changes()
        segments_and_arms = [*self._segment_changes, *self._arm_changes]
        yield from self._find_rate_changes(segments_and_arms, CauseKind.SEGMENT, self.after.metric_name)
        yield from self._find_item_segment_changes()
        yield from self._find_objective_changes()

    def _find_missing_lists(self) -> Iterator[CandidateCause]:
        """Yield the serving effect, without the part due to the growth of a segment that always got fewer lists."""
        if OVERALL not in self._user_changes:
            return
        (overall,) = self._user_changes[OVERALL]
        effects_by_breakdown = [
            _sum_defined(part.serving_effect for part in parts)
            for parts in _group_by_breakdown(self._segment_changes).values()
        ]
        effect = min([overall.serving_effect, *effects_by_breakdown], key=abs)
        if not self._is_notable(effect, overall.serving_error):
            return
        detail = (
            f"{1 - overall.served_fraction_after:.1%} of {self.after.run.metadata.population_name} got no list, "
            f"against {1 - overall.served_fraction_before:.1%}"
        )
        affected_segments = [
            part
            for part in self._segment_changes
            if part.serving_effect / effect > CONCENTRATED_EFFECT_FRACTION and part.fraction_after < MAX_PART_FRACTION
        ]
        if affected_segments:
            narrowest_segment = min(affected_segments, key=lambda part: part.fraction_after)
            detail += f", mostly in {_format_part(narrowest_segment)}"
        yield CandidateCause(CauseKind.NO_LIST, f"{detail}.", effect)

    def _find_catalog_misses(self) -> Iterator[CandidateCause]:
        """Yield the effect of a change in the fraction of recommendations outside the catalog, which are never hits."""
        fraction_before = self.before.catalog_miss_fraction
        fraction_after = self.after.catalog_miss_fraction
        if fraction_before is None or fraction_after is None or not self.after.is_hit_based:
            return
        fraction_decrease = fraction_before - fraction_after
        if fraction_decrease * self.change <= 0:
            return
        # Extrapolate from the run with fewer misses.
        cleaner_snapshot = self.before if fraction_before < fraction_after else self.after
        value_without_misses = cleaner_snapshot.estimate.value / (1 - min(fraction_before, fraction_after) or math.nan)
        effect = min(fraction_decrease * value_without_misses, self.change, key=abs)
        if self._is_notable(effect, self.standard_error):
            detail = (
                f"{fraction_after:.1%} of the recommendations are of items that the catalog lacks, "
                f"against {fraction_before:.1%}."
            )
            yield CandidateCause(CauseKind.CATALOG, detail, effect)

    def _find_mix_shifts(self, changes: Sequence[PartChange], kind: CauseKind, population: str) -> list[CandidateCause]:
        """Return each breakdown with a notable mix effect, described by the grown part that contributes most."""
        breakdowns = _group_by_breakdown(changes)
        shifts = []
        for breakdown, parts in breakdowns.items():
            effect = _sum_defined(part.mix_effect for part in parts)
            # Fractions sum to 1, so their errors are correlated. The factor 2 is exact for two parts.
            standard_error = math.sqrt(2 * sum(part.mix_error**2 for part in parts))
            if not self._is_notable(effect, standard_error, len(breakdowns)):
                continue
            grown_parts = [part for part in parts if part.fraction_after > part.fraction_before]
            select_extreme = max if effect > 0 else min
            main_part = select_extreme(grown_parts or parts, key=lambda part: part.mix_effect)
            detail = _describe_fraction_change(_format_part(main_part), main_part, population)
            shifts.append(CandidateCause(kind, detail, effect, partition=f"fractions of {breakdown}"))
        return sorted(shifts, key=lambda shift: abs(shift.effect), reverse=True)

    def _select_outlying_parts(self, changes: Sequence[PartChange]) -> list[PartChange]:
        """Return the parts whose value changed notably, and by more than that of the other parts."""
        outliers = [
            part
            for part in changes
            if max(part.fraction_before, part.fraction_after) < MAX_PART_FRACTION
            and self._is_notable(part.rate_effect, part.rate_error, len(changes))
            and part.excess_effect > self.min_effect / 2
            and _is_significant(part.excess_effect, part.excess_error, len(changes))
        ]
        return sorted(outliers, key=lambda part: abs(part.rate_effect), reverse=True)[:MAX_CAUSES_PER_KIND]

    def _find_rate_changes(
        self, changes: Sequence[PartChange], kind: CauseKind, metric_name: str
    ) -> Iterator[CandidateCause]:
        for part in self._select_outlying_parts(changes):
            detail = f"{_format_part(part)}: {metric_name} went from {part.value_before:.4f} to {part.value_after:.4f}."
            yield CandidateCause(kind, detail, part.rate_effect, partition=part.breakdown)

    def _find_item_segment_changes(self) -> Iterator[CandidateCause]:
        if self.before.run.metadata.item_depth != self.after.run.metadata.item_depth:
            return
        changes = decompose_change(
            build_item_segment_parts(self.before), build_item_segment_parts(self.after), self._weights
        )
        yield from self._find_rate_changes(changes, CauseKind.ITEM_SEGMENT, "recall")
        yield from self._find_mix_shifts(changes, CauseKind.DEMAND, "the ground truth")

    def _find_objective_changes(self) -> Iterator[CandidateCause]:
        if len(self._weights) < 2:
            return
        parts_before, parts_after = (build_objective_parts(parts, self._weights) for parts in self._user_parts)
        changes = decompose_change(parts_before, parts_after, {"": sum(self._weights.values())})
        incomplete_objectives = self._truth_shortfall.objectives if self._truth_shortfall else []
        changes = [part for part in changes if part.name not in incomplete_objectives]
        yield from self._find_rate_changes(changes, CauseKind.OBJECTIVE, self.after.metric.name)

    def _find_item_changes(self) -> Iterator[CandidateCause]:
        if self.item_evidence is None:
            return
        changes = decompose_change(*build_item_parts(self.item_evidence.credits, *self._user_parts), self._weights)
        rate_changes = self._select_outlying_parts(changes)
        test_count = ITEM_SELECTION_FACTOR * len(changes)
        mix_changes = [part for part in changes if self._is_notable(part.mix_effect, part.mix_error, test_count)]
        mix_changes = sorted(mix_changes, key=lambda part: abs(part.mix_effect), reverse=True)[:MAX_CAUSES_PER_KIND]
        if not rate_changes and not mix_changes:
            return

        descriptions = self.item_evidence.describe([part.name for part in (*rate_changes, *mix_changes)])
        for part in rate_changes:
            description = descriptions.get(part.name, ItemDescription())
            detail = (
                f"{_format_item(part.name, description)} was a hit for {part.value_after:.0%} of the users to whom it "
                f"is relevant, against {part.value_before:.0%}.{self._describe_list_counts(description)}"
            )
            yield CandidateCause(CauseKind.ITEM, detail, part.rate_effect, partition=ITEM_BREAKDOWN)
        for part in mix_changes:
            label = _format_item(part.name, descriptions.get(part.name, ItemDescription()))
            detail = _describe_fraction_change(label, part, "the ground truth")
            yield CandidateCause(CauseKind.DEMAND, detail, part.mix_effect, partition=ITEM_BREAKDOWN)

    def _describe_list_counts(self, description: ItemDescription) -> str:
        if description.list_count_after is None:
            return ""
        objective = self.after.largest_objective
        lists = f"lists for {objective}" if objective else "lists"
        return f" It is in {description.list_count_after:,} {lists}, against {description.list_count_before:,}."

    def _find_model_or_settings_change(self, unexplained_change: float) -> CandidateCause | None:
        """Return the effect of a change that the metadata records.

        Such a change was not searched for, so it is tested at the run's own confidence level.
        """
        if self._changed_settings:
            detail = f"The runs differ in {', '.join(self._changed_settings)}, so their values are not comparable."
            return CandidateCause(CauseKind.SETTINGS, detail, unexplained_change) if unexplained_change else None

        arms = self._arm_changes
        if self.before.serving_models == self.after.serving_models and len(arms) <= 1:
            return None
        if self._is_rollout_change:
            effect = _sum_defined(arm.mix_effect for arm in arms)
            standard_error = math.hypot(*(arm.mix_error for arm in arms))
            grown_arm = max(arms, key=lambda arm: arm.fraction_after - arm.fraction_before)
            detail = (
                f"{grown_arm.name} served {grown_arm.fraction_after:.1%} of users, against "
                f"{grown_arm.fraction_before:.1%}, with {self.after.metric_name} {grown_arm.value_after:.4f}."
            )
        else:
            effect = unexplained_change
            standard_error = self.standard_error
            detail = f"The model is now {_format_models(self.after)}, and was {_format_models(self.before)}."
        if abs(effect) > self.min_effect and abs(effect) > self.confidence_z_score * standard_error:
            return CandidateCause(CauseKind.MODEL, detail, effect)
        return None

    def _find_missing_truth(self, unexplained_change: float) -> CandidateCause | None:
        """Attribute `unexplained_change` to a shortfall of ground truth, if there is one.

        A change that the objectives with complete ground truth share has another cause, and is subtracted.
        """
        shortfall = self._truth_shortfall
        if shortfall is None:
            return None
        complete_weights = {name: weight for name, weight in self._weights.items() if name not in shortfall.objectives}
        complete_before = _sum_objectives(self.before, complete_weights)
        if not shortfall.objectives or not complete_before:
            return CandidateCause(CauseKind.TRUTH, shortfall.detail, unexplained_change)

        relative_change = _sum_objectives(self.after, complete_weights) / complete_before - 1
        shared_change = relative_change * self.before.estimate.value
        effect = min(unexplained_change, self.change - shared_change, key=abs)
        if self._is_notable(self.change, self.standard_error) and not self._is_notable(effect, self.standard_error):
            return None
        return CandidateCause(CauseKind.TRUTH, shortfall.detail, effect)


def _is_significant(effect: float, standard_error: float, test_count: int) -> bool:
    """Run a two-sided z-test at FALSE_POSITIVE_RATE, with a Bonferroni correction for `test_count` tests."""
    critical_value = -ndtri(FALSE_POSITIVE_RATE / 2 / max(test_count, 1))
    return bool(abs(effect) > critical_value * standard_error)


def _sum_defined(values: Iterable[float]) -> float:
    return float(np.nansum(list(values)))


def _sum_objectives(snapshot: MetricSnapshot, weights: Mapping[str, float]) -> float:
    return _sum_defined(weight * snapshot.get_objective_estimate(name).value for name, weight in weights.items())


def _group_by_breakdown(changes: Iterable[PartChange]) -> dict[str, list[PartChange]]:
    groups: dict[str, list[PartChange]] = {}
    for part in changes:
        groups.setdefault(part.breakdown, []).append(part)
    return groups


def _describe_fraction_change(label: str, part: PartChange, population: str) -> str:
    return f"{label} went from {part.fraction_before:.1%} to {part.fraction_after:.1%} of {population}."


def _format_part(part: PartChange) -> str:
    return part.name if part.breakdown == OBJECTIVE_BREAKDOWN else f"{part.breakdown} = {part.name}"


def _format_item(item: str, description: ItemDescription) -> str:
    return f'"{description.title}" ({item})' if description.title else f"Item {item}"


def _format_models(snapshot: MetricSnapshot) -> str:
    return " and ".join(snapshot.serving_models) or "an unnamed model"
