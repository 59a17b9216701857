"""Runs that earlier releases stored. Never regenerate them."""

import datetime as dt
import json
import shutil
from pathlib import Path

import pandas as pd

from receval.schema.run import RUN_ID_TIME_FORMAT, hash_job_name

FROZEN_RUNS = Path(__file__).parents[1] / "frozen_runs"
FORMAT_1 = FROZEN_RUNS / "format-1"
# The job "shop" on 2026-12-01: 120 of 200 users have their one relevant item first.
FORMAT_2 = FROZEN_RUNS / "format-2-with-items"


def make_inputs(hit_count):
    """Return predictions and truth like those of FORMAT_2, in which `hit_count` users have a hit."""
    users = range(200)
    predictions = pd.DataFrame({"user": users, "items": [[1, 2] if user < hit_count else [3, 2] for user in users]})
    return predictions, pd.DataFrame({"user": users, "item": 1})


def get_date(days_ago):
    return dt.datetime.now(dt.UTC).date() - dt.timedelta(days_ago)


def make_run_id(days_ago, name="shop"):
    return f"{dt.datetime.now(dt.UTC) - dt.timedelta(days_ago):{RUN_ID_TIME_FORMAT}}-{hash_job_name(name)}000000"


def copy_frozen_run(output_directory, date, days_ago=0, passed=True):
    """Copy FORMAT_2 as a run of `date` that was written `days_ago`, without Spark. Return its id."""
    run_id = make_run_id(days_ago)
    for directory in FORMAT_2.glob("*/run_id=*"):
        shutil.copytree(directory, output_directory / directory.parent.name / f"run_id={run_id}")
    (record_file,) = output_directory.glob(f"runs/run_id={run_id}/*.parquet")
    record = json.loads(pd.read_parquet(record_file, columns=["record"])["record"][0])
    written_at = dt.datetime.now(dt.UTC) - dt.timedelta(days_ago)
    record |= {"run_id": run_id, "date": str(date), "written_at": written_at.isoformat(timespec="microseconds")}
    record["gates"][0]["status"] = "passed" if passed else "failed"
    pd.DataFrame({"record": [json.dumps(record)]}).to_parquet(record_file)
    return run_id


def read_frozen_record(version):
    """Return the JSON text of the record that is frozen for format `version`."""
    record_file = next((FROZEN_RUNS / f"format-{version}").glob("runs/*/*.parquet"))
    return pd.read_parquet(record_file, columns=["record"])["record"][0]
