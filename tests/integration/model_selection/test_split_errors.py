"""Test that a log which cannot be split is rejected with the cause."""

import datetime as dt

import pytest

import receval
from tests.support.helpers import make_table
from tests.support.interaction_logs import get_day_start

LOG = make_table("user item ts", *((1, day, get_day_start(day)) for day in range(4)))
COUNTER_LOG = make_table("user item timestamp", *((1, step, 50_000 * step) for step in range(5)))


@pytest.mark.parametrize(
    ("log", "rules", "message"),
    [
        (LOG.assign(item=None), {"last": "1d"}, 'the item column "item" is empty in all 4 rows'),
        (LOG.assign(item=float("nan")), {"method": "last"}, 'the item column "item" is empty in all 4 rows'),
        (LOG.assign(user=None), {"method": "random"}, 'the user column "user" is empty in all 4 rows'),
        (LOG.assign(clicked=0), {"last": "1d"}, "all 4 rows are impressions or returns"),
        (LOG.assign(item=[1, 2, None, None]), {"at": "2026-11-03"}, "outside the log.*from 2026-11-01 to 2026-11-02"),
        ({"data": LOG, "where": "false"}, {"last": "1d"}, "there are no rows"),
        (LOG, {"method": "last", "n": 9}, "No user has more than 9 events"),
        (COUNTER_LOG, {"at": 0}, "no training rows.*runs from 0 to 200000"),
        (COUNTER_LOG, {"at": 10**6}, "no test rows.*runs from 0 to 200000"),
    ],
)
def test_split_rejects_a_log_without_rows_for_train_or_test(log, rules, message):
    with pytest.raises(receval.InputError, match=message):
        receval.split(log, **rules)


@pytest.mark.parametrize(
    ("log", "rules", "message"),
    [
        (LOG.set_axis(list("abc"), axis=1), {"last": "1d"}, "(?s)3 problems.*no user.*no item.*no time"),
        (LOG, {"last": "1d", "columns": {"time": "tss"}}, 'no time column named "tss"'),
        (LOG, {"method": "last", "columns": {"sequence": "stpe"}}, 'no sequence column named "stpe"'),
        (LOG.drop(columns="ts"), {"last": "7d"}, 'found no time column.*"random"'),
        (LOG.assign(type=0), {"method": "sessions", "last": "1d"}, r'no event type is a click.*first_event = \["0"\]'),
        (LOG.assign(date="2026-11-01", ts=171441), {"method": "last"}, '"171441".* plausible time'),
        ({"data": LOG, "time_format": "HH:mm:ss"}, {"method": "last"}, "has no year"),
        (
            make_table("user item date", (1, 1, dt.date(2026, 11, 1))),
            {"at": 100_000},
            '"date" holds times, but `at` is 100000',
        ),
    ],
)
def test_split_rejects_a_missing_or_unsuitable_column(log, rules, message):
    with pytest.raises(receval.Error, match=message):
        receval.split(log, **rules)


def test_folds_rejects_a_fold_without_test_rows():
    with pytest.raises(receval.InputError, match=r"fold 2 \(from 2026-11-03 up to 2026-11-04\) has no test"):
        receval.folds(LOG.drop(index=2), last="1d", count=3)


def test_split_ignores_a_label_that_is_unset_in_columns():
    assert receval.split(LOG.assign(clicked=0), last="1d", columns={"relevance": ""}).test.count() == 1
