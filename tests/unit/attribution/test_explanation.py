"""Simulated daily runs with a known fault, or with none."""

from dataclasses import replace
from itertools import pairwise

import pandas as pd
import pytest

from receval.attribution.explanation import explain_change
from receval.attribution.metric_snapshot import select_snapshots
from receval.errors import ConfigError
from receval.report.changes import describe_change
from receval.schema.rows import ItemSegmentRow
from tests.support.daily_runs import evaluate_day, explain_days, simulate_day

EXPECTED_DETAILS = {
    "segment": "platform = android",
    "traffic": "platform = web",
    "no list": "25.0% of users got no list",
    "item": '"Product 1"',
    "truth": "late or lost events",
    "model": "now v2",
}
WEIGHTS = {"clicks": 0.4, "orders": 0.6}


def simulate_run(day, fault=None, **counters):
    return evaluate_day(day, *simulate_day(day, fault), **counters)


def with_metadata(daily_run, **fields):
    metadata = daily_run.run.metadata.model_copy(update=fields)
    return replace(daily_run, run=replace(daily_run.run, metadata=metadata))


def simulate_objectives(day, fault=None, user_count=6000, order_fraction=1.0):
    lists, truth = simulate_day(day, fault, user_count)
    orders = truth.sample(frac=order_fraction, random_state=0)
    truth = pd.concat([truth.assign(objective="clicks"), orders.assign(objective="orders")])
    return lists.assign(model="v1"), truth


@pytest.fixture(scope="module")
def first_day():
    return simulate_run(1)


@pytest.fixture(scope="module")
def first_day_with_objectives():
    return evaluate_day(1, *simulate_objectives(1), WEIGHTS)


@pytest.mark.parametrize(("day", "fault"), list(enumerate(EXPECTED_DETAILS, 2)))
def test_explain_change_ranks_the_injected_fault_first(first_day, day, fault):
    change = explain_days(first_day, simulate_run(day, fault))
    assert change.causes[0].cause == fault, change
    assert EXPECTED_DETAILS[fault] in change.causes[0].detail
    assert change.causes[0].effect == pytest.approx(change.after - change.before, rel=0.35)


def test_explain_change_finds_no_cause_without_a_fault(first_day):
    runs = [first_day, *(simulate_run(day) for day in range(10, 16))]
    causes = [explain_days(earlier, later).causes for earlier, later in pairwise(runs)]
    assert causes == [[]] * 6


def test_explain_change_reports_no_cause_within_the_sampling_error(first_day):
    lists, truth = simulate_day(2)
    change = explain_days(first_day, evaluate_day(2, lists, truth[truth["user"] % 3 > 0]))
    assert change.causes == []
    assert change.notes[0].startswith("The ground truth has")
    assert "within the sampling error" in describe_change(change)[1]


def test_explain_change_finds_recommendations_outside_the_catalog():
    lists, truth = simulate_day(2)
    is_unknown = lists["item"] % 2 == 0
    lists["item"] = lists["item"].mask(is_unknown, lists["item"] + 1000)
    earlier = simulate_run(1, recommendations=len(lists), items_not_in_catalog=0)
    later = evaluate_day(2, lists, truth, recommendations=len(lists), items_not_in_catalog=int(is_unknown.sum()))
    change = explain_days(earlier, later)
    assert change.causes[0].cause == "catalog"
    assert change.causes[0].effect == pytest.approx(change.after - change.before, rel=0.1)


def test_explain_change_does_not_attribute_a_worse_model_to_late_events(first_day_with_objectives):
    low_traffic = evaluate_day(2, *simulate_objectives(2, "model", user_count=3000), WEIGHTS)
    fewer_orders = evaluate_day(3, *simulate_objectives(3, "model", order_fraction=0.5), WEIGHTS)
    assert explain_days(first_day_with_objectives, low_traffic).causes == []
    change = explain_days(first_day_with_objectives, fewer_orders)
    assert change.causes == []
    assert "orders has ground truth for" in change.notes[0]


