"""User segments, the two-stage funnel, and the drill-down."""

import pytest

import receval
from tests.support import reference_metrics
from tests.support.helpers import approx, as_grades, as_lists, make_random_rows, make_table


def test_evaluate_computes_each_segment_from_its_users_and_attributes_the_difference():
    old, truth = make_random_rows(1)
    new, _ = make_random_rows(2)
    countries = [(user, "DE" if user < 30 else "FR") for user in range(50)]
    users = make_table("user country", *countries, (0, "DE"), (1, "FR"))
    result = receval.evaluate(
        {"old": old, "new": new},
        truth.assign(platform=truth["user"] % 2, type="orders"),
        ["capped_recall@20", "map@20"],
        segments={"table": users, "by": ["country", "platform", "activity", "popularity"], "small": 15},
        history=make_table("user item", *((user, item) for user in range(10) for item in range(3))),
        gates=["map@20[country=DE]>0.9"],
    )

    segments = result.segments.set_index(["model", "metric", "segment", "segment_value"]).sort_index()
    segments = segments.loc["new", "map@20"]
    users_by_segment = {
        ("country", "DE"): {0, *range(2, 30)},
        ("country", "(several)"): {1},
        ("country", "(unknown)"): range(50, 60),
        ("platform", "1"): range(1, 60, 2),
        ("activity", "2-4"): range(10),
    }
    for segment, segment_users in users_by_segment.items():
        expected = reference_metrics.compute_overall_metrics(
            as_lists(new), as_grades(truth[truth["user"].isin(segment_users)]), 20
        )
        assert segments.loc[segment, "value"] == approx(expected["map@20"]), segment
    is_small = segments.loc["country", "small"].to_dict()
    assert is_small == {"DE": False, "FR": False, "(several)": True, "(unknown)": True}
    assert set(segments.loc["popularity"].index) <= {"0", "10-99"}
    assert segments.groupby("segment")["users"].sum().nunique() == 1

    contributions = result.segment_comparisons.groupby(["metric", "segment"])["contribution"].sum()
    for row in result.comparisons.itertuples():
        assert contributions[row.metric].tolist() == approx([row.difference] * 4)
    assert [(gate["model"], gate["status"]) for gate in result.gates] == [("old", "failed"), ("new", "failed")]


def test_compute_funnel_splits_the_loss_between_retrieval_and_ranking():
    truth = make_table(
        "user type item", *((1, "orders", item) for item in "abcd"), (2, "orders", "e"), (1, "clicks", "a")
    )
    candidates = make_table(
        "user item source rank",
        (1, "x", "popular", 1),
        (1, "a", "popular", 2),
        (1, "a", "similar", 2),
        (1, "b", "similar", 3),
        (2, "x", "popular", 1),
    )
    lists = make_table("user items", (1, ["x", "y", "a", "b"]), (2, ["x"]))
    result = receval.evaluate(lists, truth, ["recall@3"], score_metric="capped_recall@3", candidates=candidates)
    funnel = result.funnel.fillna({"objective": "", "detail": ""}).set_index(["objective", "part", "detail"])["value"]
    expected = {
        ("achieved", ""): 1 / 4,
        ("ranked_too_low", ""): 1 / 4,
        ("never_retrieved", ""): 2 / 4,
        ("perfect", ""): 1,
        ("ceiling", ""): 2 / 4,
        ("first_candidates", "1"): 0,
        ("first_candidates", "2"): 1 / 4,
        ("first_candidates", "3"): 2 / 4,
        ("source_alone", "popular"): 1 / 4,
        ("source_alone", "similar"): 2 / 4,
        ("only_from_source", "popular"): 0,
        ("only_from_source", "similar"): 1 / 4,
    }
    assert funnel["orders"].to_dict() == approx(expected)
    assert list(funnel["orders"].index) == list(expected)
    assert funnel["", "achieved", ""] == approx(result.score)
    assert sum(funnel["", part, ""] for part in ("achieved", "ranked_too_low", "never_retrieved")) == approx(0.7)


@pytest.fixture(scope="module")
def comparison(spark):
    models = {
        "old": make_table("user items", (1, [5, 6]), (2, [5]), (3, [9])),
        "new": make_table("user items", (1, [7, 8]), (2, [9]), (3, [7])),
    }
    truth = make_table("user item", (1, 5), (1, 6), (2, 5), (3, 7))
    gates = ["gain(fn@2)>=-9", "gain(recall@2)>=0"]
    return receval.evaluate(models, truth, ["recall@2", "fn@2"], baseline="old", gates=gates)


def test_evaluate_follows_the_direction_of_each_metric(comparison):
    assert [gate["status"] for gate in comparison.gates] == ["passed", "failed"]
    assert comparison.comparisons["lost"].tolist() == [2, 2]


def test_find_largest_losses_orders_users_and_items_by_lost_hits(comparison):
    assert comparison.users_who_lost()[["user", "lost"]].values.tolist() == [[1, 2], [2, 1]]
    assert comparison.items_that_lost(n=1)[["item", "hits", "baseline_hits"]].values.tolist() == [[5, 0, 2]]


def test_explain_user_returns_lists_and_metrics_of_an_evaluated_user(comparison):
    explanation = comparison.explain(3)
    assert explanation.ranked[["model", "item", "relevant"]].values.tolist() == [["new", 7, True], ["old", 9, False]]
    assert explanation.metrics["recall_at_2"].tolist() == [1, 0]
    assert "Ground truth" in repr(explanation)
    with pytest.raises(receval.InputError, match="not evaluated"):
        comparison.explain(99)
