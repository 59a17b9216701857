"""Find, in one pass over a text file's lines, the substrings that indicate which forms its values can have.

Most files have no such marker, which rules out lists and NA values without parsing any column.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from receval.inputs.expressions import LIST_MARKERS, NA_MARKERS
from receval.inputs.readers.files import FileSource
from receval.spark.sql import quote_literal, quote_literals

QUOTE = '"'
LINE_BREAK = "\n"


def scan_markers(files: FileSource, header_lines: Collection[str] = ()) -> frozenset[str]:
    """Return the markers that occur outside `header_lines`. LINE_BREAK means that a line has an unclosed quote."""
    markers = [marker for marker in (*LIST_MARKERS, *NA_MARKERS, QUOTE) if marker != LINE_BREAK]
    if files.is_fully_sampled:
        lines = [line for line in files.first_lines if line not in header_lines]
        is_present = {marker: any(marker in line for line in lines) for marker in markers}
        is_present[LINE_BREAK] = any(map(has_unclosed_quote, lines))
    else:
        is_present = _scan_with_spark(files, markers, header_lines)
    return frozenset(marker for marker in is_present if is_present[marker])


def has_unclosed_quote(line: str) -> bool:
    """Return whether `line` has an odd number of double quotes."""
    return line.count(QUOTE) % 2 == 1


def _scan_with_spark(files: FileSource, markers: Sequence[str], header_lines: Collection[str]) -> dict[str, bool]:
    conditions = {marker: f"contains(value, {quote_literal(marker)})" for marker in markers}
    quote_count = """(octet_length(value) - octet_length(replace(value, '"')))"""
    conditions[LINE_BREAK] = f"{conditions[QUOTE]} and {quote_count} % 2 = 1"
    lines = files.lines.where(f"value not in ({quote_literals(header_lines)})") if header_lines else files.lines
    results = lines.selectExpr(*(f"bool_or({condition})" for condition in conditions.values())).collect()[0]
    return dict(zip(conditions, results, strict=True))
