import pytest

from receval.storage.locations import is_read_by_pattern
from receval.storage.parquet_store import extract_run_ids


@pytest.mark.parametrize(
    ("directory", "pattern", "expected"),
    [
        ("data", "data", True),
        ("data/runs", "data", True),
        ("data/runs", "data/*", True),
        ("data", "data/*", True),
        ("data[1]/runs", "data[1]", True),
        ("data/_runs", "data", False),
        ("data", "data/truth", False),
        ("data/runs", "data/*.parquet", False),
    ],
)
def test_is_read_by_pattern_follows_sparks_listing(directory, pattern, expected):
    assert is_read_by_pattern(directory.split("/"), pattern.split("/")) == expected


def test_extract_run_ids_decodes_the_innermost_partition():
    uris = ["file:/run_id=outer/runs/run_id=a%20b/part-0.parquet", "file:/runs/run_id=file", "file:/runs/part-0"]

    assert extract_run_ids(uris) == {"a b"}
