import numpy as np
import pyarrow as pa
import pytest

from receval.lists.ragged import ListIndex, expand_ranges, get_local_indices, get_offsets, get_row_ids, split_batch

SIZES = np.array([3, 0, 2])


def test_ragged_indices_skip_empty_lists():
    assert get_row_ids(SIZES).tolist() == [0, 0, 0, 2, 2]
    assert get_offsets(SIZES).tolist() == [0, 3, 3]
    assert get_local_indices(SIZES).tolist() == [0, 1, 2, 0, 1]
    assert expand_ranges(np.array([10, 20, 5]), SIZES).tolist() == [10, 11, 12, 5, 6]


@pytest.mark.parametrize("code_count", [10, 2**60], ids=["packed", "too wide to pack"])
def test_list_index_finds_first_ranks_occurrences_and_repeats(code_count):
    index = ListIndex(SIZES, np.array([7, 4, 7, 4, 9]), code_count)
    assert index.find_ranks(np.array([0, 0, 1, 2, 2]), np.array([7, 9, 7, 9, 7])).tolist() == [1, 0, 0, 2, 0]
    counts, local_indices = index.find_occurrences(np.array([0, 2]), np.array([7, 7]))
    assert (counts.tolist(), local_indices.tolist()) == ([2, 0], [0, 2])
    assert [values.tolist() for values in index.find_repeats()] == [[0], [7], [2]]


def test_split_batch_counts_nested_elements_and_isolates_a_large_row():
    rows = [[{"item": list(range(size))}] for size in (2, 2, 50, 2)]
    slices = split_batch(pa.RecordBatch.from_pydict({"lists": rows}), 8)
    assert [len(batch) for batch in slices] == [2, 1, 1]
