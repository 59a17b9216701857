import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from receval.ranking.kernel.item_counts import count_items
from receval.schema.columns import ITEM_COUNT_TYPES
from tests.support.helpers import approx

K = 4


def make_case(generator, to_id):
    """Make a case whose list has repeats and nulls."""
    top = [to_id(number) if number else None for number in generator.integers(0, 30, generator.integers(0, 8))]
    relevant_items = [to_id(number) for number in 1 + generator.permutation(40)[: generator.integers(1, 4)]]
    ranks = [top.index(item) + 1 if item in top else None for item in relevant_items]
    return {"group": int(generator.integers(3)), "top": top, "relevant_items": relevant_items, "ranks": ranks}


def count_with_loop(cases):
    counts = Counter()
    for case in cases:
        group = case["group"]
        top_k = case["top"][:K]
        for item in set(top_k) - {None}:
            counts[group, item, "shown"] += 1
            counts[group, item, "exposure"] += 1 / math.log2(top_k.index(item) + 2)
        counts.update((group, item, "truth") for item in case["relevant_items"])
        counts.update((group, item, "hits") for item in case["relevant_items"] if item in top_k)
    return dict(counts)


@pytest.mark.parametrize("to_id", [int, str, lambda number: int(number) * 10**15], ids=["dense", "text", "sparse"])
@pytest.mark.parametrize("max_bytes", [500, 6_000, 20_000, 10**7])
def test_count_items_matches_a_loop_under_any_memory_limit(to_id, max_bytes):
    generator = np.random.default_rng(max_bytes)
    cases = [make_case(generator, to_id) for _ in range(300)]

    counts = Counter()
    for batch in count_items(pa.Table.from_pylist(cases).to_batches(7), K, max_bytes):
        for row in batch.to_pylist():
            counts.update({(row["group"], row["item"], name): row[name] for name in ITEM_COUNT_TYPES if row[name]})

    assert dict(counts) == approx(count_with_loop(cases))
