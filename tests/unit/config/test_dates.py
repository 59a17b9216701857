import datetime as dt

import pytest

import receval
from receval.config.dates import Window, fill_date_placeholders, parse_date, parse_date_range, resolve_placeholder

DATE = dt.date(2027, 1, 1)


def test_parse_date_range_includes_both_ends():
    assert parse_date_range("2026-12-30..2027-01-01") == [dt.date(2026, 12, 30), dt.date(2026, 12, 31), DATE]


@pytest.mark.parametrize("text", ["2027-01-01' or 1=1", "2027-01-02..2027-01-01", "2027-01-01..2027-01-02"])
def test_parse_date_rejects_anything_but_one_date(text):
    with pytest.raises(receval.ConfigError):
        parse_date(text)


def test_fill_date_placeholders_applies_offsets_and_formats():
    assert fill_date_placeholders("{date}/{date-1:%Y/%m/%d}", DATE) == "2027-01-01/2026/12/31"


def test_resolve_placeholder_returns_a_date_only_without_a_format():
    assert resolve_placeholder("{date+2}", dt.date(2026, 12, 30)) == DATE
    assert resolve_placeholder("{date:%Y%m%d}", DATE) == "20270101"


def test_window_bounds_follow_a_change_of_clocks():
    window = Window(start="{date}", end="{date+1}", timezone="Europe/Berlin")
    start, end = window.get_bounds(dt.date(2026, 3, 29))
    assert start == dt.datetime(2026, 3, 28, 23, tzinfo=dt.UTC)
    assert end - start == dt.timedelta(hours=23)
