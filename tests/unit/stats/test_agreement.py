"""A p-value is below the significance level exactly when its confidence interval excludes 0."""

import numpy as np
import pytest
from scipy import stats

from receval.off_policy.uncertainty import add_standard_error, extend_interval
from tests.support.helpers import approx
from tests.support.simulated_users import BOUNDED_METRIC, INFERENCE_METHODS, UNBOUNDED_METRIC, compare_values


def draw_comparison(random, **statistics):
    """Compare two models of random size, distribution, sparsity and overlap, often near the significance level."""
    unit_count = random.choice([2, 4, 6, 12, 25, 40, 80, 200])
    distributions = [
        (BOUNDED_METRIC, lambda shift: 1.0 * (random.random(unit_count) < 0.4 + shift)),
        (BOUNDED_METRIC, lambda shift: random.normal(0.5 + shift / 5, 0.1, unit_count).clip(0, 1)),
        (UNBOUNDED_METRIC, lambda shift: random.lognormal(3 * shift, 1.5, unit_count)),
        (UNBOUNDED_METRIC, lambda shift: 100.0 * (random.random(unit_count) < 0.01 + abs(shift) / 2)),
    ]
    metric, draw_values = distributions[random.integers(len(distributions))]
    baseline = draw_values(0)
    candidate = draw_values(random.normal(0, 2 / np.sqrt(unit_count)))
    design = random.choice(["paired", "mostly tied", "arms"])
    if design == "mostly tied":
        candidate = np.where(np.arange(unit_count) < random.integers(1, 15), candidate, baseline)
    if design == "arms":
        in_candidate_arm = np.arange(unit_count) < max(1, unit_count * random.choice([0.1, 0.5]))
        candidate = np.where(in_candidate_arm, candidate, np.nan)
        baseline = np.where(in_candidate_arm, np.nan, baseline)
    return compare_values(metric, candidate, baseline, random, **statistics)


def assert_agreement(row, confidence):
    """Assert that the p-value and the interval of `row` agree, and return whether it is significant."""
    is_significant = row.p_value < 1 - confidence
    if not is_significant:
        assert row.low < 0 < row.high, row
    elif row.difference > 0:
        assert row.low > 0, row
    else:
        assert row.high < 0, row
    return is_significant


@pytest.mark.parametrize("method", INFERENCE_METHODS)
def test_compare_gives_a_p_value_that_agrees_with_its_interval(method):
    random = np.random.default_rng(0)
    significant_count = 0
    for confidence in np.tile([0.75, 0.9, 0.95, 0.99], 50):
        row = draw_comparison(random, confidence=confidence, **INFERENCE_METHODS[method])
        significant_count += assert_agreement(row, confidence)
    assert 20 <= significant_count <= 180


def test_add_standard_error_and_extend_interval_keep_the_agreement():
    random = np.random.default_rng(1)
    overturned_count = 0
    for _ in range(200):
        row = draw_comparison(random)
        was_significant = row.p_value < 0.05
        add_standard_error(row, abs(row.difference) * random.uniform(0.01, 0.4), 0.95)
        assert_agreement(row, 0.95)
        low_shift, high_shift = abs(row.difference) * random.uniform(0, 0.4, 2) * random.integers(0, 2, 2)
        extend_interval(row, -low_shift, high_shift, 0.95)
        is_significant = assert_agreement(row, 0.95)
        overturned_count += was_significant and not is_significant
    assert overturned_count >= 3


def test_compare_is_the_paired_t_test_on_a_large_sample():
    baseline, candidate = np.random.default_rng(2).beta(2, 2, (2, 100))
    row = compare_values(BOUNDED_METRIC, candidate, baseline)
    expected = stats.ttest_rel(candidate, baseline)
    assert (row.p_value, row.low, row.high) == approx((expected.pvalue, *expected.confidence_interval()))


def test_compare_needs_the_randomization_test_for_a_small_consistent_gain_on_few_units():
    """Of 25 units, 14% could be of a kind that the sample missed, which outweighs a gain of 0.05."""
    random = np.random.default_rng(3)
    baseline = random.uniform(0.2, 0.8, 25)
    candidate = baseline + random.uniform(0.03, 0.07, 25)
    assert not assert_agreement(compare_values(BOUNDED_METRIC, candidate, baseline), 0.95)
    assert assert_agreement(compare_values(BOUNDED_METRIC, candidate, baseline, random, test="randomisation"), 0.95)


def test_compare_extends_the_interval_where_too_few_units_differ():
    baseline = np.zeros(2000)
    row = compare_values(UNBOUNDED_METRIC, np.where(np.arange(2000) < 5, 100, baseline), baseline)
    assert row.p_value == approx(2 / 2**5, 0.01)
    assert row.low < 0
