"""Find each ground truth item among the candidates of a two-stage recommender."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from receval.lists.assignment import ListAssignment
from receval.lists.id_encoding import IdEncoder
from receval.lists.ragged import Integers, count_by_row, get_list_sizes, get_offsets, get_row_ids, to_list_array
from receval.ranking.kernel.truth import GroundTruth


class CandidateMatches(NamedTuple):
    """The result of matching the ground truth to the candidates.

    Attributes:
        ranks: For each ground truth row, its 1-based rank among the distinct candidates, or 0 if it was not retrieved.
        sources: For each ground truth row, the list of distinct sources that retrieved it.
        candidate_counts: For each case, the number of distinct candidates.
    """

    ranks: Integers
    sources: pa.Array
    candidate_counts: Integers


def match_candidates(truth: GroundTruth, candidates: ListAssignment) -> CandidateMatches:
    """Match `truth` to `candidates`. An item that several sources retrieve occupies one rank."""
    lists = candidates.lists
    list_indexes = candidates.list_indexes[truth.cases]
    offsets = get_offsets(lists.sizes)
    repeat_lists, _, repeat_local_indices = lists.index.find_repeats()
    repeat_indexes = np.sort(offsets[repeat_lists] + repeat_local_indices)
    ranks = lists.index.find_ranks(list_indexes, truth.items)
    repeats_before_list = np.searchsorted(repeat_indexes, offsets[list_indexes])
    repeats_before_item = np.searchsorted(repeat_indexes, offsets[list_indexes] + ranks)
    return CandidateMatches(
        ranks=ranks - (repeats_before_item - repeats_before_list),
        sources=_collect_sources(truth, candidates),
        candidate_counts=(lists.sizes - lists.repeat_counts)[candidates.list_indexes],
    )


def _collect_sources(truth: GroundTruth, candidates: ListAssignment) -> pa.Array:
    """Return, for each ground truth row, the distinct sources of all occurrences of its item."""
    lists = candidates.lists
    row_count = len(truth.items)
    if "source" not in lists.raw.fields:
        return to_list_array(np.zeros(row_count, np.int64), pa.array([], pa.string()))

    list_indexes = candidates.list_indexes[truth.cases]
    occurrence_counts, local_indices = lists.index.find_occurrences(list_indexes, truth.items)
    sorted_indexes = np.repeat(get_offsets(lists.sizes)[list_indexes], occurrence_counts) + local_indices
    raw_indexes = np.arange(lists.raw.sizes.sum())[lists.raw_indexes][sorted_indexes]
    source_lists = lists.raw.get_field("source").flatten().take(raw_indexes)

    encoder = IdEncoder([source_lists.flatten()])
    source_rows = np.repeat(get_row_ids(occurrence_counts), get_list_sizes(source_lists))
    distinct_keys = np.unique(source_rows * encoder.code_count + encoder.encoded[0])
    rows, source_codes = np.divmod(distinct_keys, encoder.code_count)
    return to_list_array(count_by_row(rows, row_count), encoder.decode(source_codes))
