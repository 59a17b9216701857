"""Test the ratings that ALS is fitted on."""

import pytest

import receval
from receval.config.validation import parse_partial_settings
from receval.model_selection.als import fit_als
from receval.model_selection.als_ratings import IndexedRatings
from receval.model_selection.training_data import TrainingData
from receval.spark.versions import is_connect
from tests.support.helpers import approx, make_table


def create_training_data(spark, history, **settings):
    return TrainingData(spark, parse_partial_settings({"truth": history, "history": history, **settings}))


def read_ratings(data, is_implicit, rating_column=None):
    return {row.item: row.rating for row in data.read_ratings(is_implicit, rating_column).collect()}


def test_read_ratings_counts_each_positive_interaction_once(spark):
    history = make_table(
        "user item type quantity ts",
        *((1, 7, "click", 1, second) for second in (1, 2, 2, 3)),
        (1, 8, "impression", 1, 4),
        (1, 9, "click", -1, 5),
        (1, 10, "view", 4, 6),
    )
    data = create_training_data(spark, history)
    assert read_ratings(data, is_implicit=True) == {7: 3, 10: 1}
    assert read_ratings(data, is_implicit=True, rating_column="quantity") == {7: 3, 10: 4}
    assert read_ratings(create_training_data(spark, history, objectives=["click"]), is_implicit=True) == {7: 3}
    assert read_ratings(create_training_data(spark, history, objectives=["order"]), is_implicit=True) == {7: 3, 10: 1}
    with pytest.raises(receval.ConfigError, match='ratingCol: the history has no column "stars"'):
        read_ratings(data, is_implicit=True, rating_column="stars")


def test_read_ratings_keeps_low_labels_only_for_explicit_feedback(spark):
    history = make_table("user item label", (1, 7, 5), (1, 7, 4), (1, 8, 1), (1, 9, 0), (1, 10, None))
    data = create_training_data(spark, history, min_relevance=4)
    assert read_ratings(data, is_implicit=False) == {7: 4.5, 8: 1, 9: 0}
    assert read_ratings(data, is_implicit=True) == {7: 9}
    assert read_ratings(data, is_implicit=True, rating_column="") == {7: 2}


@pytest.mark.compatibility
def test_fit_als_gives_a_repeated_pair_a_preference_of_one(spark):
    if is_connect(spark):
        pytest.skip("the test server for serverless compute has no ALS")
    from pyspark.ml.recommendation import ALS

    history = make_table("user item ts", *((1, 7, second) for second in range(10)), (2, 8, 0))
    data = create_training_data(spark, history)
    als = ALS(rank=2, implicitPrefs=True, maxIter=3, regParam=0.001, numUserBlocks=1, numItemBlocks=1)
    model = fit_als(als, IndexedRatings(data, data.read_ratings(is_implicit=True, rating_column=None)))
    pair = spark.sql("select 1 as user_index, 7 as item_index")
    assert model.transform(pair).first().prediction == approx(1, tolerance=0.01)
