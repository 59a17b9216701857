"""Count, for each item, the lists that recommend it and the users for whom it is relevant.

Two kinds of record batch are buffered. Occurrences have a row per recommendation or relevant item, with `item` and
`rank`. Sums have a row per item, with `item` and the columns of ITEM_COUNT_TYPES.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from receval.lists.id_encoding import IdEncoder
from receval.lists.ragged import (
    Integers,
    ListIndex,
    get_list_sizes,
    get_local_indices,
    get_offsets,
    get_row_ids,
    split_batch,
    to_numpy,
)
from receval.schema.columns import ITEM_COUNT_TYPES

MAX_ELEMENTS_PER_STEP = 100_000
# The limit on what a task retains between batches. Aggregating one group needs about twice as much again.
MAX_RETAINED_BYTES = 56 << 20
# What aggregation allocates for a row beside its id. Most of it is the hash table, which grows fourfold at a time.
WORKING_BYTES_PER_ROW = 160
OUTPUT_BATCH_ROWS = 100_000
# An occurrence with a positive `rank` is a recommendation. These two values mark relevant items.
MISS = 0
HIT = -1


def count_items(
    batches: Iterable[pa.RecordBatch], k: int, max_bytes: int = MAX_RETAINED_BYTES
) -> Iterator[pa.RecordBatch]:
    """Aggregate cases into rows of `group`, `item`, `shown`, `exposure`, `truth` and `hits`.

    Args:
        batches: A row per case, with `group`, the list `top`, the relevant items `relevant_items`, and their `ranks`.
        k: The cutoff of the lists.
        max_bytes: The limit on buffered data. Sums that would exceed it are emitted early, so an item can have several
            rows, which Spark adds up.
    """
    # Each group's buffer holds its sums so far, if any, followed by occurrences.
    buffers: dict[int, list[pa.RecordBatch]] = {}
    for rows in (part for batch in batches for part in split_batch(batch, MAX_ELEMENTS_PER_STEP)):
        for group, occurrences in _iter_occurrences(rows, k):
            buffers.setdefault(group, []).append(occurrences)
        is_full = _count_bytes(buffers.values()) > max_bytes
        for group in list(buffers):
            if is_full or _estimate_working_bytes(buffers[group]) > 2 * max_bytes:
                buffers[group] = [_aggregate_buffer(buffers[group])]
                if _estimate_working_bytes(buffers[group]) > max_bytes:
                    yield from _emit_sums(group, buffers.pop(group))
        if is_full and _count_bytes(buffers.values()) > 0.75 * max_bytes:
            yield from _flush_buffers(buffers)
    yield from _flush_buffers(buffers)


def _count_bytes(buffers: Iterable[list[pa.RecordBatch]]) -> int:
    return sum(batch.get_total_buffer_size() for buffer in buffers for batch in buffer)


def _estimate_working_bytes(buffer: list[pa.RecordBatch]) -> int:
    """Estimate what aggregating `buffer` allocates. It copies the ids to concatenate, encode and decode them."""
    return sum(3 * batch["item"].nbytes + WORKING_BYTES_PER_ROW * len(batch) for batch in buffer)


def _has_sums(batch: pa.RecordBatch) -> bool:
    return "shown" in batch.schema.names


def _flush_buffers(buffers: dict[int, list[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Emit and remove the groups one at a time, so that each one's memory is released before the next."""
    while buffers:
        yield from _emit_sums(*buffers.popitem())


def _emit_sums(group: int, buffer: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    sums = buffer[0] if _has_sums(buffer[-1]) else _aggregate_buffer(buffer)
    columns = {"group": np.full(len(sums), group, np.int32), "item": sums["item"]}
    columns |= {name: sums[name] for name in ITEM_COUNT_TYPES}
    yield from pa.table(columns).to_batches(OUTPUT_BATCH_ROWS)


def _iter_occurrences(rows: pa.RecordBatch, k: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each group in `rows` with its occurrences."""
    case_groups = to_numpy(rows["group"])
    list_sizes = get_list_sizes(rows["top"])
    listed_items = rows["top"].flatten()
    encoder = IdEncoder([listed_items])
    list_ranks = get_local_indices(list_sizes) + 1
    is_counted = (list_ranks <= k) & (encoder.encoded[0] > 0)
    # An item counts once per list, at its first rank.
    repeat_lists, _, repeat_local_indices = ListIndex(list_sizes, encoder.encoded[0], encoder.code_count).find_repeats()
    is_counted[get_offsets(list_sizes)[repeat_lists] + repeat_local_indices] = False
    list_groups = np.where(is_counted, np.repeat(case_groups, list_sizes), -1)

    relevant_items = rows["relevant_items"]
    is_hit = to_numpy(rows["ranks"].flatten(), k + 1) <= k
    truth_groups = case_groups[get_row_ids(get_list_sizes(relevant_items))]

    items = pa.concat_arrays([listed_items, relevant_items.flatten()])
    ranks = np.append(list_ranks, np.where(is_hit, HIT, MISS)).astype(np.int32)
    groups = np.append(list_groups, truth_groups)
    for group in np.unique(case_groups):
        indexes = np.flatnonzero(groups == group)
        yield int(group), pa.RecordBatch.from_pydict({"item": items.take(indexes), "rank": ranks[indexes]})


def _aggregate_buffer(buffer: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Add the occurrences in `buffer` to its earlier sums, and return the new sums."""
    earlier_sums = buffer[0] if _has_sums(buffer[0]) else None
    occurrences = buffer if earlier_sums is None else buffer[1:]
    encoder = IdEncoder([pa.concat_arrays([batch["item"] for batch in buffer])])
    ranks = np.concatenate([np.zeros(0, np.int32), *(to_numpy(batch["rank"]) for batch in occurrences)])
    distinct_codes, item_indexes = _index_codes(encoder.encoded[0], encoder.code_count)
    earlier_indexes, item_indexes = np.split(item_indexes, [len(item_indexes) - len(ranks)])

    item_count = len(distinct_codes)
    recommendations = np.flatnonzero(ranks > 0)
    discount_by_rank = 1 / np.log2(np.arange(ranks.max(initial=0) + 1).clip(min=1) + 1)
    sums = {
        "shown": np.bincount(item_indexes[recommendations], minlength=item_count),
        "exposure": np.bincount(
            item_indexes[recommendations], discount_by_rank[ranks[recommendations]], item_count
        ).astype(float),
        "truth": np.bincount(item_indexes[ranks <= MISS], minlength=item_count),
        "hits": np.bincount(item_indexes[ranks == HIT], minlength=item_count),
    }
    if earlier_sums is not None:
        for name, totals in sums.items():
            totals[earlier_indexes] += to_numpy(earlier_sums[name])

    present_indexes = np.flatnonzero(sums["shown"] + sums["truth"])
    columns = {"item": encoder.decode(distinct_codes[present_indexes])}
    columns |= {name: totals[present_indexes] for name, totals in sums.items()}
    return pa.RecordBatch.from_pydict(columns)


def _index_codes(codes: Integers, code_count: int) -> tuple[Integers, Integers]:
    """Return the distinct codes and each element's index in them. Sorting takes far less memory than a hash table.

    If the codes are dense, the result has every possible code, including those that do not occur.
    """
    if code_count <= 2 * len(codes):
        return np.arange(code_count), codes
    return np.unique(codes, return_inverse=True)
