import datetime as dt

import pytest

from receval.storage.attempts import Attempt, find_unfinished_attempt, get_retention_date, is_future_dated
from tests.support.frozen_runs import make_run_id
from tests.support.stores import build_run

WRITTEN_AT = "2027-01-08T09:00:00+00:00"


@pytest.mark.parametrize(
    ("date", "written_at", "expected"),
    [
        ("2027-01-09", "2027-01-08T09:59:59+00:00", True),
        ("2027-01-09", "2027-01-08T10:00:00+00:00", False),
        ("2026-01-01", "2027-01-08T00:00:00+00:00", False),
        (None, "2027-01-08T00:00:00+00:00", False),
    ],
)
def test_is_future_dated_allows_for_time_zones(date, written_at, expected):
    assert is_future_dated(build_run(date=date, written_at=written_at)) == expected


@pytest.mark.parametrize(("date", "expected"), [("2026-12-01", "2026-12-01"), ("2072-01-01", "2027-01-08")])
def test_get_retention_date_replaces_a_future_date(date, expected):
    assert get_retention_date(build_run(date=date, written_at=WRITTEN_AT)) == expected


def test_find_unfinished_attempt_orders_by_date_and_then_by_start():
    first_id, second_id, third_id = (make_run_id(days_ago) for days_ago in (3, 2, 1))
    date = dt.date(2026, 12, 2)
    runs = [
        build_run(date=str(date), run_id=second_id, written_at=WRITTEN_AT),
        build_run(date="2072-01-01", run_id=make_run_id(9), written_at=WRITTEN_AT),
    ]

    def is_unfinished(run_id, attempt_date):
        return find_unfinished_attempt([Attempt(run_id, "shop", attempt_date)], runs) is not None

    assert [is_unfinished(run_id, date) for run_id in (first_id, second_id, third_id)] == [False, False, True]
    assert is_unfinished(first_id, dt.date(2026, 12, 3))
    assert not is_unfinished(third_id, dt.date(2026, 12, 1))
