"""Whole evaluations give the confidence intervals and p-values that SciPy and pandas give on their per-user rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import receval
from tests.support.helpers import approx, collect_per_user, make_random_rows
from tests.support.simulated_users import OBJECTIVE_WEIGHTS, compute_score_error

REQUEST_WEIGHTS = {"clicks": 0.1, "orders": 0.9}
REQUEST_SETTINGS = {"columns": {"user": ["user", "request"]}, "metrics": ["recall@1"], "weights": REQUEST_WEIGHTS}
USER_COUNT = 150


def test_comparisons_match_scipy_on_trec_runs(data):
    directory = data / "trec-dl19"
    runs = {name: directory / f"{name}.run" for name in ("bm25", "bm25-rm3", "tasb")}
    result = receval.evaluate(
        runs, directory / "qrels.txt", ["ndcg@10", "map"], convention="trec_eval", baseline="bm25"
    )
    per_user = collect_per_user(result, ["model", "query_id"])
    for row in result.comparisons.itertuples():
        column = row.metric.replace("@", "_at_")
        candidate = per_user.loc[row.model, column]
        baseline = per_user.loc["bm25", column]
        t_test = stats.ttest_rel(candidate, baseline)
        assert row.p_value == pytest.approx(t_test.pvalue, rel=1e-9)
        assert (row.low, row.high) == approx(tuple(t_test.confidence_interval()))
        gains = (candidate - baseline).round(12)
        assert (row.won, row.tied, row.lost) == ((gains > 0).sum(), (gains == 0).sum(), (gains < 0).sum())
        assert row.lift == approx(candidate.mean() / baseline.mean() - 1)
    ordered = result.comparisons.sort_values("p_value")
    assert ordered["p_adjusted"].tolist() == approx(np.maximum.accumulate(ordered["p_value"] * [4, 3, 2, 1]).tolist())
    assert result.summary["standard_error"][0] == approx(stats.sem(per_user.loc["bm25", "ndcg_at_10"]))


@pytest.mark.parametrize("is_stored", [False, True])
def test_score_error_allows_for_correlated_objectives(tmp_path, is_stored):
    predictions, truth = make_random_rows(2, users=200, lowest_grade=1)
    # Some users have one objective, and some have one without a weight.
    divisors = {"clicks": 1, "carts": 2, "orders": 3, "views": 7}
    truth = pd.concat(truth[truth["user"] % divisor == 0].assign(type=name) for name, divisor in divisors.items())
    truth = truth.assign(half=truth["user"] // 100)
    output = tmp_path if is_stored else None
    result = receval.evaluate(
        predictions, truth, ["recall@20"], OBJECTIVE_WEIGHTS, segments=["half"], output=output, report=False
    )

    rows = collect_per_user(result).reset_index()
    estimates = pd.concat([result.summary, result.segments])
    samples = [rows, *(segment_rows for _, segment_rows in rows.groupby("segment_half"))]
    for score, sample in zip(estimates[estimates["metric"] == "score"].itertuples(), samples, strict=True):
        assert (score.users, score.standard_error) == approx(compute_score_error(sample, OBJECTIVE_WEIGHTS))


def test_comparison_of_experiment_arms_is_welchs_test():
    predictions, truth = make_random_rows(2, users=200)
    arms = {"a": predictions[predictions["user"] % 2 == 0], "b": predictions[predictions["user"] % 2 == 1]}
    with pytest.raises(receval.InputError, match='users = "predicted"'):
        receval.evaluate(arms, truth, ["recall@5"])
    result = receval.evaluate(arms, truth, ["recall@5"], users="predicted")

    recall = collect_per_user(result, "model")["recall_at_5"]
    welch_test = stats.ttest_ind(recall["a"], recall["b"], equal_var=False)
    assert result.comparisons["p_value"][0] == approx(welch_test.pvalue, 0.01)
    separate_runs = [receval.evaluate(arm, truth, ["recall@5"], users="predicted") for arm in arms.values()]
    columns = ["users", "low", "high", "p_value"]
    pd.testing.assert_frame_equal(receval.compare(*separate_runs).comparisons[columns], result.comparisons[columns])


def simulate_requests():
    """Return two models and the ground truth. A user has several requests, whose results are correlated."""
    random = np.random.default_rng(0)
    keys = pd.DataFrame({"user": np.repeat(np.arange(USER_COUNT), 20), "request": np.tile(np.arange(20), USER_COUNT)})
    keys = keys.sample(frac=0.6, random_state=0)
    hit_probabilities = {model: random.beta(1, 2, USER_COUNT)[keys["user"]] for model in ("a", "b")}
    models = {
        model: keys.assign(item=(random.random(len(keys)) < probabilities).astype(int), rank=1)
        for model, probabilities in hit_probabilities.items()
    }
    truth = keys.assign(item=1, fold=keys["request"] % 2)
    return models, pd.concat([truth.assign(type="clicks"), truth[truth["request"] < 9].assign(type="orders")])


MODELS, TRUTH = simulate_requests()


@pytest.fixture(scope="module")
def clustered_result(spark):
    return receval.evaluate(MODELS, TRUTH, segments=["fold"], **REQUEST_SETTINGS)


@pytest.fixture(scope="module")
def request_rows(clustered_result):
    return collect_per_user(clustered_result).reset_index()


def compute_clustered_error(rows, model_coefficients):
    """Return the user count and the standard error of a linear combination of the models' scores."""
    groups = rows.groupby(["model", "objective"])["recall_at_1"]
    influences = (rows["recall_at_1"] - groups.transform("mean")) / groups.transform("size")
    influences *= rows["objective"].map(REQUEST_WEIGHTS) * rows["model"].map(model_coefficients)
    user_influences = influences.groupby(rows["user"]).sum()
    return len(user_influences), user_influences.std() * np.sqrt(len(user_influences))


