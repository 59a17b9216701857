"""Resolve the columns that date and order the rows of an input."""

from __future__ import annotations

from itertools import chain

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression
from receval.inputs.time_order import parse_times
from receval.inputs.timestamp_parser import TimestampParser
from receval.schema.column_roles import ROLE_NAME_TIERS, normalize_name

TIME_TYPES = (T.TimestampType, T.TimestampNTZType, T.DateType, T.NumericType, T.StringType)
# In order of priority.
DIAGNOSTIC_TIME_NAMES = (*chain.from_iterable(ROLE_NAME_TIERS["time"]), "createdat")
# Matches a normalized name such as `createdat`.
POSSIBLE_TIME_NAME = "(edat|time|date|stamp)$"


def resolve_window_time(builder: InputBuilder) -> Expression | None:
    """Resolve the column that `window` applies to, as `raw_time` and as the parsed `time`. Return the raw column."""
    assert builder.settings.window is not None
    column_names = dict(zip((column.sql for column in builder.columns), builder.resolver.column_names, strict=True))

    def is_eligible(column: Expression) -> bool:
        if builder.kind != "predictions":
            return True
        # In predictions, a list of times belongs to the model's input sequence, and `date` is only the batch's day.
        return not column.is_list and column_names[column.sql].lower() != "date"

    raw_time = builder.resolve_column("time", is_eligible)
    if raw_time:
        parser = TimestampParser(builder.named_source, builder.settings.window.timezone)
        builder.expressions["raw_time"] = raw_time
        builder.expressions["time"] = parser.to_epoch_micros(raw_time)
        builder.record_inference(parser.describe_inference(raw_time))
    return raw_time


def resolve_event_time(builder: InputBuilder, needs_calendar: bool) -> None:
    """Resolve the `time` that orders events in a run without a window. See `parse_times` for `needs_calendar`."""
    raw_time = builder.resolve_column("time")
    if raw_time:
        time = parse_times(builder, raw_time, TimestampParser(builder.named_source), needs_calendar)
        builder.expressions["time"] = builder.define_barrier_column(time) if raw_time.is_scalar_text else time


def resolve_diagnostic_time(builder: InputBuilder) -> None:
    """Resolve `stamp`, a time that only data checks read. An inferred column may hold values that are not times."""
    resolver = builder.resolver
    indexes = resolver.get_configured_indexes("time")
    is_configured = bool(indexes)
    if indexes is None:
        column_names = [normalize_name(name) for name in resolver.column_names]
        indexes = [
            index
            for time_name in DIAGNOSTIC_TIME_NAMES
            for index, column_name in enumerate(column_names)
            if column_name == time_name and isinstance(builder.columns[index].data_type, TIME_TYPES)
        ]
    if indexes:
        parser = TimestampParser(builder.named_source, is_strict=is_configured or bool(builder.source.time_format))
        builder.expressions["stamp"] = parser.to_epoch_micros(builder.columns[indexes[0]])


def resolve_sequence(builder: InputBuilder) -> None:
    """Resolve the order of events with equal times: the configured column, or else the index in a list of times."""
    time = builder.expressions.get("time")
    if not builder.resolve_column("sequence") and time and time.is_list:
        indexes = f"transform({time.sql}, (unused, index) -> index)"
        builder.expressions["sequence"] = time.with_sql(indexes, T.ArrayType(T.IntegerType()))


def validate_no_unresolved_time(history: InputBuilder) -> None:
    """Raise InputError if `history` appears to have a time column, since `window` would not filter it by that."""
    resolver = history.resolver
    if resolver.get_configured_indexes("time") is not None:
        return
    indexes = resolver.find_unassigned(POSSIBLE_TIME_NAME)
    if not indexes:
        indexes = [index for index in resolver.find_unassigned() if history.columns[index].is_time]
    if indexes:
        name = resolver.column_names[indexes[0]]
        raise InputError(
            f"history: `window` needs a time column to exclude the ground truth events. "
            f'If "{name}" is the time column, set {resolver.format_setting("time", name)}. '
            'If the history ends before the window anyway, set it to "".'
        )
