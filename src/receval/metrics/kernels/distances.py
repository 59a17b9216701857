"""Metrics of the pairwise distances between items, computed in blocks of bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from receval.errors import make_executor_error
from receval.lists.ragged import Floats, Integers, expand_ranges, get_offsets, get_row_ids
from receval.metrics.kernels.arrays import divide_or_nan, flatten_lists

# The approximate number of array elements that one block holds in memory.
MAX_BLOCK_ELEMENTS = 2_000_000


class ItemFeatures:
    """The items of a batch of lists, each with a vector or a set of integer tags.

    Attributes:
        item_counts: The number of items of each user.
        feature_counts: The number of features of each item.
    """

    def __init__(self, feature_counts: pd.Series, features: pd.Series) -> None:
        """Read each user's feature count per item, and the concatenated `features` of those items."""
        self.item_counts, flat_feature_counts = flatten_lists(feature_counts)
        self.feature_counts = flat_feature_counts.astype(np.int64)
        self._values = flatten_lists(features)[1]
        self._item_offsets = get_offsets(self.item_counts)
        self._value_offsets = get_offsets(self.feature_counts)

    def get_item_indexes(self, users: Integers) -> Integers:
        """Return the item indexes of `users`, with shape (users, items). All `users` must have equal item counts."""
        return self._item_offsets[users, None] + np.arange(self.item_counts[users[0]])

    def get_vectors(self, item_indexes: Integers) -> Floats:
        """Return the vectors of `item_indexes`, along a new last axis."""
        dimension = self.feature_counts[0]
        if (self.feature_counts != dimension).any():
            raise make_executor_error("catalog: its vectors differ in length.")
        return np.asarray(self._values.reshape(-1, dimension)[item_indexes], float)

    def get_tags(self, item_indexes: Integers) -> tuple[Integers, Integers]:
        """Return, for each tag of `item_indexes`, its item's index in `item_indexes.ravel()`, and the tag."""
        flat_indexes = item_indexes.ravel()
        tag_counts = self.feature_counts[flat_indexes]
        tags = self._values[expand_ranges(self._value_offsets[flat_indexes], tag_counts)]
        return get_row_ids(tag_counts), tags.astype(np.int64)


class DistanceBlock(NamedTuple):
    """A part of the distance matrices of `users`, with shape (users, rows, columns), starting at `first_row`."""

    users: Integers
    first_row: int
    distances: Floats


def compute_diversity(feature_counts: pd.Series, features: pd.Series, distance: str, has_tags: bool) -> Floats:
    """Compute the mean `distance` over each user's pairs of items. Pairs with an undefined distance are skipped."""
    items = ItemFeatures(feature_counts, features)
    distance_sums = np.zeros(len(feature_counts))
    pair_counts = np.zeros(len(feature_counts))
    for block in _iter_distance_blocks(items, items, distance, has_tags):
        # The upper triangle has each unordered pair once.
        is_counted = np.triu(~np.isnan(block.distances), block.first_row + 1)
        distance_sums[block.users] += block.distances.sum(axis=(1, 2), where=is_counted)
        pair_counts[block.users] += is_counted.sum(axis=(1, 2))
    return divide_or_nan(distance_sums, pair_counts)


def compute_truth_similarity(
    truth_feature_counts: pd.Series,
    truth_features: pd.Series,
    shown_feature_counts: pd.Series,
    shown_features: pd.Series,
    distance: str,
    has_tags: bool,
) -> Floats:
    """Compute the mean over each user's relevant items of the similarity to the nearest recommended item."""
    truth_items = ItemFeatures(truth_feature_counts, truth_features)
    shown_items = ItemFeatures(shown_feature_counts, shown_features)
    similarity_sums = np.zeros(len(truth_feature_counts))
    item_counts = np.zeros(len(truth_feature_counts))
    for block in _iter_distance_blocks(truth_items, shown_items, distance, has_tags):
        min_distances = np.fmin.reduce(block.distances, axis=2)
        similarities = 1 / (1 + min_distances) if distance == "euclidean" else 1 - min_distances
        similarity_sums[block.users] += np.nansum(similarities, axis=1)
        item_counts[block.users] += (~np.isnan(min_distances)).sum(axis=1)
    return divide_or_nan(similarity_sums, item_counts)


