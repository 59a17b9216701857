import pytest

from receval.inputs.column_resolver import ColumnResolver


@pytest.mark.parametrize(
    ("names", "columns", "expected_indexes"),
    [
        (["X", "Y"], {}, []),
        (["z", "y"], {}, [1]),
        (["x", "y"], {"relevance": ["y"]}, [1]),
        (["x", "y", "click"], {}, [2]),
    ],
)
def test_resolve_does_not_take_a_y_coordinate_for_a_label(names, columns, expected_indexes):
    assert ColumnResolver("truth", "truth", names, {}, columns).resolve("relevance") == expected_indexes
