"""Every family of metrics against its reference, on MovieTweetings."""

import pandas as pd
import pytest

import receval
from tests.support import metric_families as reference
from tests.support.helpers import approx, get_metric_values


def read_table(data, name, user_step=1):
    """Read every `user_step`-th user's rows. The references loop over users in Python."""
    rows = pd.read_parquet(data / "movietweetings" / f"{name}.parquet")
    rows = rows.rename(columns={"user_id": "user", "item_id": "item"})
    return rows if user_step == 1 else rows[rows["user"] % user_step == 0]


@pytest.fixture(scope="module")
def dataset(data):
    return reference.MetricDataset(
        predictions=read_table(data, "item-knn", user_step=20),
        truth=read_table(data, "truth", user_step=20),
        history=read_table(data, "history"),
        catalog=read_table(data, "catalog"),
    )


def test_metrics_with_side_inputs_match_their_references(dataset):
    expected = (
        reference.compute_beyond_accuracy(dataset)
        | reference.compute_business(dataset)
        | reference.compute_tag_similarity(dataset)
        | reference.compute_overlap(dataset)
    )

    result = dataset.evaluate_with_side_inputs()

    values = get_metric_values(result, model="original")
    assert {name: values[name] for name in expected} == approx(expected)
    # The counter is summed over the two models.
    assert result.quality["undefined_novelty@5"] == 2 * sum(not items for items in dataset.lists.values())
    reference.assert_classification_metrics_match(dataset, result)


def test_graded_metrics_match_their_references(dataset):
    reference.assert_graded_metrics_match(dataset)


def test_predictive_metrics_match_scikit_learn_and_scipy(data):
    truth = read_table(data, "truth", user_step=8)
    predictions = read_table(data, "predicted-ratings", user_step=8)
    # log_loss needs probabilities.
    predictions = predictions.assign(score=predictions["score"] / 20)
    expected = reference.compute_predictive(predictions, truth, min_relevance=2)

    result = receval.evaluate(predictions, truth, list(expected), min_relevance=2)

    assert get_metric_values(result) == approx(expected)
    pair_count = len(truth.merge(predictions, on=["user", "item"]))
    assert result.quality["pairs_without_prediction"] == len(truth) - pair_count
    assert result.quality["undefined_spearman"] > 0
