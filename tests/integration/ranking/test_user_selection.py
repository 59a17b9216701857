"""Which users a run evaluates."""

import pytest

import receval
from receval.execution.ranking_run import open_pipeline
from receval.ranking.curves import compute_curves
from receval.ranking.validation import make_plan
from receval.schema.metadata import RankingMetadata
from receval.schema.run import Run
from tests.support.helpers import make_table


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        ("predicted", [("a", 1), ("a", 2), ("b", 2), ("b", 3)]),
        ("common", [("a", 2), ("b", 2)]),
        (make_table("user", 1, 1, 4), [("a", 1), ("a", 4), ("b", 1), ("b", 4)]),
    ],
    ids=["predicted", "common", "table"],
)
def test_pipeline_evaluates_the_users_that_the_setting_selects(users, expected):
    models = {"a": make_table("user items", (1, [5]), (2, [5])), "b": make_table("user items", (2, [5]), (3, [5]))}
    truth = make_table("user item", *((user, 5) for user in range(1, 5)))
    pipeline = open_pipeline(
        make_plan({"predictions": models, "truth": truth, "metrics": ["recall@1"], "users": users})
    )
    assert sorted(pipeline.rows.where("evaluated").select("model", "user").collect()) == expected


def test_evaluate_keeps_dropped_users_out_when_a_rating_metric_is_requested():
    predictions = make_table("user item score", (1, 5, 4.0))
    truth = make_table("user item rating", (1, 5, 5), (2, 5, 3))
    result = receval.evaluate(predictions, truth, ["recall@1", "mae"], convention={"no_predictions": "drop"})
    counts = result.record["counts"][0]
    assert (counts["users"], counts["share_without_predictions"], counts["pairs_without_prediction"]) == (1, 0.5, 1)
    (curves,) = compute_curves(result.rows, Run(RankingMetadata.model_validate(result.record)))
    assert set(curves.recall) == {1}
