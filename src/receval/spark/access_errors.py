"""Report Spark's failure to access a path, table or database as an error that the user can correct."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from receval.errors import Error, InputError
from receval.redaction import redact_secrets
from receval.spark.error_translation import MAX_CAUSE_LENGTH, translate_session_errors

# These failures come from the cluster or from code, whichever location was being accessed.
INFRASTRUCTURE_FAILURE = re.compile("OutOfMemoryError|ExecutorLostFailure|FetchFailed|INTERNAL_ERROR|PythonException")
MAX_ROOT_CAUSE_LENGTH = 200


@contextmanager
def translate_access_errors(subject: str, remedy: str, error_type: type[Error] = InputError) -> Iterator[None]:
    """Raise `error_type` for a failure in the block, with a message of `subject`, the cause and `remedy`."""
    try:
        with translate_session_errors():
            yield
    except Error:
        raise
    except Exception as error:
        if INFRASTRUCTURE_FAILURE.search(str(error)):
            raise
        raise error_type(f"{subject}: {describe_cause(error)}\n{remedy}") from None


def describe_cause(error: Exception) -> str:
    """Return the first informative line of a Spark `error`, followed by its root cause if that adds information."""
    lines = [line.strip(" :") for line in redact_secrets(str(error)).splitlines() if line.strip()]
    # The first line of a py4j error only names the Java method that was called.
    cause = next((line for line in lines if not line.startswith("An error occurred while")), repr(error))
    # Only some of PySpark's exceptions carry the JVM's stack trace.
    stack_trace = redact_secrets(f"{error}\n{getattr(error, '_stackTrace', '')}")
    nested_causes = re.findall(r"Caused by: \S+: (.+)", stack_trace)
    description = cause[:MAX_CAUSE_LENGTH]
    if nested_causes and nested_causes[-1] not in cause:
        description += f" ({nested_causes[-1][:MAX_ROOT_CAUSE_LENGTH]})"
    return description
