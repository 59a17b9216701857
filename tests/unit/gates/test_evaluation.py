"""Gates on runs with stated values. Their metadata is that of a stored run of format 1."""

import copy
import datetime as dt

import pytest

import receval
from receval.config.gates import parse_gate
from receval.gates.evaluation import check_gates
from receval.gates.history import select_history
from receval.schema.metadata import GateResult, MetricMetadata
from receval.schema.migrations import parse_metadata
from receval.schema.rows import SCORE, SummaryRow
from receval.schema.run import Run
from receval.schema.tables import ResultTables
from tests.support.frozen_runs import read_frozen_record

STORED_METADATA = parse_metadata(read_frozen_record(1))
DIRECTIONS = {"recall@5": "higher", "rmse": "lower", "ndcg@5": "higher", "rbp@5": "higher"}
FAILED_GATE = GateResult(gate="score>=1", model=None, objective=None, metric="", status="failed", value=0, message="")


def make_constant_run(
    day, value, *, has_failed=False, empty_objectives=(), unserved_fraction=0.0, objectives=("orders",), **settings
):
    """Return a run of January `day` in which every metric has `value`. `settings` replace those of its definition."""
    definition = copy.deepcopy(STORED_METADATA.definition)
    sections = (definition["convention"], definition["metric_options"], definition)
    for name, setting in settings.items():
        next(section for section in sections if name in section)[name] = setting
    changes = {
        "run_id": str(day),
        "date": f"2026-01-0{day}",
        "models": [None],
        "baseline": None,
        "grades": [0, 3],
        "gates": [FAILED_GATE] if has_failed else [],
        "complete": not empty_objectives,
        "empty_objectives": list(empty_objectives),
        "definition": definition,
        "objectives": list(objectives),
        "score_metric": "rmse",
        "primary_metric": SCORE,
        "metrics": [
            MetricMetadata(name=name, better=better, family="", definition="") for name, better in DIRECTIONS.items()
        ],
        "counts": [{"share_without_predictions": unserved_fraction, "truth_items": 1000 * value}],
    }
    labels = [(None, SCORE), *((objective, metric) for objective in objectives for metric in DIRECTIONS)]
    summary = [SummaryRow(model=None, objective=objective, metric=metric, value=value) for objective, metric in labels]
    return Run(STORED_METADATA.model_copy(update=changes), ResultTables(summary=summary))


def check_gate(gate, run, *history):
    (result,) = check_gates([parse_gate(gate)], run, history).results
    return result


def test_drop_is_measured_in_the_direction_of_the_metric():
    reference = make_constant_run(1, 0.4)
    lower = make_constant_run(2, 0.3)
    higher = make_constant_run(2, 0.5)
    assert check_gate("drop(recall@5)<=0.1", lower, reference).status == "passed"
    failure = check_gate("drop(orders.recall@5)<=10%", lower, reference)
    assert failure.status == "failed"
    assert failure.message == (
        "orders recall@5 is 0.3 against 0.4 (2026-01-01), a drop of 25.00%; it must be <= 10.00%, and misses by 15.00%."
    )
    assert check_gate("drop(rmse)<=0", lower, reference).status == "passed"
    assert check_gate("drop(rmse)<=0", higher, reference).status == "failed"
    rise = check_gate("drop(recall@5)<=5%", higher, reference)
    assert rise.status == "passed"
    assert "a rise of 25.00%" in rise.message
    assert "drop of" not in rise.message


def test_drop_compares_with_the_median_of_the_latest_runs():
    history = [make_constant_run(day, value) for day, value in enumerate([0.9, 0.2, 0.4, 0.9], 1)]
    result = check_gate("drop(recall@5, 3)<=0", make_constant_run(5, 0.4), *history)
    assert "against 0.4 (the median of 3 runs)" in result.message


def test_drop_ignores_failed_and_incomplete_runs_until_they_are_accepted():
    good = make_constant_run(1, 0.5)
    failed = make_constant_run(2, 0.1, has_failed=True)
    incomplete = make_constant_run(3, 0.1, empty_objectives=["carts"])
    run = make_constant_run(4, 0.1)
    assert check_gate("drop(recall@5)<=0", run, good, failed, incomplete).status == "failed"
    assert "receval accept" in check_gate("drop(recall@5)<=0", run, failed, incomplete).message
    failed.accepted = True
    assert check_gate("drop(recall@5)<=0", run, good, failed, incomplete).status == "passed"


def test_drop_compares_incomplete_runs_if_the_job_never_has_an_objective():
    first, unchanged, worse = (
        make_constant_run(day, value, empty_objectives=["carts"]) for day, value in ((1, 0.5), (2, 0.5), (2, 0.1))
    )
    assert check_gate("drop(recall@5)<=0", unchanged, first).status == "passed"
    assert "a drop of 0.4" in check_gate("drop(recall@5)<=0", worse, first).message


def test_drop_is_skipped_only_for_the_first_run():
    first = check_gate("drop(recall@5)<=0", make_constant_run(1, 0.5))
    assert (first.status, first.message) == ("skipped", "orders recall@5 is 0.5, with no earlier run to compare with.")
    changed = check_gate("drop(ndcg@5)<=0", make_constant_run(2, 0.9), make_constant_run(1, 0.5, gain="linear"))
    assert changed.status == "failed"
    assert "Runs with a different gain were not compared" in changed.message


