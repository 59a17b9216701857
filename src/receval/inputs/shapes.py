"""Resolve the items of an input in any supported shape, with the rank, score or grade of each item."""

from __future__ import annotations

from pyspark.sql import types as T

from receval.inputs.array_ids import resolve_item_array
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import BOOLEAN_TYPE, LONG_TYPE, STRING_TYPE, Expression, parse_numbers
from receval.inputs.nested import get_struct_fields
from receval.inputs.objectives import find_objective_columns, unpivot_columns, unpivot_map, unpivot_value_columns
from receval.inputs.row_ids import create_row_ids
from receval.inputs.text_lists import parse_id_lists, parse_text_items
from receval.inputs.text_splitting import split_text
from receval.inputs.unnesting import unnest_items
from receval.inputs.wide_lists import combine_wide_columns, find_wide_columns
from receval.schema.column_roles import AMBIGUOUS_ITEM_NAMES, PRIMARY_ITEM_NAMES, get_conventional_names, is_list_name
from receval.spark.sql import build_array_size, build_raise_error

ORDER_ROLES = ("rank", "score")
NOT_A_GRADE = r"(?i)^(?!(?:-?\d|-?\d*\.\d*(?:e-\d+)?|true|false|n/?a)$)"
# The lists of these roles are not exploded along with the items.
NON_PARALLEL_ROLES = ("source", "raw_time")


def resolve_items(builder: InputBuilder, value_roles: tuple[str, ...], resolves_objective: bool = True) -> None:
    """Resolve the item and `value_roles` into `builder.expressions`, either all as scalars or as parallel lists.

    Args:
        builder: An input whose users are resolved.
        value_roles: The roles of the numbers that describe an item, such as rank and score. The last one is also the
            role of a map's values, and of an unnamed number beside an item.
        resolves_objective: Whether to look for an objective column, and for a value column per objective.
    """
    resolver = builder.resolver
    unnest_items(builder, value_roles[-1] if value_roles else "score")
    if resolves_objective and "objective" not in builder.expressions:
        builder.resolve_column("objective")
    item = _resolve_item_column(builder, value_roles)

    # A configured score takes precedence over an inferred rank.
    if value_roles == ORDER_ROLES and resolver.is_configured("score") and not resolver.is_configured("rank"):
        value_roles = ("score",)

    def is_parallel(column: Expression) -> bool:
        return column.is_scalar_text or item.is_scalar_text or column.is_list == item.is_list

    for role in value_roles:
        accepts_bare_names = role == value_roles[-1]
        if not (resolves_objective and unpivot_value_columns(builder, role, accepts_bare_names)):
            builder.resolve_column(role, is_parallel)
    resolved_roles = [role for role in value_roles if role in builder.expressions]

    if item.is_scalar_text:
        first_value = builder.expressions[resolved_roles[0]] if resolved_roles else None
        ids = parse_text_items(builder, item, first_value)
    else:
        ids = builder.parse_ids(item)
    builder.expressions["item"] = ids
    for role in resolved_roles:
        # With the setting `grades`, `resolve_truth_grades` converts the label.
        if not (role == "relevance" and builder.settings.grades):
            builder.expressions[role] = _parse_item_values(builder, builder.expressions[role], ids)


def explode_items(builder: InputBuilder) -> None:
    """Convert lists of items to a row per item. An empty list keeps one row, in which the role `listed` is false."""
    items = builder.expressions["item"]
    if not items.is_list:
        return
    for role, values in builder.expressions.items():
        if values.is_list and role not in ("item", *NON_PARALLEL_ROLES):
            parallel_list = builder.define_column(_require_equal_length(builder, values, items))
            builder.expressions[role] = values.with_sql(f"get({parallel_list.sql}, list_index)", values.element_type)
    builder.frame = builder.frame.selectExpr("*", f"posexplode_outer({items.sql}) as (list_index, list_element)")
    builder.expressions["item"] = items.with_sql("list_element", items.element_type)
    builder.expressions["listed"] = items.with_sql("list_index is not null", BOOLEAN_TYPE)


def _resolve_item_column(builder: InputBuilder, value_roles: tuple[str, ...]) -> Expression:
    """Return the items from the first shape that fits: one column, wide columns, a column per objective, or rows."""
    resolver = builder.resolver
    eligible_indexes = [index for index in range(len(builder.columns)) if _can_hold_items(builder, index)]
    indexes = resolver.resolve("item", eligible_indexes)
    if len(indexes) == 1:
        if not resolver.is_configured("item"):
            _validate_no_competing_column(builder, indexes[0], value_roles)
        return _unpack_item_column(builder, builder.columns[indexes[0]], value_roles)
    if not indexes:
        indexes = resolver.assign("item", find_wide_columns(resolver))
    if indexes:
        return combine_wide_columns(builder, indexes)
    if indexes_by_objective := find_objective_columns(builder):
        resolver.assign("item", list(indexes_by_objective.values()))
        columns = {objective: builder.columns[index] for objective, index in indexes_by_objective.items()}
        return _unpivot_item_columns(builder, columns)
    return create_row_ids(builder)


