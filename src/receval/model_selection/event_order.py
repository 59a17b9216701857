"""Define the order of a user's events, which splitters, baselines and the history share."""

from __future__ import annotations

from pyspark.sql import DataFrame

from receval.inputs.expressions import is_missing_number
from receval.spark.sql import build_raise_error, disable_codegen, quote_literal

TIME_OF_DAY_PATTERN = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?$"


def get_order_keys(events: DataFrame, seed: int = 0, prefix: str = "") -> list[str]:
    """Return SQL keys that sort one user's `events` from earliest to latest: time, sequence, then a seeded hash.

    `events` has the columns `user`, `item`, a numeric `time` and optionally `sequence`, each after `prefix`.
    Rows with equal keys are one event. The last key is the hash, which identifies that event.

    Item ids often correlate with popularity, so they must not break ties. The hash includes the time, because an item
    that is last in one basket must not also be last in the user's other baskets.
    """
    keys = [f"{prefix}time"]
    if sequence_type := dict(events.dtypes).get(f"{prefix}sequence"):
        keys.append(_convert_sequence(f"{prefix}sequence", sequence_type))
    # The casts give a text file and a typed table the same hash.
    numbers = ", ".join(f"double({key})" for key in keys)
    return [*keys, f"xxhash64({seed}L, string({prefix}user), string({prefix}item), {numbers})"]


def _convert_sequence(column: str, sql_type: str) -> str:
    """Return SQL that converts `column` to a number. Text other than a number or a time of day fails the query."""
    if sql_type in ("date", "timestamp", "timestamp_ntz"):
        return f"unix_micros(timestamp({column}))"
    if sql_type.endswith("int"):
        return column
    text = f"trim(string({column}))"
    with_seconds = f"if(length({text}) <= 5, concat({text}, ':00'), {text})"
    time_of_day = f"unix_micros(try_cast(concat('1970-01-01 ', {with_seconds}, 'Z') as timestamp))"
    error = build_raise_error(
        "The sequence column holds", text, "which is neither a number nor a 24-hour time of day. Convert it to one."
    )
    parsed = f"if({text} rlike {quote_literal(TIME_OF_DAY_PATTERN)}, {time_of_day}, null)"
    fallback = f"if({is_missing_number(text)}, null, coalesce({parsed}, {error}))"
    return f"coalesce(try_cast({text} as decimal(26, 6)), {disable_codegen(fallback)})"