def get_error(table, index=0):
    return table["users"][index], table["standard_error"][index]


@pytest.mark.compatibility
def test_sampling_unit_is_the_first_user_column(clustered_result, request_rows):
    difference = {"a": -1, "b": 1}
    first_fold = request_rows[request_rows["segment_fold"] == "0"]
    assert get_error(clustered_result.summary) == approx(compute_clustered_error(request_rows, {"a": 1, "b": 0}))
    assert get_error(clustered_result.comparisons) == approx(compute_clustered_error(request_rows, difference))
    assert get_error(clustered_result.segment_comparisons) == approx(compute_clustered_error(first_fold, difference))
    assert clustered_result.comparisons[["won", "tied", "lost"]].iloc[0].sum() == USER_COUNT


def test_sampling_unit_applies_to_resampling(clustered_result):
    statistics = {"intervals": "bootstrap", "test": "randomisation"}
    resampled = receval.evaluate(MODELS, TRUTH, statistics=statistics, **REQUEST_SETTINGS)
    assert np.allclose(resampled.summary["standard_error"], clustered_result.summary["standard_error"], rtol=0.1)
    assert np.allclose(resampled.comparisons["p_value"], clustered_result.comparisons["p_value"], atol=0.06)
    assert not resampled.summary["low"].equals(clustered_result.summary["low"])


def test_sampling_unit_applies_to_a_comparison_of_stored_runs(clustered_result, tmp_path):
    stored_runs = [
        receval.evaluate(lists, TRUTH, output=tmp_path / model, report=False, store_items=False, **REQUEST_SETTINGS)
        for model, lists in MODELS.items()
    ]
    expected_errors = clustered_result.comparisons["standard_error"].tolist()
    assert receval.compare(*stored_runs).comparisons["standard_error"].tolist() == approx(expected_errors)


def test_sampling_unit_can_be_named(request_rows):
    result = receval.evaluate(MODELS["a"], TRUTH, statistics={"unit": ["user", "request"]}, **REQUEST_SETTINGS)
    is_selected = (request_rows["model"] == "a") & (request_rows["objective"] == "clicks")
    clicks = request_rows.loc[is_selected, "recall_at_1"]
    assert get_error(result.summary, 1) == approx((len(MODELS["a"]), stats.sem(clicks)))
    with pytest.raises(receval.ConfigError, match="not among the user's columns"):
        receval.evaluate(MODELS, TRUTH, statistics={"unit": "household"}, **REQUEST_SETTINGS)
