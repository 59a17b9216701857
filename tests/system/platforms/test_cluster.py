import json
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from tests.support import reference_metrics as reference
from tests.support.helpers import approx, as_grades, as_lists, make_random_rows
from tests.support.processes import (
    RECEVAL,
    ROOT,
    SPARK_HOME,
    SPARK_SUBMIT,
    find_free_port,
    run_in_background,
    run_process,
    wait_until,
)

WORKER_PYTHON = ROOT / ".envs" / "worker" / "bin" / "python"

# The metric's first call records the process ids of its executor and worker, and waits to be killed.
METRIC = """
import os, time
from pathlib import Path
import numpy as np

def my_recall(ranked, truth):
    marker = Path({marker!r})
    if not marker.exists():
        daemon = Path(f"/proc/{{os.getppid()}}/stat").read_text().split()
        marker.write_text(f"{{daemon[3]}} {{os.getpid()}}")
        time.sleep(60)
    return [np.isin(relevant, predicted).mean() for predicted, relevant in zip(ranked, truth)]
"""


@pytest.fixture
def master_url(tmp_path):
    port = find_free_port()
    url = f"spark://127.0.0.1:{port}"
    daemon = [SPARK_HOME / "bin" / "spark-class"]
    address_options = ["--host", "127.0.0.1", "--webui-port", 0]
    log = tmp_path / "master.log"
    with ExitStack() as stack:
        command = [*daemon, "org.apache.spark.deploy.master.Master", *address_options, "--port", port]
        process = stack.enter_context(
            run_in_background(*command, log=log, SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
        )
        for name in "ab":
            resources = ["--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name]
            command = [*daemon, "org.apache.spark.deploy.worker.Worker", *address_options, *resources, url]
            stack.enter_context(
                run_in_background(
                    *command, log=tmp_path / f"{name}.log", cwd=tmp_path, PYSPARK_PYTHON=str(WORKER_PYTHON)
                )
            )
        wait_until(lambda: log.read_text().count("Registering worker") == 2, process)
        yield url


def test_cli_names_the_package_that_executors_lack(tmp_path):
    (tmp_path / "p.csv").write_text("user,items\n1,5 6\n")
    (tmp_path / "t.csv").write_text("user,item\n1,6\n")
    bare_python = ROOT / ".envs" / "uv" / "bin" / "python"
    process = run_process(
        *RECEVAL, "run", "--predictions=p.csv", "--truth=t.csv", cwd=tmp_path, PYSPARK_PYTHON=str(bare_python)
    )
    assert (process.returncode, "The executors' Python lacks" in process.stderr) == (2, True), process.stderr[-2000:]


def test_spark_submit_with_a_custom_metric_survives_the_loss_of_an_executor(master_url, tmp_path):
    assert "No module named" in run_process(WORKER_PYTHON, "-c", "import receval", cwd=tmp_path).stderr
    predictions, truth = make_random_rows(1, users=500)
    predictions.to_parquet(tmp_path / "p.parquet")
    truth.to_parquet(tmp_path / "t.parquet")
    marker = tmp_path / "executor"
    conf = tmp_path / "conf"
    log = tmp_path / "driver.log"
    conf.mkdir()
    (tmp_path / "events").mkdir()
    (conf / "custom.py").write_text(METRIC.format(marker=str(marker)))
    (conf / "job.toml").write_text(
        f'predictions = "{tmp_path}/p.parquet"\ntruth = "{tmp_path}/t.parquet"\noutput = "{tmp_path}/runs"\n'
        'metrics = ["ndcg@5", "custom@5", "spearman"]\ncustom_metrics = { custom = "custom.py:my_recall" }\n'
        'statistics = { intervals = "bootstrap" }\n'
    )
    spark_options = {
        "spark.pyspark.python": WORKER_PYTHON,
        "spark.pyspark.driver.python": sys.executable,
        "spark.sql.shuffle.partitions": 4,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": tmp_path / "events",
    }
    options = [
        "--master",
        master_url,
        "--files",
        "conf/job.toml,conf/custom.py",
        *(f"--conf={key}={value}" for key, value in spark_options.items()),
    ]

    with run_in_background(
        SPARK_SUBMIT, *options, ROOT / "jobs" / "evaluate.py", "run", "job.toml", "--json", log=log, cwd=tmp_path
    ) as job:
        wait_until(lambda: marker.exists() and marker.read_text(), job)
        for pid in marker.read_text().split():
            os.kill(int(pid), signal.SIGKILL)
        assert job.wait(300) == 0, log.read_text()[-4000:]

    printed = json.loads(next(line for line in log.read_text().splitlines() if line.startswith('{"score"')))
    actual = {row["metric"]: row["value"] for row in printed["summary"]}
    expected = reference.compute_overall_metrics(as_lists(predictions), as_grades(truth), 5)
    assert (actual["ndcg@5"], actual["custom@5"]) == approx((expected["ndcg@5"], expected["recall@5"]))
    events = "".join(path.read_text(errors="replace") for path in (tmp_path / "events").rglob("*") if path.is_file())
    assert "SparkListenerExecutorRemoved" in events
    assert "receval: Computing and writing per-user metrics" in events
    assert '"spark.sql.files.maxPartitionBytes"' not in events
