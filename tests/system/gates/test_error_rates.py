"""Seeded simulations of each gate function, crossed with an unchanged or worse model and with each data fault."""

from functools import cache, lru_cache, partial

import numpy as np
import pytest

from tests.support.numpy_sums import to_columns
from tests.support.run_builder import Job, make_run, simulate_auc, simulate_recall, simulate_rmse

TRIAL_COUNT = 200
USER_COUNT = 4000
MAX_FALSE_PASS_RATE = 0.025
# For each metric: its simulator, the parameter of an unchanged and of a 20% worse model, and a bound between the two.
METRICS = {
    "recall@20": (simulate_recall, 0.5, 0.4, ">= 0.45"),
    "auc": (simulate_auc, 0.8, 0.64, ">= 0.72"),
    "rmse": (simulate_rmse, 1.0, 1.2, "<= 1.1"),
}
GATES = {
    "bound": "{metric} {bound}",
    "gain": "gain({metric}) >= -10%",
    "drop": "drop({metric}) <= 10%",
    "drop by weekday": "drop({metric}, 4w) <= 10%",
    "significant_drop": "significant_drop({metric}, 7) <= 10%",
    "significant_drop by weekday": "significant_drop({metric}, 4w) <= 10%",
}


@pytest.fixture(scope="module", autouse=True)
def clear_caches():
    """Share the simulated data among this module's tests, and free it afterwards."""
    yield
    for function in (simulate_rows, simulate_run, simulate_comparison, simulate_days):
        function.cache_clear()


# The cache holds the rows of one metric, which its runs and comparisons share.
@lru_cache(maxsize=8 * TRIAL_COUNT)
def simulate_rows(metric, is_worse, missing_fraction, seed):
    simulate_metric, unchanged, worse, _ = METRICS[metric]
    random = np.random.default_rng([seed, is_worse, int(100 * missing_fraction)])
    return to_columns(simulate_metric(random, USER_COUNT, worse if is_worse else unchanged, missing_fraction))


@cache
def simulate_run(metric, is_worse, missing_fraction, seed):
    return make_run({None: simulate_rows(metric, is_worse, missing_fraction, seed)}, metric)


@cache
def simulate_comparison(metric, is_worse, missing_fraction, reference_missing_fraction, seed):
    models = {
        "old": simulate_rows(metric, False, reference_missing_fraction, seed + 1),
        "new": simulate_rows(metric, is_worse, missing_fraction, seed),
    }
    return make_run(models, metric, baseline="old")


def run_trial(function, metric, fault, is_worse, seed):
    """Return the status of the model's last run. Runs are a week apart, so that all are of one weekday."""
    *_, bound = METRICS[metric]
    job = Job(GATES[function].format(metric=metric, bound=bound))
    missing_fraction = {"98% missing": 0.98, "30% missing": 0.3}.get(fault, 0.0)
    reference_missing_fraction = 0.5 if fault == "half of the reference missing" else 0.0
    if function == "gain":
        reference = simulate_comparison(metric, False, 0.0, 0.0, seed + 2)
        simulate_gated_run = partial(
            simulate_comparison, metric, is_worse, missing_fraction, reference_missing_fraction
        )
    else:
        reference = simulate_run(metric, False, reference_missing_fraction, seed + 2)
        simulate_gated_run = partial(simulate_run, metric, is_worse, missing_fraction)
    run = simulate_gated_run(seed)
    rerun = simulate_gated_run(seed + 3)

    if fault == "dates out of order":
        job.store_run(rerun, 7)
    job.store_run(reference, 0)
    if fault == "rerun with another gate":
        job.store_run(rerun, 7)
        job.store_run(rerun, 7, ["quality.users >= 100"])
    if fault == "a run without gates":
        job.store_run(rerun, 7, [])
    return job.get_status(run, 14)


def measure_rates(function, metric, fault, is_worse):
    statuses = [run_trial(function, metric, fault, is_worse, seed) for seed in range(TRIAL_COUNT)]
    return {status: statuses.count(status) / TRIAL_COUNT for status in ("passed", "inconclusive", "failed", "skipped")}


HISTORY_FAULTS = ["none", "dates out of order", "rerun with another gate", "a run without gates"]
FAULTS = [
    *(("recall@20", fault) for fault in [*HISTORY_FAULTS, "half of the reference missing"]),
    *((metric, fault) for metric in ("auc", "rmse") for fault in ("none", "30% missing", "98% missing")),
]


@pytest.mark.parametrize("function", GATES)
@pytest.mark.parametrize(("metric", "fault"), FAULTS)
def test_gates_rarely_pass_a_regression(function, metric, fault):
    rates = measure_rates(function, metric, fault, is_worse=True)
    assert rates["passed"] + rates["skipped"] <= MAX_FALSE_PASS_RATE


