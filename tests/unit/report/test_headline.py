"""The headline names every significant regression and every large exclusion."""

import numpy as np
import pandas as pd
import pytest

from receval.report.blocks import Tone
from receval.report.findings import Finding, classify_comparison
from receval.report.headline import build_headline
from receval.schema.metadata import BestModel, GateResult, SplitMetadata
from tests.support.run_builder import make_run, simulate_recall, simulate_rmse

USERS = np.arange(200)
SPLIT_COUNTS = {"train_rows": 150, "test_rows": 150, "test_users": 100, "future_share": 0}


def make_hits(hit_count):
    """Return the rows of 200 users, of whom the first `hit_count` have a hit."""
    return pd.DataFrame({"recall_at_20": (hit_count > USERS).astype(float)})


def make_gate_result(status):
    return GateResult(
        gate="recall@20>=0.9", model=None, objective=None, metric="recall@20", status=status, value=0.5, message="why"
    )


def make_split(**counts):
    return SplitMetadata(label="the split", method="time", window=None, counts=SPLIT_COUNTS | counts)


@pytest.mark.parametrize(
    ("hit_count", "phrase", "tone"),
    [
        (150, "is significantly better than old: recall@20 0.7500 against 0.5000 (+50.0%)", Tone.SUCCESS),
        (50, "is significantly worse than old: recall@20 0.2500 against 0.5000 (-50.0%)", Tone.FAILURE),
        (101, "is not significantly different from old: recall@20 0.5050 against 0.5000 (+1.0%)", Tone.NEUTRAL),
        (100, "is the same as old: recall@20 0.5000 against 0.5000 (+0.0%)", Tone.NEUTRAL),
    ],
)
def test_headline_states_the_comparison(hit_count, phrase, tone):
    headline = build_headline(make_run({"old": make_hits(100), "new": make_hits(hit_count)}))
    assert (headline.verdict, headline.warnings, headline.tone) == ([f"new {phrase}."], [], tone)


def test_classify_comparison_follows_the_direction_of_the_metric():
    random = np.random.default_rng(0)
    run = make_run({"old": simulate_rmse(random, 500, 1), "new": simulate_rmse(random, 500, 0.5)}, "rmse")
    (row,) = run.tables.comparisons
    findings = []
    for direction in ("lower", "higher", "neither"):
        run.metadata.metrics[0].better = direction
        findings.append(classify_comparison(run, row))
    row.p_adjusted = np.nan
    findings.append(classify_comparison(run, row))
    assert findings == [Finding.BETTER, Finding.WORSE, Finding.LOWER, Finding.UNTESTED]


def test_headline_states_a_single_model_with_its_confidence_interval():
    (sentence,) = build_headline(make_run(make_hits(100))).verdict
    assert sentence.startswith("recall@20: 0.5000 (95% confidence interval 0.4")


def test_headline_names_a_regression_in_a_secondary_metric():
    models = {
        "old": pd.DataFrame({"mrr_at_10": 0.5, "recall_at_10": 1.0}, index=USERS),
        "new": pd.DataFrame({"mrr_at_10": 1.0, "recall_at_10": 0.4}, index=USERS),
    }
    headline = build_headline(make_run(models, ["mrr@10", "recall@10"]))
    assert headline.verdict[0].startswith("new is significantly better than old: mrr@10")
    assert headline.warnings == ["new is significantly worse than old in recall@10 0.4000 against 1.0000 (-60%)."]
    assert headline.tone is Tone.WARNING


def test_headline_names_regressions_in_objectives_and_segments_against_every_baseline():
    rows = pd.DataFrame({"user": np.tile(USERS, 3), "objective": np.repeat(["clicks", "carts", "orders"], len(USERS))})
    rows["group"] = rows["user"] % 4
    is_repeat = (rows["objective"] == "carts") & (rows["group"] == 0)
    is_click = rows["objective"] == "clicks"
    hits = {"old": is_click, "new": ~is_click & ~is_repeat, "repeat": is_repeat}
    models = {name: rows.assign(recall_at_1=is_hit.astype(float)) for name, is_hit in hits.items()}
    weights = {"clicks": 0.1, "carts": 0.3, "orders": 0.6}
    run = make_run(models, "recall@1", baseline="old", baselines=["repeat"], weights=weights, segments=["group"])
    headline = build_headline(run)
    warnings = "\n".join(headline.warnings)
    assert headline.verdict[0].startswith("new is significantly better than old: score")
    assert "new is significantly worse than old in clicks recall@1 0.0000 against 1.0000" in warnings
    assert "new is significantly worse than repeat for group = 0: carts recall@1 0.0000 against 1.0000" in warnings
    assert "worse than old for group" not in warnings


def test_headline_warns_if_a_further_model_is_worse():
    random = np.random.default_rng(0)
    models = {name: simulate_recall(random, 2000, recall) for name, recall in (("old", 0.3), ("a", 0.4), ("b", 0.1))}
    assert build_headline(make_run(models)).tone is Tone.WARNING
    del models["b"]
    assert build_headline(make_run(models)).tone is Tone.SUCCESS


