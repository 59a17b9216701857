import re
import runpy
from importlib.metadata import entry_points
from pathlib import Path

import yaml

import receval
from receval.cli import commands as cli


def test_notebook_runs():
    """Its magics are comments, and Databricks' two display functions are its only globals."""
    pages = []
    tables = []
    runpy.run_path("jobs/databricks_notebook.py", {"displayHTML": pages.append, "display": tables.append})
    assert all("personal is significantly better than bestsellers" in page and "<table>" in page for page in pages)
    assert len(pages) == 2
    assert "ndcg_at_20" in tables[0].columns
    assert len(tables[1]) == 10


def test_bundle_names_an_entry_point_that_exists():
    name = re.search(r"entry_point: (\S+)", Path("conf/databricks.yml").read_text())[1]
    assert entry_points(group="console_scripts")[name].load().__name__ == cli.task.__name__


def test_bundle_does_not_retry_a_failed_gate():
    (task,) = yaml.safe_load(Path("conf/databricks.yml").read_text())["resources"]["jobs"]["receval_nightly"]["tasks"]
    assert (task["disable_auto_optimization"], task["max_retries"]) == (True, 0)


def test_bundle_deploys_each_build_to_a_current_environment():
    bundle = yaml.safe_load(Path("conf/databricks.yml").read_text())
    (environment,) = bundle["resources"]["jobs"]["receval_nightly"]["environments"]
    assert bundle["artifacts"]["receval"]["dynamic_version"] is True
    assert int(environment["spec"]["environment_version"]) >= 6


def test_notebook_installs_the_current_version():
    assert f"receval-{receval.__version__}-py3" in Path("jobs/databricks_notebook.py").read_text()
