import numpy as np
import pytest

from receval.model_selection.hourly_counts import MICROSECONDS_PER_DAY, to_hourly_counts

MONTH = dict.fromkeys(range(30), 100)


def build_daily_counts(event_counts):
    """Build the HourlyCounts of a log with dates only, from {day index: number of events}."""
    times = {day: day * MICROSECONDS_PER_DAY for day in event_counts}
    return to_hourly_counts([(times[day], times[day], count) for day, count in event_counts.items()])


@pytest.mark.parametrize(
    ("event_counts", "end_day", "outlier_count"),
    [
        pytest.param(MONTH | {180: 1}, 29, 1, id="one event months later"),
        pytest.param(MONTH | {32: 1}, 29, 1, id="one event days later"),
        pytest.param(MONTH | {180: 5, 181: 5, 30_000: 100}, 29, 110, id="clusters and a sentinel date"),
        pytest.param(MONTH | dict.fromkeys(range(33, 300, 3), 1), 29, 89, id="more outlier days than real days"),
        pytest.param({-20_000: 500} | MONTH | {180: 1}, 29, 1, id="outliers on both sides"),
        pytest.param(MONTH | {30: 2}, 30, 0, id="partial last day"),
        pytest.param(MONTH | {32: 10}, 32, 0, id="partial Monday after a closed weekend"),
        pytest.param(MONTH | {365: 100, 366: 100}, 366, 0, id="seasonal shop"),
        pytest.param(dict.fromkeys(range(0, 2_700, 90), 100), 2_610, 0, id="quarterly snapshots"),
        pytest.param(dict.fromkeys(range(200), 4_000) | dict.fromkeys(range(200, 900), 60), 899, 0, id="decline"),
        pytest.param({0: 2, 400: 1}, 400, 0, id="three events"),
        pytest.param({0: 1}, 0, 0, id="one event"),
    ],
)
def test_end_time_excludes_only_time_outliers(event_counts, end_day, outlier_count):
    counts = build_daily_counts(event_counts)
    assert (counts.end_time, counts.outlier_count) == (end_day * MICROSECONDS_PER_DAY, outlier_count)


@pytest.mark.parametrize("daily_rate", [0.2, 1, 20])
def test_end_time_keeps_every_event_of_a_sparse_poisson_log(daily_rate):
    generator = np.random.default_rng(0)
    for _ in range(200):
        event_counts = {day: count for day, count in enumerate(generator.poisson(daily_rate, 300)) if count}
        assert build_daily_counts(event_counts).outlier_count == 0


def test_count_events_uses_a_half_open_interval_without_outliers():
    counts = build_daily_counts(MONTH | {180: 1})
    assert counts.count_events(MICROSECONDS_PER_DAY, 3 * MICROSECONDS_PER_DAY) == 200
    assert counts.count_events(29 * MICROSECONDS_PER_DAY, 200 * MICROSECONDS_PER_DAY) == 100


def test_to_hourly_counts_returns_none_without_times():
    assert to_hourly_counts([(None, None, 0)]) is None
