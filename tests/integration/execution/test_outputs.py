"""Outputs that are rejected before any input is read."""

import shutil

import pytest

import receval
from tests.support.frozen_runs import FORMAT_2, copy_frozen_run
from tests.support.nightly_shop import TRUTH, evaluate_shop


@pytest.mark.parametrize(("truth", "output"), [("data", "data"), ("data", "data/runs"), ("data/*", "data/runs/")])
def test_evaluate_rejects_an_output_inside_an_input(tmp_path, truth, output):
    (tmp_path / "data").mkdir()
    TRUTH.to_parquet(tmp_path / "data" / "truth.parquet")

    with pytest.raises(receval.ConfigError, match="Use a separate directory"):
        evaluate_shop(f"{tmp_path}/{output}", truth=f"{tmp_path.as_uri()}/{truth}")

    assert [path.name for path in (tmp_path / "data").iterdir()] == ["truth.parquet"]


def test_evaluate_rejects_a_duplicate_output(tmp_path):
    with pytest.raises(receval.ConfigError, match="duplicate location"):
        evaluate_shop([tmp_path, f"{tmp_path.as_uri()}/"])


def test_evaluate_rejects_a_file_as_its_output(tmp_path):
    (tmp_path / "notes").write_text("unchanged")

    with pytest.raises(receval.StoreError, match="a directory"):
        evaluate_shop(tmp_path / "notes")

    assert (tmp_path / "notes").read_text() == "unchanged"


def test_evaluate_rejects_an_output_with_a_damaged_history(tmp_path):
    copy_frozen_run(tmp_path, "2026-01-01")
    shutil.rmtree(tmp_path / "summary")

    with pytest.raises(receval.StoreError, match=r"summary .* cannot be read"):
        evaluate_shop(tmp_path, name="shop", date="2026-01-02", gates=["drop(score) <= 0"])


def test_evaluate_warns_about_spark_settings_that_cannot_take_effect(tmp_path):
    # The missing input ends the run early.
    with pytest.warns(receval.Notice, match="no effect: spark.sql.catalog"), pytest.raises(receval.InputError):
        evaluate_shop(None, lists=tmp_path / "missing", spark={"spark.sql.catalogImplementation": "hive"})


def test_write_names_an_unknown_database_format(derby_output):
    with pytest.raises(receval.StoreError, match="nosuchconnector"):
        receval.load(FORMAT_2).write(derby_output | {"format": "nosuchconnector"})
