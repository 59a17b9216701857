"""Per-user rank statistics: Spearman's rho, Kendall's tau-b, AUC and rank-biased overlap."""

from __future__ import annotations

import numpy as np
import pandas as pd

from receval.lists.ragged import Floats, get_offsets, get_row_ids
from receval.metrics.kernels.arrays import divide_or_nan, flatten_lists


def compute_spearman(scores: pd.Series, grades: pd.Series) -> Floats:
    """Compute Spearman's rho between each user's parallel arrays `scores` and `grades`."""
    user_count = len(scores)
    pairs = _build_pairs(scores, grades)
    by_user = pairs.groupby("user")
    mean_rank = (by_user["score"].transform("size") + 1) / 2
    score_deviations = by_user["score"].rank() - mean_rank
    grade_deviations = by_user["grade"].rank() - mean_rank
    covariance = np.bincount(pairs["user"], score_deviations * grade_deviations, user_count)
    score_variance = np.bincount(pairs["user"], score_deviations * score_deviations, user_count)
    grade_variance = np.bincount(pairs["user"], grade_deviations * grade_deviations, user_count)
    return divide_or_nan(covariance, np.sqrt(score_variance * grade_variance))


def compute_kendall_tau(scores: pd.Series, grades: pd.Series) -> Floats:
    """Compute Kendall's tau-b between each user's parallel arrays `scores` and `grades`."""
    user_count = len(scores)
    pairs = _build_pairs(scores, grades).sort_values(["user", "score", "grade"])
    users = pairs["user"].to_numpy()

    def count_ties(*columns: str) -> Floats:
        """Count each user's pairs of items that are equal in all `columns`."""
        return np.bincount(users, pairs.groupby(["user", *columns]).cumcount(), user_count).astype(float)

    total = count_ties()
    score_ties = count_ties("score")
    grade_ties = count_ties("grade")
    untied = total - score_ties - grade_ties + count_ties("score", "grade")
    discordant = _count_grade_inversions(pairs, user_count)
    return divide_or_nan(untied - 2 * discordant, np.sqrt((total - score_ties) * (total - grade_ties)))


def compute_auc(scores: pd.Series, hit_ranks: pd.Series) -> Floats:
    """Compute each user's AUC as a Mann-Whitney statistic.

    `scores` are in list order, and a missing score is the lowest. `hit_ranks` are the 1-based ranks of the hits.
    """
    list_sizes, flat_scores = flatten_lists(scores)
    hit_counts, flat_hit_ranks = flatten_lists(hit_ranks)
    score_ranks = pd.Series(flat_scores, dtype=float).groupby(get_row_ids(list_sizes)).rank(na_option="top").to_numpy()
    hit_users = get_row_ids(hit_counts)
    hit_indexes = get_offsets(list_sizes)[hit_users] + flat_hit_ranks.astype(np.int64) - 1
    rank_sums = np.bincount(hit_users, score_ranks[hit_indexes], len(list_sizes))
    return divide_or_nan(rank_sums - hit_counts * (hit_counts + 1) / 2, hit_counts * (list_sizes - hit_counts))


def compute_rank_biased_overlap(shared_depths: pd.Series, k: int, persistence: float) -> Floats:
    """Compute each user's extrapolated rank-biased overlap at depth `k`.

    `shared_depths` has, for each item that is in both lists, the smallest depth at which both contain it.
    """
    shared_counts, flat_depths = flatten_lists(shared_depths)
    depths = np.arange(1, k + 1)
    depth_weights = (1 - persistence) * persistence ** (depths - 1.0) / depths
    # An item adds to the overlap at its own depth, at every greater depth, and to the extrapolated tail.
    contribution_by_depth = np.cumsum(depth_weights[::-1])[::-1] + persistence**k / k
    # The appended 0 is the contribution of any depth beyond k.
    contributions = np.append(contribution_by_depth, 0)[np.minimum(flat_depths, k + 1).astype(np.int64) - 1]
    return np.bincount(get_row_ids(shared_counts), contributions, len(shared_counts)).astype(float)


def _build_pairs(scores: pd.Series, grades: pd.Series) -> pd.DataFrame:
    """Return a row of (user, score, grade) for each item that has both a score and a grade."""
    sizes, flat_scores = flatten_lists(scores)
    _, flat_grades = flatten_lists(grades)
    columns = {"user": get_row_ids(sizes), "score": flat_scores.astype(float), "grade": flat_grades.astype(float)}
    return pd.DataFrame(columns).dropna()


def _count_grade_inversions(pairs: pd.DataFrame, user_count: int) -> Floats:
    """Count, for each user, the pairs of rows in which the earlier row has the higher grade.

    Two dense ranks are ordered by the highest bit in which they differ. One pass per bit therefore counts all
    inversions without enumerating any pair.
    """
    users = pairs["user"].to_numpy()
    grade_ranks = pairs.groupby("user")["grade"].rank(method="dense").to_numpy().astype(np.int64) - 1
    inversion_counts = np.zeros(user_count)
    for bit in range(int(grade_ranks.max(initial=0)).bit_length()):
        bit_values = (grade_ranks >> bit) & 1
        higher_bits = grade_ranks >> (bit + 1)
        earlier_one_counts = pd.Series(bit_values).groupby([users, higher_bits]).cumsum().to_numpy()
        inversion_counts += np.bincount(users, earlier_one_counts * (1 - bit_values), user_count)
    return inversion_counts
