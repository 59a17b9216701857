"""Report a lost Spark session, or an exhausted heap, as a SetupError instead of as a fault of the input."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from receval.errors import Error, InputError, SetupError, StoreError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A Spark Connect server cannot be probed, because the client retries for minutes, so its errors are matched.
SESSION_LOST = re.compile(
    r"Cannot call methods on a stopped SparkContext|SparkContext (?:was|has been) shut ?down"
    r"|\[NO_ACTIVE_SESSION\]|INVALID_HANDLE\.SESSION_|\[RETRIES_EXCEEDED\]"
    # A model's own gRPC client can fail with the same status, under another class.
    r"|\ASparkConnectGrpcException: (?s:.*)StatusCode\.UNAVAILABLE"
)
OUT_OF_MEMORY = re.compile(r"java\.lang\.OutOfMemoryError[^\n]{0,100}")
# The number of characters of a Spark error that a message quotes.
MAX_CAUSE_LENGTH = 400
MEMORY_REMEDY = "raise spark.driver.memory (on a cluster, also spark.executor.memory)"


@contextmanager
def translate_session_errors(spark: SparkSession | None = None) -> Iterator[None]:
    """Raise SetupError for a failure in the block if `spark` is lost or out of memory.

    `spark` defaults to the active session. An InputError or StoreError is replaced too if the session is lost, since
    a handler in the block may have attributed that failure to a path or table.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, Error) and not isinstance(error, InputError | StoreError):
            raise
        message = "" if isinstance(error, Error) else _format_error(error)
        if SESSION_LOST.search(message) or _is_session_lost(spark):
            raise SetupError(
                "The Spark session has stopped, or its driver cannot be reached. Start a new session (if its JVM has "
                "exited, in a new Python process), and create the input DataFrames again. If nothing stopped it on "
                f"purpose, the usual cause is a lack of memory: check the driver's log, and {MEMORY_REMEDY}."
            ) from None
        if out_of_memory := OUT_OF_MEMORY.search(message):
            raise SetupError(
                f"Spark ran out of memory ({out_of_memory[0]}). Start a new session, and {MEMORY_REMEDY}."
            ) from None
        raise


def _format_error(error: Exception) -> str:
    """Return the class and message of `error`, or "" if it is a Java exception whose JVM can no longer format it."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        return ""


def _is_session_lost(spark: SparkSession | None) -> bool:
    """Probe the session without running a job. A probe that the platform forbids counts as a live session."""
    from pyspark.sql import SparkSession

    try:
        session: Any = spark or SparkSession.active()
        if hasattr(type(session), "is_stopped"):  # Only Spark Connect has this property.
            return bool(session.is_stopped)
        java_context = session.sparkContext._jsc
        return java_context is None or bool(java_context.sc().isStopped())
    except Exception as error:
        # Clients that have only Spark Connect cannot import py4j.
        return isinstance(error, ConnectionError) or type(error).__name__ == "Py4JNetworkError"