def _iter_distance_blocks(
    row_items: ItemFeatures, column_items: ItemFeatures, distance: str, has_tags: bool
) -> Iterator[DistanceBlock]:
    """Yield the distances from each user's `row_items` to that user's `column_items`.

    Users whose matrices have the same shape are stacked in one block. A large matrix is split by rows.
    """
    shapes = pd.DataFrame({"rows": row_items.item_counts, "columns": column_items.item_counts})
    for (row_count, column_count), same_shape_users in shapes.groupby(["rows", "columns"]).indices.items():
        if not row_count or not column_count:
            continue
        # An indicator vector has a dimension for each distinct tag among the user's items.
        items_per_vector = column_count if has_tags else 1
        dimension = int(column_items.feature_counts.mean() * items_per_vector) + 1
        elements_per_row = max(column_count, dimension)
        users_per_block = max(1, MAX_BLOCK_ELEMENTS // ((row_count + column_count) * elements_per_row))
        rows_per_block = max(1, min(row_count, MAX_BLOCK_ELEMENTS // elements_per_row))
        for users in np.split(same_shape_users, range(users_per_block, len(same_shape_users), users_per_block)):
            column_indexes = column_items.get_item_indexes(users)
            for first_row in range(0, row_count, rows_per_block):
                row_indexes = row_items.get_item_indexes(users)[:, first_row : first_row + rows_per_block]
                if has_tags:
                    rows, columns = _build_indicator_vectors(row_items, row_indexes, column_items, column_indexes)
                else:
                    rows = row_items.get_vectors(row_indexes)
                    columns = column_items.get_vectors(column_indexes)
                yield DistanceBlock(users, first_row, _compute_distances(rows, columns, distance))


def _build_indicator_vectors(
    row_items: ItemFeatures, row_indexes: Integers, column_items: ItemFeatures, column_indexes: Integers
) -> tuple[Floats, Floats]:
    """Return the 0/1 tag vectors of `row_indexes` and of `column_indexes`, along a new last axis.

    The dimensions are each user's own distinct tags, which are few even if the catalog has millions.
    """
    row_item_ids, row_tags = row_items.get_tags(row_indexes)
    column_item_ids, column_tags = column_items.get_tags(column_indexes)
    users = np.concatenate([row_item_ids // row_indexes.shape[1], column_item_ids // column_indexes.shape[1]])
    tag_codes = pd.factorize(np.concatenate([row_tags, column_tags]))[0]
    user_offsets = users * (tag_codes.max() + 1)
    distinct_keys, key_indexes = np.unique(user_offsets + tag_codes, return_inverse=True)
    dimensions = key_indexes - np.searchsorted(distinct_keys, user_offsets)

    def build_vectors(item_indexes: Integers, item_ids: Integers, tag_dimensions: Integers) -> Floats:
        vectors = np.zeros((item_indexes.size, dimensions.max() + 1))
        vectors[item_ids, tag_dimensions] = 1
        return vectors.reshape(*item_indexes.shape, -1)

    row_vectors = build_vectors(row_indexes, row_item_ids, dimensions[: len(row_tags)])
    column_vectors = build_vectors(column_indexes, column_item_ids, dimensions[len(row_tags) :])
    return row_vectors, column_vectors


def _compute_distances(rows: Floats, columns: Floats, distance: str) -> Floats:
    """Return the distances between two stacks of vectors, with shape (users, rows, columns).

    An undefined distance, such as the cosine distance to a zero vector, is NaN.
    """
    if distance == "pearson":
        rows = _center_vectors(rows)
        columns = _center_vectors(columns)
    dot_products = rows @ columns.transpose(0, 2, 1)
    row_squares = (rows * rows).sum(axis=2)[:, :, None]
    column_squares = (columns * columns).sum(axis=2)[:, None, :]
    if distance == "euclidean":
        squared_distances: Floats = row_squares + column_squares - 2 * dot_products
        is_rounding_error = squared_distances < 1e-14 * (row_squares + column_squares)
        return np.sqrt(np.where(is_rounding_error, 0, squared_distances))
    if distance == "jaccard":
        return 1 - divide_or_nan(dot_products, row_squares + column_squares - dot_products)
    return 1 - divide_or_nan(dot_products, np.sqrt(row_squares * column_squares))


def _center_vectors(vectors: Floats) -> Floats:
    """Subtract each vector's mean."""
    # Subtracting the first component beforehand makes a constant vector exactly 0, without rounding error.
    shifted = vectors - vectors[:, :, :1]
    centered: Floats = shifted - shifted.mean(axis=2, keepdims=True)
    return centered
