"""The commands and errors that need no Spark session."""

import re

import pytest

import receval
from receval.cli.backfill import BackfillOutcome
from receval.errors import GateFailed, InputError, StepFailed
from receval.metrics.registry import get_builtin_metrics

RUN_COMMAND = ("run", "--predictions", "p.csv", "--truth", "t.csv")


def test_version_prints_the_version(cli):
    assert cli("--version")[:2] == (0, f"receval {receval.__version__}\n")


def test_package_is_discoverable_from_a_notebook():
    assert {"evaluate", "diff", "evaluate_logged", "__version__"} <= set(dir(receval))
    with pytest.raises(receval.ConfigError, match=r'(?s)metrics=\["ndcg@10"\].*`history`'):
        receval.evaluate("p", "t", k=10, train="x")


def test_metrics_lists_every_metric(cli):
    exit_status, output, _ = cli("metrics")
    assert exit_status == 0
    assert set(re.findall(r"^\s*(\w+)", output, re.MULTILINE)) >= set(get_builtin_metrics())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weights", "orders"], "not NAME=VALUE"),
        (["--weights", "orders=nan"], "finite"),
        (["--metrics", "nope"], "no metric"),
        (["--date", ""], "2027-01-31"),
        (["missing.toml"], "No such file"),
    ],
)
def test_run_exits_2_on_invalid_settings(cli, tmp_path, flags, message):
    exit_status, output, errors = cli(*RUN_COMMAND, *flags, "--output", tmp_path / "runs")
    assert (exit_status, output) == (2, "")
    assert message in errors
    assert "Traceback" not in errors
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("line", ["nmae = 'email'", "spark = 'local'", "[spark]\nname = 'email'"])
def test_prune_rejects_a_config_that_run_would_reject(cli, tmp_path, line):
    (tmp_path / "job.toml").write_text(f"output = '{tmp_path}'\n{line}")
    exit_status, output, errors = cli("prune", tmp_path / "job.toml", "--keep-days", 0)
    assert (exit_status, output) == (2, "")
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    ("outcome", "error_type", "message"),
    [
        (BackfillOutcome(3, [InputError("a")], ["b"], True), GateFailed, "a\n1 of 3 days could not be evaluated.\nb"),
        (BackfillOutcome(1, [InputError("a")], [], True), InputError, "^a$"),
        (BackfillOutcome(1, [], [], True), StepFailed, "a later step"),
    ],
)
def test_backfill_outcome_prefers_gate_failures_to_errors_and_errors_to_steps(outcome, error_type, message):
    with pytest.raises(error_type, match=message):
        outcome.raise_for_failures()
