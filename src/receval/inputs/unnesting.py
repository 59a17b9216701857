"""Expose the items of a map or of a list of structs, and the values beside them, as parallel lists."""

from __future__ import annotations

from pyspark.sql import types as T

from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression
from receval.inputs.nested import get_struct_fields
from receval.schema.column_roles import (
    ITEM_ID_NAMES,
    PRIMARY_ITEM_NAMES,
    get_conventional_names,
    is_list_name,
    normalize_name,
)

VALUE_ROLES = ("rank", "score", "relevance")
# Spark names the fields of a tuple `_1` and `_2`, or `col1` and `col2`.
POSITIONAL_FIELD_PREFIXES = ("_", "col")


def unnest_items(builder: InputBuilder, value_role: str) -> None:
    """Add a column for each part of the nested column that holds the items, if there is exactly one.

    A map's values, and the second element of a pair, are named `value_role`.
    """
    indexes = _find_nested_item_columns(builder)
    if len(indexes) != 1:
        return
    resolver = builder.resolver
    parent = builder.columns[indexes[0]]
    resolver.assign("list", indexes)
    if isinstance(parent.data_type, T.MapType):
        parts = {
            "item": parent.with_sql(f"map_keys({parent.sql})", T.ArrayType(parent.data_type.keyType)),
            value_role: parent.with_sql(f"map_values({parent.sql})", T.ArrayType(parent.data_type.valueType)),
        }
    else:
        parts = get_struct_fields(parent)
        item_names = {*ITEM_ID_NAMES, *map(normalize_name, resolver.get_configured_names("item"))}
        if len(parts) == 2 and item_names.isdisjoint(map(normalize_name, parts)):
            parts = _rename_item_field(parts, value_role)
    for name, part in parts.items():
        builder.add_column(name, part)
    # A setting that names the nested column has selected it. Its parts are resolved by their own names.
    resolver.remove_mappings_to(resolver.column_names[indexes[0]])


def _find_nested_item_columns(builder: InputBuilder) -> list[int]:
    """Return the indexes of the maps and lists of structs that could hold the items."""
    resolver = builder.resolver
    nested_indexes = [index for index, column in enumerate(builder.columns) if _is_score_map_or_struct_list(column)]
    configured_indexes = resolver.get_configured_indexes_unless_nested("item")
    if configured_indexes is not None:
        return [index for index in nested_indexes if index in configured_indexes]
    flat_indexes = [index for index in range(len(builder.columns)) if index not in nested_indexes]
    if resolver.match_first_tier(flat_indexes, [PRIMARY_ITEM_NAMES]):
        return []
    if len(nested_indexes) > 1:
        return [index for index in nested_indexes if is_list_name(resolver.column_names[index])]
    return nested_indexes


def _is_score_map_or_struct_list(column: Expression) -> bool:
    if isinstance(column.data_type, T.MapType):
        return isinstance(column.data_type.valueType, T.NumericType)
    return column.is_list and isinstance(column.element_type, T.StructType)


def _rename_item_field(fields: dict[str, Expression], value_role: str) -> dict[str, Expression]:
    """Rename to `item` the one of two `fields` that cannot be a rank, score or grade.

    Position decides only in a tuple, because JSON does not preserve the order of fields.
    """
    if all(name.startswith(POSITIONAL_FIELD_PREFIXES) for name in fields):
        return dict(zip(("item", value_role), fields.values(), strict=True))
    value_names = {name for role in VALUE_ROLES for name in get_conventional_names(role)}
    candidates = [
        name
        for name, field in fields.items()
        if normalize_name(name) not in value_names and not isinstance(field.element_type, T.FractionalType)
    ]
    candidates = [name for name in candidates if normalize_name(name).endswith("id")] or candidates
    if len(candidates) != 1:
        return fields
    return {("item" if name == candidates[0] else name): field for name, field in fields.items()}
