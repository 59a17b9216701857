"""Provide the session that all Spark implementations share, and read a workload's tables with it."""

import os

from pyspark.sql import SparkSession

from receval.spark.local_session import build_local_options
from receval.spark.session import get_session

DRIVER_OPTIONS = {"spark.driver.memory": "4g"}


def get_benchmark_session():
    """Return the session that receval would start, or its Spark Connect equivalent if BENCHMARK_CONNECT is set."""
    if not os.environ.get("BENCHMARK_CONNECT"):
        return get_session(DRIVER_OPTIONS)
    options = build_local_options() | DRIVER_OPTIONS | {"spark.connect.grpc.binding.address": "127.0.0.1"}
    builder = SparkSession.builder.remote(options.pop("spark.master"))
    return SparkSession.getActiveSession() or builder.config(map=options).getOrCreate()


def read_table(data_directory, name):
    return get_benchmark_session().read.parquet(f"{data_directory}/{name}")


def read_predictions_and_truth(data_directory):
    return read_table(data_directory, "predictions"), read_table(data_directory, "truth")
