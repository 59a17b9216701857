"""Build Spark SQL expressions as text.

Array logic is written as SQL text, which is easier to read than nested lambdas and takes one JVM call instead of
hundreds. Text from a user enters an expression only through `quote_literal` and `quote_identifier`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

# Matches the message of `build_raise_error` or `make_executor_error` in the text of a Spark exception.
INPUT_ERROR_PATTERN = re.compile(r"\[\[receval: (.*?) :receval\]\]", re.DOTALL)
MAX_QUOTED_VALUE_LENGTH = 80

# `$` is escaped too, because Spark substitutes `${...}` before it parses a query.
_ESCAPED_CHARACTER = re.compile(r"[\\'$\x00-\x1f]")


def quote_literal(text: str | None) -> str:
    """Return `text` as a string literal, or a null string for None."""
    if text is None:
        return "cast(null as string)"
    escaped_text = _ESCAPED_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"'{escaped_text}'"


def quote_literals(texts: Iterable[str | None]) -> str:
    """Return `texts` as comma-separated string literals."""
    return ", ".join(map(quote_literal, texts))


def quote_identifier(name: str) -> str:
    """Return `name` in backticks, so that Spark reads it as one column name."""
    escaped_name = name.replace("`", "``")
    return f"`{escaped_name}`"


def format_double(value: float | None) -> str:
    """Return the finite `value` as a double literal, or a null double for None."""
    return "cast(null as double)" if value is None else f"{value!r}d"


def build_raise_error(before: str, value: str, after: str) -> str:
    """Return an expression that fails the job, which `run_step` reports as an InputError.

    The message is the text `before`, the quoted result of the expression `value`, and the text `after`. The opening
    marker is split, so that the expression itself does not match when Spark quotes it in an unrelated error.
    """
    truncated_value = f"left(cast({value} as string), {MAX_QUOTED_VALUE_LENGTH})"
    prefix = quote_literal(f"[receval: {before} ")
    suffix = quote_literal(f" {after} :receval]]")
    return f"raise_error(concat('[', {prefix}, '\"', {truncated_value}, '\"', {suffix}))"


def build_array_size(array: str) -> str:
    """Return the size of `array`, or 0 if it is null. Spark's `size` gives -1 or null, depending on ANSI mode."""
    return f"coalesce(array_size({array}), 0)"


def build_may_contain_null(array: str, id_type: str) -> str:
    """Return a condition that is true if `array` contains a null, and rarely otherwise.

    It needs no lambda: `array_contains` of an absent value is null if any element is null.
    """
    unlikely_id = "''" if id_type == "string" else f"cast(-128 as {id_type})"
    return f"(array_contains({array}, {unlikely_id}) is not false)"


def bind_variable(name: str, value: str, body: str) -> str:
    """Return `body` with the variable `name` bound to `value`, which is evaluated once even inside a branch."""
    return f"transform(array({value}), {name} -> {body})[0]"


def disable_codegen(sql: str) -> str:
    """Make Spark interpret `sql` instead of generating code for it. Use it for a branch that few rows take.

    Spark 4.3 fuses a chain of array expressions into one Java method. The JVM does not compile a method of more than
    8,000 bytes, and the job then runs a hundred times slower. `zip_with` is never fused.
    """
    return f"zip_with(array(0), array(0), (unused, also_unused) -> {sql})[0]"


def to_timestamp_ntz(micros: str) -> str:
    """Convert `micros` since the epoch to the UTC date and time, as a timestamp without a time zone."""
    return f"timestamp_ntz'1970-01-01' + make_dt_interval(0, 0, 0, cast({micros} as decimal(18)) * 0.000001)"
