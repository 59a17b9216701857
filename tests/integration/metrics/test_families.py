"""Every family of metrics against its reference, on seeded random data."""

import pandas as pd
import pytest

import receval
from tests.support import metric_families as reference
from tests.support import reference_metrics
from tests.support.helpers import approx, as_grades, as_lists, get_metric_values, make_random_rows


@pytest.fixture(scope="module")
def dataset():
    predictions, truth = make_random_rows(11, ties=True)
    _, history = make_random_rows(12)
    # An item's tags are the set bits of its id + 1.
    tags = [[f"tag {bit}" for bit in range(6) if (item + 1) >> bit & 1] for item in range(40)]
    return reference.MetricDataset(predictions, truth, history, pd.DataFrame({"item": range(40), "genres": tags}))


@pytest.fixture(scope="module")
def result(spark, dataset):
    return dataset.evaluate_with_side_inputs()


@pytest.mark.parametrize(
    "compute_expected",
    [
        reference.compute_beyond_accuracy,
        reference.compute_business,
        reference.compute_tag_similarity,
        reference.compute_overlap,
    ],
)
def test_metric_family_matches_its_reference(dataset, result, compute_expected):
    expected = compute_expected(dataset)
    values = get_metric_values(result, model="original")
    assert {name: values[name] for name in expected} == approx(expected)


def test_novelty_counts_users_without_a_list_as_undefined(dataset, result):
    empty_list_count = sum(not items for items in dataset.lists.values())
    # The counter is summed over the two models.
    assert result.quality["undefined_novelty@5"] == 2 * empty_list_count


def test_classification_metrics_match_scikit_learn(dataset, result):
    reference.assert_classification_metrics_match(dataset, result)


def test_graded_metrics_match_their_references(dataset):
    reference.assert_graded_metrics_match(dataset)


def test_predictive_metrics_match_their_references_and_do_not_affect_ranking_metrics():
    predictions, truth = make_random_rows(31, 150, 16, ties=True, lowest_grade=-2)
    relevant_grades = as_grades(truth[truth["relevance"] >= 2])
    expected = reference.compute_predictive(predictions, truth, min_relevance=2)
    expected |= reference_metrics.compute_overall_metrics(as_lists(predictions), relevant_grades, 3)

    # The rating metrics and bpref keep the ground truth rows that the other ranking metrics ignore.
    result = receval.evaluate(predictions, truth, [*expected, "bpref"], min_relevance=2)

    values = get_metric_values(result)
    assert {name: values[name] for name in expected} == approx(expected)
    pair_count = len(truth.merge(predictions, on=["user", "item"]))
    assert result.quality["pairs_without_prediction"] == len(truth) - pair_count
    assert result.quality["undefined_spearman"] > 0
