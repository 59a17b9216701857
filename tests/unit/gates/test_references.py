"""Which earlier runs a drop gate compares with."""

from functools import cache

import numpy as np
import pytest

from tests.support.run_builder import Job, make_run, simulate_auc, simulate_recall

SIGNIFICANT_DROP_GATE = "significant_drop(recall@20) <= 5%"
DROP_GATES = ["drop(recall@20) <= 5%", "drop(recall@20, 7) <= 5%", SIGNIFICANT_DROP_GATE]


@cache
def make_recall_run(value, user_count=10_000, missing_fraction=0.0):
    rows = simulate_recall(np.random.default_rng(0), user_count, 1, missing_fraction)
    rows["recall_at_20"] *= np.arange(user_count) < value * user_count
    return make_run(rows)


GOOD = make_recall_run(0.6)
BAD = make_recall_run(0.16)


@pytest.mark.parametrize("gate", DROP_GATES)
def test_drop_gates_order_runs_by_date(gate):
    job = Job(gate)
    statuses = [job.get_status(run, day) for run, day in ((BAD, 1), (GOOD, 0), (BAD, 2), (GOOD, 3))]
    assert statuses == ["skipped", "skipped", "failed", "passed"]


@pytest.mark.parametrize("gate", DROP_GATES)
def test_drop_gates_test_again_a_run_that_passed_against_a_regression(gate):
    job = Job(gate)
    statuses = [job.get_status(run, day) for run, day in ((BAD, 1), (BAD, 2), (GOOD, 0), (BAD, 3))]
    assert statuses == ["skipped", "passed", "skipped", "failed"]


@pytest.mark.parametrize("gate", DROP_GATES)
def test_rerun_must_pass_the_gates_that_failed(gate):
    job = Job(gate)
    job.store_run(GOOD, 0)
    job.store_run(BAD, 1)
    for _ in range(2):
        rerun = job.store_run(BAD, 1, ["quality.users >= 100"])
        assert [(result.gate, result.status) for result in rerun.metadata.gates][1:] == [(gate, "failed")]
        assert "receval accept" in rerun.metadata.gates[1].message
    assert job.store_run(GOOD, 1, []).passed
    assert job.store_run(BAD, 1, []).metadata.gates == []
    assert job.get_status(BAD, 2) == "failed"


@pytest.mark.parametrize("gate", DROP_GATES)
def test_accepted_run_sets_the_new_level(gate):
    job = Job(gate)
    for day in range(7):
        job.store_run(GOOD, day)
    job.store_run(BAD, 7).accepted = True
    # Also after its date has been run again.
    assert [job.get_status(BAD, day) for day in (8, 7, 9)] == ["passed"] * 3
    assert job.get_status(make_recall_run(0.04), 10) == "failed"


@pytest.mark.parametrize("gate", DROP_GATES)
def test_drop_gates_trust_the_runs_from_before_their_first_use(gate):
    job = Job()
    for day, run in enumerate([GOOD] + [BAD] * 7):
        job.store_run(run, day)
    assert job.get_status(BAD, 8, [gate]) == "passed"


def test_significant_drop_uses_runs_that_a_noisy_drop_failed():
    job = Job("drop(recall@20) <= 5%")
    values = [0.5, 0.44, 0.46, 0.43, 0.45, 0.47, 0.44]
    assert [job.get_status(make_recall_run(value, 100), day) for day, value in enumerate(values)][1:] == ["failed"] * 6
    (result,) = job.store_run(make_recall_run(0.45, 100), 7, ["significant_drop(recall@20) <= 5%"]).metadata.gates
    assert (result.status, result.reference) == ("passed", pytest.approx(np.mean(values)))


def test_significant_drop_is_inconclusive_within_the_margin_of_error_and_pools_the_evidence():
    job = Job("significant_drop(recall@20, 7) <= 5%")
    for day in range(28):
        job.store_run(make_recall_run(0.5, 100), day)
    runs = [job.store_run(make_recall_run(0.4, 100), day) for day in range(28, 40)]
    results = [run.metadata.gates[0] for run in runs]
    assert [result.status for result in results] == ["inconclusive"] * 3 + ["failed"] * 9
    assert runs[0].passed
    assert "the smallest drop that one run can detect is about 4" in results[0].message
    assert "The last 4 runs together are 20.00% worse" in results[3].message
    assert {result.reference for result in results} == {0.5}


