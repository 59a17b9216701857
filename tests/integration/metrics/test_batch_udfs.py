"""The built-in metrics that run as pandas UDFs, whose arrays reach Python differently in each kind of session."""

import math

import pytest

import receval
from tests.support.helpers import approx, get_metric_values, make_table


@pytest.mark.compatibility
def test_evaluate_computes_euclidean_similarity_metrics_and_calibration():
    catalog = make_table(
        "item embedding genres", (1, [0.0, 0.0], ["a"]), (2, [3.0, 4.0], ["b"]), (3, [3.0, 5.0], ["a"])
    )
    expected = {"diversity@3": 5, "truth_similarity@3": 1 / (1 + 1), "calibration@3": -math.log2(0.99 * 0.5 + 0.01)}

    # Item 9 is not in the catalog, and user 2 has no list.
    result = receval.evaluate(
        {1: [1, 9, 2]},
        {1: [3], 2: [1]},
        list(expected),
        catalog=catalog,
        history={1: [1]},
        metric_options={"distance": "euclidean"},
        report=False,
    )

    assert get_metric_values(result) == approx(expected)
    assert result.quality["items_not_in_catalog"] == 1
