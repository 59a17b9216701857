"""Lists, structs, maps and a column per objective."""

import deltalake
import pyarrow as pa

from tests.support.helpers import make_table
from tests.support.input_loading import (
    collect_model_rankings,
    collect_rows,
    expect_input_error,
    load_inputs,
    write_file,
)

TRUTH = make_table("user item", (1, 12))


def test_load_inputs_finds_the_item_among_two_fields():
    models = {
        "rank first": make_table("user recs", (1, [{"rank": 2, "id": 12}, {"rank": 1, "id": 11}])),
        "count first": make_table("user recs", (1, [{"count": 12, "offer_id": 11}, {"count": 11, "offer_id": 12}])),
        "pairs": make_table("user recs", (1, [(12, 0.1), (11, 0.9)])),
    }
    assert collect_model_rankings(load_inputs(models, TRUTH)) == {name: {1: [11, 12]} for name in models}


def test_load_inputs_unpivots_a_column_per_objective(tmp_path):
    truth = write_file(tmp_path, "truth.csv", "session,clicks,carts,orders\n1,5,5 6,\n2,7,,8\n")
    models = {
        "lists": make_table("session clicks carts orders", (1, [5], [6], [1]), (2, [1], None, [8])),
        "scores": make_table("session aid score_clicks score_carts score_orders", (1, 5, 9, 1, 0)),
    }
    inputs = load_inputs(models, truth)
    truth_rows = collect_rows(inputs.truth, "user", "objective", "item", "listed")
    assert [(user, objective, item) for user, objective, item, is_listed in truth_rows if is_listed] == [
        ("1", "carts", "5"),
        ("1", "carts", "6"),
        ("1", "clicks", "5"),
        ("2", "clicks", "7"),
        ("2", "orders", "8"),
    ]
    assert collect_rows(inputs.models["lists"], "user", "objective", "item") == [
        ("1", "carts", ["6"]),
        ("1", "clicks", ["5"]),
        ("1", "orders", ["1"]),
        ("2", "clicks", ["1"]),
        ("2", "orders", ["8"]),
    ]
    assert collect_rows(inputs.models["scores"], "objective", "item", "score") == [
        ("carts", "5", 1),
        ("clicks", "5", 9),
        ("orders", "5", 0),
    ]


def test_load_inputs_rejects_parallel_lists_of_unequal_length():
    truth = make_table("user items ratings", (1, [5, 6], [3]))
    with expect_input_error('"ratings" and the items differ in length for user "1"'):
        collect_rows(load_inputs({1: [5]}, truth).truth, "grade")


def test_load_inputs_rejects_the_files_of_a_delta_table(tmp_path):
    for item, mode in ((5, "error"), (6, "overwrite")):
        rows = make_table("user item rank day", (1, item, 1, "2026-12-01"))
        deltalake.write_deltalake(tmp_path, pa.Table.from_pandas(rows), partition_by=["day"], mode=mode)
    for source in (tmp_path / "day=2026-12-01", f"{tmp_path}/*/*.parquet", {"path": tmp_path, "format": "parquet"}):
        with expect_input_error(f'table in Delta format.*path = "{tmp_path}"'):
            load_inputs(source, TRUTH)
    # deltalake needs PyArrow 16 to read a table.
    if int(pa.__version__.split(".")[0]) >= 16:
        inputs = load_inputs(deltalake.DeltaTable(tmp_path).to_pyarrow_table(), TRUTH)
        assert collect_model_rankings(inputs) == {None: {1: [6]}}


def test_load_inputs_rejects_the_data_directory_of_an_iceberg_table(tmp_path):
    for name in ("data", "metadata"):
        (tmp_path / name).mkdir()
    write_file(tmp_path / "metadata", "v1.metadata.json", "{}")
    make_table("user items", (1, [12])).to_parquet(tmp_path / "data" / "0.parquet")
    with expect_input_error("table in Iceberg format"):
        load_inputs(tmp_path / "data", TRUTH)
