from dataclasses import asdict

import pandas as pd
import pytest

import receval
from receval.api.tuning_summary import SelectionMetric, describe_best_configuration, rank_configurations
from receval.ranking.validation import make_plan
from tests.support.run_builder import make_run

RECALL = SelectionMetric("recall@20", None)
USER_COUNT = 60


def build_rows(recall, **columns):
    return pd.DataFrame({"user": range(USER_COUNT), "recall_at_20": float(recall), "list_length": 20, **columns})


def build_objective_rows(**recalls):
    return pd.concat([build_rows(recall, objective=objective) for objective, recall in recalls.items()])


def rank_models(run, names, metric):
    plan = make_plan({"predictions": "unused", "truth": "unused", "metrics": "recall@20", "score_metric": "recall@20"})
    summary = pd.DataFrame([asdict(row) for row in run.tables.summary])
    table, selection_metric = rank_configurations(run, summary, names, metric, plan)
    return table["model"].tolist(), selection_metric


@pytest.fixture(scope="module")
def weighted_run():
    models = {"first": build_objective_rows(a=1, B=0), "second": build_objective_rows(a=0, B=1)}
    return make_run(models, weights={"a": 0.9, "B": 0.1})


def test_selection_metric_keeps_the_case_of_the_objective():
    assert SelectionMetric.from_text("Add.To.Cart.NDCG@10") == ("ndcg@10", "Add.To.Cart")
    assert SelectionMetric.from_text("recall@20") == RECALL


def test_rank_configurations_omits_baselines_and_keeps_the_grid_order_of_ties():
    models = {"low": build_rows(0), "tied": build_rows(0.5), "also tied": build_rows(0.5), "repeat": build_rows(1)}
    run = make_run(models, baselines=["repeat"])
    assert rank_models(run, ["low", "tied", "also tied"], RECALL) == (["tied", "also tied", "low"], RECALL)


def test_rank_configurations_uses_the_score_unless_an_objective_is_named(weighted_run):
    names = ["first", "second"]
    assert rank_models(weighted_run, names, RECALL) == (["first", "second"], ("score", None))
    assert rank_models(weighted_run, names, SelectionMetric("recall@20", "B"))[0] == ["second", "first"]


@pytest.mark.parametrize("metric", [SelectionMetric("recall@20", "unknown"), SelectionMetric("ndcg@20", None)])
def test_rank_configurations_rejects_a_metric_without_a_single_value(weighted_run, metric):
    with pytest.raises(receval.ConfigError, match=r"no single value per configuration.*name one of"):
        rank_models(weighted_run, ["first", "second"], metric)


def test_describe_best_configuration_groups_the_other_models_by_significance():
    models = {"best": build_rows(0.5), "equal": build_rows(0.5), "low": build_rows(0), "repeat": build_rows(1)}
    run = make_run(models, baseline="best", baselines=["repeat"])
    assert describe_best_configuration(run, "best", RECALL) == (
        "By recall@20, the best configuration is best. It is significantly worse than repeat; not significantly "
        "different from equal; significantly better than low."
    )
