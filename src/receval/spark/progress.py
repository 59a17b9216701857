"""Name a step of the job in the log and in the Spark UI, and translate its failure to a receval error."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from receval.errors import Error, InputError, SetupError
from receval.redaction import redact_secrets
from receval.spark.error_translation import MAX_CAUSE_LENGTH, translate_session_errors
from receval.spark.sql import INPUT_ERROR_PATTERN

logger = logging.getLogger("receval")

UNREADABLE_INPUT = re.compile(
    r"\[(?:FAILED_READ_FILE|MALFORMED_RECORD_IN_PARSING|CANNOT_READ_FILE_FOOTER|CAST_INVALID_INPUT)[^\n]*"
    r"|(?:Malformed records are detected|Parquet column cannot be converted|Unexpected end of input)[^\n]*"
)
INVALID_TIME_FORMAT = re.compile(
    r"\[(?:INCONSISTENT_BEHAVIOR_CROSS_VERSION\.(?:PARSE_)?DATETIME|INVALID_DATETIME_PATT)[^\n]*"
)
MISSING_PACKAGE = re.compile(r"No module named '(pyarrow|pandas|numpy)'|\b(PyArrow|Pandas) >= [\d.]+ must be installed")


@contextmanager
def run_step(spark: SparkSession, description: str) -> Iterator[None]:
    """Log `description`, label the block's Spark jobs with it, and translate the Spark errors that have a remedy."""
    logger.info(description)
    with translate_session_errors(spark), _set_job_description(spark, f"receval: {description}"):
        try:
            yield
        except Error:
            raise
        except Exception as error:
            if translated_error := translate_job_error(str(error)):
                raise translated_error from None
            raise


def translate_job_error(message: str) -> Exception | None:
    """Return the exception to raise for a Spark job that failed with `message`, or None to raise the original."""
    if input_error := INPUT_ERROR_PATTERN.search(message):
        return InputError(input_error[1])
    redacted_message = redact_secrets(message)
    if missing_package := MISSING_PACKAGE.search(redacted_message):
        return SetupError(
            f"The executors' Python lacks {missing_package[1] or missing_package[2]}, or has too old a version. "
            "Install pandas, pyarrow and NumPy there, or point spark.pyspark.python at a Python that has them."
        )
    if cause := INVALID_TIME_FORMAT.search(redacted_message):
        return InputError(
            "time_format: it does not fit the times. Years are yyyy and days dd. " + cause[0][:MAX_CAUSE_LENGTH]
        )
    if cause := UNREADABLE_INPUT.search(redacted_message):
        return InputError(
            "An input is damaged, or its files do not all have one format and schema. "
            f"Spark reported: {cause[0][:MAX_CAUSE_LENGTH]}"
        )
    if redacted_message != message:
        # The original exception would expose a secret.
        return RuntimeError(redacted_message)
    return None


@contextmanager
def _set_job_description(spark: SparkSession, description: str) -> Iterator[None]:
    context = None
    with suppress(Exception):  # Spark Connect has no SparkContext.
        context = spark.sparkContext
    if context is None:
        yield
        return
    previous_description = context.getLocalProperty("spark.job.description")
    context.setJobDescription(description)
    try:
        yield
    finally:
        context.setJobDescription(previous_description)  # type: ignore[arg-type]
