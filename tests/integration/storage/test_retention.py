import shutil

import pandas as pd
import pytest

import receval
from tests.support.frozen_runs import copy_frozen_run, get_date, make_run_id
from tests.support.stores import NOTHING_PRUNED, commit_run, list_files

# Only the local case is repeated on the other Spark versions.
ON_BOTH_FILE_SYSTEMS = pytest.mark.parametrize(
    "output_directory", [pytest.param("local", marks=pytest.mark.compatibility), "viewfs"], indirect=True
)


def list_tables(directory, run_id):
    """Return the tables in which the run has a file."""
    files = (path for path in directory.glob(f"*/run_id={run_id}/**/*") if path.is_file())
    return {path.relative_to(directory).parts[0] for path in files}


def test_prune_keeps_a_run_that_lost_its_record(tmp_path):
    copy_frozen_run(tmp_path, get_date(0))
    run_id = copy_frozen_run(tmp_path, get_date(9), days_ago=9)
    shutil.move(tmp_path / "runs" / f"run_id={run_id}", tmp_path / "backup")
    tables = list_tables(tmp_path, run_id)

    with pytest.warns(receval.Notice, match=f"summary but no record, and were kept: {run_id}"):
        assert receval.prune(tmp_path, keep_days=30) == NOTHING_PRUNED
    assert list_tables(tmp_path, run_id) == tables

    assert receval.prune(tmp_path, keep_days=8) == NOTHING_PRUNED | {"per_user_removed": [run_id]}
    assert list_tables(tmp_path, run_id) == tables - {"per_user", "items"}
    shutil.move(tmp_path / "backup", tmp_path / "runs" / f"run_id={run_id}")
    assert receval.load(tmp_path, run_id=run_id).summary["value"].tolist() == [0.6, 0.6]


def test_prune_keeps_a_run_that_lost_its_record_file(tmp_path, output_directory):
    copy_frozen_run(tmp_path / "out", get_date(0))
    run_id = commit_run(output_directory).id
    next(tmp_path.glob(f"out/runs/run_id={run_id}/part*")).unlink()

    with pytest.warns(receval.Notice, match=run_id):
        assert receval.prune(output_directory, 9, abandoned_hours=0) == NOTHING_PRUNED


@pytest.mark.parametrize("record_content", [b"", b"not Parquet at all", None], ids=["empty", "corrupt", "missing"])
def test_prune_deletes_nothing_if_a_record_is_unreadable(tmp_path, output_directory, record_content):
    copy_frozen_run(tmp_path / "out", get_date(9), days_ago=9)
    if record_content is None:
        shutil.rmtree(tmp_path / "out" / "runs")
    else:
        next(tmp_path.glob("out/runs/*/*.parquet")).write_bytes(record_content)
    files = list_files(tmp_path)

    with pytest.raises(receval.StoreError):
        receval.prune(output_directory, 0, abandoned_hours=0)

    assert list_files(tmp_path) == files


def test_prune_with_zero_days_keeps_todays_run_in_every_output(tmp_path):
    outputs = [tmp_path / "first", tmp_path / "second"]
    old_ids = [copy_frozen_run(output, get_date(1), days_ago=1) for output in outputs]
    todays_ids = [copy_frozen_run(output, get_date(0)) for output in outputs]

    assert receval.prune(outputs, keep_days=0) == NOTHING_PRUNED | {"per_user_removed": old_ids}

    for output, old_id, todays_id in zip(outputs, old_ids, todays_ids, strict=True):
        assert list_tables(output, todays_id) - list_tables(output, old_id) == {"per_user", "items"}


