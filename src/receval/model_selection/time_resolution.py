"""Reject an inferred time column that holds only dates, if another column has the order within a day."""

from __future__ import annotations

import re

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression
from receval.inputs.timestamp_parser import TimestampParser
from receval.model_selection.hourly_counts import MICROSECONDS_PER_DAY
from receval.schema.column_roles import normalize_name

# These patterns match normalized column names.
DATE_NAME = "(date|day|^tdat)$"
TIME_OF_DAY_NAME = "^(event)?(time|timestamp|ts|hour|hourmin|timeofday)(ms|us|ns|s|sec|seconds|millis|micros)?$"
POSSIBLE_TIME_NAME = "time|stamp|^ts|ts$|edat$"


def validate_time_resolution(builder: InputBuilder, time: Expression) -> None:
    """Raise InputError if the inferred `time` holds only dates, and another column appears to order each day.

    That column is not selected silently, since it may be the time of ingestion. Only such a log costs a query.
    """
    resolver = builder.resolver
    time_name = resolver.resolved_mapping["time"][0]
    may_be_date = isinstance(time.data_type, T.DateType) or re.search(DATE_NAME, normalize_name(time_name))
    if not may_be_date or resolver.is_configured("time") or "sequence" in resolver.resolved_mapping:
        return
    candidates = {
        resolver.column_names[index]: builder.columns[index]
        for index in resolver.find_unassigned("")
        if _is_order_candidate(resolver.column_names[index], builder.columns[index].data_type)
    }
    if not candidates:
        return
    has_only_dates, are_full_times = _compare_with_dates(builder, time, list(candidates.values()))
    if not has_only_dates:
        return
    for name, is_full_time in zip(candidates, are_full_times, strict=True):
        if is_full_time or re.search(TIME_OF_DAY_NAME, normalize_name(name)):
            role = "time" if is_full_time else "sequence"
            raise InputError(
                f'events: the time column "{time_name}" holds only dates, and "{name}" appears to order the events of '
                f"a day. To use it, set {resolver.format_setting(role, name)}. To order them at random, set "
                f"{resolver.format_setting('time', time_name)}."
            )


def _is_order_candidate(name: str, data_type: T.DataType) -> bool:
    if isinstance(data_type, T.TimestampType | T.TimestampNTZType):
        return True
    has_time_name = re.search(f"{TIME_OF_DAY_NAME}|{POSSIBLE_TIME_NAME}", normalize_name(name))
    return bool(has_time_name) and isinstance(data_type, T.NumericType | T.StringType)


def _compare_with_dates(
    builder: InputBuilder, time: Expression, candidates: list[Expression]
) -> tuple[bool, list[bool]]:
    """Return whether `time` holds only dates, and for each candidate whether most of its values are on that date."""
    dates = TimestampParser(builder.named_source, is_strict=False).to_epoch_micros(time).sql
    # The source's `time_format` describes the date column only.
    unformatted_source = builder.source.model_copy(update={"time_format": None})
    candidate_parser = TimestampParser(builder.named_source._replace(source=unformatted_source), is_strict=False)
    aggregates = [f"count_if(pmod({dates}, {MICROSECONDS_PER_DAY}) != 0) = 0"]
    for candidate in candidates:
        offset = f"{candidate_parser.to_epoch_micros(candidate).sql} - {dates}"
        # The margin allows for any time zone.
        is_on_date = f"{offset} between {-MICROSECONDS_PER_DAY} and {2 * MICROSECONDS_PER_DAY}"
        aggregates.append(f"coalesce(avg(int({is_on_date})) > 0.5, false)")
    has_only_dates, *are_full_times = builder.frame.selectExpr(*aggregates).collect()[0]
    return has_only_dates, are_full_times
