import os
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from receval.spark.session import get_session
from tests.support.sessions import get_session_options, start_serverless_session

pytest.register_assert_rewrite("tests.support.metric_families")

SHARED = Path(__file__).parents[2] / "shared"
UNIT_DIRECTORY = Path(__file__).parent / "unit"
COMPATIBILITY_DIRECTORY = Path(__file__).parent / "compatibility"


def pytest_addoption(parser):
    modes = ["default", "ansi-off", "serverless"]
    parser.addoption("--spark", choices=modes, default="default", help="the kind of session to test on")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    mode = request.config.getoption("--spark")
    options = get_session_options(mode, tmp_path_factory.getbasetemp())
    if mode != "serverless":
        yield get_session(options)
        return
    with pytest.MonkeyPatch.context() as patch:
        yield start_serverless_session(options, patch)


@pytest.fixture(autouse=True)
def enforce_tier(request):
    """Keep Spark out of unit tests, and give all other tests the shared session before `evaluate` starts its own."""
    if not request.path.is_relative_to(UNIT_DIRECTORY):
        request.getfixturevalue("spark")
        return

    def fail_test(*args, **kwargs):
        pytest.fail("unit tests may not use Spark")

    if "spark" in request.fixturenames:
        fail_test()
    monkeypatch = request.getfixturevalue("monkeypatch")
    monkeypatch.setattr(SparkSession, "active", fail_test)
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", fail_test)


def pytest_itemcollected(item):
    if item.path.is_relative_to(COMPATIBILITY_DIRECTORY):
        item.add_marker(pytest.mark.compatibility)


@pytest.fixture
def on_viewfs(tmp_path, tmp_path_factory):
    """Return a path to `tmp_path` that only Spark can resolve."""
    return f"viewfs://c/data/{tmp_path.relative_to(tmp_path_factory.getbasetemp())}"


@pytest.fixture
def configurable(spark):
    if "connect" in type(spark).__module__:
        pytest.skip("serverless compute rejects configuration")
    return spark


@pytest.fixture(scope="session")
def data():
    if not (SHARED / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the real data in ../shared/data is absent")
    return SHARED / "data"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Return (exit status, standard output, standard error)."""
    from receval.cli.commands import main

    def run_command(*arguments):
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run_command
