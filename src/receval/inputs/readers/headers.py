"""Infer the separator and the header of a delimited text file from its first lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.schema.column_roles import normalize_name

SEPARATORS = ("::", "\t", ";", ",", "|")
MAX_TITLE_LINES = 30


class Header(NamedTuple):
    """The layout of a delimited file.

    Attributes:
        separator: The field separator.
        cells: The cells of the header line, or the source's `names` if the file has no header.
        title_lines: The lines above the header.
    """

    separator: str
    cells: list[str]
    title_lines: list[str]


def infer_header(lines: list[str], named_source: NamedSource, options: dict[str, str], key_names: set[str]) -> Header:
    """Infer the layout of the file that starts with `lines`.

    Args:
        lines: The file's first non-blank lines.
        named_source: The input's settings, of which `names` replaces the header.
        options: The reader options with lowercase keys, of which `sep`, `delimiter` and `header` are used.
        key_names: The normalized user and item column names, which identify a header line.

    Raises:
        InputError: If there is neither a header nor `names`, or if `names` does not fit the first line.
    """
    separator = get_separator_option(options)
    separators = (separator,) if separator else SEPARATORS
    if named_source.source.names:
        return _match_names(lines, named_source, separators, options.get("header"), key_names)
    return _find_header(lines, named_source, separators, key_names)


def get_separator_option(options: dict[str, str]) -> str:
    """Return the separator that the user set in `options`, or an empty string."""
    return options.get("sep", options.get("delimiter", "")).replace("\\t", "\t")


def split_line(line: str, separator: str) -> list[str]:
    """Split `line` into stripped cells, respecting quotes."""
    # The csv module accepts only a single character as its delimiter.
    normalized_line = line.replace(separator, "\x1f")
    return [cell.strip() for cell in next(csv.reader([normalized_line], delimiter="\x1f", skipinitialspace=True))]


def _has_key_name(cells: list[str], key_names: set[str]) -> bool:
    return not key_names.isdisjoint(map(normalize_name, cells))


def _is_data_row(cells: list[str], field_count: int) -> bool:
    return len(cells) == field_count and all(cells) and any(map(str.isdigit, cells))


def _find_header(lines: list[str], named_source: NamedSource, separators: Sequence[str], key_names: set[str]) -> Header:
    """Find the first line that names a user or item column, unless the lines above it look like data rows."""
    candidates = []
    for line_index, line in enumerate(lines[:MAX_TITLE_LINES]):
        cell_counts = {separator: len(split_line(line, separator)) for separator in separators}
        by_cell_count = sorted(separators, key=cell_counts.__getitem__, reverse=True)
        candidates += [(line_index, separator) for separator in by_cell_count]
    # Every title contains spaces, so a space is tried last, and only on the first line.
    candidates.append((0, " "))

    for line_index, separator in candidates:
        cells = split_line(lines[line_index], separator)
        title_lines = lines[:line_index]
        if any(_is_data_row(split_line(line, separator), len(cells)) for line in title_lines):
            continue
        if _has_key_name(cells, key_names):
            return Header(separator, cells, title_lines)
    raise _create_missing_header_error(lines[0], named_source, separators)


def _create_missing_header_error(first_line: str, named_source: NamedSource, separators: Sequence[str]) -> InputError:
    field_count = max(len(split_line(first_line, separator)) for separator in (*separators, " "))
    value_names = ("rank", "score") if named_source.kind == "predictions" else ("rating", "time")
    example_names = ["user", "item", *value_names][: max(field_count, 2)]
    return InputError(
        f"{named_source.name}: found no header that names a user or item column. "
        f"The file starts with {first_line[:120]!r}.\n"
        f"If that is a row, name its fields, as in {named_source.format_option_hint('names', example_names)}. "
        'If it is a header, map its columns, as in --columns user=NAME,item=NAME. For TREC, set format = "trec". '
        "Text is read as UTF-8, unless the source's options give an encoding."
    )


def _match_names(
    lines: list[str],
    named_source: NamedSource,
    separators: Sequence[str],
    header_option: str | None,
    key_names: set[str],
) -> Header:
    """Find the separator that yields a field for each of the source's `names`, and detect a header line."""
    names = named_source.source.names or []
    first_line, *later_lines = lines
    matching_separators = [
        separator for separator in (*separators, " ") if len(split_line(first_line, separator)) == len(names)
    ]
    if not matching_separators:
        raise InputError(
            f"{named_source.name}: `names` has {len(names)} names, which does not fit the first row, "
            f'{first_line[:120]!r}. Give one for each field, and "" for a field to skip. For another separator, set '
            "the option sep."
        )

    separator = matching_separators[0]
    cells = split_line(first_line, separator)
    if header_option:
        return Header(separator, cells if header_option.lower() == "true" else names, [])
    if _has_key_name(cells, key_names):
        return Header(separator, cells, [])
    if later_lines and not re.search(r"\d", first_line) and all(re.search(r"\d", line) for line in later_lines):
        raise InputError(
            f"{named_source.name}: the first line, {first_line[:120]!r}, could be a header or a row. Beside `names`, "
            "set options = { header = true } or false."
        )
    return Header(separator, names, [])
