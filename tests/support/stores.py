"""Fixtures for each kind of output, and stored runs that need no evaluation."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

from receval.api.result import Result
from receval.config.outputs import parse_outputs
from receval.execution.artifacts import RunArtifacts
from receval.execution.row_sources import LazyRowSource
from receval.schema.run import generate_run_id, get_utc_timestamp
from receval.schema.tables import PER_USER
from receval.spark.session import get_session
from receval.storage.factory import open_store
from tests.support.run_builder import make_run

USER_COUNT = 4
NOTHING_PRUNED = {"per_user_removed": [], "abandoned_removed": []}


@pytest.fixture(params=["local", "viewfs"])
def output_directory(request, tmp_path, on_viewfs):
    """Return an output whose files are under `tmp_path / "out"`. Python cannot resolve its path on ViewFS."""
    root = tmp_path if request.param == "local" else on_viewfs
    return f"{root}/out"


@pytest.fixture
def catalog_output(request):
    """Return an output of catalog tables, with a prefix that is unique to the test."""
    return {"tables": re.sub(r"\W", "_", request.node.name.lower())[-40:].strip("_")}


@pytest.fixture
def warehouse_directory(spark):
    return Path(unquote(urlsplit(spark.catalog.getDatabase("default").locationUri).path))


@pytest.fixture
def derby_output(tmp_path):
    """Return an output in Derby, a database that comes with Spark and folds unquoted names to upper case."""
    return {"tables": "eval", "jdbc": {"url": f"jdbc:derby:{tmp_path}/db;create=true"}}


def open_output(output):
    return open_store(get_session(), parse_outputs(output)[0])


def build_run(value=0.5, metric="recall@20", name="default", **metadata):
    """Return a new run in which each of USER_COUNT users has `value` in `metric`."""
    column = metric.replace("@", "_at_")
    run = make_run(
        pd.DataFrame({column: [value] * USER_COUNT, "list_length": 20}),
        metric,
        name=name,
        columns=[column, "evaluated"],
        **({"run_id": generate_run_id(name), "written_at": get_utc_timestamp()} | metadata),
    )
    run.metadata.settings["report"] = False
    return run


def to_result(run):
    """Return `run` as a Result that has no session and no per-user rows."""
    return Result(RunArtifacts(None, LazyRowSource(run, None)))


def commit_run(output, value=0.5, metric="recall@20", **metadata):
    """Store the result of `build_run` in `output` with its per-user rows, and return the run."""
    run = build_run(value, metric, **metadata)
    store = open_output(output)
    if store.supports_per_user_rows:
        rows = store.spark.range(USER_COUNT, numPartitions=1).selectExpr(
            "string(null) as model",
            "id as user",
            "string(null) as objective",
            f"{value}d as {run.metadata.columns[0]}",
            "true as evaluated",
        )
        store.append(PER_USER, run.id, rows)
    store.commit(run)
    return run


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())
