import math

import numpy as np
import pytest

from receval.attribution.decomposition import decompose_change
from receval.attribution.parts import Part

ONE_OBJECTIVE = {"": 1.0}


def make_part(name, fraction, value, served_fraction=1.0, objective="", breakdown="country"):
    return Part(
        breakdown=breakdown,
        name=name,
        objective=objective,
        fraction=fraction,
        value=value,
        variance=1e-4,
        unit_count=1000 * fraction,
        served_fraction=served_fraction,
        served_value=value / served_fraction,
        display_value=value,
    )


def test_decompose_change_effects_sum_to_the_change():
    random = np.random.default_rng(0)
    weights = {"clicks": 0.3, "orders": 0.7}

    def simulate_parts(names):
        return [
            make_part(name, fraction, random.uniform(0, 0.5), random.uniform(0.5, 1), objective)
            for objective in weights
            for name, fraction in zip(names, random.dirichlet(np.ones(len(names))), strict=True)
        ]

    def compute_total(parts):
        return sum(weights[part.objective] * part.fraction * part.value for part in parts)

    before = simulate_parts("abc")
    after = simulate_parts("bcde")
    changes = decompose_change(before, after, weights)
    total_effect = sum(part.mix_effect + part.serving_effect + part.rate_effect for part in changes)
    assert total_effect == pytest.approx(compute_total(after) - compute_total(before))


@pytest.mark.parametrize(
    ("first_part", "expected_effects"),
    [
        (make_part("a", 0.75, 0.4), (0.05, 0, 0)),
        (make_part("a", 0.5, 0.2, served_fraction=0.5), (0, -0.1, 0)),
        (make_part("a", 0.5, 0.2), (0, 0, -0.1)),
    ],
    ids=["mix", "serving", "rate"],
)
def test_decompose_change_separates_the_three_effects(first_part, expected_effects):
    before = [make_part("a", 0.5, 0.4), make_part("b", 0.5, 0.2)]
    changes = decompose_change(before, [first_part, make_part("b", 1 - first_part.fraction, 0.2)], ONE_OBJECTIVE)
    effects = np.sum([(part.mix_effect, part.serving_effect, part.rate_effect) for part in changes], axis=0)
    assert effects == pytest.approx(expected_effects)


@pytest.mark.parametrize("values", [(0.3, 0.1), (0.2, 0.1)], ids=["same amount", "same proportion"])
def test_decompose_change_finds_no_excess_in_a_uniform_drop(values):
    before = [make_part("a", 0.5, 0.4), make_part("b", 0.5, 0.2)]
    after = [make_part("a", 0.5, values[0]), make_part("b", 0.5, values[1])]
    assert all(part.excess_effect < 1e-12 for part in decompose_change(before, after, ONE_OBJECTIVE))


def test_decompose_change_omits_the_remainder_and_unshared_breakdowns():
    before = [make_part("a", 0.5, 0.4), make_part(None, 0.5, 0.2)]
    after = [*before, make_part("web", 1, 0.3, breakdown="platform")]
    assert [part.name for part in decompose_change(before, after, ONE_OBJECTIVE)] == ["a"]
    assert decompose_change([], after, ONE_OBJECTIVE) == []


def test_decompose_change_keeps_an_undefined_value_undefined():
    parts = [make_part("a", 1, 0.4, objective="clicks"), make_part("a", 1, math.nan, objective="orders")]
    (change,) = decompose_change(parts, parts, {"clicks": 0.5, "orders": 0.5})
    assert math.isnan(change.rate_effect)
