"""Look up scores in a model's lists, and build the optional output columns that describe the lists themselves."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from receval.lists.assignment import ListAssignment
from receval.lists.ragged import (
    Floats,
    Integers,
    Mask,
    count_by_row,
    get_local_indices,
    get_offsets,
    get_row_ids,
    to_list_array,
)
from receval.ranking.kernel.batch import UserBatch
from receval.schema.columns import Columns


def find_item_ranks(model: ListAssignment, cases: Integers, items: Integers) -> Integers:
    """Return the 1-based rank of each of `items` in the whole list of its case, or 0 if it is absent."""
    return model.lists.index.find_ranks(model.list_indexes[cases], items)


def get_scores_at_ranks(model: ListAssignment, cases: Integers, ranks: Integers) -> Floats:
    """Return the score at each of `ranks` in the list of its case, or NaN for the rank 0."""
    list_offsets = get_offsets(model.lists.sizes)[model.list_indexes[cases]]
    element_indexes = np.where(ranks > 0, list_offsets + ranks - 1, -1)
    scores: Floats = np.append(model.lists.scores, np.nan)[element_indexes]
    return scores


def build_list_columns(batch: UserBatch, model: ListAssignment) -> dict[str, Any]:
    """Build the columns in `batch.config.outputs`, which only some metrics read.

    `top` and `scores` are the list's items and scores, and `irregular` flags a list with a null or repeated item.
    `seen_ranks` has the rank of each seen item. `shared_from` has, for each item that the baseline also lists, the
    greater of its two ranks.
    """
    outputs = batch.config.outputs
    if not outputs:
        return {}
    lists = model.lists
    sizes, element_indexes = lists.get_top_k(model.list_indexes, batch.config.output_depth or batch.config.depth)
    items = lists.items[element_indexes]
    cases = get_row_ids(sizes)
    ranks = get_local_indices(sizes) + 1

    def collect_distinct_items(is_included: Mask, values: Integers) -> pa.Array:
        """Collect `values` by case, for the first occurrence of each non-null item where `is_included`."""
        indexes = np.flatnonzero(is_included & (items > 0))
        indexes = indexes[find_item_ranks(model, cases[indexes], items[indexes]) == ranks[indexes]]
        return to_list_array(count_by_row(cases[indexes], batch.case_count), values[indexes].astype(np.int32))

    columns: dict[str, Any] = {}
    if Columns.TOP in outputs:
        columns[Columns.TOP] = to_list_array(sizes, batch.encoder.decode(items))
        columns["irregular"] = (lists.null_counts + lists.repeat_counts)[model.list_indexes] > 0
    if "scores" in outputs:
        columns["scores"] = to_list_array(sizes, lists.scores[element_indexes])
    if "seen_ranks" in outputs:
        columns["seen_ranks"] = collect_distinct_items(batch.is_seen(batch.cases.user_indexes[cases], items), ranks)
    if "shared_from" in outputs:
        baseline_ranks = find_item_ranks(batch.models[batch.config.baseline_index], cases, items)
        columns["shared_from"] = collect_distinct_items(baseline_ranks > 0, np.maximum(ranks, baseline_ranks))
    return columns