def test_significant_drop_passes_again_after_a_single_bad_run():
    job = Job("significant_drop(recall@20, 7) <= 5%")
    statuses = [job.get_status(run, day) for day, run in enumerate([GOOD] * 7 + [BAD, GOOD, BAD])]
    assert statuses[7:] == ["failed", "passed", "failed"]


def test_drop_with_a_weekday_window_compares_runs_of_the_same_weekday():
    job = Job("drop(recall@20, 4w) <= 5%")
    statuses = [job.get_status(GOOD if day % 7 < 5 else BAD, day) for day in range(14)]
    assert statuses == ["skipped"] * 7 + ["passed"] * 7
    assert job.get_status(BAD, 14) == "failed"


def test_drop_corrects_a_first_run_that_lacked_lists():
    outage = make_recall_run(0.6, missing_fraction=0.5)
    for run, expected in ((GOOD, "passed"), (make_recall_run(0.45), "failed")):
        job = Job("drop(recall@20) <= 5%")
        job.store_run(outage, 0)
        assert job.get_status(run, 1) == expected


def test_gates_fail_when_coverage_or_the_sample_has_fallen():
    def make_auc_run(user_count, missing_fraction):
        return make_run(simulate_auc(np.random.default_rng(0), user_count, 0.8, missing_fraction), "auc")

    job = Job("auc >= 0.7")
    job.store_run(make_auc_run(2000, 0), 0)
    assert job.get_status(make_auc_run(1000, 0.02), 1) == "passed"
    low_coverage_run = job.store_run(make_auc_run(2000, 0.15), 2)
    assert "85.0% of the users have a list, against 98.0%" in low_coverage_run.metadata.gates[0].message
    small_run = job.store_run(make_auc_run(20, 0), 3)
    assert "on only 20 users, against 980" in small_run.metadata.gates[0].message
    low_coverage_run.accepted = True
    assert job.get_status(make_auc_run(2000, 0.15), 4) == "passed"


def run_series(gate, values, accepted_day=None):
    """Return the job, and the status of each day. `values` are the recall of each day."""
    job = Job(gate)
    statuses = []
    for day, value in enumerate(values):
        statuses.append(job.get_status(make_recall_run(value), day))
        job.runs[-1].accepted = day == accepted_day
    return job, statuses


@pytest.mark.parametrize("high_run_count", [1, 3, 6])
def test_significant_drop_is_not_disabled_by_high_references(high_run_count):
    _, statuses = run_series(SIGNIFICANT_DROP_GATE, [0.3] * 14 + [0.45] * high_run_count + [0.24])
    assert statuses[-1] == "failed"


def test_significant_drop_allows_for_a_weekly_pattern_among_its_references():
    job = Job()
    values = [0.5] * 5 + [0.35] * 2
    for day, value in enumerate(values):
        job.store_run(make_recall_run(value), day)
    statuses = [
        job.get_status(make_recall_run(value), day, [SIGNIFICANT_DROP_GATE]) for day, value in enumerate(values * 3, 7)
    ]
    assert "failed" not in statuses


@pytest.mark.parametrize("gate", [*DROP_GATES, "drop(recall@20, 4w) <= 5%", "significant_drop(recall@20, 4w) <= 5%"])
def test_accepted_drop_keeps_later_runs_gated(gate):
    _, after_outage = run_series(gate, [0.5] * 28 + [0.1] + [0.5] * 3 + [0.25] * 10, accepted_day=28)
    assert after_outage[29:] == ["passed"] * 3 + ["failed"] * 10
    _, after_new_level = run_series(gate, [0.5] * 28 + [0.4] * 3 + [0.05] * 10, accepted_day=28)
    assert after_new_level[29:] == ["passed"] * 2 + ["failed"] * 10


def test_significant_drop_keeps_an_early_regression_out_of_its_references():
    _, statuses = run_series(SIGNIFICANT_DROP_GATE, [0.5] + [0.44] * 20)
    assert "passed" not in statuses
    assert statuses[-1] == "failed"


@pytest.mark.parametrize("function", ["drop", "significant_drop"])
def test_drop_gates_keep_settled_results_after_a_new_bound_or_a_backfill(function):
    strict_gate = f"{function}(recall@20, 7) <= 5%"
    job, _ = run_series(f"{function}(recall@20, 7) <= 15%", [0.5] * 10 + [0.45] * 20)
    assert job.get_status(make_recall_run(0.45), 30, [strict_gate]) == "passed"
    job, _ = run_series(strict_gate, [0.45] * 10)
    for day in range(-10, 0):
        job.store_run(GOOD, day)
    assert job.get_status(make_recall_run(0.45), 10) == "passed"
