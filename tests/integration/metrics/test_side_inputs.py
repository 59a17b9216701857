"""Small examples of the metrics that read a history, a catalog, weights or ratings."""

import numpy as np
import pandas as pd
import pytest

import receval
from tests.support.helpers import (
    approx,
    as_grades,
    as_lists,
    collect_per_user,
    get_metric_values,
    get_nonzero_counters,
    make_random_rows,
    make_table,
)
from tests.support.metric_families import compute_similarity

LISTS = make_table("user items", (1, ["a"]), (2, ["x"]))
TRUTH = make_table("user item propensity spend", (1, "a", 0.5, 3), (1, "b", 0.001, 3), (2, "c", 0.2, 1))
PREDICTED_RATINGS = make_table("user item score", (1, 1, 1), (1, 2, 1), (2, 1, 4))
TRUE_RATINGS = make_table("user item rating", (1, 1, 1), (1, 2, 1), (2, 1, 1))


@pytest.mark.parametrize("is_stored", [False, True])
def test_beyond_accuracy_metrics_skip_repeats_and_excluded_users(tmp_path, is_stored):
    result = receval.evaluate(
        make_table("user items", (1, ["a", "a", "b", "c"]), (2, ["b"]), (3, ["d"]), (None, ["e"])),
        make_table("user item", (1, "a"), (2, "c"), (None, "a")),
        ["coverage@3", "repeat_rate@3", "popularity@3"],
        history=make_table("user item", (1, "a"), (2, "e")),
        catalog=pd.DataFrame({"item": list("abcde")}),
        output=tmp_path if is_stored else None,
        report=False,
    )

    expected = {"coverage@3": 2 / 5, "repeat_rate@3": (1 / 2 + 0) / 2, "popularity@3": 1 / 6}
    assert get_metric_values(result) == approx(expected)
    assert result.quality["null_truth_users"] == 1
    assert result.quality["null_prediction_users"] == 1


def test_business_metrics_read_values_from_the_catalog_and_clip_propensities():
    catalog = make_table("item price", ("a", 30), ("b", 10), ("b", 10))

    result = receval.evaluate(LISTS, TRUTH, ["value_recall@1", "ips_recall@1"], catalog=catalog)

    assert get_metric_values(result) == approx({"value_recall@1": 30 / 40, "ips_recall@1": (2 / (2 + 100) + 0) / 2})
    assert get_nonzero_counters(result) == {"items_without_value": 1, "items_not_in_catalog": 1}


def test_value_recall_requires_a_value_column():
    with pytest.raises(receval.ConfigError, match="value_recall@1 needs a value column"):
        receval.evaluate(LISTS, TRUTH, ["value_recall@1"])


def test_user_weights_apply_to_macro_and_micro_averages():
    result = receval.evaluate(LISTS, TRUTH, ["recall@1", "capped_recall@1"], columns={"weight": "spend"})
    assert get_metric_values(result) == approx({"recall@1": 3 * 0.5 / 4, "capped_recall@1": 3 / 4})


def test_user_weights_reject_a_null():
    with pytest.raises(receval.InputError, match='user "2" needs one finite weight'):
        receval.evaluate(LISTS, TRUTH.assign(spend=[1, 1, None]), ["recall@1"], columns={"weight": "spend"})


def test_mae_can_weight_users_equally():
    result = receval.evaluate(PREDICTED_RATINGS, TRUE_RATINGS, ["mae"], metric_options={"errors": "per_user"})
    assert get_metric_values(result) == {"mae": 1.5}
    assert collect_per_user(result)["mae"].tolist() == [0, 3]


def test_log_loss_rejects_a_score_above_one():
    with pytest.raises(receval.InputError, match="not a probability"):
        receval.evaluate(PREDICTED_RATINGS, TRUE_RATINGS, ["log_loss"])


def test_rmse_requires_grades():
    with pytest.raises(receval.ConfigError, match="rmse needs a score in the predictions and a grade"):
        receval.evaluate(PREDICTED_RATINGS, TRUE_RATINGS.drop(columns="rating"), ["rmse"])


@pytest.mark.parametrize(("distance", "scipy_distance"), [(None, "cosine"), ("pearson", "correlation")])
def test_similarity_metrics_match_scipy_on_vectors(distance, scipy_distance):
    predictions, truth = make_random_rows(41, lowest_grade=1)
    # Items 37 to 39 are not in the catalog.
    vectors = dict(enumerate(np.random.default_rng(41).normal(size=(37, 6))))
    catalog = pd.DataFrame({"item": list(vectors), "embedding": list(vectors.values())})
    grades = as_grades(truth)
    lists = {user: items for user, items in as_lists(predictions).items() if user in grades}
    expected = compute_similarity(lists, grades, vectors, scipy_distance)

    result = receval.evaluate(
        predictions, truth, list(expected), catalog=catalog, metric_options={"distance": distance}
    )

    assert get_metric_values(result) == approx(expected)
    assert result.quality["items_not_in_catalog"] == sum(item >= 37 for items in lists.values() for item in items[:5])
