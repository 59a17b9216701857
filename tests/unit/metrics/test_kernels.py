"""The NumPy metric kernels against SciPy, scikit-learn and direct formulas."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import roc_auc_score

from receval.metrics.kernels import distances
from receval.metrics.kernels.calibration import compute_calibration
from receval.metrics.kernels.distances import compute_diversity, compute_truth_similarity
from receval.metrics.kernels.rank_statistics import (
    compute_auc,
    compute_kendall_tau,
    compute_rank_biased_overlap,
    compute_spearman,
)

USER_COUNT = 40


def to_series(lists):
    return pd.Series([np.array(values) for values in lists], dtype=object)


def to_feature_series(items_by_user):
    """Return each user's feature count per item, and the concatenated features."""
    feature_counts = [[len(features) for features in items] for items in items_by_user]
    flat_features = [[value for features in items for value in features] for items in items_by_user]
    return to_series(feature_counts), to_series(flat_features)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9, equal_nan=True)


@pytest.mark.parametrize(
    ("kernel", "scipy_function"), [(compute_spearman, stats.spearmanr), (compute_kendall_tau, stats.kendalltau)]
)
def test_rank_correlation_matches_scipy_with_ties_and_nulls(kernel, scipy_function):
    generator = np.random.default_rng(0)
    pairs = [generator.choice([*range(9), np.nan], (2, size)) for size in range(USER_COUNT)]
    pairs.append(np.array([[1.0, 1.0, 1.0], [1.0, 2.0, 3.0]]))
    complete_pairs = [matrix[:, ~np.isnan(matrix).any(axis=0)] for matrix in pairs]
    with warnings.catch_warnings(action="ignore"):
        expected = [scipy_function(*matrix)[0] for matrix in complete_pairs]

    actual = kernel(to_series(scores for scores, _ in pairs), to_series(grades for _, grades in pairs))

    assert_close(actual, expected)


def test_compute_auc_matches_scikit_learn_and_ranks_null_scores_last():
    generator = np.random.default_rng(0)
    scores = [generator.choice([0.1, 0.2, 0.3, np.nan], size) for size in range(USER_COUNT)]
    labels = [generator.random(size) < 0.4 for size in range(USER_COUNT)]
    expected = [
        roc_auc_score(is_hit, np.nan_to_num(user_scores)) if len(set(is_hit)) == 2 else np.nan
        for user_scores, is_hit in zip(scores, labels, strict=True)
    ]

    actual = compute_auc(to_series(scores), to_series(np.flatnonzero(is_hit) + 1 for is_hit in labels))

    assert_close(actual, expected)


def test_compute_rank_biased_overlap_matches_the_formula():
    shared_depths = [[], [1, 2, 3, 4], [2, 2], [3, 9]]
    depths = np.arange(1, 5)
    overlaps = np.array([[np.sum(np.array(shared) <= depth) / depth for depth in depths] for shared in shared_depths])
    expected = overlaps[:, -1] * 0.7**4 + 0.3 * overlaps @ 0.7 ** (depths - 1)

    actual = compute_rank_biased_overlap(to_series(shared_depths), k=4, persistence=0.7)

    assert_close(actual, expected)
    assert_close(actual[:2], [0, 1])


def test_compute_calibration_matches_the_kl_divergence():
    histories = [{1: 3.0, 2: 1.0}, {1: 1.0, 2: 1.0}, {7: 2.0}, {}, {1: 1.0}]
    shown_items = [[[1, 3], [2], [1]], [[1, 2]], [[1]], [[1]], []]
    tag_weights = Counter({1: 1.5, 2: 1})
    first_divergence = sum(
        fraction * np.log2(fraction / (0.99 * tag_weights[tag] / 3 + 0.01 * fraction))
        for tag, fraction in ((1, 0.75), (2, 0.25))
    )

    actual = compute_calibration(
        to_series(list(history) for history in histories),
        to_series(list(history.values()) for history in histories),
        *to_feature_series(shown_items),
    )

    assert_close(actual, [first_divergence, 0, np.log2(100), np.nan, np.nan])


@pytest.mark.parametrize("max_block_elements", [30, distances.MAX_BLOCK_ELEMENTS])
@pytest.mark.parametrize(
    ("distance", "scipy_distance"),
    [("cosine", "cosine"), ("euclidean", "euclidean"), ("pearson", "correlation"), ("jaccard", "jaccard")],
)
def test_distance_kernels_match_scipy_for_any_block_size(monkeypatch, max_block_elements, distance, scipy_distance):
    monkeypatch.setattr(distances, "MAX_BLOCK_ELEMENTS", max_block_elements)
    generator = np.random.default_rng(0)
    has_tags = distance == "jaccard"
    if has_tags:
        vectors = generator.permuted(np.tri(6, dtype=bool).repeat(5, axis=0), axis=1)
        features = [np.flatnonzero(vector) * 10**12 for vector in vectors]
    else:
        vectors = generator.normal(size=(30, 4))
        features = list(vectors)
    shown_items = [generator.permutation(30)[: generator.choice([0, 1, 2, 5, 30])] for _ in range(USER_COUNT)]
    truth_items = [generator.permutation(30)[: generator.choice([0, 1, 12])] for _ in range(USER_COUNT)]
    shown_series = to_feature_series([[features[item] for item in items] for items in shown_items])
    truth_series = to_feature_series([[features[item] for item in items] for items in truth_items])

    expected_diversities = np.full(USER_COUNT, np.nan)
    expected_similarities = np.full(USER_COUNT, np.nan)
    for user, (shown, relevant) in enumerate(zip(shown_items, truth_items, strict=True)):
        if len(shown) > 1:
            expected_diversities[user] = pdist(vectors[shown], scipy_distance).mean()
        if len(shown) and len(relevant):
            nearest = cdist(vectors[relevant], vectors[shown], scipy_distance).min(axis=1)
            expected_similarities[user] = np.mean(1 / (1 + nearest) if distance == "euclidean" else 1 - nearest)

    assert_close(compute_diversity(*shown_series, distance, has_tags), expected_diversities)
    assert_close(compute_truth_similarity(*truth_series, *shown_series, distance, has_tags), expected_similarities)


@pytest.mark.parametrize(("distance", "degenerate_vector"), [("cosine", [0.0] * 3), ("pearson", [0.1] * 3)])
def test_compute_diversity_skips_pairs_with_an_undefined_distance(distance, degenerate_vector):
    items = [degenerate_vector, [1.0, 0.0, -1.0], [-1.0, 0.0, 1.0]]
    assert_close(compute_diversity(*to_feature_series([items, items[:2]]), distance, False), [2, np.nan])


def test_compute_diversity_rejects_vectors_of_different_lengths():
    with pytest.raises(ValueError, match="vectors differ in length"):
        compute_diversity(*to_feature_series([[[1.0, 2.0], [1.0]]]), "cosine", False)
