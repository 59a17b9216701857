"""Test where a Result reads its rows from after `write` to each kind of output."""

import shutil

import pytest

import receval
from tests.support.frozen_runs import FORMAT_2
from tests.support.helpers import collect_per_user
from tests.support.nightly_shop import LISTS, evaluate_shop


@pytest.fixture
def lists_path(tmp_path):
    path = tmp_path / "lists.parquet"
    LISTS.to_parquet(path)
    return path


def test_write_of_a_database_run_to_a_directory_stops_reading_the_inputs(tmp_path, lists_path, derby_output):
    result = evaluate_shop(derby_output | {"views": False}, lists_path)
    assert result.per_user_location is None
    assert result.ranked.count() == 6
    with pytest.raises(receval.StoreError, match="not stored here"):
        _ = receval.load(derby_output).per_user

    copy = result.write(tmp_path / "copy")
    lists_path.unlink()

    assert copy.run_id == result.run_id
    assert collect_per_user(copy)["mrr"].sum() == 1.5
    with pytest.raises(receval.StoreError, match="store_lists"):
        _ = copy.ranked
    with pytest.raises(receval.InputError, match="a file or table that it read was deleted"):
        _ = result.ranked


def test_write_of_a_loaded_run_to_a_database_keeps_reading_the_original_output(derby_output):
    copy = receval.load(FORMAT_2).write(derby_output | {"views": False})

    assert copy.per_user_location is None
    assert copy.per_user.count() == 200
    assert copy.items.count() == 3


def test_write_of_a_loaded_run_to_catalog_tables_stops_reading_the_original_output(tmp_path, catalog_output):
    shutil.copytree(FORMAT_2, tmp_path / "original")

    copy = receval.load(tmp_path / "original").write(catalog_output | {"views": False})
    shutil.rmtree(tmp_path / "original")

    assert copy.per_user_location == f"{catalog_output['tables']}_per_user"
    assert collect_per_user(copy)["recall_at_2"].sum() == 120
    assert {row.title: row.shown for row in copy.items.collect()} == {"Kettle": 120, "Mug": 200, "Teapot": 80}