@pytest.mark.parametrize(
    ("metric", "settings", "is_comparable"),
    [
        ("recall@5", {"gain": "linear", "rbp_persistence": 0.5, "weights": {"orders": 1}, "errors": "per_user"}, True),
        ("recall@5", {"objectives": ("orders",), "accept_mixed_rows": True}, True),
        ("recall@5", {"min_relevance": 2}, False),
        ("recall@5", {"exclude_seen": True}, False),
        ("rbp@5", {"rbp_persistence": 0.5}, False),
        ("rmse", {"min_relevance": 2, "ties": "larger"}, True),
        ("rmse", {"errors": "per_user"}, False),
        ("score", {"weights": {"orders": 1}}, False),
        ("quality.truth_items", {"gain": "linear", "ties": "larger"}, True),
    ],
)
def test_comparability_depends_only_on_the_settings_that_affect_the_metric(metric, settings, is_comparable):
    result = check_gate(f"drop({metric})<=0", make_constant_run(2, 0.5, **settings), make_constant_run(1, 0.5))
    assert result.status == ("passed" if is_comparable else "failed")
    assert ("not compared" not in result.message) == is_comparable


def test_comparability_ignores_a_new_option_at_its_default_and_a_further_objective():
    reference = make_constant_run(1, 0.5)
    run = make_constant_run(2, 0.01)
    del reference.metadata.definition["metric_options"]["rbp_persistence"]
    reference.metadata.definition["objectives"] = {"buy": "orders"}
    run.metadata.definition["objectives"] = {"buy": "orders", "view": "clicks"}
    assert "a drop of 0.49" in check_gate("drop(orders.rbp@5)<=0", run, reference).message
    run.metadata.definition["objectives"]["gift"] = "orders"
    assert "different objectives" in check_gate("drop(orders.rbp@5)<=0", run, reference).message


def test_select_history_includes_an_accepted_run_of_the_same_date():
    old = make_constant_run(1, 0.5)
    changed = make_constant_run(2, 0.2, has_failed=True, min_relevance=2)
    assert select_history([old, changed], old.metadata.name, "2026-01-02", "2026-01-03") == [old]
    changed.accepted = True
    history = select_history([old, changed], old.metadata.name, "2026-01-02", "2026-01-03")
    assert check_gate("drop(recall@5)<=0", make_constant_run(2, 0.2, min_relevance=2), *history).status == "passed"


def test_check_gates_applies_bounds_and_drops_to_quality_counters():
    run = make_constant_run(2, 0.3, unserved_fraction=0.03)
    assert check_gate("quality.share_without_predictions<=2%", run).status == "failed"
    assert check_gate("drop(quality.truth_items)<=30%", run, make_constant_run(1, 0.5)).status == "failed"


def test_check_gates_fails_a_value_that_the_run_lacks():
    run = make_constant_run(2, 0.5, unserved_fraction=None)
    assert check_gate("quality.share_without_predictions<=2%", run).status == "failed"
    assert check_gate("quality.seen_truth<=0", run).status == "failed"
    result = check_gate("carts.recall@5>=0", run)
    assert (result.status, result.message) == ("failed", "carts recall@5 has no value in this run.")
    history = [make_constant_run(1, 0.5, objectives=["orders", "carts"])]
    results = check_gates([parse_gate("drop(recall@5)<=0")], run, history).results
    assert {result.objective: result.status for result in results} == {"orders": "passed", "carts": "failed"}


@pytest.mark.parametrize("gate", ["score<=0.9", "drop(score)<=0"])
def test_check_gates_fails_a_score_of_errors_that_lacks_an_objective(gate):
    """A missing objective adds 0, which lowers the error."""
    run = make_constant_run(2, 0.1, empty_objectives=["carts"])
    assert check_gate(gate, run, make_constant_run(1, 0.5)).status == "failed"


def test_find_failed_drop_prefers_the_primary_metric_and_returns_its_latest_reference():
    history = [make_constant_run(1, 0.2), make_constant_run(2, 0.2), make_constant_run(3, 0.9, has_failed=True)]
    gates = [parse_gate(text) for text in ("recall@5>=1", "drop(rmse, 2)<=0", "drop(score, 2)<=0")]
    run = make_constant_run(4, 0.5)
    failed_drop = check_gates(gates, run, history).find_failed_drop()
    assert failed_drop.gate is gates[-1]
    assert failed_drop.reference is history[1]
    assert check_gates(gates[:1], run, history).find_failed_drop() is None


def test_find_failed_drop_returns_the_reference_of_a_gate_that_lacked_evidence():
    history = [make_constant_run(1, 0.5), make_constant_run(2, 0.9, has_failed=True)]
    run = make_constant_run(3, 0.1, empty_objectives=["carts"])
    assert check_gates([parse_gate("drop(score)<=0")], run, history).find_failed_drop().reference is history[0]


def test_evaluate_rejects_a_future_date_and_skips_an_empty_day():
    with pytest.raises(receval.ConfigError, match="2072-01-01 is in the future"):
        receval.evaluate("predictions", "truth", date="2072-01-01")
    for empty_days in (["sat"], "Saturday", [dt.date(2026, 1, 3)]):
        with pytest.raises(receval.EmptyDay):
            receval.evaluate("predictions", "truth", date="2026-01-03", empty_days=empty_days)
    with pytest.raises(receval.EmptyDay):
        receval.evaluate_logged("log", date="2026-01-03", empty_days=["2026-01-03"])
    with pytest.raises(receval.ConfigError, match="neither a weekday"):
        receval.evaluate("predictions", "truth", empty_days=["weekend"])


def test_evaluate_rejects_a_weekday_window_without_a_date():
    with pytest.raises(receval.ConfigError, match="same weekday, so it needs `date`"):
        receval.evaluate("predictions", "truth", output="runs", gates=["drop(recall@20, 4w)<=5%"])
