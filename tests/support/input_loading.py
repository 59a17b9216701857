"""Load inputs without evaluating them, which takes a fraction of the time."""

from contextlib import contextmanager

import pytest
from pyspark.sql import SparkSession

import receval
from receval.config.validation import parse_partial_settings
from receval.execution.ranking_run import open_pipeline
from receval.inputs import load
from receval.ranking.validation import make_plan
from receval.spark.progress import run_step
from tests.support.helpers import make_table


def load_inputs(predictions, truth, **settings):
    """Load the inputs as `evaluate` does, including its checks of the settings."""
    return open_pipeline(make_plan({"predictions": predictions, "truth": truth, **settings})).inputs


def load_partial_inputs(truth, required_roles=(), **settings):
    """Call only the loader, which needs no predictions."""
    parsed_settings = parse_partial_settings({"truth": truth, **settings})
    return load.load_inputs(SparkSession.active(), parsed_settings, frozenset(required_roles))


def load_truth_rows(truth, columns=("user", "item"), **settings):
    """Return the rows of `truth`, with text ids unchanged."""
    inputs = load_inputs(make_table("user items", ("u", ["i"])), truth, ids="text", **settings)
    return collect_rows(inputs.truth, *columns)


def collect_rows(input_table, *columns):
    """Return `columns` of a loaded input as sorted tuples."""
    return sorted((tuple(row) for row in input_table.frame.select(*columns).collect()), key=str)


def collect_rankings(predictions):
    """Return each user's items in the order of their ranks, or else of their scores, or else of their list."""
    entries_by_user = {}
    for row in predictions.frame.collect():
        entries = entries_by_user.setdefault(row.user, [])
        columns = [row[role] for role in ("item", "rank", "score") if role in predictions]
        entries += zip(*columns, strict=True) if predictions.has_item_lists else [columns]
    for entries in entries_by_user.values():
        if "rank" in predictions:
            entries.sort(key=lambda entry: entry[1])
        elif "score" in predictions:
            entries.sort(key=lambda entry: (entry[1] is None, -(entry[1] or 0)))
    return {user: [entry[0] for entry in entries] for user, entries in entries_by_user.items()}


def collect_model_rankings(inputs):
    """Return `collect_rankings` of each model."""
    return {name: collect_rankings(predictions) for name, predictions in inputs.models.items()}


def collect_grades(truth):
    """Return the grade of each item of a loaded ground truth, which is 1 without a grade column."""
    return {row.item: row.asDict().get("grade", 1) for row in truth.frame.collect()}


@contextmanager
def expect_input_error(pattern):
    """Expect an InputError that matches `pattern`, from the driver or from a Spark job."""
    with pytest.raises(receval.InputError, match=f"(?s){pattern}"), run_step(SparkSession.active(), "Testing"):
        yield


def write_file(directory, name, text):
    """Write `text` to a new file, and return its path."""
    path = directory / name
    path.write_text(text)
    return path
