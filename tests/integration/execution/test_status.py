import datetime as dt
import shutil

import pytest

import receval
from tests.support.frozen_runs import copy_frozen_run, get_date, make_run_id
from tests.support.helpers import make_table


def raise_model_error(train, users, k, factor=1):
    raise RuntimeError("the model failed")


def test_status_ignores_attempts_of_other_dates_jobs_and_empty_days(cli, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        f"predictions = '{tmp_path}/missing'\ntruth = '{tmp_path}/missing'\nname = 'shop'\noutput = '{tmp_path}/out'\n"
    )
    copy_frozen_run(tmp_path / "out", "2026-12-04")
    for overrides in ({"date": "2026-12-03"}, {"date": "2026-12-05"}, {"date": "2026-12-06", "name": "email"}):
        with pytest.raises(receval.InputError):
            receval.evaluate(**receval.read_config(config) | overrides)

    assert cli("status", config, "--date", "2026-12-04")[0] == 0
    assert "for 2026-12-05 has no complete run" in cli("status", config)[2]

    config.write_text(config.read_text() + "empty_days = ['saturday']\n")
    assert cli("status", config)[0] == 0
    exit_status, printed, _ = cli("status", config, "--date", "2026-12-05")
    assert exit_status == 0
    assert "empty_days" in printed
    assert cli("status", config, "--date", "2026-12-06")[0] == 2


@pytest.mark.parametrize("entry_point", ["events", "evaluate_logged", "backtest", "tune"])
def test_status_reports_a_failure_of_every_entry_point(cli, tmp_path, entry_point):
    copy_frozen_run(tmp_path / "out", "2026-12-01")
    settings = {"output": tmp_path / "out", "name": "shop", "date": "2026-12-01"}
    missing_path = str(tmp_path / "missing.parquet")
    events = make_table("user item time", *((1, day, dt.datetime(2026, 11, day)) for day in (1, 2, 3)))
    split = receval.split(events, method="last") if entry_point in ("backtest", "tune") else None
    calls = {
        "events": lambda: receval.evaluate(events=missing_path, split={"last": "1d"}, baselines="popular", **settings),
        "evaluate_logged": lambda: receval.evaluate_logged(missing_path, {"new": {"score": "s"}}, **settings),
        "backtest": lambda: receval.backtest(raise_model_error, split, **settings),
        "tune": lambda: receval.tune(raise_model_error, {"factor": [1, 2]}, split, **settings),
    }

    with pytest.raises(receval.InputError):
        calls[entry_point]()

    assert "has no complete run" in cli("status", tmp_path / "out")[2]


def test_status_fails_on_an_unreadable_attempt(cli, tmp_path):
    copy_frozen_run(tmp_path, "2026-12-01")
    directory = tmp_path / "attempts" / f"run_id={make_run_id(0)}"
    directory.mkdir(parents=True)
    (directory / "part-0.parquet").write_bytes(b"not Parquet")

    assert cli("status", tmp_path)[0] == 2


def test_stored_run_commands_prefer_todays_run_to_a_future_dated_one(cli, tmp_path):
    """That a future-dated run can still be selected is covered by the unit tests of `select_run`."""
    future_id = copy_frozen_run(tmp_path, "2072-01-01", days_ago=40)
    assert receval.load(tmp_path).run_id == future_id
    previous_id = copy_frozen_run(tmp_path, get_date(1), days_ago=1)
    todays_id = copy_frozen_run(tmp_path, get_date(0), passed=False)
    # Without these rows, `diff` skips its attribution queries.
    for run_id in (previous_id, todays_id):
        for table in ("per_user", "items"):
            shutil.rmtree(tmp_path / table / f"run_id={run_id}")

    assert cli("status", tmp_path)[0] == 3
    assert receval.load(tmp_path).run_id == todays_id
    change = receval.diff(tmp_path).to_dict()
    assert change["run"] == str(get_date(0))
    assert change["against"] == str(get_date(1))
    assert receval.prune(tmp_path, 30, dry_run=True)["per_user_removed"] == [future_id]
