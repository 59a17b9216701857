import json

import pytest

from tests.compatibility.scenarios import SCENARIOS, SNAPSHOT_DIRECTORY, take_snapshot
from tests.support.helpers import approx


def with_tolerance(row):
    return [approx(value) if isinstance(value, float) else value for value in row]


@pytest.mark.parametrize("name", SCENARIOS)
def test_entry_point_reproduces_its_snapshot(name, tmp_path):
    expected = json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text())

    result = SCENARIOS[name](tmp_path)

    assert result.failed_steps == []
    assert take_snapshot(result) == {table: list(map(with_tolerance, rows)) for table, rows in expected.items()}
