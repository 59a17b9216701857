"""Select the Spark session for a job."""

from __future__ import annotations

from pyspark.sql import SparkSession

from receval.config.job import JobSettings
from receval.spark.progress import logger
from receval.spark.session import get_session, reuse_session


def get_job_session(settings: JobSettings) -> SparkSession:
    """Return the session of the first input that is a Spark DataFrame, or else the active or a new session."""
    for source in settings.sources.values():
        # The class is tested, because a pandas DataFrame exposes its columns as attributes.
        if hasattr(type(source.data), "sparkSession"):
            return reuse_session(source.data.sparkSession, settings.spark)
    logger.info("Starting Spark")
    return get_session(settings.spark)
