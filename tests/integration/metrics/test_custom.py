import numpy as np
import pytest

import receval
from tests.support.helpers import approx, collect_per_user, get_metric_values, make_random_rows, make_table


def compute_precision(ranked, truth, k):
    return [np.isin(items, relevant_items).sum() / k for items, relevant_items in zip(ranked, truth, strict=True)]


def get_max_grade(ranked, truth, grades):
    return grades.map(max)


def test_custom_metric_supports_intervals_the_score_and_gates():
    predictions, truth = make_random_rows(51)

    result = receval.evaluate(
        predictions,
        truth.assign(type="buy"),
        ["precision@3", "custom@3", get_max_grade],
        weights={"buy": 2},
        score_metric="custom@3",
        custom_metrics={"custom": compute_precision},
        gates=["custom@3>0"],
    )

    summary = result.summary.set_index("metric")[["value", "low", "users"]]
    assert summary.loc["custom@3"].tolist() == approx(summary.loc["precision@3"].tolist())
    assert result.score == approx(2 * summary.loc["precision@3", "value"])
    get_max_grades = truth[truth["relevance"] > 0].groupby("user")["relevance"].max()
    assert get_metric_values(result)["get_max_grade@20"] == approx(get_max_grades.mean())
    assert result.passed


@pytest.mark.compatibility
def test_custom_metric_receives_exact_64_bit_ids_beside_nulls_and_repeats(spark):
    large_id = 2**62 + 1
    rows = [(1, [None, large_id, large_id]), (2, [large_id + 1])]
    lists = spark.createDataFrame(rows, "user int, items array<bigint>").coalesce(1)
    truth = make_table("user item", (1, large_id), (2, large_id))

    result = receval.evaluate(lists, truth, ["custom@3"], custom_metrics={"custom": compute_precision})

    assert collect_per_user(result)["custom_at_3"].tolist() == approx([1 / 3, 0])


def test_custom_metric_failure_raises_an_input_error_with_its_name():
    with pytest.raises(receval.InputError, match=r"The metric custom failed.*ZeroDivisionError"):
        receval.evaluate(*make_random_rows(1, 5), ["custom"], custom_metrics={"custom": lambda ranked, truth: 1 / 0})


def test_custom_metric_names_do_not_collide_with_internal_columns():
    names = ["follows", "counts", "own_score", "is_lead", "objective_number", "base_mrr"]
    lists = make_table("user items", (1, [5]), (2, [6]))
    truth = make_table("user type item", (1, "clicks", 5), (2, "carts", 5))
    custom_metrics = {name: {"function": lambda ranked, truth: ranked.map(len) * 7} for name in names}

    result = receval.evaluate({"a": lists, "b": lists}, truth, ["mrr", *names], custom_metrics=custom_metrics)

    values = get_metric_values(result, "b", "clicks")
    assert {name: values[name] for name in names} == dict.fromkeys(names, 7)
