import numpy as np
import pandas as pd
import pytest

from receval.config.ranking import CustomMetric
from receval.metrics.custom import build_custom_metric, evaluate_custom_batch

LARGE_ID = 2**62 + 1


def evaluate_batch(function, optional_parameters=()):
    """Evaluate the lists [None, LARGE_ID, LARGE_ID], [9] and [3, 4]. The second user is excluded."""
    columns = [
        [[LARGE_ID, LARGE_ID], [9], [3, 4]],
        [[False, True, True], [], []],
        [[LARGE_ID], [9], [4, 5]],
        [[1.0], [1.0], [3.0, 2.0]],
    ]
    series = [pd.Series([np.array(values) for values in column]) for column in columns]
    return evaluate_custom_batch(function, "custom", optional_parameters, 3, pd.Series([True, False, True]), *series)


def test_evaluate_custom_batch_passes_none_for_null_and_repeated_items():
    received_lists = []

    def count_items(ranked, truth):
        received_lists.extend(items.tolist() for items in ranked)
        return ranked.map(len)

    np.testing.assert_array_equal(evaluate_batch(count_items), [3, np.nan, 2])
    assert received_lists == [[None, LARGE_ID, None], [3, 4]]


def test_evaluate_custom_batch_passes_the_declared_optional_parameters():
    values = evaluate_batch(lambda ranked, truth, k, grades: grades.map(sum) * k, ["k", "grades"])
    np.testing.assert_array_equal(values, [3, np.nan, 15])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda ranked, truth: 1 / 0, "ZeroDivisionError"),
        (lambda ranked, truth: 0.5, "for each user"),
        (lambda ranked, truth: [1, np.inf], "finite number"),
    ],
)
def test_evaluate_custom_batch_reports_a_failure_with_the_metric_name(function, message):
    with pytest.raises(ValueError, match=f"The metric custom failed.*{message}"):
        evaluate_batch(function)


@pytest.mark.parametrize(
    ("function", "cutoff"),
    [
        (lambda ranked, truth: 0, "optional"),
        (lambda ranked, truth, k=None: 0, "optional"),
        (lambda ranked, truth, k: 0, "required"),
    ],
)
def test_build_custom_metric_reads_the_cutoff_mode_from_the_signature(function, cutoff):
    assert build_custom_metric("custom", CustomMetric(function=function)).cutoff == cutoff


def test_build_custom_metric_imports_a_function_from_a_file(tmp_path):
    path = tmp_path / "my_metrics.py"
    path.write_text('def first_hit(ranked, truth):\n    """The help text."""\n')
    assert build_custom_metric("custom", CustomMetric(function=f"{path}:first_hit")).doc == "The help text."


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("My Metric", lambda ranked, truth: 0, "cannot name a metric"),
        ("custom", lambda ranked: 0, r"must be a function of \(ranked, truth\)"),
        ("custom", lambda ranked, truth, scores: 0, "may also take k and grades"),
        ("custom", "math:missing", 'cannot load "math:missing"'),
    ],
)
def test_build_custom_metric_rejects_invalid_definitions(name, function, message):
    with pytest.raises(ValueError, match=message):
        build_custom_metric(name, CustomMetric(function=function))
