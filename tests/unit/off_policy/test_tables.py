"""The estimates, and the cases in which a policy gets no hypothesis test."""

import math

import numpy as np
import pytest

from receval.off_policy.assumptions import find_score_leak
from receval.off_policy.position_bias import PositionBias
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import (
    BEST_REWARD,
    BIAS,
    BY_APPEAL,
    make_single_row_requests,
    simulate_fixed_order,
    simulate_impressions,
)
from tests.support.numpy_off_policy import run_kernel

BY_PROBABILITY = {"new": {"probability": "p"}}


def test_finalize_tables_spans_the_assumed_biases():
    """The second item is the better of the first two only if the position bias falls fast."""
    rows = [
        (request, item, item, int(request % 100 < click_percentage), item, swapped_score)
        for request in range(4000)
        for item, click_percentage, swapped_score in ((1, 32, -1), (2, 16, 0), (3, 16, -2))
    ]
    log = make_table("request item position click reversed swapped", *rows)
    tables = run_kernel(log, {name: {"score": name} for name in ("reversed", "swapped")}).finalize()
    differences = {row.position_bias: row.difference for row in tables.sensitivity if row.model == "swapped"}
    assert differences["1/√position"] < 0 < differences["1/position^1.5"]
    assert math.isnan(tables.comparisons[1].p_value)
    assert "assumed position bias" in tables.diagnostics[1].withheld
    assert tables.comparisons[1].low < min(differences.values())


def test_finalize_tables_finds_the_loss_of_a_shuffle_under_the_true_bias():
    appeal = np.linspace(0.3, 0.2, 6)
    bias = np.arange(1, 7) ** -0.15
    log = simulate_fixed_order(appeal, bias, 4000)
    log["noise"] = np.random.default_rng(1).random(len(log))
    (row,) = run_kernel(log, {"shuffle": {"score": "noise"}}, position_bias=bias).finalize().comparisons
    assert row.lift == approx(appeal.mean() * bias.sum() / (appeal @ bias) - 1, 0.005)
    assert row.p_value < 0.05


def test_finalize_tables_adds_the_error_of_an_estimated_bias():
    log = simulate_impressions(2, 3000)
    exact = run_kernel(log, BY_APPEAL, position_bias=BIAS).finalize()
    bias = PositionBias("estimated", {"estimated": BIAS}, log_variances=np.array([0, 0.01, 0.01, 0.01]))
    estimated = run_kernel(log, BY_APPEAL, bias=bias).finalize()
    assert estimated.summary[0].standard_error == exact.summary[0].standard_error
    assert estimated.summary[1].value == exact.summary[1].value
    assert estimated.summary[1].low < exact.summary[1].low < exact.summary[1].high < estimated.summary[1].high
    assert estimated.comparisons[0].p_value > exact.comparisons[0].p_value


def test_finalize_tables_tests_policies_with_scores_missing_at_random_or_filled_in():
    log = simulate_impressions(0, 500)
    is_drawn = np.random.default_rng(1).random(len(log)) < 0.6
    log["at_random"] = log["appeal"].mask(is_drawn & (log["request"] % 2 == 0))
    log["filled"] = log["appeal"].where(log["item"] > 0, -1)
    result = run_kernel(log, {name: {"score": name} for name in ("at_random", "filled")}, position_bias=BIAS)
    tables = result.finalize()
    assert [find_score_leak(result.totals, index, 0) for index in range(2)] == [None, None]
    assert tables.summary[2].low < BEST_REWARD < tables.summary[2].high
    assert [row.withheld for row in tables.diagnostics] == [None, None]


def test_finalize_tables_finds_a_gain_under_snips_with_one_row_per_request():
    (row,) = run_kernel(make_single_row_requests(), BY_PROBABILITY, "snips").finalize().comparisons
    assert row.difference == approx(0.12)
    assert row.p_value < 1e-20
    assert row.low > 0
    assert (row.won, row.tied, row.lost) == (200, 4500, 300)


def test_finalize_tables_withholds_a_difference_that_clipping_could_explain():
    rows = [(1, index % 10 == 0, 0.998, 0.953) for index in range(49_900)]
    rows += [(2, index % 5 == 0, 0.002, 0.047) for index in range(100)]
    tables = run_kernel(make_table("item click propensity p", *rows), BY_PROBABILITY, "ips", clip=5).finalize()
    assert "the difference could come from" in tables.diagnostics[0].withheld
    assert "`clip`" in tables.diagnostics[0].withheld
    assert math.isnan(tables.comparisons[0].p_adjusted)


def test_finalize_tables_withholds_the_tests_of_weights_that_do_not_average_one():
    log = simulate_impressions(4, 300)
    log["rare"] = (log["request"] < 10).astype(float)
    policies = {"rare": {"probability": "rare"}, "quarter": {"probability": "uniform"}}
    tables = run_kernel(log, policies, "snips").finalize()
    assert "average 0.01" in tables.diagnostics[0].withheld
    assert "average 0.25" in tables.diagnostics[1].withheld
    assert [math.isnan(row.p_adjusted) for row in tables.comparisons] == [True, True]


@pytest.mark.parametrize(
    ("request_count", "listed_count", "reason"),
    [(20, 20, "effective sample size is only 80"), (200, 100, "no list for 50% of the requests")],
)
def test_diagnose_policy_names_the_reason_for_withholding(request_count, listed_count, reason):
    log = simulate_fixed_order([0.3] * 4, BIAS, request_count)
    policies = {"new": {"lists": {request: [0, 1, 2, 3] for request in range(listed_count)}}}
    assert reason in run_kernel(log, policies, position_bias=BIAS).finalize().diagnostics[0].withheld
