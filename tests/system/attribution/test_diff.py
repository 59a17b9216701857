"""`diff`, the report of a failed run, and rollouts, on stored runs."""

import json
import re
import shutil

import pytest

import receval
from tests.support.daily_runs import CATALOG, evaluate_day, explain_days, simulate_day
from tests.support.frozen_runs import FORMAT_1
from tests.support.helpers import approx, get_metric_values, make_table


def store_day(output, day, fault=None, **settings):
    settings = {"segments": ["platform"], "report": False, "date": f"2026-12-{day:02}"} | settings
    return receval.evaluate(*simulate_day(day, fault), ["recall@5"], catalog=CATALOG, output=output, **settings)


@pytest.fixture(scope="module")
def first_day_output(spark, tmp_path_factory):
    output = tmp_path_factory.mktemp("daily_runs")
    store_day(output, 1)
    return output


@pytest.fixture
def output(first_day_output, tmp_path):
    return shutil.copytree(first_day_output, tmp_path / "runs")


def test_failed_run_leads_with_its_cause(output, cli):
    result = store_day(output, 2, "item", gates=["drop(recall@5) <= 5%"], report=True)
    assert re.findall(r'<section id="(\w+)"', result.report().html)[:3] == ["verdict", "causes", "trend"]
    assert '"Product 1" (1) was a hit for 0%' in receval.load(output).to_markdown().partition("|")[0]

    change = json.loads(cli("diff", output, "--date", "2026-12-02", "--against", "2026-12-01", "--json")[1])
    assert change["causes"] == result.record["change"]["causes"]
    assert change["after"] == approx(result["recall@5"])
    assert "It is in 0 lists" in change["causes"][0]["detail"]
    expected = explain_days(evaluate_day(1, *simulate_day(1)), evaluate_day(2, *simulate_day(2, "item")))
    assert [cause["effect"] for cause in change["causes"]] == approx([cause.effect for cause in expected.causes])

    exit_status, history, _ = cli("history", output, "--segments", "platform", "--counts")
    assert (exit_status, history.count("android")) == (0, 2)
    assert "truth_items" in history


def test_rollout_is_one_model_that_keeps_its_gates(output):
    lists, truth = simulate_day(2, "rollout")
    ranks = truth.merge(lists, "left", ["user", "item"]).groupby("user")["rank"]
    recall = ranks.count() / ranks.size()
    arms = lists.groupby("user")["model"].first()
    result = store_day(output, 2, "rollout", gates=["drop(recall@5) <= 10%"])
    assert get_metric_values(result) == approx({"recall@5": recall.mean()})
    assert [gate_result["status"] for gate_result in result.gates] == ["passed"]
    (row,) = result.comparisons.itertuples()
    assert (row.model, row.baseline) == ("v2", "v1")
    assert (row.baseline_value, row.value) == approx(tuple(recall.groupby(arms).mean()))
    assert "v2 is significantly worse than v1" in repr(result)
    assert f"v2 served {(arms == 'v2').mean():.0%} of the users" in repr(result)


def test_diff_reads_a_run_of_format_1(tmp_path):
    output = shutil.copytree(FORMAT_1, tmp_path / "runs")
    earlier = receval.load(output)
    lists = make_table("user items", (1, [5]), (2, [9]))
    truth = make_table("user type item", (1, "orders", 5), (2, "clicks", 7))
    settings = {"output": output, "name": earlier.record["name"], "report": False, "allow_empty_objectives": True}
    later = receval.evaluate({"new": lists}, truth, date="2027-01-05", **settings)
    change = receval.diff(output)
    assert (change.before, change.after) == approx((earlier.score["new"], later.score))
    assert any(note.startswith("Count truth_items") for note in change.notes)
    assert list(change.causes) == ["cause", "detail", "effect"]
    assert repr(change).startswith("score went from")
    assert "### Items with the largest changes" in change.to_markdown()
