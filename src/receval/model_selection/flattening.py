"""Convert an event log whose items are inside lists to a row per event."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnResolver
from receval.inputs.readers.table import SourceTable
from receval.inputs.text_lists import NOT_BRACKETED, SEVERAL_TOKENS, parse_id_lists
from receval.schema.column_roles import ITEM_ID_NAMES, get_conventional_names, is_list_name, normalize_name
from receval.spark.sql import build_array_size, quote_identifier

INDEX_COLUMN = "event_index"
# Matches the normalized name of a list of items that were bought together, such as `line_items`.
BASKET_NAME = "basket|^(shopping)?cart|^(line|order|ordered|purchased?)(items|products)$|lines$|^skus$"
# A list with one of these roles must have a value for each item.
PER_EVENT_ROLES = ("time", "objective", "relevance")


@dataclass(frozen=True)
class FlatEvents:
    """A table with a row per event. The other fields are empty unless it was built from a list column.

    Attributes:
        table: The events.
        list_name: The column that was exploded.
        index_name: The added column with each event's index in its list.
        element_names: The columns whose values were list elements.
    """

    table: SourceTable
    list_name: str = ""
    index_name: str = ""
    element_names: frozenset[str] = frozenset()

    def is_in_event_order(self, time_name: str) -> bool:
        """Return whether `index_name` orders events. A list of items with one time is a basket, which has no order."""
        list_name = normalize_name(self.list_name)
        has_basket_name = list_name in ITEM_ID_NAMES or re.search(BASKET_NAME, list_name)
        is_basket = time_name not in self.element_names and has_basket_name
        return bool(self.list_name) and not is_basket


def parse_text_baskets(builder: InputBuilder) -> SourceTable:
    """Return the table of `builder`, with a text column of item lists, such as "12 34", converted to arrays."""
    index = _find_text_basket_column(builder)
    if index is None:
        return builder.table
    column_names = builder.table.frame.columns
    expressions = [column.sql for column in builder.columns[: len(column_names)]]
    expressions[index] = parse_id_lists(builder, builder.columns[index]).sql
    frame = builder.frame.selectExpr(*expressions).toDF(*column_names)
    return replace(builder.table, frame=frame, inferences=tuple(builder.inferences))


def flatten_events(builder: InputBuilder) -> FlatEvents:
    """Explode the list that holds the items, with the lists that are parallel to it. Leave any other list as it is.

    An empty list gives one row without an item, so that it is counted.
    """
    list_name = _find_item_list(builder)
    if list_name is None:
        return FlatEvents(builder.table)
    frame = builder.table.frame
    item_list = frame.schema[list_name]
    index_name = INDEX_COLUMN
    while index_name in frame.columns or index_name in _get_field_names(item_list):
        index_name = f"_{index_name}"
    parallel_names = _find_parallel_lists(builder, list_name)
    exploded, elements = _explode_lists(frame, [list_name, *parallel_names])
    fields = _select_fields(builder.resolver, item_list, elements[list_name])

    shadowed_names = {normalize_name(name) for name in fields}
    columns = []
    for name in frame.columns:
        if name == list_name:
            columns += [value.alias(field_name) for field_name, value in fields.items()]
        else:
            # An event's own `ts` takes precedence over its session's.
            alias = f"parent_{name}" if normalize_name(name) in shadowed_names else name
            columns.append(elements.get(name, F.col(quote_identifier(name))).alias(alias))
    table = replace(builder.table, frame=exploded.select(*columns, F.col("_list_index").alias(index_name)))
    return FlatEvents(table, list_name, index_name, frozenset([*fields, *parallel_names]))


def _find_text_basket_column(builder: InputBuilder) -> int | None:
    """Return the index of the item column if it is text that holds lists.

    It does if `lists` says so, if it has a plural name and a value with several items, or if all values are bracketed.
    """
    resolver = builder.resolver
    indexes = _find_configured_item_columns(resolver)
    if not indexes:
        indexes = [index for index, name in enumerate(resolver.column_names) if normalize_name(name) in ITEM_ID_NAMES]
    if builder.source.lists is False or len(indexes) != 1:
        return None
    [index] = indexes
    column_names = builder.table.frame.columns
    column = builder.columns[index]
    is_struct_field = index >= len(column_names)
    if is_struct_field or column.data_type != T.StringType():
        return None
    if builder.source.lists is not None:
        return index
    if is_list_name(column_names[index]) and builder.has_match(column, SEVERAL_TOKENS):
        return index
    return index if builder.has_only_non_matches(column, NOT_BRACKETED) else None


def _find_configured_item_columns(resolver: ColumnResolver) -> list[int]:
    return [index for name in resolver.get_configured_names("item") for index in resolver.find_by_name(name)]


def _list_configured_names(resolver: ColumnResolver) -> list[str]:
    """Return the column names that the setting `columns` gives to any role."""
    mappings = (resolver.shared_mapping, resolver.input_mapping)
    return [name for mapping in mappings for names in mapping.values() for name in names]


def _find_item_list(builder: InputBuilder) -> str | None:
    """Return the name of the list column that holds the items, or None if each row has one item.

    Raises:
        InputError: If several lists could hold the items.
    """
    resolver = builder.resolver
    fields = builder.table.frame.schema.fields
    lists = [field for field in fields if isinstance(field.dataType, T.ArrayType)]
    if not lists or any(not builder.columns[index].is_list for index in _find_configured_item_columns(resolver)):
        return None
    scalar_names = {normalize_name(field.name) for field in fields if field not in lists}
    configured_names = {normalize_name(name) for name in resolver.get_configured_names("item")}
    for item_names in (configured_names, ITEM_ID_NAMES):
        if scalar_names & item_names:
            return None
        matches = [field.name for field in lists if _has_name(field, item_names)]
        if len(matches) > 1:
            raise InputError(
                f"{builder.name}: the lists {' and '.join(matches)} could each hold the items. Select one with "
                f"{resolver.format_setting('item', matches[0])}."
            )
        if matches:
            return matches[0]
    struct_lists = [field.name for field in lists if _get_field_names(field)]
    if len(struct_lists) == 1 and not scalar_names & get_conventional_names("item"):
        # The error about the missing item column then lists the fields of the events.
        return struct_lists[0]
    return None


def _has_name(list_column: T.StructField, names: Collection[str]) -> bool:
    """Return whether the normalized name of the list, of one of its fields, or of a field's path is in `names`."""
    field_names = _get_field_names(list_column)
    paths = [f"{list_column.name}.{name}" for name in field_names]
    return any(normalize_name(name) in names for name in (list_column.name, *field_names, *paths))


