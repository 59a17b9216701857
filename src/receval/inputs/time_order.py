"""Parse the time column that orders events, and reject a time of day that is inferred as that column."""

from __future__ import annotations

from dataclasses import replace

from receval.inputs.builder import InputBuilder
from receval.inputs.epoch_units import build_sort_key
from receval.inputs.expressions import Expression, is_missing_number
from receval.inputs.timestamp_parser import TimestampParser
from receval.spark.sql import disable_codegen

# Matches the normalized name of an event's own date, but not of an attribute such as `release_date`.
EVENT_DATE_NAME = (
    "^(event|order|invoice|transaction|trans|purchase|sales?|visit|click|session|log)?(date|datetime|day)$|^(dt|tdat)$"
)


def parse_times(
    builder: InputBuilder, time: Expression, parser: TimestampParser, needs_calendar: bool, is_counter: bool = False
) -> Expression:
    """Convert `time` to microseconds since the epoch, or to a key that sorts in the same order.

    Beside a date column, an inferred time column must hold full times, because a time of day alone orders nothing.

    Args:
        builder: The input that has the column.
        time: The time column.
        parser: The parser for the input's times.
        needs_calendar: Whether the result must be an epoch time. Otherwise numbers in one unit are unchanged.
        is_counter: Whether to skip the query that checks for mixed epoch units.
    """
    resolver = builder.resolver
    may_be_time_of_day = not (resolver.is_configured("time") or time.is_list)
    if may_be_time_of_day and (date_indexes := resolver.find_unassigned(EVENT_DATE_NAME)):
        return _parse_full_times(builder, time, parser, resolver.column_names[date_indexes[0]])
    if needs_calendar:
        return parser.to_epoch_micros(time)
    if is_counter:
        return parser.to_sort_key(time)
    return build_sort_key(builder, time, parser)


def _parse_full_times(builder: InputBuilder, time: Expression, parser: TimestampParser, date_name: str) -> Expression:
    """Convert `time` to epoch times. The error for any other value suggests the date column `date_name`."""
    if time.is_time or parser.time_format:
        return parser.to_epoch_micros(time)
    time_name = builder.resolver.resolved_mapping["time"][0]
    error = time.build_value_error(
        time.sql,
        f'which is not a plausible timestamp. If it is the time of day of "{date_name}", set '
        f'columns={{"time": "{date_name}", "sequence": "{time_name}"}}. If it orders all events by itself, set '
        f'columns={{"time": "{time_name}"}}. Otherwise specify its format, as in '
        f"{builder.named_source.format_option_hint('time_format', 'dd/MM/yyyy HH:mm')}.",
    )
    parsed = replace(parser, is_strict=False).to_epoch_micros(time)
    fallback = f"if({is_missing_number(f'string({time.sql})')}, null, {error})"
    return parsed.with_sql(f"coalesce({parsed.sql}, {disable_codegen(fallback)})", parsed.data_type)
