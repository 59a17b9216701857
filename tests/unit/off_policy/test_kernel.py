import numpy as np
import pytest

import receval
from receval.off_policy.counters import CounterKey, Counters, LogCounter
from receval.off_policy.log_checks import validate_rewards
from receval.schema.quality_counters import QualityCounter
from tests.support.helpers import approx, make_table
from tests.support.impression_logs import BIAS, BY_APPEAL, replace_last_value, simulate_impressions
from tests.support.numpy_off_policy import run_kernel

LOG = simulate_impressions(3, 300, shuffled_fraction=0.5)
IPS = {"estimator": "ips"}
INVALID_LOGS = {
    r'propensity of item "\d" in request "\d+" is 0\.': (replace_last_value(LOG, "propensity", 0), IPS),
    r'request "\d+" has two rows at position 1': (replace_last_value(LOG, "position", 1), IPS),
    r"position of item .* is 4\. `position_bias` ends at position 3": (LOG, {"position_bias": BIAS[:3]}),
    r"position of item .* is 4\.5\. It must be an integer from 0": (replace_last_value(LOG, "position", 4.5), IPS),
    r"position of item .* is 0\. .* from 1": (replace_last_value(LOG, "position", 0), IPS | {"first_position": 1}),
    r"click of item .* is -1\. A reward must": (replace_last_value(LOG, "click", -1), IPS),
    r"probability under new of item .* is missing": (
        replace_last_value(LOG, "uniform", None),
        IPS | {"policies": {"new": {"probability": "uniform"}}},
    ),
}


@pytest.mark.parametrize("message", INVALID_LOGS)
def test_kernel_rejects_an_invalid_row_with_an_example(message):
    log, settings = INVALID_LOGS[message]
    with pytest.raises(ValueError, match=message):
        run_kernel(log, **{"policies": BY_APPEAL} | settings)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (replace_last_value(LOG, "click", None), '"click" is missing in 1 of'),
        (LOG[LOG["click"] == 1], "is 1 in every row"),
    ],
    ids=["null beside zeros", "clicked rows only"],
)
def test_validate_rewards_rejects_an_ambiguous_reward(log, message):
    with pytest.raises(receval.InputError, match=message):
        validate_rewards(["click"], run_kernel(log, BY_APPEAL, "ips").totals)


def test_kernel_reads_padding_and_repeats_by_the_rules_of_evaluate():
    log = make_table("request item position click", (1, 8, 1, 0), (1, 7, 2, 1), (1, 9, 3, 1))
    lists = {"trailing padding": [7, -1, -1], "interior padding": [-1, 7, 9], "repeated": [7, 9, 7]}
    policies = {name: {"lists": {1: items}} for name, items in lists.items()}
    result = run_kernel(log, policies, position_bias=[1, 0.5, 0.25])
    assert [row.value for row in result.summarize().summary] == approx([2, 2, 2, 4])
    counters = result.totals.counters
    assert [counters.get_total(QualityCounter.EMPTY_SLOTS, index) for index in range(3)] == [2, 1, 0]
    assert [counters.get_total(QualityCounter.REPEATED_PREDICTIONS, index) for index in range(3)] == [0, 0, 1]


def test_kernel_matches_a_list_by_absolute_position_under_ips():
    log = make_table("request item position click propensity", (1, 7, 1, 1, 0.5), (1, 9, 3, 1, 0.25))
    policies = {"same positions": {"lists": {1: [7, 8, 9]}}, "same order": {"lists": {1: [7, 9]}}}
    assert [row.value for row in run_kernel(log, policies, "ips").summarize().summary] == approx([2, 6, 2])


def test_kernel_counts_the_reward_that_clipping_removes():
    log = make_table("item click propensity p", (1, 2, 0.1, 0.8), (2, 1, 0.5, 0.5))
    totals = run_kernel(log, {"new": {"probability": "p"}}, "ips", clip=3).totals
    assert totals.policies[0].weight == approx(3 + 1)
    assert totals.policies[0].supported_exposure == approx(8 + 1)
    assert totals.counters.get_total(LogCounter.MAX_WEIGHT, 0) == 3
    assert totals.counters.get_total(LogCounter.CLIPPED_REWARD, 0, 0) == approx((8 - 3) * 2)


def test_kernel_bias_gradient_matches_finite_differences():
    def sum_weighted_reward(bias):
        return run_kernel(LOG, BY_APPEAL, position_bias=bias).units["weighted_reward_0_0_0"].sum()

    step = 1e-6
    expected = {
        slot: (sum_weighted_reward(BIAS * np.exp(step * (np.arange(4) == slot))) - sum_weighted_reward(BIAS)) / step
        for slot in range(4)
    }
    counters = run_kernel(LOG, BY_APPEAL, position_bias=BIAS).totals.counters
    assert counters.get_by_position(LogCounter.BIAS_GRADIENT, 0, 0) == approx(expected, 1e-4)


def test_counters_sum_partial_values_except_for_maximums():
    counters = Counters()
    for name in (LogCounter.MAX_WEIGHT, LogCounter.SQUARED_WEIGHT_SUM):
        for value in (2, 5, 1):
            counters.add(CounterKey.decode(CounterKey(name, 0).encode()), value)
    assert counters.get_total(LogCounter.MAX_WEIGHT, 0) == 5
    assert counters.get_total(LogCounter.SQUARED_WEIGHT_SUM, 0) == 8
    assert counters.get_total(LogCounter.SQUARED_WEIGHT_SUM, reward_index=0) == 0