@pytest.mark.parametrize("function", GATES)
@pytest.mark.parametrize(("metric", "fault"), FAULTS)
def test_gates_pass_an_unchanged_model_unless_its_data_is_missing(function, metric, fault):
    rates = measure_rates(function, metric, fault, is_worse=False)
    if fault in ("30% missing", "98% missing"):
        assert rates["failed"] == 1
    else:
        # The other functions do not allow for sampling error, or they require a significant gain.
        assert rates["failed"] <= (0.01 if function.startswith("significant_drop") else 0.1)


@pytest.mark.parametrize("function", GATES)
def test_gates_never_pass_with_only_the_baseline(function):
    gate = GATES[function].format(metric="recall@20", bound=">= 0.1")
    random = np.random.default_rng(0)
    for _ in range(10):
        models = {"old": simulate_recall(random, 200, 0.5), "popular": simulate_recall(random, 200, 0.1)}
        assert Job(gate).get_status(make_run(models, baseline="old", baselines=["popular"]), 0) == "failed"


def test_gain_is_not_biased_by_selection_among_equal_settings():
    random = np.random.default_rng(1)
    pass_rates = {}
    runs = []
    for _ in range(600):
        best = max((simulate_recall(random, 300, 0.3) for _ in range(10)), key=lambda rows: rows["recall_at_20"].mean())
        runs.append(make_run({"best": best, "popular": simulate_recall(random, 300, 0.3)}, baselines=["popular"]))
    for candidate_count in (1, 10):
        for run in runs:
            run.metadata.candidate_count = candidate_count
        for gate in ("gain(recall@20) >= 0", "recall@20 >= 0.3"):
            pass_rates[gate, candidate_count] = np.mean([Job(gate).get_status(run, 0) == "passed" for run in runs])
    assert pass_rates["gain(recall@20) >= 0", 1] > 0.1
    assert pass_rates["gain(recall@20) >= 0", 10] <= MAX_FALSE_PASS_RATE
    assert pass_rates["recall@20 >= 0.3", 1] > 0.95
    assert pass_rates["recall@20 >= 0.3", 10] <= 0.5


@cache
def simulate_days(user_count, hit_probability, variation):
    """Return runs to draw a job's days from. `variation` is the relative standard deviation of the true value."""
    random = np.random.default_rng([user_count, int(1000 * hit_probability)])
    probabilities = hit_probability * (1 + variation * random.normal(size=400))
    return [make_run(simulate_recall(random, user_count, probability)) for probability in probabilities]


def run_job(random, gate, days):
    """Return the status of each day, given the runs to draw it from."""
    job = Job(gate)
    return [job.get_status(runs[random.integers(len(runs))], day) for day, runs in enumerate(days)]


@pytest.mark.parametrize(
    ("window", "user_count", "hit_probability", "variation"),
    [("7", 100, 0.5, 0), ("7", 100, 0.1, 0), ("7", 10, 0.3, 0), ("7", 5000, 0.3, 0.05), ("4w", 100, 0.5, 0)],
)
def test_significant_drop_rarely_fails_an_unchanged_model(window, user_count, hit_probability, variation):
    random = np.random.default_rng(2)
    days = [simulate_days(user_count, hit_probability, variation)] * 40
    statuses = np.array([run_job(random, f"significant_drop(recall@20, {window}) <= 5%", days) for _ in range(50)])
    assert (statuses == "failed").mean() <= 0.01


def test_significant_drop_allows_for_weekdays():
    random = np.random.default_rng(3)
    days = ([simulate_days(5000, 0.3, 0.01)] * 5 + [simulate_days(5000, 0.2, 0.01)] * 2) * 5
    by_weekday = np.array([run_job(random, "significant_drop(recall@20, 4w) <= 5%", days) for _ in range(20)])
    assert (by_weekday == "failed").mean() <= 0.01
    # A Monday at the weekend's level is a regression.
    assert run_job(random, "significant_drop(recall@20, 4w) <= 5%", [*days, days[-1]])[-1] == "failed"


@pytest.mark.parametrize("window", ["7", "4w"])
def test_significant_drop_catches_a_lasting_regression_within_ten_days(window):
    random = np.random.default_rng(4)
    days = [simulate_days(100, 0.5, 0)] * 28 + [simulate_days(100, 0.4, 0)] * 20
    statuses = np.array([run_job(random, f"significant_drop(recall@20, {window}) <= 5%", days) for _ in range(40)])
    assert (statuses[:, 28:38] == "failed").any(axis=1).mean() >= 0.975
    # It does not drift into the reference.
    assert (statuses[:, 38:] == "passed").mean() <= MAX_FALSE_PASS_RATE
