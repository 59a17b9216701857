"""The validation of settings, before and after the inputs are opened."""

import re

import pytest

import receval
from receval import limits
from receval.config.job import DEFAULT_WEIGHTS
from receval.ranking.preflight import resolve_score, validate_against_inputs, validate_gated_counters
from receval.schema.quality_counters import QualityCounter
from tests.support.check_contexts import make_inputs, make_spec, make_test_plan


def list_metrics(count):
    names = ("map", "mrr", "ndcg", "recall")
    return [f"{names[index % 4]}@{index // 4 + 1}" for index in range(count)]


@pytest.mark.parametrize(
    ("limit", "create_settings"),
    [
        (limits.MAX_CUTOFFS, lambda count: {"metrics": ["mrr", *(f"recall@{k + 1}" for k in range(count))]}),
        (limits.MAX_LIST_LENGTH, lambda count: {"metrics": [f"recall@{count}"]}),
        (limits.MAX_METRICS, lambda count: {"metrics": list_metrics(count)}),
        (limits.MAX_MODELS, lambda count: {"predictions": {f"model {n}": f"{n}.csv" for n in range(count)}}),
        (limits.MAX_OBJECTIVES, lambda count: {"weights": {f"type {n}": 1 for n in range(count)}}),
    ],
    ids=["cutoffs", "k", "metrics", "models", "weights"],
)
def test_make_plan_accepts_each_limit_and_rejects_one_more(limit, create_settings):
    assert make_test_plan(**create_settings(limit)).requested_metrics
    with pytest.raises(receval.ConfigError, match=f"{limit:,}"):
        make_test_plan(**create_settings(limit + 1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"predictions": None}, "predictions: this setting is required"),
        ({"truth": None}, "truth: this setting is required"),
        ({"events": "log.csv", "split": {"last": "7d"}}, "truth: a split of `events`"),
        ({"split": {"last": "7d"}}, "`events` and `split` must be set together"),
        ({"baselines": ["popular"]}, "baselines: they are built from `history`"),
        ({"exclude_seen": True}, "exclude_seen: it needs `history`"),
        ({"metrics": ["novelty@5"]}, "novelty@5 needs `history`"),
        ({"item_segments": ["brand"]}, '"brand" needs `catalog`'),
        ({"item_segments": ["familiarity"]}, '"familiarity" needs `history`'),
        ({"score_metric": "coverage@5", "catalog_size": 9}, "coverage@5 has no value per user"),
        ({"primary_metric": "ndcg@3"}, "ndcg@3 is not computed"),
        ({"weights": {"orders": 1}, "objectives": ["clicks"]}, 'does not select "orders"'),
        ({"predictions": {"a": "a.csv", "b": "b.csv"}, "baseline": "c"}, '"c" is not one of a, b'),
    ],
)
def test_make_plan_rejects_inconsistent_settings(settings, message):
    with pytest.raises(receval.ConfigError, match=re.escape(message)):
        make_test_plan(**settings)


def test_make_plan_takes_the_history_from_a_split():
    plan = make_test_plan(truth=None, events="log.csv", split={"last": "7d"}, metrics=["novelty@5"], exclude_seen=True)
    assert plan.requested_metrics[0].name == "novelty@5"


def validate_settings(inputs, **settings):
    plan = make_test_plan(**settings).without_score()
    validate_against_inputs(plan, inputs, make_spec(plan, inputs))


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        (make_inputs(["new", "old"]), {"gates": ["gain(recall@20)>=0"]}, "`baseline`. The models are: new, old"),
        (make_inputs(["new", "old"]), {"baseline": "older"}, 'there is no model "older"'),
        (make_inputs(["new", "old"]), {"gates": ["newer:recall@20>=0"]}, "there is no such model"),
        (make_inputs(), {"gates": ["gain(recall@20)>=0"]}, "a model other than the baseline"),
        (make_inputs(), {"primary_metric": "score"}, "this run has no score"),
        (make_inputs(), {"metrics": ["rmse"]}, "rmse needs a score in the predictions and a grade"),
        (make_inputs(), {"metrics": ["rbo@5"]}, "rbo@5 needs several models"),
        (make_inputs(), {"metrics": ["value_recall@5"]}, "value_recall@5 needs a value column"),
        (make_inputs(user_column="hits"), {}, 'two columns named "hits"'),
        (make_inputs(user_column="NDCG_at_20"), {}, 'two columns named "NDCG_at_20"'),
    ],
)
def test_validate_against_inputs_rejects_settings_that_do_not_fit(inputs, settings, message):
    with pytest.raises(receval.ConfigError, match=re.escape(message)):
        validate_settings(inputs, **settings)


@pytest.mark.parametrize(
    ("counter", "requirement"), [("items_not_in_catalog", "`catalog`"), ("seen_truth", "`exclude_seen`")]
)
def test_validate_gated_counters_rejects_a_counter_that_is_not_computed(counter, requirement):
    plan = make_test_plan(gates=[f"quality.{counter}<=0"])
    validate_gated_counters(plan, [counter])
    with pytest.raises(receval.ConfigError, match=f"does not compute that counter. It requires {requirement}"):
        validate_gated_counters(plan, [QualityCounter.TIED_PREDICTIONS])


@pytest.mark.parametrize(
    ("weights", "objectives", "among_candidates", "has_score"),
    [
        (None, ["clicks", "orders"], False, True),
        (None, ["clicks", "views"], False, False),
        (None, ["clicks"], True, False),
        ({"clicks": 1}, ["clicks", "views"], True, True),
    ],
)
def test_resolve_score_drops_only_default_weights_that_do_not_apply(weights, objectives, among_candidates, has_score):
    plan = make_test_plan(metrics=["mrr"], weights=weights)
    spec = make_spec(plan, make_inputs(), score_metric=plan.score_metric, weights=weights or DEFAULT_WEIGHTS)
    resolved_spec = resolve_score(plan, spec, objectives, among_candidates)
    assert bool(resolved_spec.weights) == has_score
    assert (plan.score_metric in resolved_spec.metrics) == has_score