def _unpack_item_column(builder: InputBuilder, column: Expression, value_roles: tuple[str, ...]) -> Expression:
    """Return the items in `column`. A struct or a map holds the items of each objective."""
    if isinstance(column.data_type, T.StructType):
        return _unpivot_item_columns(builder, get_struct_fields(column))
    if isinstance(column.data_type, T.MapType):
        return unpivot_map(builder, "item", column)
    if column.is_list:
        return resolve_item_array(builder, column, value_roles)
    return column


def _can_hold_items(builder: InputBuilder, index: int) -> bool:
    """Return False for a column with an ambiguous name, such as `label`, that holds grades or scores."""
    resolver = builder.resolver
    name = resolver.get_normalized_name(index)
    if name not in AMBIGUOUS_ITEM_NAMES:
        return True
    unassigned_indexes = set(range(len(builder.columns))) - resolver.assigned_indexes
    if resolver.is_configured("item") or resolver.match_first_tier(unassigned_indexes, [PRIMARY_ITEM_NAMES]):
        return False
    column = builder.columns[index]
    if column.is_scalar_text:
        return len(unassigned_indexes) == 1 or not builder.has_only_non_matches(column, NOT_A_GRADE)
    if isinstance(column.element_type, T.FractionalType | T.BooleanType):
        return False
    return not isinstance(column.data_type, T.NumericType) or name in ("groundtruth", "truth")


def _validate_no_competing_column(builder: InputBuilder, item_index: int, value_roles: tuple[str, ...]) -> None:
    """Raise ColumnError if another column could hold the items.

    A table often has a model's input sequence beside its output, or beside its target.
    """
    resolver = builder.resolver
    value_names = {name for role in value_roles for name in get_conventional_names(role)}
    may_be_input_sequence = builder.columns[item_index].is_list and "relevance" in value_roles
    for index in resolver.find_unassigned():
        column = builder.columns[index]
        name = resolver.get_normalized_name(index)
        is_id_array = column.is_list and not isinstance(column.element_type, T.FractionalType)
        is_item_list = is_list_name(name) and name not in value_names and (column.is_scalar_text or is_id_array)
        is_scalar_target = name in ("target", "label") and not (column.is_list or column.is_scalar_text)
        if is_item_list or (may_be_input_sequence and is_scalar_target):
            raise resolver.create_ambiguity_error("item", [index, item_index])


def _unpivot_item_columns(builder: InputBuilder, columns_by_objective: dict[str, Expression]) -> Expression:
    """Convert a column of ids or of lists per objective to a row per objective, and return its list of items."""
    lists = {}
    for objective, column in columns_by_objective.items():
        ids = builder.parse_ids(parse_id_lists(builder, column) if column.is_scalar_text else column)
        if not ids.is_list:
            ids = ids.with_sql(f"if({ids.sql} is null, null, array({ids.sql}))", T.ArrayType(ids.data_type))
        lists[objective] = ids
    # The flag that `parse_id_lists` sets would describe the last column only.
    builder.expressions.pop("split", None)
    id_type = STRING_TYPE if any(ids.is_text for ids in lists.values()) else LONG_TYPE
    return unpivot_columns(builder, "item", {objective: ids.cast(id_type) for objective, ids in lists.items()})


def _parse_item_values(builder: InputBuilder, values: Expression, items: Expression) -> Expression:
    """Convert ranks, scores or grades to numbers, in the same shape as `items`."""
    if items.is_list and values.is_scalar_text:
        values = builder.define_column(split_text(values))
    if values.is_list != items.is_list:
        raise values.create_type_error("lists of numbers" if items.is_list else "single numbers")
    # Integers and floats are not widened to doubles, which keeps the shuffle small.
    if isinstance(values.element_type, T.ByteType | T.ShortType):
        values = values.cast(T.IntegerType())
    elif not isinstance(values.element_type, T.IntegralType | T.FloatType):
        values = parse_numbers(values, builder.table.has_decimal_comma)
    return _require_equal_length(builder, values, items) if items.is_list else values


def _require_equal_length(builder: InputBuilder, values: Expression, items: Expression) -> Expression:
    """Make the list `values` raise InputError unless it has one element for each of `items`."""
    values = builder.define_column(values)
    error = build_raise_error(
        f"{values.origin} and the items differ in length for user", builder.user_parts[0].sql, "- give one per item."
    )
    has_equal_length = f"{build_array_size(values.sql)} = {build_array_size(items.sql)}"
    return values.with_sql(f"if({has_equal_length}, {values.sql}, {error})", values.data_type)
