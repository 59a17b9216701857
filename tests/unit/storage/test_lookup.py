import pytest

import receval
from receval.storage.current_runs import select_current_runs
from receval.storage.lookup import select_run
from tests.support.stores import build_run


@pytest.fixture(scope="module")
def runs():
    """Return runs in the order of a store, with a description as each one's id."""
    return [
        build_run(run_id="superseded", name="shop", date="2026-01-01"),
        build_run(run_id="rerun", name="shop", date="2026-01-01"),
        build_run(run_id="other job", name="email", date="2026-01-01"),
        build_run(run_id="latest", name="shop", date="2026-01-02"),
        build_run(run_id="future", name="shop", date="2072-01-01"),
    ]


def test_select_current_runs_supersedes_only_the_same_job_and_date(runs):
    undated_runs = [build_run(run_id="undated 1"), build_run(run_id="undated 2")]

    current_ids = [run.id for run in select_current_runs(runs + undated_runs)]

    assert current_ids == ["rerun", "other job", "latest", "undated 1", "undated 2", "future"]


@pytest.mark.parametrize(
    ("date", "run_id", "name", "expected_id"),
    [
        (None, None, None, "latest"),
        ("2026-01-01", None, "shop", "rerun"),
        (None, None, "email", "other job"),
        (None, "superseded", None, "superseded"),
        ("2072-01-01", None, None, "future"),
    ],
)
def test_select_run_returns_the_latest_match(runs, date, run_id, name, expected_id):
    assert select_run("runs", runs, date, run_id, name).id == expected_id


def test_select_run_lists_the_latest_runs_if_none_matches(runs):
    with pytest.raises(
        receval.StoreError, match=r"with date 2026-01-02, name email\. The latest .* 2026-01-02 \(shop\)"
    ):
        select_run("runs", runs, "2026-01-02", None, "email")


def test_select_run_requires_a_name_in_a_shared_store(runs):
    with pytest.raises(receval.ConfigError, match="shared by the jobs email, shop"):
        select_run("runs", runs, "2026-01-02", None, None, require_single_job=True)
