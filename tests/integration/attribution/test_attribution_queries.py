"""The Spark queries equal the pandas reference on which the attribution's simulations run."""

import pandas as pd
import pytest

from receval.attribution.causes import ItemDescription
from receval.attribution.metric_snapshot import MetricSnapshot
from receval.attribution.parts import build_user_parts
from receval.attribution.queries import SnapshotTables, find_changed_items, load_item_evidence, load_snapshot
from tests.support.daily_runs import evaluate_day, simulate_day
from tests.support.helpers import approx

pytestmark = pytest.mark.compatibility

ROW_SCHEMA = (
    "model string, user bigint, objective string, evaluated boolean, segment_0 string, truth_size int, "
    "list_length int, recall_at_5 double, hits array<struct<item: bigint, rank: int>>"
)
ITEM_SCHEMA = (
    "model string, objective string, item bigint, title string, shown int, exposure double, truth int, hits int"
)


def create_tables(spark, daily_run, item_rows):
    hits = {}
    for match in daily_run.matches.itertuples():
        hits.setdefault(match.user, []).append((match.item, None if pd.isna(match.rank) else int(match.rank)))
    rows = [
        (
            "v1",
            row.user,
            None,
            True,
            row.platform,
            row.truth_size,
            int(row.list_length),
            row.recall_at_5,
            hits[row.user],
        )
        for row in daily_run.rows.itertuples()
    ]
    # Neither another model's rows nor those of a user who was not evaluated may count.
    rows += [("other", *rows[0][1:]), ("v1", -1, None, False, *rows[0][4:])]
    daily_run.run.metadata.item_rows = len(item_rows)
    return SnapshotTables(
        MetricSnapshot(daily_run.run, "v1", None, "recall@5"),
        spark.createDataFrame(rows, ROW_SCHEMA).coalesce(1),
        spark.createDataFrame([("v1", None, *row) for row in item_rows], ITEM_SCHEMA).coalesce(1),
    )


@pytest.fixture(scope="module")
def daily_runs():
    return [evaluate_day(day, *simulate_day(day, fault, user_count=50)) for day, fault in ((1, None), (2, "no list"))]


@pytest.fixture(scope="module")
def tables(spark, daily_runs):
    items_before = [(1, "Tea", 40, 30.0, 10, 0), (2, None, 10, 10.0, 10, 0)]
    items_after = [(1, "Tea", 5, 20.0, 20, 0), (2, None, 45, 60.0, 20, 0)]
    return create_tables(spark, daily_runs[0], items_before), create_tables(spark, daily_runs[1], items_after)


def test_load_snapshot_equals_the_reference(daily_runs, tables):
    def build_part_table(snapshot):
        table = pd.DataFrame(build_user_parts(snapshot))
        # Spark formats a ground truth size as a double.
        table["name"] = table["name"].str.removesuffix(".0")
        return table.set_index(["breakdown", "name", "objective"]).sort_index()

    actual = build_part_table(load_snapshot(tables[1]))
    expected = build_part_table(daily_runs[1].load_snapshot())
    assert list(actual.index) == list(expected.index)
    assert actual.to_numpy(float) == approx(expected.to_numpy(float))


def test_load_item_evidence_equals_the_reference(daily_runs, tables):
    evidence = load_item_evidence(*tables)
    for frame, daily_run in zip((evidence.credits.before, evidence.credits.after), daily_runs, strict=True):
        expected = daily_run.compute_item_credits()
        actual = frame.dropna().astype({"item": int}).sort_values("item")
        assert list(actual["item"]) == list(expected.index.get_level_values("item"))
        assert actual[list(expected)].to_numpy() == approx(expected.to_numpy())
    assert evidence.describe(["1"]) == {"1": ItemDescription("Tea", 40, 5)}


def test_find_changed_items_ignores_a_change_that_all_items_share(tables):
    changed_items = find_changed_items(*tables)
    assert changed_items[["moved", "item", "before", "after"]].to_numpy().tolist() == [
        ["exposure", "1", 30, 20],
        ["exposure", "2", 10, 60],
    ]
