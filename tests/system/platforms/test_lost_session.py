import json
import sys

from tests.support.processes import find_free_port, run_checked

COMMON = """
import json, os, sys
import pandas as pd
import receval
from pyspark import SparkContext
from pyspark.sql import SparkSession
from receval.spark.progress import run_step
from receval.spark.session import get_session

data = pd.DataFrame({"user": [1], "items": [[1]]})
outcomes = {}

def record_outcome(name, call):
    try:
        outcomes[name] = repr(call())
    except Exception as error:
        outcomes[name] = f"{type(error).__name__}: {error}"

def record_entry_points(state):
    record_outcome(f"{state}: pandas", lambda: receval.evaluate(data, data))
    record_outcome(f"{state}: path", lambda: receval.evaluate("p.parquet", "t.parquet"))
    record_outcome(f"{state}: history", lambda: receval.history("runs"))

def kill_jvm():
    SparkContext._gateway.proc.kill()
    SparkContext._gateway.proc.wait()
"""

CLASSIC = """
spark = get_session({"spark.driver.memory": "600m"})
frame = spark.range(1).selectExpr("id as user", "id as item")
record_outcome("live: path", lambda: receval.evaluate("p.parquet", "t.parquet"))

def exhaust_heap():
    with run_step(spark, "Allocating"):
        spark.sql("select length(repeat('x', 1000000000))").collect()

record_outcome("live: memory", exhaust_heap)
spark.sparkContext._jsc.stop()
record_entry_points("stopped in the JVM")
spark.stop()
record_outcome("stopped in Python", lambda: receval.evaluate(frame, frame))
spark = get_session()
record_outcome("stale DataFrame", lambda: receval.evaluate(frame, frame))
record_outcome("live: new session", lambda: receval.evaluate(data, data, ["mrr"])["mrr"])
kill_jvm()
record_entry_points("killed")
print(json.dumps(outcomes), flush=True)
os._exit(0)
"""

CONNECT = """
from pyspark.sql.connect.client.core import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy

port = int(sys.argv[1])
DefaultChannelBuilder.default_port = staticmethod(lambda: port)
builder = SparkSession.builder.remote("local[1]").config("spark.connect.grpc.binding.port", port)
builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
spark = builder.config("spark.ui.enabled", False).getOrCreate()
spark.client.set_retry_policies([DefaultPolicy(max_retries=1)])
record_outcome("live: path", lambda: receval.evaluate("p.parquet", "t.parquet"))
kill_jvm()
record_entry_points("killed")
print(json.dumps(outcomes), flush=True)
os._exit(0)
"""


def assert_lost_sessions_are_setup_errors(outcomes, expected_count):
    lost = {name: outcome for name, outcome in outcomes.items() if not name.startswith("live")}
    expected = "SetupError: The Spark session has stopped"
    assert {name: outcome for name, outcome in lost.items() if not outcome.startswith(expected)} == {}
    assert len(lost) == expected_count
    assert outcomes["live: path"].startswith("InputError")


def test_entry_points_raise_setup_error_on_a_lost_classic_session(tmp_path):
    outcomes = json.loads(run_checked(sys.executable, "-c", COMMON + CLASSIC, cwd=tmp_path).splitlines()[-1])

    assert_lost_sessions_are_setup_errors(outcomes, 8)
    assert outcomes["live: memory"].startswith("SetupError: Spark ran out of memory")
    assert outcomes["live: new session"] == "1.0"


def test_entry_points_raise_setup_error_on_a_lost_connect_server(tmp_path):
    output = run_checked(sys.executable, "-c", COMMON + CONNECT, find_free_port(), cwd=tmp_path)

    assert_lost_sessions_are_setup_errors(json.loads(output.splitlines()[-1]), 3)
