"""What a plan derives from the settings."""

import pytest

from tests.support.check_contexts import make_test_plan


@pytest.mark.parametrize(
    ("metrics", "depth", "list_length"),
    [(["recall@5", "ndcg@10"], 10, 10), (["recall@5", "mrr"], None, 20), (["recall@50", "mrr"], None, 50)],
)
def test_plan_derives_depth_and_list_length_from_the_cutoffs(metrics, depth, list_length):
    plan = make_test_plan(metrics=metrics).without_score()
    assert (plan.depth, plan.list_length) == (depth, list_length)


def test_plan_includes_the_score_metric_only_with_a_score():
    plan = make_test_plan(metrics=["ndcg@5"])
    assert [metric.name for metric in plan.metrics] == ["ndcg@5", "capped_recall@20"]
    assert (plan.depth, plan.list_length) == (20, 20)
    assert [metric.name for metric in plan.without_score().metrics] == ["ndcg@5"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"metrics": ["ndcg@5", "recall@7"]}, "recall@7"),
        ({"metrics": ["ndcg@5"]}, "capped_recall@20"),
        ({"metrics": ["recall@7"], "score_metric": "mrr@3"}, "mrr@3"),
    ],
)
def test_without_score_selects_the_metric_of_the_funnel(settings, expected):
    assert make_test_plan(candidates="candidates.csv", **settings).without_score().score_metric.name == expected


@pytest.mark.parametrize(
    ("metrics", "with_score", "without_score"), [(["ndcg@5", "recall@50"], 20, 50), (["ndcg@5"], 20, 5)]
)
def test_get_item_depth_prefers_the_cutoff_of_the_score(metrics, with_score, without_score):
    plan = make_test_plan(metrics=metrics)
    assert plan.get_item_depth(has_score=True) == with_score
    assert plan.get_item_depth(has_score=False) == without_score
    assert plan.max_item_depth == max(with_score, without_score)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, False),
        ({"catalog": "catalog.csv"}, True),
        ({"output": "runs"}, True),
        ({"output": "runs", "store_items": False}, False),
        ({"output": "runs", "metrics": ["rmse"]}, False),
    ],
)
def test_make_plan_counts_items_only_if_a_table_reads_them(settings, expected):
    assert make_test_plan(**settings).counts_items == expected
