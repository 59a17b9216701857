"""Decide which cases a model is evaluated on, and count the cases that are excluded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from receval.lists.ragged import Mask
from receval.ranking.kernel.batch import UserBatch
from receval.ranking.kernel.counters import CaseCounts, DiagnosticCounter
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter


class CaseSelection(NamedTuple):
    """One model's flags for each case.

    Attributes:
        is_selected: Whether the `users` setting includes the case.
        is_ranked: Whether the case counts in the ranking metrics.
        is_evaluated: Whether the case counts in any metric. It may have ratings to predict but no relevant item.
        counts: The counters of null keys, and of cases that lack predictions or ground truth.
    """

    is_selected: Mask
    is_ranked: Mask
    is_evaluated: Mask
    counts: CaseCounts


def select_cases(batch: UserBatch, model_index: int) -> CaseSelection:
    """Apply the `users` setting and the convention to the cases of the model at `model_index`."""
    config = batch.config
    truth = batch.truth
    model = batch.models[model_index]
    has_user = batch.has_user_value(Columns.USER)
    has_events = has_user & batch.has_user_value("events")
    prediction_row_counts = batch.get_user_values(f"rows_{model_index}")
    has_prediction_rows = prediction_row_counts > 0
    has_list = model.lists.sizes[model.list_indexes] > 0
    has_truth = has_events if config.include_empty_truth else truth.count_by_case(truth.is_relevant) > 0

    is_selected = _find_selected_cases(batch, has_prediction_rows)
    is_included = is_selected & has_list if config.drop_users_without_predictions else is_selected
    is_ranked = has_truth & is_included
    is_evaluated = is_ranked
    if config.output_ratings:
        has_ratings = truth.count_by_case(~np.isnan(truth.grades)) > 0
        is_evaluated = is_ranked | (has_ratings & is_included)

    has_predictions = np.where(has_events, model.list_indexes >= 0, has_prediction_rows)
    counts: CaseCounts = {
        # The rows of each input that have no user form a case of their own.
        QualityCounter.NULL_TRUTH_USERS: np.where(has_user, 0, batch.get_user_values("truth_gaps")),
        QualityCounter.NULL_PREDICTION_USERS: np.where(has_user, 0, prediction_row_counts),
        QualityCounter.NULL_TRUTH_ITEMS: np.where(has_user, batch.get_user_counts("truth_gaps"), 0),
        QualityCounter.USERS_WITHOUT_PREDICTIONS: has_truth & is_selected & ~has_list,
        QualityCounter.USERS_WITHOUT_TRUTH: has_user & ~has_truth & has_predictions,
    }
    if config.user_selection != "truth":
        counts[QualityCounter.USERS_NOT_SELECTED] = has_truth & ~is_selected
    if "padded_user" in batch.column_names:
        is_unmatched = ~(has_events & has_prediction_rows)
        counts[DiagnosticCounter.PADDED_USERS] = batch.get_user_values("padded_user", False) & is_unmatched
    return CaseSelection(is_selected, is_ranked, is_evaluated, counts)


def _find_selected_cases(batch: UserBatch, has_prediction_rows: Mask) -> Mask:
    user_selection = batch.config.user_selection
    if user_selection == "truth":
        return np.ones(batch.case_count, bool)
    if user_selection == "table":
        return batch.has_user_value("in_users")
    if user_selection == "common":
        is_predicted_by_model = [batch.get_user_values(f"rows_{index}") > 0 for index in range(len(batch.models))]
        is_common: Mask = np.logical_and.reduce(is_predicted_by_model)
        return is_common
    return has_prediction_rows