def _get_field_names(list_column: T.StructField) -> list[str]:
    """Return the field names of a list of structs, or an empty list for a list of scalars."""
    assert isinstance(list_column.dataType, T.ArrayType)
    element_type = list_column.dataType.elementType
    return element_type.fieldNames() if isinstance(element_type, T.StructType) else []


def _explode_lists(frame: DataFrame, list_names: list[str]) -> tuple[DataFrame, dict[str, Column]]:
    """Return `frame` with a row per list position and its `_list_index`, and each list's element by the list's name."""
    aliases = {name: f"_list_{index}" for index, name in enumerate(list_names)}
    aliased = frame.withColumns({alias: F.col(quote_identifier(name)) for name, alias in aliases.items()})
    # Exploding one zipped list avoids a copy of each parallel list in every row.
    zipped_lists = F.arrays_zip(*aliases.values())
    exploded = aliased.select("*", F.posexplode_outer(zipped_lists).alias("_list_index", "_list_element"))
    return exploded, {name: F.col(f"_list_element.{alias}") for name, alias in aliases.items()}


def _select_fields(resolver: ColumnResolver, list_column: T.StructField, element: Column) -> dict[str, Column]:
    """Return the columns of one list element, by name. A field that `columns` names by its path keeps that path."""
    configured_paths = {normalize_name(name): name for name in _list_configured_names(resolver) if "." in name}
    fields = {}
    for field_name in _get_field_names(list_column):
        path = normalize_name(f"{list_column.name}.{field_name}")
        fields[configured_paths.get(path, field_name)] = element.getField(field_name)
    return fields or {list_column.name: element}


def _find_parallel_lists(builder: InputBuilder, list_name: str) -> list[str]:
    """Return the other lists of scalars that are as long as `list_name` in every row.

    Raises:
        InputError: If a list of times, event types or labels has another length.
    """
    frame = builder.table.frame
    other_names = [
        field.name
        for field in frame.schema
        if isinstance(field.dataType, T.ArrayType) and field.name != list_name and not _get_field_names(field)
    ]
    if not other_names:
        return []
    mismatch_counts = _count_length_mismatches(frame, list_name, other_names)
    required_names = {normalize_name(name) for name in _list_configured_names(builder.resolver)}
    for role in PER_EVENT_ROLES:
        required_names |= get_conventional_names(role)
    for name, row_count in mismatch_counts.items():
        if row_count and normalize_name(name) in required_names:
            condition = f"size({quote_identifier(name)}) = size({quote_identifier(list_name)})"
            hint = builder.named_source.format_option_hint("where", condition)
            raise InputError(
                f'{builder.name}: the lists "{name}" and "{list_name}" differ in length in {row_count:,} rows. Give '
                f"one value per item, or exclude those rows with {hint}."
            )
    return [name for name, row_count in mismatch_counts.items() if not row_count]


def _count_length_mismatches(frame: DataFrame, list_name: str, other_names: list[str]) -> dict[str, int]:
    """Return for each of `other_names` the number of rows in which its length differs from that of `list_name`."""
    expected_size = build_array_size(quote_identifier(list_name))
    counts = [f"count_if({build_array_size(quote_identifier(name))} != {expected_size})" for name in other_names]
    return dict(zip(other_names, frame.selectExpr(*counts).collect()[0], strict=True))
