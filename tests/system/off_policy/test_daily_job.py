import json
import re

import numpy as np
import pytest

import receval
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import BIAS, BY_APPEAL, simulate_impressions


def test_run_command_stores_reports_and_gates_an_impression_log(cli, tmp_path):
    for day, seed in ((1, 5), (2, 6)):
        log = simulate_impressions(seed, 1500)
        log["device"] = np.where(log["request"] % 2 == 0, "app", "web")
        if day == 2:
            log.loc[log["device"] == "app", "click"] = 0
        log.to_csv(tmp_path / f"2026-12-0{day}.csv", index=False)
    lists = make_table("user items", *((user, "3 2 1 0") for user in range(1500)))
    lists.to_csv(tmp_path / "lists.csv", index=False)
    config = tmp_path / "job.toml"
    config.write_text(
        f"log = '{tmp_path}/{{date}}.csv'\n"
        f"output = '{tmp_path}/runs'\n"
        f"position_bias = {BIAS.tolist()}\n"
        "segments = ['device']\n"
        "gates = ['drop(reward) <= 10%', 'quality.requests > 100']\n"
        "policies.new.score = 'appeal'\n"
        f"policies.listed.lists = '{tmp_path}/lists.csv'\n"
    )
    status, output, _ = cli("run", config, "--date", "2026-12-01..2026-12-02", "--json")
    first, second = map(json.loads, output.splitlines())
    assert (status, first["failed_steps"], second["failed_steps"]) == (3, None, None)
    assert second["change"]["causes"][0]["detail"].startswith("device = app")
    assert first["summary"][1]["value"] == approx(first["summary"][2]["value"])

    loaded = receval.load(tmp_path / "runs")
    assert loaded.to_dict()["positions"] == second["positions"]
    (request_count,) = loaded.per_user.where("model = 'logged'").selectExpr("sum(reward_requests)").first()
    assert request_count == log["request"].nunique()
    section_ids = set(re.findall(r'<section id="(\w+)"', loaded.report().html))
    assert {"causes", "diagnostics", "positions", "segments"} <= section_ids
    assert cli("status", config, "--date", "2026-12-02")[0] == 3


def test_per_user_raises_if_the_log_was_overwritten(tmp_path):
    path = tmp_path / "log.parquet"
    log = simulate_impressions(5, 200)
    log["device"] = log["request"] % 2
    log.to_parquet(path)
    unchanged = receval.evaluate_logged(path, BY_APPEAL, position_bias=BIAS, segments=["device"])
    overwritten = receval.evaluate_logged(path, BY_APPEAL, position_bias=BIAS, segments=["device"])
    assert unchanged.per_user.select("user").distinct().count() == 200
    log.assign(click=1 - log["click"]).to_parquet(path)
    with pytest.raises(receval.InputError, match="changed"):
        overwritten.per_user.count()
