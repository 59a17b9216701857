"""Spark's sums equal the NumPy sums on which the unit tests and the simulations run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from receval.config.job import Statistics
from receval.metrics.registry import get_builtin_metrics, parse_metric
from receval.schema.json_values import replace_non_finite
from receval.spark.frames import create_small_frame
from receval.stats.aggregation import aggregate_rows, aggregate_scenarios
from receval.stats.keys import EVALUATED_COUNT, NamedSum
from receval.stats.leaders import find_best_models
from receval.stats.resampling import compute_bootstrap_replicates, compute_swap_replicates
from receval.stats.spec import AggregationSpec
from receval.stats.summarize import summarize_rows
from tests.support.helpers import approx
from tests.support.numpy_sums import aggregate_frames, draw_bootstrap, draw_swaps, summarize_frames, to_columns

RECALL, CAPPED_RECALL, RMSE = (
    parse_metric(name, get_builtin_metrics()) for name in ("recall@5", "capped_recall@5", "rmse")
)
USER_COUNT = 60
# The objective "views" has no weight.
WEIGHTS = {"clicks": 0.1, "carts": 0.3, "orders": 0.6}
SPEC = AggregationSpec(
    metrics=[CAPPED_RECALL, RECALL],
    models=["old", "new", "popular"],
    baseline="old",
    score_metric=CAPPED_RECALL,
    weights=WEIGHTS,
    segments=["parity"],
)
SQL_TYPES = {"b": "boolean", "i": "bigint", "f": "double", "O": "string"}


def make_frames():
    """Return rows of three models, with users who lack an objective, a list, a value or an evaluation."""
    random = np.random.default_rng(0)
    keys = pd.DataFrame(
        [(user, objective) for user in range(USER_COUNT) for objective in (*WEIGHTS, "views") if random.random() < 0.7],
        columns=["user", "objective"],
    )
    row_count = len(keys)
    truth_sizes = random.integers(1, 4, row_count).astype(float)
    keys = keys.assign(
        household=keys["user"] // 3,
        segment_0=(keys["user"] % 2).astype(str),
        weight=random.uniform(0.5, 2, USER_COUNT)[keys["user"]],
        objective_count=keys.groupby("user")["user"].transform("size"),
        highest_grade=truth_sizes,
        lowest_grade=truth_sizes - 1,
    )
    frames = {}
    for model in SPEC.models:
        is_evaluated = random.random(row_count) < 0.9
        has_list = random.random(row_count) < 0.8
        hit_counts = np.where(is_evaluated, random.binomial(truth_sizes.astype(int), 0.5) * has_list, np.nan)
        is_predicted = is_evaluated & (random.random(row_count) < 0.9)
        squared_errors = np.where(is_predicted, random.random(row_count), np.nan)
        frames[model] = keys.assign(
            evaluated=is_evaluated,
            list_length=5 * has_list,
            recall_at_5=hit_counts / truth_sizes,
            capped_recall_at_5=hit_counts / truth_sizes,
            capped_recall_at_5_numerator=hit_counts,
            capped_recall_at_5_denominator=np.where(is_evaluated, truth_sizes, np.nan),
            rmse=squared_errors**0.5,
            rmse_numerator=squared_errors,
            rmse_denominator=np.where(is_predicted, 1, np.nan),
            pairs_without_prediction=1 - is_predicted,
        )
    return frames


FRAMES = make_frames()


def select_frames(spec):
    return {model: FRAMES[model] for model in spec.models}


def create_rows(spark, frames):
    table = pd.concat(frame.assign(model=model) for model, frame in frames.items())
    schema = {name: SQL_TYPES[dtype.kind] for name, dtype in table.dtypes.items()}
    rows = create_small_frame(spark, replace_non_finite(table.to_dict("records")), schema)
    return rows.selectExpr("*", "map('pairs_without_prediction', pairs_without_prediction) as quality")


def assert_equal_sums(actual, expected):
    assert actual.keys == expected.keys
    assert actual.groups.keys() == expected.groups.keys()
    for group, sums in expected.groups.items():
        assert {key: actual.get_sum(group, key) for key in sums} == approx(sums), group
    assert list(actual.by_reference) == list(expected.by_reference)
    for reference, statistics in expected.by_reference.items():
        assert_equal_sums(actual.by_reference[reference], statistics)


def assert_equal_replicates(actual, expected):
    assert actual.sums.keys() == expected.sums.keys()
    keys = list(expected.column_indices)
    for group in expected.sums:
        np.testing.assert_allclose(actual.get_sums(group, keys), expected.get_sums(group, keys), atol=1e-9)


ONE_MODEL_SPEC = replace(SPEC, models=["old"])
CLUSTERED_SPEC = replace(SPEC, unit="household", baselines=["popular"])
SPECS = {
    "several references": pytest.param(replace(SPEC, baselines=["popular"]), marks=pytest.mark.compatibility),
    "user weights and ratings": replace(SPEC, metrics=[RECALL, RMSE], score_metric=RECALL, has_user_weights=True),
    "clustered": CLUSTERED_SPEC,
    "stored rows of one model": ONE_MODEL_SPEC,
}


@pytest.mark.parametrize("spec", SPECS.values(), ids=list(SPECS))
def test_aggregate_rows_equals_the_numpy_sums(spark, spec):
    frames = select_frames(spec)
    key = NamedSum("list_length")
    actual = aggregate_rows(create_rows(spark, frames), spec, {key: "list_length"}, is_stored=True)

    expected = aggregate_frames(spec, frames, {key: lambda columns: columns["list_length"]})
    assert_equal_sums(actual, expected)
    assert actual.grade_range == [0, 3]


def test_aggregate_scenarios_sums_each_scenario_separately(spark):
    rows = create_rows(
        spark, {model: frame.assign(scenario=index) for index, (model, frame) in enumerate(FRAMES.items())}
    )
    scenarios = aggregate_scenarios(rows.drop("model").selectExpr("*", "'old' as model"), ONE_MODEL_SPEC, "scenario", 4)

    for statistics, frame in zip(scenarios[:3], FRAMES.values(), strict=True):
        assert_equal_sums(statistics, aggregate_frames(ONE_MODEL_SPEC, {"old": frame}))
    assert scenarios[3].get_model_count("old", EVALUATED_COUNT) == 0
    with pytest.raises(ValueError, match="does not pair models"):
        aggregate_scenarios(rows, SPEC, "scenario", 3)


@pytest.mark.parametrize(
    ("unit", "partition_count"), [pytest.param("user", 1, marks=pytest.mark.compatibility), ("household", 3)]
)
def test_replicates_equal_the_numpy_sums_on_any_partitioning(spark, unit, partition_count):
    spec = replace(SPEC, unit=unit, statistics=Statistics(resamples=101, seed=3))
    rows = create_rows(spark, FRAMES).repartition(partition_count)
    hashes_by_id = [row[0] for row in spark.range(0, USER_COUNT, 1, 1).selectExpr("xxhash64(string(id), 3L)").collect()]
    hashes = np.array(hashes_by_id).view(np.uint64)[FRAMES["old"][unit].unique()]
    models = {model: to_columns(frame) for model, frame in FRAMES.items()}
    statistics = aggregate_frames(spec, FRAMES)

    assert_equal_replicates(compute_bootstrap_replicates(rows, spec), draw_bootstrap(spec, models, hashes))
    assert_equal_replicates(
        compute_swap_replicates(rows, spec, statistics), draw_swaps(spec, models, hashes, statistics)
    )


def test_summarize_rows_and_find_best_models_compare_the_best_model_with_every_other(spark):
    recall = np.random.default_rng(1).uniform(0.2, 0.6, (3, 100)) + np.array([[0], [0.2], [0.21]])
    frames = {
        model: pd.DataFrame({"user": range(100), "objective": "orders", "recall_at_5": values}).assign(
            evaluated=True, list_length=5, pairs_without_prediction=0
        )
        for model, values in zip(("old", "good", "best"), recall, strict=True)
    }
    frames["best"]["recall_at_5"] += recall[1].mean() - recall[2].mean() + 0.001
    spec = AggregationSpec([RECALL], list(frames), "old")
    rows = create_rows(spark, frames)
    summary = summarize_rows(rows, spec)

    expected_p_values = [row.p_adjusted for row in summarize_frames(spec, frames).comparisons]
    assert [row.p_adjusted for row in summary.comparisons] == pytest.approx(expected_p_values, rel=1e-6)
    (best_model,) = find_best_models(rows, spec, summary)
    assert (best_model.objective, best_model.best, best_model.alike) == ("orders", "best", ["good"])