def test_headline_warns_if_the_improvement_comes_from_missing_baseline_lists():
    has_list = USERS % 2
    old = pd.DataFrame({"recall_at_20": 0.6 * has_list, "list_length": has_list})
    new = pd.DataFrame({"recall_at_20": 0.5, "list_length": 1}, index=USERS)
    headline = build_headline(make_run({"old": old, "new": new}))
    assert headline.warnings[0] == "old gave no list to 50.0% of the users, who score 0."
    assert "under both, new is significantly worse in recall@20 0.5000 against 0.6000" in headline.warnings[1]


def test_headline_describes_all_builtin_baselines_in_one_sentence():
    models = {"model": make_hits(100), "popular": make_hits(0), "repeat": make_hits(200)}
    headline = build_headline(make_run(models, baselines=["popular", "repeat"]))
    assert headline.verdict == [
        "model, with recall@20 0.5000, is significantly worse than repeat (1.0000); "
        "it is significantly better than popular (0.0000)."
    ]


def test_headline_describes_only_the_best_of_many_models():
    hit_counts = {"first": 20, "good": 150, "best": 152, "poor": 60, "fair": 100}
    models = {name: make_hits(hit_count) for name, hit_count in hit_counts.items()}
    run = make_run(models, leaders=[BestModel(objective=None, best="best", alike=["good"])])
    best, comparison = build_headline(run).verdict
    assert best == "The best of 5 models is best, with recall@20 0.7600; good is not significantly different from it."
    assert comparison.startswith("best is significantly better than first")


def test_headline_warns_if_the_largest_arm_of_a_rollout_is_worse():
    run = make_run({"v2": make_hits(50), "v1": make_hits(200)}, arms=["v2", "v1"])
    headline = build_headline(run)
    assert headline.warnings == ["v2 serves the most users, and is significantly worse than v1."]
    assert headline.tone is Tone.WARNING


def test_headline_gives_no_verdict_on_a_withheld_model():
    run = make_run({"old": make_hits(100), "new": make_hits(150)}, withheld={"new": "the log does not support it."})
    headline = build_headline(run)
    assert headline.verdict == ["new gets no verdict against old: recall@20 0.7500 against 0.5000."]
    assert (headline.warnings, headline.tone) == (["No verdict on new: the log does not support it."], Tone.WARNING)


@pytest.mark.parametrize(
    ("status", "tone", "warnings", "gate_notes"),
    [
        ("passed", Tone.NEUTRAL, [], ["No gate failed."]),
        ("inconclusive", Tone.WARNING, ["Inconclusive: why"], ["No gate failed."]),
        ("failed", Tone.FAILURE, [], ["why"]),
    ],
)
def test_headline_reflects_the_gates(status, tone, warnings, gate_notes):
    headline = build_headline(make_run(make_hits(100), gates=[make_gate_result(status)]))
    assert (headline.tone, headline.warnings, headline.gate_notes) == (tone, warnings, gate_notes)
    assert (headline.verdict[0] == "1 of 1 gate checks failed.") == (status == "failed")


@pytest.mark.parametrize(
    ("metadata", "expected_text", "tone"),
    [
        ({"splits": [make_split(future_share=0.12)]}, "Data leakage: 12% of the test rows", Tone.WARNING),
        ({"splits": [make_split(users_cut_in_a_tie=6)]}, "For 6 of 100 test users the split point", Tone.WARNING),
        ({"among_candidates": True}, "computed among candidates", Tone.WARNING),
        ({"empty_objectives": ["orders"], "complete": False}, "incomplete: orders had no ground truth", Tone.FAILURE),
    ],
)
def test_headline_states_the_limitations(metadata, expected_text, tone):
    headline = build_headline(make_run(make_hits(100), **metadata))
    assert expected_text in headline.verdict[-1]
    assert headline.tone is tone


def test_headline_names_catalog_misses_above_half_a_percent():
    counts = [{"recommendations": 400, "items_not_in_catalog": miss_count} for miss_count in (200, 2)]
    run = make_run({"stale": make_hits(200), "fresh": make_hits(200)}, counts=counts)
    assert build_headline(run).warnings == ["stale: 50.0% of the recommendations are of items that the catalog lacks."]


@pytest.mark.parametrize(
    ("metadata", "expected_warnings"),
    [
        (
            {"splits": [make_split(dropped_without_user=100)]},
            ["25.0% of the log's rows have no user, and are excluded."],
        ),
        ({"splits": [make_split(dropped_without_user=1)]}, []),
        (
            {"counts": [{"truth_items": 150, "null_truth_users": 100}]},
            ["100 ground truth rows have no user or no objective, and are excluded. There are 150 ground truth items."],
        ),
        ({"counts": [{"truth_items": 150, "null_truth_users": 1}]}, []),
    ],
)
def test_headline_names_large_exclusions_only(metadata, expected_warnings):
    assert build_headline(make_run(make_hits(100), **metadata)).warnings == expected_warnings
