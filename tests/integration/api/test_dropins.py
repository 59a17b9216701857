import pytest
from chispa import assert_df_equality

import receval
from tests.support.helpers import approx, make_table


def test_weighted_recall_accepts_nested_dicts():
    predictions = {"clicks": {1: [5, 6], 2: [9]}, "carts": {1: [7]}}
    truth = {"clicks": {1: [6], 2: [1, 2, 3]}, "orders": {1: [7]}}

    score, recalls = receval.weighted_recall(predictions, truth, k=2)

    assert recalls == approx({"clicks": 1 / 3, "carts": 0, "orders": 0})
    assert score == approx(0.1 / 3)


def test_weighted_recall_ignores_grades_and_accepts_empty_inputs(spark):
    lists = spark.sql("select 1 as session, 'buy' as type, array(5) as labels")
    truth = spark.sql("select 1 as session, 'buy' as type, 5 as aid, 0 as rating")

    assert receval.weighted_recall(lists, truth, weights={"buy": 2}) == (2, {"buy": 1})
    for inputs in ((lists.limit(0), truth), (lists, truth.limit(0)), ({}, truth)):
        assert receval.weighted_recall(*inputs, weights={"buy": 2}) == (0, {"buy": 0})


@pytest.mark.compatibility
def test_precision_recall_by_user_returns_the_type_of_its_input(spark):
    observed = make_table("who what rating", (1, "a", 0), (1, "b", 5), (1, "b", 5), (2, "a", 1))
    recommended = make_table("who what score", (1, "x", 0.9), (1, "a", 0.5), (3, "a", 0.1))
    expected = make_table(
        "who cutoff precision recall count",
        *[(1, 1, 0.0, 0.0, 2), (1, 4, 0.25, 0.5, 2)],
        *[(2, 1, 1.0, 0.0, 1), (2, 4, 1.0, 0.0, 1)],
        *[(3, 1, 0.0, 1.0, 0), (3, 4, 0.0, 1.0, 0)],
    )

    pandas_table = receval.precision_recall_by_user(observed, recommended, [1, 4])
    spark_table = receval.precision_recall_by_user(spark.createDataFrame(observed), recommended, [1, 4])

    assert pandas_table.to_dict("list") == expected.to_dict("list")
    expected_frame = spark.createDataFrame(expected).selectExpr("who", "int(cutoff)", "precision", "recall", "count")
    assert_df_equality(spark_table, expected_frame, ignore_row_order=True, ignore_nullable=True, ignore_metadata=True)


def test_precision_recall_by_user_rejects_mixed_lists():
    with pytest.raises(receval.InputError, match="two different lists"):
        receval.precision_recall_by_user(make_table("u i", (1, 5)), make_table("u i rank", (1, 5, 1), (1, 6, 1)))
