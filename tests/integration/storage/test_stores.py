"""What all stores share."""

import json
import shutil

import pandas as pd
import pytest

import receval
from receval.api.stored_runs import load_latest_attempt
from receval.schema.run import generate_run_id
from tests.support.frozen_runs import copy_frozen_run, get_date
from tests.support.helpers import make_table
from tests.support.stores import NOTHING_PRUNED, USER_COUNT, commit_run, open_output, to_result


@pytest.mark.compatibility
@pytest.mark.parametrize("kind", ["viewfs", "catalog"])
def test_store_supersedes_and_prunes_runs(spark, on_viewfs, catalog_output, kind):
    output = on_viewfs if kind == "viewfs" else catalog_output
    superseded = commit_run(output, 0.25, date="2026-01-01")
    latest = commit_run(output, metric="recall@1", date=str(get_date(0)))
    rerun = commit_run(output, 0.5, date="2026-01-01")

    loaded_rerun = receval.load(output, date="2026-01-01")
    assert loaded_rerun.run_id == rerun.id
    assert "recall_at_1" not in loaded_rerun.per_user.columns
    assert receval.load(output, run_id=superseded.id)["recall@20"] == 0.25
    history = receval.history(output)
    assert history["run_id"].tolist() == [rerun.id, latest.id]
    assert set(history["objective"]) == set(loaded_rerun.summary["objective"]) == {None}
    if kind == "catalog":
        open_output(output).create_views()
        view = f"{output['tables']}_current_per_user"
        counts = spark.sql(f"select run_id, count(*), count(recall_at_1) from {view} group by 1").collect()
        assert sorted(map(tuple, counts)) == [(latest.id, USER_COUNT, USER_COUNT), (rerun.id, USER_COUNT, 0)]

    assert receval.prune(output, keep_days=30)["per_user_removed"] == [superseded.id, rerun.id]

    pruned = receval.load(output, date="2026-01-01")
    assert pruned["recall@20"] == 0.5
    with pytest.raises(receval.StoreError, match="pruned"):
        _ = pruned.per_user
    loaded_latest = receval.load(output)
    assert loaded_latest.run_id == latest.id
    assert loaded_latest.per_user.count() == USER_COUNT


def test_load_rejects_an_empty_output_and_a_newer_format(tmp_path):
    with pytest.raises(receval.StoreError, match="no complete run"):
        receval.load(tmp_path)
    record_directory = tmp_path / "runs" / "run_id=x"
    record_directory.mkdir(parents=True)
    make_table("record", json.dumps({"format_version": 999})).to_parquet(record_directory / "part.parquet")
    with pytest.raises(receval.StoreError, match="newer receval"):
        receval.load(tmp_path)


def test_store_raises_for_missing_rows_and_tables(tmp_path, output_directory):
    copy_frozen_run(tmp_path / "out", "2026-01-01")
    partition = next(tmp_path.glob("out/per_user/*/evaluated=true"))
    partition.rename(partition.with_name("evaluated=false"))
    with pytest.raises(receval.StoreError, match="0 per-user rows of 2026-01-01, which had 200"):
        _ = receval.load(output_directory).per_user

    shutil.rmtree(tmp_path / "out" / "summary")
    with pytest.raises(receval.StoreError, match=r"summary .* cannot be read"):
        receval.history(output_directory)


def test_load_latest_attempt_reads_attempts_from_catalog_tables(catalog_output):
    run = commit_run(catalog_output)
    store = open_output(catalog_output)
    store.add_attempt(run.id, "default", None)
    assert load_latest_attempt(catalog_output, None, None).run_id == run.id

    store.add_attempt(generate_run_id("default"), "default", None)
    assert receval.prune(catalog_output, 9, abandoned_hours=0) == NOTHING_PRUNED

    with pytest.raises(receval.StoreError, match="has no complete run"):
        load_latest_attempt(catalog_output, None, None)


@pytest.mark.compatibility
def test_commit_stores_times_independently_of_the_session(configurable, catalog_output):
    configurable.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    try:
        run = commit_run(catalog_output, date="2026-01-01")
    finally:
        configurable.conf.unset("spark.sql.legacy.timeParserPolicy")

    row = configurable.sql(f"select unix_micros(written_at), string(date) from {catalog_output['tables']}_runs").first()

    assert tuple(row) == (pd.Timestamp(run.metadata.written_at).value // 1000, "2026-01-01")


@pytest.mark.compatibility
def test_commit_and_load_preserve_a_run_in_a_database(derby_output):
    output = derby_output | {"column_types": {"record": "varchar(30000)", "bigint": "decimal(19)"}}
    run = commit_run(output, date="2026-01-01")

    loaded = receval.load(output)

    assert loaded.record == run.metadata.model_dump(mode="json")
    pd.testing.assert_frame_equal(loaded.summary, to_result(run).summary)
