"""Gates over a job's stored runs, from the command line and after tuning."""

import datetime as dt

import numpy as np
import pytest

import receval
from tests.support.gate_inputs import TRUTH, make_lists
from tests.support.helpers import make_table


def test_cli_adds_gates_and_keeps_a_failed_day_failed(cli, tmp_path):
    for day, hit_percentage in ((1, 60), (2, 16), (4, 16)):
        make_lists(hit_percentage).to_parquet(tmp_path / f"2026-01-0{day}.parquet")
    TRUTH.to_parquet(tmp_path / "truth.parquet")
    settings = (
        f"predictions = '{tmp_path}/{{date}}.parquet'\ntruth = '{tmp_path}/truth.parquet'\nmetrics = ['recall@1']\n"
        f"output = '{tmp_path}/runs'\nreport = false\nstore_items = false\n"
    )
    config = tmp_path / "job.toml"
    ungated_config = tmp_path / "ungated.toml"
    config.write_text(settings + "gates = ['drop(recall@1) <= 10%']\nempty_days = ['Saturday']")
    ungated_config.write_text(settings)

    status, _, errors = cli("run", config, "--date", "2026-01-01..2026-01-05")
    assert status == 3
    assert "2026-01-03 is one of `empty_days`" in errors
    assert "1 of 5 days could not be evaluated" in errors
    assert errors.count("a drop of 73.33%") == 2
    assert cli("run", config, "--date", "2026-01-03")[0] == 0
    for rerun in ([config, "--gate", "quality.users>=100"], [ungated_config]):
        assert cli("run", *rerun, "--date", "2026-01-02")[0] == 3
    assert cli("status", config, "--date", "2026-01-02")[0] == 3
    copy = receval.evaluate(
        make_lists(16), TRUTH, ["recall@1"], date="2026-01-02", output=tmp_path / "copy", report=False
    )
    with pytest.raises(receval.StoreError, match="would supersede it without that test"):
        copy.write(tmp_path / "runs")
    assert cli("accept", config, "--date", "2026-01-02")[0] == 0
    assert cli("run", config, "--date", "2026-01-04")[0] == 0


def test_cli_backfills_the_days_before_a_window_that_has_not_ended(cli, tmp_path):
    today = dt.datetime.now(dt.UTC).date()
    yesterday = today - dt.timedelta(1)
    make_lists(60).to_parquet(tmp_path / "lists.parquet")
    TRUTH.assign(time=f"{yesterday} 12:00").to_parquet(tmp_path / "truth.parquet")
    (tmp_path / "job.toml").write_text("window = {start = '{date}', end = '{date+1}'}\nmetrics = ['recall@1']")
    inputs = "--predictions", tmp_path / "lists.parquet", "--truth", tmp_path / "truth.parquet"
    status, output, errors = cli(
        "run", tmp_path / "job.toml", *inputs, "--date", f"{yesterday}..{today + dt.timedelta(2)}"
    )
    assert status == 2
    assert "recall@1: 0.6000" in output
    assert "3 of 4 days could not be evaluated" in errors


def test_significant_drop_is_stored_and_reported_as_inconclusive(tmp_path):
    settings = {"output": tmp_path, "gates": ["significant_drop(recall@1, 7) <= 5%"], "store_items": False}
    for day, hit_percentage in enumerate([50, 52, 45], 1):
        receval.evaluate(
            make_lists(hit_percentage), TRUTH, ["recall@1"], date=f"2026-01-0{day}", report=day == 3, **settings
        )
    result = receval.load(tmp_path)
    assert (result.passed, result.gates[0]["status"], result.gates[0]["reference"]) == (True, "inconclusive", 0.51)
    html = result.report().html
    assert 'id="verdict" class="warning"' in html
    assert "The band is the margin of error" in html
    assert "the smallest drop that one run can detect" in repr(result)


def test_tune_corrects_its_gates_for_the_number_of_settings():
    log = make_table("user item date", *((user, day, f"2026-01-0{day}") for user in range(200) for day in (1, 2)))

    def recommend_at_random(train, users, k, seed):
        hits = np.random.default_rng(seed).random(200) < 0.5
        return {user: [2 if hit else 3] for user, hit in enumerate(hits)}

    splits = receval.split(log, last="1d")
    settings = {"baselines": ["popular"], "gates": ["gain(recall@1)>=0", "recall@1>=0.49"]}
    result = receval.tune(recommend_at_random, {"seed": range(5)}, splits, "recall@1", **settings).result
    assert max(result["recall@1"].values()) > 0.49
    assert [gate["status"] for gate in result.gates] == ["passed", "failed"]
    assert all("the choice among 5 settings" in gate["message"] for gate in result.gates)


def test_drop_fails_when_a_split_of_a_stale_log_repeats_its_window(tmp_path):
    log = make_table("user item date", *((user, 1, f"2026-01-0{day}") for user in range(50) for day in (1, 2)))
    settings = {"output": tmp_path, "report": False, "store_items": False, "gates": ["drop(recall@1)<=5%"]}
    statuses = [
        receval.evaluate(make_lists(60), split, ["recall@1"], date=date, **settings).gates[0]["status"]
        for split, date in (
            (receval.split(log, last="1d"), "2026-01-02"),
            (receval.split(log, last="1d"), "2026-01-03"),
            (receval.split(log, last="1d", at="2026-01-02"), "2026-01-03"),
        )
    ]
    assert statuses == ["skipped", "failed", "passed"]
