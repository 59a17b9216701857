import math
from dataclasses import replace

import numpy as np
import pytest

from receval.stats.inference import adjust_p_values
from receval.stats.keys import NamedSum
from receval.stats.spec import AggregationSpec
from receval.stats.sums import Group
from receval.stats.tables import build_tables, describe_contents, withhold_p_values
from tests.support.helpers import approx
from tests.support.numpy_sums import aggregate_frames, summarize_frames
from tests.support.simulated_users import OBJECTIVE_WEIGHTS, get_metric, simulate_objectives

CAPPED_RECALL = get_metric("capped_recall@20")
SPEC = AggregationSpec([CAPPED_RECALL], ["a", "b"], "a", CAPPED_RECALL, OBJECTIVE_WEIGHTS, segments=["bucket"])
BUCKETS = np.array(["(unknown)", "10+", "10+", "2-9", "2-9", "2-9"])
FRAMES = {
    model: rows.assign(segment_0=BUCKETS[rows["user"] % len(BUCKETS)])
    for model, rows in simulate_objectives(0, 300).items()
}


def test_build_tables_orders_segments_numerically_and_marks_small_ones():
    rows = summarize_frames(SPEC, FRAMES, min_segment_size=60).segments
    clicks = [
        (row.segment_value, row.users, row.small) for row in rows if (row.model, row.objective) == ("a", "clicks")
    ]
    assert clicks == [("2-9", 150, False), ("10+", 100, False), ("(unknown)", 50, True)]


def test_build_tables_splits_the_overall_difference_among_segments():
    tables = summarize_frames(SPEC, FRAMES)
    for overall in tables.comparisons:
        contributions = [row.contribution for row in tables.segment_comparisons if row.objective == overall.objective]
        assert sum(contributions) == approx(overall.difference)


def test_build_tables_corrects_the_comparisons_with_all_references_as_one_family():
    spec = replace(SPEC, models=["a", "b", "popular"], baselines=["popular"], segments=[])
    comparisons = summarize_frames(spec, FRAMES | {"popular": FRAMES["a"]}).comparisons
    scores = [(row.model, row.baseline) for row in comparisons if row.metric == "score"]
    assert scores == [("b", "a"), ("a", "popular"), ("b", "popular")]
    assert [row.p_adjusted for row in comparisons] == adjust_p_values([row.p_value for row in comparisons])


def test_build_tables_reports_values_among_the_users_whom_every_model_served():
    spec = AggregationSpec([get_metric("mrr")], ["a", "b"], "a")
    frames = {"a": {"mrr": [1, 0.5, 0], "list_length": [2, 2, 0]}, "b": {"mrr": [0, 1.0, 1], "list_length": [0, 2, 2]}}
    rows = summarize_frames(spec, frames).among_served
    assert [(row.model, row.value, row.users) for row in rows] == [("a", 0.5, 1), ("b", 1, 1)]


def test_build_tables_gives_an_item_level_metric_no_interval_or_test():
    entropy = get_metric("entropy@20")
    spec = AggregationSpec([entropy], ["a", "b"], "a")
    statistics = aggregate_frames(spec, {model: {"user": range(3)} for model in spec.models})
    item_values = {Group("a", None): {entropy.column: 2.0}, Group("b", None): {entropy.column: 3.0}}
    tables = build_tables(spec, statistics, item_values=item_values)
    (comparison,) = tables.comparisons
    assert [(row.value, row.users) for row in tables.summary] == [(2, 3), (3, 3)]
    assert (comparison.difference, comparison.lift, comparison.users) == (1, 0.5, None)
    assert all(map(math.isnan, (tables.summary[0].low, comparison.low, comparison.p_adjusted)))


def test_withhold_p_values_removes_the_tests_of_a_model_on_either_side():
    tables = summarize_frames(replace(SPEC, models=["a", "b", "c"]), FRAMES | {"c": FRAMES["b"]})
    rows = [*tables.comparisons, *tables.segment_comparisons]
    withhold_p_values(tables, ["c"])
    assert {row.model for row in rows if math.isnan(row.p_value) or math.isnan(row.p_adjusted)} == {"c"}
    withhold_p_values(tables, ["a"])
    assert all(math.isnan(row.p_value) and math.isnan(row.p_adjusted) for row in rows)


def test_describe_contents_gives_factors_that_reproduce_the_score():
    statistics = aggregate_frames(SPEC, FRAMES)
    tables = build_tables(SPEC, statistics)
    contribution = describe_contents(SPEC, statistics, tables).contribution
    factors = {objective: factor for model, objective, factor in contribution.factors if model == "a"}
    rows = FRAMES["a"]
    assert (rows[contribution.column] * rows["objective"].map(factors)).sum() == approx(tables.summary[0].value)


def test_get_sum_distinguishes_an_empty_group_from_a_sum_that_was_not_computed():
    key = NamedSum("rows")
    statistics = aggregate_frames(SPEC, FRAMES, {key: lambda columns: columns["evaluated"]})
    assert statistics.get_model_count("a", key) == len(FRAMES["a"])
    assert statistics.get_sum(Group("a", "views"), key) == 0
    with pytest.raises(KeyError, match="was not summed"):
        statistics.get_sum(Group("a", "clicks"), NamedSum("columns"))