def test_explain_change_finds_the_objective_that_dropped(first_day_with_objectives):
    lists, truth = simulate_objectives(2)
    is_never_listed = (truth["objective"] == "orders") & (truth["user"] % 2 == 0)
    truth["item"] = truth["item"].mask(is_never_listed, -truth["item"])
    earlier = first_day_with_objectives
    later = evaluate_day(2, lists, truth, WEIGHTS)
    before, after = select_snapshots(earlier.run, later.run, "v1")
    (cause,) = explain_change(earlier.load_snapshot(before), later.load_snapshot(after)).causes
    assert (cause.cause, cause.detail.partition(" went")[0]) == ("objective", "orders: recall@5")


def test_explain_change_finds_the_item_segment_that_dropped(first_day):
    def load_snapshot(daily_run, recalls):
        rows = [
            ItemSegmentRow(
                model="v1",
                objective=None,
                metric="recall@5",
                segment="aisle",
                segment_value=aisle,
                recall=recall,
                users=3000,
                standard_error=0.01,
                low=recall - 0.02,
                high=recall + 0.02,
                truth_share=0.5,
                exposure_share=0.5,
                small=False,
            )
            for aisle, recall in recalls.items()
        ]
        run = replace(daily_run.run, tables=replace(daily_run.run.tables, item_segments=rows))
        return replace(daily_run, run=run).load_snapshot()

    lists, truth = simulate_day(2)
    lists["item"] = lists["item"].mask(lists["item"] % 2 == 0, -lists["item"])
    before = load_snapshot(first_day, {"odd": 0.54, "even": 0.4})
    after = load_snapshot(evaluate_day(2, lists, truth), {"odd": 0.54, "even": 0.0})
    (cause,) = explain_change(before, after).causes
    assert (cause.cause, cause.detail) == ("products", "aisle = even: recall went from 0.4000 to 0.0000.")


def test_explain_change_attributes_a_rollout_to_the_new_arm(first_day):
    lists, truth = simulate_day(2)
    has_new_model = lists["user"] % 2 == 0
    lists["model"] = lists["model"].mask(has_new_model, "v2")
    lists["item"] = lists["item"].mask(has_new_model & (lists["user"] % 4 == 0), -lists["item"])
    change = explain_days(first_day, evaluate_day(2, lists, truth))
    assert change.causes[0].cause == "model"
    assert change.causes[0].detail.startswith("v2 served 50.0% of users, against 0.0%")


def test_explain_change_prefers_a_segment_to_a_model_that_is_renamed_daily(first_day):
    lists, truth = simulate_day(2, "segment")
    later = evaluate_day(2, lists.assign(model="v4"), truth)
    history = [with_metadata(first_day, models=[name]).run for name in ("v2", "v3", "v1")]
    (cause,) = explain_days(first_day, later).causes
    assert cause.detail.startswith("The model is now v4, and was v1. Most of it: platform = android")
    assert [cause.cause for cause in explain_days(first_day, later, earlier_runs=history).causes] == ["segment"]


def test_explain_change_names_a_changed_setting(first_day):
    later = simulate_run(2, "segment")
    metadata = later.run.metadata
    changed_setting = {"exclude_seen": True}
    later = with_metadata(
        later, definition=metadata.definition | changed_setting, settings=metadata.settings | changed_setting
    )
    change = explain_days(first_day, later)
    assert [cause.cause for cause in change.causes] == ["settings"]
    assert "Setting exclude_seen: true, against false." in change.notes


def test_explain_change_uses_the_summary_of_a_pruned_run(first_day):
    later = simulate_run(2, "no list")
    before, after = select_snapshots(first_day.run, later.run, "v1")
    change = explain_change(before, later.load_snapshot(after))
    assert [cause.cause for cause in change.causes] == ["no list"]
    assert change.notes[-1].startswith("The rows of 2026-12-01 were pruned")


def test_select_snapshots_rejects_a_metric_or_model_that_a_run_lacks(first_day):
    with pytest.raises(ConfigError, match=r"2026-12-01 has no value for mrr\. It has recall@5"):
        select_snapshots(first_day.run, first_day.run, "v1", "mrr")
    other_models = with_metadata(first_day, models=["a", "b"]).run
    with pytest.raises(ConfigError, match="has a and b, and none is v1"):
        select_snapshots(other_models, first_day.run, "v1")
