"""Read lists in wide format, which has a numbered column per rank: `rec_1`, `rec_2` and so on."""

from __future__ import annotations

import re

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnResolver
from receval.inputs.expressions import LONG_TYPE, STRING_TYPE, Expression
from receval.schema.column_roles import normalize_name

# Captures the prefix of a normalized name, which may be empty.
NUMBERED_NAME = re.compile(r"(rec|reco|recommendation|item|itemid|pred|prediction|product|top|rank|pos|)\d+")
NUMBER_SUFFIX = re.compile(r"\d+$")


def find_wide_columns(resolver: ColumnResolver) -> list[int]:
    """Return the indexes of the unassigned numbered columns.

    Raises:
        InputError: If they have several prefixes, or if bare numbers in a ground truth or history could be item ids.
    """
    indexes_by_prefix: dict[str, list[int]] = {}
    for index, name in enumerate(resolver.column_names):
        if index not in resolver.assigned_indexes and (match := NUMBERED_NAME.fullmatch(normalize_name(name))):
            indexes_by_prefix.setdefault(match[1], []).append(index)
    indexes = next(iter(indexes_by_prefix.values()), [])
    if len(indexes_by_prefix) > 1:
        wildcard = NUMBER_SUFFIX.sub("*", resolver.column_names[indexes[0]])
        raise InputError(
            f"{resolver.input_name}: there are {len(indexes_by_prefix)} series of numbered columns. "
            f"Select the item columns with {resolver.format_setting('item', wildcard)}."
        )
    if "" in indexes_by_prefix and resolver.kind in ("truth", "history"):
        raise InputError(
            f"{resolver.input_name}: its numbered columns could be items, or slots that hold items. For items, make a "
            f"row of each, as stack() does. For slots, set {resolver.format_setting('item', '*')}."
        )
    return indexes


def combine_wide_columns(builder: InputBuilder, indexes: list[int]) -> Expression:
    """Combine the columns at `indexes` into a list of ids, in the order of their numbers if all have one."""
    numbers = {}
    for index in indexes:
        if match := NUMBER_SUFFIX.search(builder.resolver.column_names[index].strip()):
            numbers[index] = int(match[0])
    if all(index in numbers for index in indexes):
        indexes = sorted(indexes, key=lambda index: (numbers[index], index))
    columns = [builder.parse_ids(builder.columns[index]) for index in indexes]
    id_type = STRING_TYPE if any(column.is_text for column in columns) else LONG_TYPE
    elements = ", ".join(column.cast(id_type).sql for column in columns)
    # Trailing nulls denote a shorter list, not missing items.
    branches = [f"when {column.sql} is not null then {rank}" for rank, column in enumerate(columns, start=1)]
    length = f"case {' '.join(reversed(branches))} else 0 end"
    return columns[0].with_sql(f"slice(array({elements}), 1, {length})", T.ArrayType(id_type))
