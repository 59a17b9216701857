import math

import numpy as np
from scipy import stats

from receval.stats.inference import (
    adjust_p_values,
    align_interval,
    compute_randomization_p_value,
    invert_normal_interval,
    invert_percentile_interval,
)
from tests.support.helpers import approx


def test_invert_percentile_interval_returns_the_level_at_which_the_quantile_is_zero():
    replicates = np.random.default_rng(5).normal(2, 1, 500)
    p_value = invert_percentile_interval(2, replicates)
    assert np.quantile(replicates, p_value / 2) == approx(0)
    assert invert_percentile_interval(-2, -replicates) == approx(p_value)


def test_invert_normal_interval_returns_the_p_value_of_the_z_test():
    margin = stats.norm.isf(0.025)
    assert invert_normal_interval(2.5, margin, 0.95) == approx(2 * stats.norm.sf(2.5))
    assert invert_normal_interval(-0.1, margin, 0.95) == 1


def test_align_interval_moves_only_the_endpoint_that_disagrees():
    p_value = 2 * stats.norm.sf(2)
    assert align_interval(1, (0.1, 3), p_value, 0.95) == (0.1, 3)
    assert align_interval(1, (-0.5, 3), p_value, 0.95) == approx((1 - stats.norm.isf(0.025) / 2, 3))
    assert align_interval(-1, (-3, -0.1), 1, 0.95) == (-3, 1)


def test_compute_randomization_p_value_doubles_one_tail_of_a_skewed_null_distribution():
    null_differences = np.array([-3, -2, -2, 0, 0, 0, 0, 0, 2, math.nan])
    assert compute_randomization_p_value(2, null_differences, is_symmetric=True) == approx(5 / 10)
    assert compute_randomization_p_value(2, null_differences, is_symmetric=False) == approx(2 * 2 / 10)


def test_adjust_p_values_applies_holms_method_and_ignores_untested_comparisons():
    *adjusted, untested = adjust_p_values([0.04, 0.01, 0.03, 0.6, math.nan])
    assert adjusted == approx([0.09, 0.04, 0.09, 0.6])
    assert math.isnan(untested)
