"""Decide whether an array in the item column is a list of items or one composite id, such as a semantic id."""

from __future__ import annotations

from collections.abc import Collection

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import STRING_TYPE, Expression
from receval.inputs.ids import to_exact_ids
from receval.schema.column_roles import (
    AMBIGUOUS_ITEM_NAMES,
    PRIMARY_RANK_NAMES,
    get_conventional_names,
    is_list_name,
    normalize_name,
)


def resolve_item_array(builder: InputBuilder, item: Expression, value_roles: Collection[str]) -> Expression:
    """Return `item` as one id per row if the source has lists = false, and otherwise unchanged.

    Raises:
        InputError: If `lists` is not set, and one of `value_roles` is a scalar, as in a table with a row per item.
    """
    # The items of a map or of a list of structs are always a list.
    if "list" in builder.resolver.resolved_mapping:
        return item
    if builder.source.lists is False:
        return join_id_parts(builder, item)
    if builder.source.lists is None and (name := _find_scalar_value_column(builder, value_roles)):
        hint = builder.named_source.format_option_hint("lists", False)
        raise InputError(
            f'{item.origin} holds arrays, but "{name}" has one value per row, so an array could be one id or a list. '
            f"If it is one id, set {hint} for each input that has such ids. "
            f'If it is a list, set lists = true, which ignores "{name}".'
        )
    return item


def join_id_parts(builder: InputBuilder, item: Expression) -> Expression:
    """Convert each array to text such as `[1, 2, 3]`, which is also how Python writes it to a file."""
    parts = builder.define_column(to_exact_ids(item))
    return parts.with_sql(f"if(array_size({parts.sql}) > 0, string({parts.sql}), null)", STRING_TYPE)


def _find_scalar_value_column(builder: InputBuilder, value_roles: Collection[str]) -> str | None:
    """Return the name of a scalar column for one of `value_roles`, unless an earlier role has a parallel list."""
    resolver = builder.resolver
    for role in value_roles:
        indexes = resolver.get_configured_indexes(role)
        if indexes is None:
            indexes = resolver.match_first_tier(resolver.find_unassigned(), [_get_per_item_names(builder, role)])
        if any(builder.columns[index].is_list for index in indexes):
            return None
        for index in indexes:
            if isinstance(builder.columns[index].data_type, T.NumericType | T.BooleanType):
                return resolver.column_names[index]
    return None


def _get_per_item_names(builder: InputBuilder, role: str) -> Collection[str]:
    """Return the names of `role` that imply a row per item.

    Beside a column that is named like a list, a score or a position may describe the whole list, but a rank cannot.
    """
    item_name = builder.resolver.resolved_mapping["item"][0]
    if is_list_name(item_name) or normalize_name(item_name) in AMBIGUOUS_ITEM_NAMES:
        return PRIMARY_RANK_NAMES if role == "rank" else ()
    return get_conventional_names(role)
