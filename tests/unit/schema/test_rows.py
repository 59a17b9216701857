import math

import pyarrow.parquet as pq
import pytest

from receval.schema.rows import SummaryRow
from receval.schema.tables import ROW_TYPES, get_stored_column_types
from tests.support.frozen_runs import FROZEN_RUNS

FROZEN_TABLE_FILES = [
    path for path in sorted(FROZEN_RUNS.glob("*/*/run_id=*/*.parquet")) if path.parents[1].name in ROW_TYPES
]


@pytest.mark.parametrize("path", FROZEN_TABLE_FILES, ids=lambda path: f"{path.parents[2].name}/{path.parents[1].name}")
def test_row_type_has_the_stored_columns_in_order(path):
    assert list(get_stored_column_types(path.parents[1].name)) == pq.read_schema(path).names


def test_from_stored_reads_a_null_float_as_nan_and_keeps_other_nulls():
    row = SummaryRow.from_stored(dict.fromkeys(SummaryRow.get_column_types()) | {"metric": "mrr", "line": 0})

    assert math.isnan(row.value)
    assert (row.model, row.users) == (None, None)


def test_from_stored_rejects_a_missing_column():
    with pytest.raises(KeyError, match="objective"):
        SummaryRow.from_stored({"model": None})
