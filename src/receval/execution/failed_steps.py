"""Record the failure of an optional step, so that it cannot keep a run's results from the caller."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from receval.errors import Error
from receval.redaction import redact_secrets
from receval.spark.error_translation import MAX_CAUSE_LENGTH


@contextmanager
def record_step_failure(failed_steps: list[str], step_name: str, remedy: str = "") -> Iterator[None]:
    """Suppress any exception in the block, and append a one-line message about it to `failed_steps`."""
    try:
        yield
    except Exception as error:
        cause = redact_secrets(str(error))
        if not isinstance(error, Error):
            cause = f"{type(error).__name__}: {cause[:MAX_CAUSE_LENGTH]}"
        message = f"{step_name} failed: {cause} {remedy}"
        failed_steps.append(redact_secrets(" ".join(message.split())))
