import datetime as dt

import pytest
from pyspark.sql import types as T

from receval import ConfigError, InputError
from receval.config.sources import NamedSource, Source
from receval.inputs.expressions import Expression
from receval.inputs.times import from_epoch_micros, get_day_start_micros, infer_units_per_second, to_epoch_micros
from receval.inputs.timestamp_parser import TimestampParser

EPOCH_SECONDS = 1_700_000_000


def make_parser(time_format=None):
    return TimestampParser(NamedSource("truth", Source(path="events.csv", time_format=time_format)), "Europe/Berlin")


def make_column(data_type):
    return Expression("c0", data_type, 'truth: column "ts"')


def test_to_epoch_micros_round_trips_exactly():
    moment = dt.datetime(2023, 11, 14, 23, 13, 20, 1, tzinfo=dt.timezone(dt.timedelta(hours=1)))
    assert to_epoch_micros(moment) == EPOCH_SECONDS * 10**6 + 1
    assert from_epoch_micros(to_epoch_micros(moment)) == moment


def test_get_day_start_micros_uses_utc():
    assert get_day_start_micros(dt.date(1970, 1, 2)) == 86_400 * 10**6


@pytest.mark.parametrize(
    ("min_time", "max_time", "expected"),
    [
        (EPOCH_SECONDS, EPOCH_SECONDS + 99, 1),
        (EPOCH_SECONDS * 10**3, EPOCH_SECONDS * 10**3, 10**3),
        (EPOCH_SECONDS * 10**9, EPOCH_SECONDS * 10**9, 10**9),
        (EPOCH_SECONDS, EPOCH_SECONDS * 10**3, None),
        (0, EPOCH_SECONDS, None),
    ],
)
def test_infer_units_per_second_requires_one_plausible_unit(min_time, max_time, expected):
    assert infer_units_per_second(min_time, max_time) == expected


@pytest.mark.parametrize("time_format", ["HH:mm", "%H:%M", "'day' HH"])
def test_timestamp_parser_rejects_a_format_without_a_year(time_format):
    with pytest.raises(ConfigError, match="has no year"):
        make_parser(time_format).to_epoch_micros(make_column(T.StringType()))


def test_timestamp_parser_rejects_booleans():
    with pytest.raises(InputError, match="holds boolean, where times are needed"):
        make_parser().to_epoch_micros(make_column(T.BooleanType()))


@pytest.mark.parametrize(
    ("data_type", "expected"),
    [
        (T.TimestampType(), None),
        (T.DateType(), "times without a zone in Europe/Berlin"),
        (T.LongType(), "times since 1970, with the unit inferred from their magnitude"),
    ],
)
def test_timestamp_parser_describes_its_inference(data_type, expected):
    assert make_parser().describe_inference(make_column(data_type)) == expected