def test_prune_removes_nothing_if_an_output_is_mistyped(cli, tmp_path):
    run_id = copy_frozen_run(tmp_path / "out", get_date(9))

    for path in (tmp_path / "otu", tmp_path):
        exit_status, _, errors = cli("prune", path, "--keep-days", 1)
        assert exit_status == 2
        assert "holds no run of receval" in errors
    for mistyped_output in (tmp_path / "otu", {"tables": "no_such_prefix"}):
        with pytest.raises(receval.StoreError, match="holds no run of receval"):
            receval.prune([tmp_path / "out", mistyped_output], keep_days=1)

    assert "per_user" in list_tables(tmp_path / "out", run_id)


def test_prune_accepts_an_output_with_only_a_failed_attempt(tmp_path):
    with pytest.raises(receval.InputError):
        receval.evaluate(tmp_path / "missing", tmp_path / "missing", output=tmp_path / "out")

    assert receval.prune(tmp_path / "out", keep_days=1, abandoned_hours=0) == NOTHING_PRUNED


@ON_BOTH_FILE_SYSTEMS
def test_prune_finds_the_markers_of_the_databricks_committer(tmp_path, output_directory):
    """Spark's listing skips `_started_*`. If Python cannot list the storage, the run's attempt provides its id."""
    local_directory = tmp_path / "out"
    complete_id = copy_frozen_run(local_directory, get_date(0))
    killed_id = make_run_id(days_ago=2)
    running_id = make_run_id(days_ago=0)
    for run_id in (complete_id, killed_id, running_id):
        partition = local_directory / "per_user" / f"run_id={run_id}" / "evaluated=true"
        partition.mkdir(parents=True, exist_ok=True)
        (partition / "_started_4711").touch()
        if output_directory.startswith("viewfs"):
            attempt_directory = local_directory / "attempts" / f"run_id={run_id}"
            attempt_directory.mkdir(parents=True)
            pd.DataFrame({"name": ["shop"], "date": [get_date(0)]}).to_parquet(attempt_directory / "part-0.parquet")

    assert receval.prune(output_directory, keep_days=30) == NOTHING_PRUNED | {"abandoned_removed": [killed_id]}

    marked_ids = {path.parts[-3].removeprefix("run_id=") for path in local_directory.rglob("_started_*")}
    assert marked_ids == {complete_id, running_id}
    assert receval.prune(output_directory, keep_days=30) == NOTHING_PRUNED


@ON_BOTH_FILE_SYSTEMS
def test_prune_removes_abandoned_runs_and_only_those(tmp_path, output_directory):
    local_directory = tmp_path / "out"
    complete_id = copy_frozen_run(local_directory, get_date(0))
    abandoned_id = copy_frozen_run(local_directory, get_date(0))
    for table in ("runs", "summary"):
        shutil.rmtree(local_directory / table / f"run_id={abandoned_id}")
    killed_id = make_run_id(days_ago=0)
    for partition in ("run_id=unrelated", f"run_id={killed_id}/_temporary/0/_temporary/attempt_1/evaluated=true"):
        (local_directory / "per_user" / partition).mkdir(parents=True)
        pd.DataFrame({"user": [1]}).to_parquet(local_directory / "per_user" / partition / "part-0.parquet")
    files = list_files(local_directory)
    expected = NOTHING_PRUNED | {"abandoned_removed": [abandoned_id, killed_id]}

    assert set(receval.history(output_directory)["run_id"]) == {complete_id}
    assert receval.prune(output_directory, 9) == NOTHING_PRUNED
    assert receval.prune(output_directory, 0, abandoned_hours=0, dry_run=True) == expected
    assert list_files(local_directory) == files

    assert receval.prune(output_directory, 9, abandoned_hours=0) == expected

    remaining_partitions = {path.relative_to(local_directory).parts[1] for path in list_files(local_directory)}
    assert remaining_partitions == {f"run_id={complete_id}", "run_id=unrelated"}
    assert receval.prune(output_directory, 9, abandoned_hours=0) == NOTHING_PRUNED
    if not output_directory.startswith("viewfs"):
        assert not list(local_directory.glob(f"*/run_id={killed_id}"))
