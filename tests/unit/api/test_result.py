import json
import math

import pandas as pd
import pytest

import receval
from receval.api.stored_runs import assign_definition_numbers
from receval.schema.metadata import PerUserSchema
from receval.storage.per_user_columns import build_user_columns
from tests.support.helpers import approx
from tests.support.run_builder import make_run
from tests.support.stores import build_run, to_result


def make_rows(clicks, orders):
    return pd.DataFrame(
        {
            "user": [1, 2, 1, 2],
            "objective": ["clicks", "clicks", "orders", "orders"],
            "recall_at_20": [clicks, clicks, orders, orders],
            "list_length": 20,
        }
    )


@pytest.fixture(scope="module")
def result():
    models = {"old": make_rows(0.5, 0.25), "New Model": make_rows(1.0, 0.5)}
    return to_result(make_run(models, weights={"clicks": 1, "orders": 2}))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("newmodel: Orders.Recall@20", 0.5),
        ("score", {"old": 1.0, "New Model": 2.0}),
        ("old:recall@20", {"clicks": 0.5, "orders": 0.25}),
        (
            "recall@20",
            {("old", "clicks"): 0.5, ("old", "orders"): 0.25, ("New Model", "clicks"): 1, ("New Model", "orders"): 0.5},
        ),
    ],
)
def test_result_getitem_is_keyed_by_what_differs(result, key, expected):
    assert result[key] == approx(expected)


def test_result_getitem_lists_the_metrics_for_an_unknown_key(result):
    with pytest.raises(KeyError, match=r'no "ndcg@10"\. It has .*recall@20'):
        result["ndcg@10"]
    with pytest.raises(TypeError, match="not iterable"):
        iter(result)


def test_result_score_depends_on_the_models_and_weights(result):
    assert result.score == approx({"old": 1.0, "New Model": 2.0})
    assert to_result(make_run(make_rows(0.5, 0.25), weights={"clicks": 1, "orders": 2})).score == approx(1.0)
    assert to_result(build_run()).score is None


def test_result_tables_keep_their_dtypes_when_empty(result):
    assert result.segments.empty
    assert result.segments.dtypes[result.summary.columns].equals(result.summary.dtypes)
    assert result.summary["users"].dtype == "Int64"


def test_result_to_dict_has_none_for_undefined_values_and_empty_tables():
    run = build_run()
    run.tables.summary[0].value = math.nan

    values = json.loads(json.dumps(to_result(run).to_dict(), allow_nan=False))

    assert values["summary"][0]["value"] is None
    assert values["comparisons"] is None
    assert values["run_id"] == run.id


def test_result_is_read_only(result):
    result.record["models"].clear()
    result.failed_steps.append("a step")

    assert result.record["models"] == ["old", "New Model"]
    assert result.failed_steps == []
    with pytest.raises(AttributeError):
        result.report_path = "report.html"


def test_build_user_columns_rejects_an_unknown_type_in_a_record():
    with pytest.raises(receval.StoreError, match='"decimal" in user_types is not an id type'):
        build_user_columns(PerUserSchema(user_columns=["user"], user_types=["decimal"]))


def test_assign_definition_numbers_reuses_the_number_of_equal_settings():
    runs = [build_run() for _ in range(4)]
    runs[1].metadata.definition["min_relevance"] = 2

    assert assign_definition_numbers(runs) == [1, 2, 1, 1]
