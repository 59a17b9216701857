import json
import os
import subprocess
import sys

from tests.support.cli_inputs import write_run_command


def test_run_reports_config_errors_before_missing_java(tmp_path):
    def run_without_java(*flags):
        command = [sys.executable, "-m", "receval", "run", "--predictions", "p.csv", "--truth", "t.csv", *flags]
        environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        environment["JAVA_HOME"] = str(tmp_path)
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    valid_settings = run_without_java()
    unknown_metric = run_without_java("--metrics", "nope")
    assert (valid_settings.returncode, unknown_metric.returncode) == (2, 2)
    assert "Java 17" in valid_settings.stderr
    assert "no metric" in unknown_metric.stderr


def test_demo_compares_two_models_and_writes_a_report(cli, tmp_path):
    exit_status, output, errors = cli("demo", "--output", tmp_path)
    assert (exit_status, errors) == (0, "")
    assert "personal is significantly better than bestsellers" in output
    assert "top_slot_hit@1" in output
    assert output.strip().endswith(str(next(tmp_path.rglob("report.html"))))


def test_run_applies_flags_to_the_config_and_exits_3_on_a_failed_gate(cli, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text('truth = "elsewhere"\nmetrics = ["mrr"]\nreport = false\nweights = {orders = 5}\n')
    runs = tmp_path / "runs"
    flags = ["--weights", "orders=1", "--gate", "score>=0.6", "--output", runs, "--json"]
    exit_status, output, errors = cli(*write_run_command(tmp_path), config, *flags)
    assert (exit_status, json.loads(output)["score"]) == (3, 0.5)
    assert "score is 0.5; it must be >= 0.6, and misses by 0.1" in errors

    assert "failed" in cli("history", runs)[1]
    assert cli("history", runs, "--metrics", "mmr")[0] == 2
    assert cli("accept", runs)[0] == 0
    assert json.loads(cli("history", runs, "--json")[1])[0]["accepted"]
    assert cli("prune", runs, "--keep-days", 0)[1].startswith("Removed the per-user rows of 0 runs")
    assert cli("report", runs, "--to", tmp_path / "r.html")[0] == 0
    assert "1 of 1 gate checks failed" in (tmp_path / "r.html").read_text()
