"""Once a run is committed to its primary output, its results and gate status reach the caller."""

import json

import pytest

import receval
from tests.support.frozen_runs import copy_frozen_run, make_inputs
from tests.support.helpers import approx
from tests.support.nightly_shop import evaluate_shop, write_inputs


def test_run_command_reports_views_that_cannot_be_created(spark, cli, tmp_path, catalog_output):
    prefix = catalog_output["tables"]
    spark.sql(f"create table {prefix}_current_runs (id bigint) using parquet")
    config = tmp_path / "job.toml"

    # A failed gate takes precedence over a failed step.
    for gate, run_status, stored_status in (("score>=0.9", 3, 3), ("score>=0.1", 4, 0)):
        config.write_text(write_inputs(tmp_path) + f"gates = ['{gate}']\n[output]\ntables = '{prefix}'\n")

        exit_status, printed, errors = cli("run", config, "--json")

        assert exit_status == run_status
        assert json.loads(printed)["score"] == approx(0.4)
        assert "Creating the views" in errors
        assert "views = false" in errors
        assert ("Gate failed" in errors) == (run_status == 3)
        assert cli("status", config)[0] == stored_status

    config.write_text(config.read_text() + "views = false\n")
    assert cli("run", config)[0] == 0


def test_evaluate_reports_a_failed_secondary_output_and_mlflow(tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    (tmp_path / "file").touch()
    mlflow.set_tracking_uri("nosuchstore://here")
    try:
        with pytest.warns(receval.Notice):
            result = evaluate_shop([tmp_path / "runs", tmp_path / "file"], mlflow=True, gates=["score>=0.9"])
    finally:
        mlflow.set_tracking_uri(None)

    assert result.score == approx(0.4)
    assert not result.passed
    assert [message.split()[0] for message in result.failed_steps] == ["Storing", "Logging"]
    assert receval.load(tmp_path / "runs").run_id == result.run_id


def test_run_command_continues_a_backfill_after_a_date_without_events(cli, tmp_path):
    (tmp_path / "lists.csv").write_text("user,items\n1,5\n")
    (tmp_path / "events.csv").write_text("user,item,time\n1,5,2026-12-24 10:00\n1,6,2026-12-26 10:00\n")
    config = tmp_path / "job.toml"
    config.write_text("window = {start = '{date}', end = '{date+1}'}\ngates = ['mrr>0']")
    options = ("--predictions", tmp_path / "lists.csv", "--truth", tmp_path / "events.csv", "--metrics", "mrr")

    exit_status, printed, errors = cli("run", config, *options, "--date", "2026-12-24..2026-12-26", "--json")

    assert exit_status == 3
    assert [json.loads(line)["date"] for line in printed.splitlines()] == ["2026-12-24", "2026-12-26"]
    assert "2026-12-25: The ground truth is empty" in errors
    assert "2026-12-26: Gate failed" in errors


def test_status_reports_a_failed_rerun_until_one_completes(cli, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        f"predictions = '{tmp_path}/lists.parquet'\ntruth = '{tmp_path}/truth.parquet'\nmetrics = ['recall@2']\n"
        f"report = false\nname = 'shop'\noutput = ['{tmp_path}/out', '{tmp_path}/copy']\n"
    )
    date_option = ("--date", "2026-12-01")
    first_id = copy_frozen_run(tmp_path / "out", "2026-12-01")
    copy_frozen_run(tmp_path / "copy", "2026-12-01")
    assert cli("status", config, *date_option)[0] == 0

    # The inputs do not exist yet.
    assert cli("run", config, *date_option)[0] == 2

    for arguments in ((config, *date_option), (config,), (tmp_path / "copy",)):
        exit_status, _, errors = cli("status", *arguments)
        assert exit_status == 2, arguments
        assert "has no complete run" in errors, arguments
    assert cli("status", config, "--run-id", first_id)[0] == 0
    assert receval.prune(tmp_path / "out", 9999, abandoned_hours=0)["abandoned_removed"] == []
    assert cli("status", config, *date_option)[0] == 2

    predictions, truth = make_inputs(hit_count=120)
    predictions.to_parquet(tmp_path / "lists.parquet")
    truth.to_parquet(tmp_path / "truth.parquet")
    assert cli("run", config, *date_option)[0] == 0
    assert [cli("status", location, *date_option)[0] for location in (config, tmp_path / "copy")] == [0, 0]
