"""The KL divergence between the tag distributions of a user's history and recommendations."""

from __future__ import annotations

import numpy as np
import pandas as pd

from receval.lists.ragged import Floats, get_row_ids
from receval.metrics.kernels.arrays import flatten_lists

# The weight of the history's distribution in the list's, which keeps the divergence finite.
SMOOTHING = 0.01


def compute_calibration(
    history_tags: pd.Series, history_weights: pd.Series, tag_counts: pd.Series, shown_tags: pd.Series
) -> Floats:
    """Compute each user's miscalibration in bits.

    Args:
        history_tags: The distinct integer tags in the user's history.
        history_weights: The unnormalized weight of each of `history_tags`.
        tag_counts: The number of tags of each recommended item.
        shown_tags: The concatenated tags of the recommended items.
    """
    user_count = len(history_tags)
    history_sizes, flat_history_tags = flatten_lists(history_tags)
    history_users = get_row_ids(history_sizes)
    weights = flatten_lists(history_weights)[1].astype(float)
    history_fractions = weights / np.bincount(history_users, weights, user_count)[history_users]

    item_counts, flat_tag_counts = flatten_lists(tag_counts)
    flat_tag_counts = flat_tag_counts.astype(np.int64)
    flat_shown_tags = flatten_lists(shown_tags)[1].astype(np.int64)
    shown_users = np.repeat(get_row_ids(item_counts), flat_tag_counts)
    # Each item has the weight 1 / item count, which is split evenly over its tags.
    tag_weights = 1 / (np.repeat(flat_tag_counts, flat_tag_counts) * item_counts[shown_users])
    shown_distribution = pd.Series(tag_weights).groupby([shown_users, flat_shown_tags]).sum()
    history_keys = pd.MultiIndex.from_arrays([history_users, flat_history_tags.astype(np.int64)])
    shown_fractions = shown_distribution.reindex(history_keys, fill_value=0).to_numpy()

    smoothed_fractions = (1 - SMOOTHING) * shown_fractions + SMOOTHING * history_fractions
    terms = history_fractions * np.log2(history_fractions / smoothed_fractions)
    divergences = np.bincount(history_users, terms, user_count)
    is_defined = (history_sizes > 0) & (item_counts > 0)
    return np.where(is_defined, divergences.clip(min=0), np.nan)
