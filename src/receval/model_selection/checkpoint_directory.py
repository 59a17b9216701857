"""Provide a checkpoint directory, without which an iterative algorithm's RDD lineage overflows the JVM stack."""

from __future__ import annotations

import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from receval.spark.materialize import TEMPORARY_DIRECTORY_PREFIX
from receval.spark.versions import is_connect

# The directory is a property of the SparkContext, so one thread must not delete it while another uses it.
_directory_lock = threading.RLock()


@contextmanager
def use_checkpoint_directory(spark: SparkSession) -> Iterator[None]:
    """Set a temporary checkpoint directory for the block, then unset and delete it.

    Nothing is set on Spark Connect, if the session has a directory, or if no shared file system is writable.
    """
    if is_connect(spark):
        yield
        return
    context: Any = spark.sparkContext
    with _directory_lock:
        path = _set_temporary_directory(context) if context.getCheckpointDir() is None else None
        try:
            yield
        finally:
            # If the session is lost, the block's own error is the one to report.
            if path is not None:
                with suppress(Exception):
                    context.setCheckpointDir(None)
                    path.getFileSystem(context._jsc.hadoopConfiguration()).delete(path, True)


def _set_temporary_directory(context: Any) -> Any:
    """Set a directory that all executors can reach, and return its Hadoop path, or None if there is none."""
    from py4j.protocol import Py4JJavaError

    hadoop = context._jvm.org.apache.hadoop.fs
    name = f".{TEMPORARY_DIRECTORY_PREFIX}{uuid.uuid4().hex}"
    with suppress(Py4JJavaError):
        file_system = hadoop.FileSystem.get(context._jsc.hadoopConfiguration())
        if context.master.startswith("local"):
            path = hadoop.Path(f"file:{Path(tempfile.gettempdir(), name)}")
        elif file_system.getUri().getScheme() != "file":
            path = hadoop.Path(file_system.getHomeDirectory(), name)
        else:
            return None
        context.setCheckpointDir(path.toString())
        return path
    return None
