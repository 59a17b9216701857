"""Run the data checks, with the more specific causes first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from receval.ranking.checks import consistency, objectives
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.checks.dominant_user import check_dominant_user
from receval.ranking.checks.empty_inputs import check_model_without_lists
from receval.ranking.checks.ids import check_shared_items
from receval.ranking.checks.lists import AmongCandidates, check_lists
from receval.ranking.sums import HITS, SERVED_USERS


@dataclass(frozen=True)
class DataCheckResult:
    """What the checks found that is not an error, but has to be reported."""

    among_candidates: AmongCandidates
    models_without_shared_items: list[str | None]


def run_data_checks(context: DataCheckContext) -> DataCheckResult:
    """Raise InputError for the first problem in the data, or return what has to be reported."""
    among_candidates = AmongCandidates.NO
    models_without_shared_items = []
    for model in context.inputs.models:
        if model not in context.spec.baselines:
            among_candidates = max(among_candidates, check_lists(context, model))
        if not context.get_total(model, SERVED_USERS):
            check_model_without_lists(context, model)
        if not context.lenient:
            objectives.check_predicted_objectives(context, model)
        if not has_shared_items(context, model):
            models_without_shared_items.append(model)
    if not context.lenient:
        objectives.check_truth_objectives(context)
        consistency.check_user_overlap(context)
        check_dominant_user(context)
    consistency.check_truth_dates(context)
    consistency.check_history(context)
    consistency.check_side_inputs(context)
    consistency.check_segments(context)
    return DataCheckResult(among_candidates, models_without_shared_items)


def merge_fold_results(results: Sequence[DataCheckResult]) -> DataCheckResult:
    """Merge the results of a backtest's folds. One fold suffices for YES, while POSSIBLY takes all of them."""
    levels = [result.among_candidates for result in results]
    among_candidates = AmongCandidates.YES if AmongCandidates.YES in levels else min(levels)
    models = [model for result in results for model in result.models_without_shared_items]
    return DataCheckResult(among_candidates, models)


def has_shared_items(context: DataCheckContext, model: str | None) -> bool:
    """Return whether `model` has an item in common with the ground truth. Raise InputError if the ids look wrong."""
    if context.get_total(model, HITS) or not context.get_total(model, SERVED_USERS):
        return True
    inputs = context.inputs
    item_source = inputs.side_inputs["history"] if model in context.spec.baselines else inputs.models[model]
    return check_shared_items(context, item_source, [inputs.truth], "truth")
