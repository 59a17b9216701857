"""Record that a run has started, so that `status` detects one that never completes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from pyspark.sql import SparkSession

from receval.config.job import JobSettings
from receval.config.outputs import Output, parse_outputs
from receval.schema.run import generate_run_id
from receval.spark.progress import run_step
from receval.storage.factory import open_store
from receval.storage.locations import validate_output_locations
from receval.storage.store import translate_store_errors


def start_attempt(spark: SparkSession, settings: JobSettings, outputs: Sequence[Output]) -> str:
    """Write a row to the `attempts` table of each of `outputs`, and return the id for the run.

    Call it before any input is read.
    """
    run_id = generate_run_id(settings.name)
    if not outputs:
        return run_id
    outputs = parse_outputs(outputs)
    validate_output_locations(spark, outputs, settings)
    primary_store, *secondary_stores = (open_store(spark, output) for output in outputs)
    with translate_store_errors(primary_store), run_step(spark, "Recording the attempt"):
        primary_store.add_attempt(run_id, settings.name, settings.date)
    for store in secondary_stores:
        # A secondary output must not stop the run. Its failure is reported when the run is copied there.
        with suppress(Exception):
            store.add_attempt(run_id, settings.name, settings.date)
    return run_id
