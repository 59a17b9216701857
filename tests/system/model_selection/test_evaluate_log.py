"""Test `evaluate` with baselines, and with a split or an event log in place of the ground truth."""

import datetime as dt
import json

import pandas as pd
import pytest

import receval
from tests.support.helpers import approx, get_metric_values, make_table
from tests.support.interaction_logs import build_ga4_event, get_day_start, group_by_user, simulate_events
from tests.support.reference_baselines import build_list, collect_tie_hashes

EVENTS = simulate_events(seed=2)
LOG = pd.DataFrame(EVENTS).drop(columns="type")

USERS = range(40)
HISTORY = make_table("user item", *((user, item) for user in USERS for item in (0, 1, 100 + user, 100 + user)))
TRUTH = make_table("user item", *((user, item) for user in USERS for item in (100 + user, 200 + user)))
PREDICTIONS = make_table("user items", *((user, [100 + user if user % 2 else 0]) for user in USERS))


def test_evaluate_names_the_baseline_that_is_better_than_the_model(tmp_path):
    gates = ["gain(precision@1)>=0", "precision@1>=0.5"]
    settings = {"history": HISTORY, "baselines": "popular,repeat", "gates": gates, "report": False}
    receval.evaluate(PREDICTIONS, TRUTH, ["precision@1"], output=tmp_path, **settings)
    result = receval.load(tmp_path)
    assert (
        "model, with precision@1 0.5000, is significantly worse than repeat (1.0000); it is significantly better than "
        "popular (0.0000)."
    ) in " ".join(repr(result).split())
    assert [(gate["model"], gate["status"]) for gate in result.gates] == [("model", "failed"), ("model", "passed")]
    assert "for repeat" in result.gates[0]["message"]

    models = {"repeat": receval.baseline("repeat", HISTORY, k=1), "model": PREDICTIONS}
    expected = receval.evaluate(models, TRUTH, ["precision@1"]).comparisons
    actual = result.comparisons[result.comparisons["baseline"] == "repeat"]
    columns = ["difference", "low", "high", "p_value", "won", "lost"]
    assert actual[columns].values.tolist() == expected[columns].values.tolist()


def test_evaluate_keeps_runs_comparable_and_limits_baselines_to_the_predicted_users(tmp_path):
    settings = {"metrics": ["precision@1"], "output": tmp_path, "users": "predicted", "report": False}
    receval.evaluate(PREDICTIONS[:20], TRUTH, date="2026-01-01", store_items=False, **settings)
    settings |= {"history": HISTORY, "baselines": ["popular"], "gates": ["drop(precision@1)<=0"]}
    result = receval.evaluate(PREDICTIONS[:20], TRUTH, date="2026-01-02", store_items=False, **settings)
    assert [gate["status"] for gate in result.gates] == ["passed"]
    assert result.summary["users"].tolist() == [20, 20]


def test_evaluate_rejects_a_history_that_contains_the_ground_truth():
    with pytest.raises(receval.InputError, match=r"history: it \w+ 80 of the (ground )?truth's 80 "):
        receval.evaluate(truth=TRUTH, history=TRUTH, baselines=["repeat"], metrics=["recall@1"])


def test_evaluate_counts_and_excludes_a_time_outlier_from_recent_popularity():
    history = make_table(
        "user item date",
        *((user, 1 if day < 14 else 2, f"2026-01-{day:02}") for day in range(1, 21) for user in range(day, day + 5)),
        (1, 3, "2026-06-01"),
    )
    truth = make_table("user item", (100, 2), (1, 2))
    result = receval.evaluate(truth=truth, history=history, baselines=["popular:7d"], metrics=["hit_rate@1"])
    assert get_metric_values(result) == {"hit_rate@1": 1.0}
    assert result.quality["history_future_events"] == 1


def test_evaluate_takes_a_split_and_reports_its_leakage_and_ties():
    split = receval.split(LOG, "last")
    result = receval.evaluate(receval.baseline("popular", split, k=3), split, ["recall@3"], baselines=["popular"])
    assert get_metric_values(result, model="model") == get_metric_values(result, model="popular")
    text = " ".join(repr(result).split())
    assert f"{split.counts['future_share']:.0%} of the test rows are older" in text
    tied_count = sum(len(events) > 1 and events[-1].ts == events[-2].ts for events in group_by_user(EVENTS).values())
    assert f"For {tied_count} of {split.counts['test_users']} test users the split point falls between" in text


def test_evaluate_splits_the_log_at_the_date_and_rejects_a_stale_log():
    rows = [(user, (user + day) % 7, dt.date(2026, 11, day)) for day in range(1, 15) for user in range(100)]
    settings = {"events": make_table("user item date", *rows), "split": {"last": "1d"}, "metrics": ["recall@1"]}
    predictions = make_table("user items", *((user, [(user + 10) % 7]) for user in range(100)))
    assert receval.evaluate(predictions, date="2026-11-10", **settings).summary["value"].tolist() == [1]
    with pytest.raises(receval.InputError, match="cut at 2026-11-15, outside the log"):
        receval.evaluate(predictions, date="2026-11-15", **settings)


def test_evaluate_reads_a_split_of_item_structs(tmp_path):
    events = [build_ga4_event(1, "purchase", "AB"), build_ga4_event(2, "purchase", "BC")]
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(map(json.dumps, events)))
    result = receval.evaluate(events=path, split={"last": "1d"}, baselines=["repeat"], metrics=["recall@5"])
    assert get_metric_values(result, objective="purchase")["recall@5"] == 0.5


def test_evaluate_reads_a_split_of_text_baskets(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("user,date,items\n1,2026-11-01,7 8\n1,2026-11-02,8 9\n")
    result = receval.evaluate(truth=receval.split(path, last="1d"), baselines=["repeat"], metrics=["recall@2"])
    assert get_metric_values(result) == {"recall@2": 0.5}


def test_run_command_evaluates_baselines_on_a_raw_log(spark, cli, tmp_path):
    times = pd.to_datetime(LOG["ts"], unit="s").dt.strftime("%d/%m/%Y %H:%M")
    LOG.assign(ts=times).set_axis(["shopper", "ean", "ts"], axis=1).to_csv(tmp_path / "log.csv")
    status, stdout, stderr = cli(
        "run",
        f"--events={tmp_path / 'log.csv'}",
        "--last=5d",
        "--columns=user=shopper,item=ean",
        "--time-format=events=dd/MM/yyyy HH:mm",
        "--baselines=popular,repeat,covisit",
        "--metrics=hit_rate@3",
        f"--output={tmp_path / 'runs'}",
        "--json",
    )
    assert status == 0, stderr

    train = [event for event in EVENTS if event.ts < get_day_start(5)]
    test = [event for event in EVENTS if event.ts >= get_day_start(5)]
    tie_hashes = collect_tie_hashes(spark)
    summary = json.loads(stdout)["summary"]
    assert {row["model"] for row in summary} == {"popular", "repeat", "covisit"}
    for row in summary:
        hits = []
        for user, events in group_by_user(test).items():
            top_items = build_list(row["model"], train, user, tie_hashes)[:3]
            hits.append(any(event.item in top_items for event in events))
        assert row["value"] == approx(sum(hits) / len(hits))
    assert f"test has {len(test)} rows" in receval.load(tmp_path / "runs").report().html
