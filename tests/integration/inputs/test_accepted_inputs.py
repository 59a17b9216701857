"""Valid inputs that resemble invalid ones. The loader reads them, and the data checks must accept them too."""

import pytest

import receval
from tests.support.helpers import approx, evaluate_metric, get_metric_values, make_table
from tests.support.input_loading import write_file

PADDED_TRUTH = make_table("user item", ("u", "0120"), ("u", "1074"))
UNPADDED_LISTS = make_table("user items", ("u", ["120", "1074"]))
TITLES = make_table("user item", (1, "Up"), (1, "The Lion King"))


@pytest.mark.parametrize(
    ("predictions", "truth", "settings", "expected"),
    [
        pytest.param({1: ["Up", "Jaws"]}, TITLES, {}, 0.5, id="title with spaces"),
        pytest.param(
            {1: ["a1", "b2"]},
            {"data": make_table("user item", (1, "a1"), (1, "b2 c3")), "lists": False},
            {},
            0.5,
            id="lists disabled",
        ),
        pytest.param(UNPADDED_LISTS, PADDED_TRUTH, {"ids": "text"}, 0.5, id="padded ids as text"),
        pytest.param(
            make_table("query-id corpus-id score", ("q", "a", 2.0), ("q", "b", 0.5), ("q", "c", 0.1)),
            make_table("query-id corpus-id score", ("q", "a", 0), ("q", "b", 2)),
            {},
            1,
            id="BEIR grade named score",
        ),
    ],
)
def test_evaluate_accepts_input_that_resembles_a_rejected_one(predictions, truth, settings, expected):
    assert evaluate_metric(predictions, truth, "recall@2", report=False, **settings) == expected


def test_evaluate_accepts_copied_scores_and_reversed_ranks_once_the_columns_are_configured():
    predictions = make_table("user item score rank", (1, 5, 3.0, 3), (1, 6, 2.0, 2), (1, 7, -2.0, 1))
    truth = make_table("user item score", (1, 5, 3.0), (1, 7, -2.0))
    columns = {"predictions.score": "score", "truth.relevance": ""}
    assert evaluate_metric(predictions, truth, "ndcg@1", columns=columns, report=False) == 1


@pytest.mark.compatibility
def test_evaluate_scores_a_column_per_objective_with_the_default_weights(tmp_path):
    truth = write_file(tmp_path, "truth.csv", "session,clicks,carts,orders\n1,5,5 6,\n2,7,,8\n")
    models = {
        "lists": make_table("session clicks carts orders", (1, [5], [6], [1]), (2, [1], None, [8])),
        "scores": make_table(
            "session aid score_clicks score_carts score_orders", (1, 5, 9, 1, 0), (1, 6, 1, 9, 0), (2, 8, 0, 0, 1)
        ),
    }
    result = receval.evaluate(models, truth, ["recall@1"], score_metric="recall@1", report=False)
    assert result.score == approx(dict.fromkeys(models, 0.1 * 0.5 + 0.3 * 0.5 + 0.6))


@pytest.mark.compatibility
def test_evaluate_selects_the_first_event_by_its_list_index():
    users = range(20)
    events = make_table("user item_id ts", *((user, [2, 1], ["2026-01-01"] * 2) for user in users))
    window = {"start": "2026-01-01", "end": "2026-01-02", "first_event": ["clicks"]}
    result = receval.evaluate({user: [1, 2] for user in users}, events, ["mrr"], window=window, report=False)
    assert get_metric_values(result) == {"mrr": 0.5}
