"""Resolve the columns that decide whether an event is an interaction: its type, its labels and its quantity."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnResolver
from receval.inputs.expressions import BOOLEAN_TYPE, DOUBLE_TYPE, Expression, is_missing_number
from receval.inputs.labels import MAX_TARGET_GRADE, to_grades
from receval.inputs.objectives import find_objective_columns
from receval.schema.column_roles import (
    FALLBACK_GRADE_TIERS,
    FLAG_COLUMN_NAMES,
    GRADE_NAMES,
    ROLE_NAME_TIERS,
    get_conventional_names,
    normalize_name,
)

# In a column with such a name, 0 is an opinion. In any other label column, it is the absence of an action.
RATING_NAME = "rating|stars|score|relevance|grade"
GRADE_VALUE = r"[-+]?[\d.,]+(e[-+]?\d+)?|true|false|n/?a"
FLAG_VALUE = f"{GRADE_VALUE}|yes|no|[ynft]"
SCALAR_TYPES = (T.NumericType, T.BooleanType, T.StringType)

ColumnMapping = Mapping[str, Sequence[str]]


def resolve_interaction_columns(builder: InputBuilder, truth_columns: ColumnMapping | None = None) -> None:
    """Resolve the event type, label and quantity into `builder.expressions`, after the user and the item.

    A column that has one of these roles in `truth_columns` has the same role here, unless the settings name another.
    """
    truth_columns = truth_columns or {}
    if "objective" not in builder.expressions:
        tiers = [_normalize_names(truth_columns.get("objective", [])), *ROLE_NAME_TIERS["objective"]]
        _assign_column(builder, "objective", _match_columns(builder, tiers))
    if builder.resolver.get_configured_indexes("relevance") != []:
        _resolve_labels(builder, truth_columns)
    resolve_quantity(builder)


def resolve_quantity(builder: InputBuilder) -> None:
    """Resolve the quantity into `builder.expressions`. Its column may also be the grade or the value."""
    indexes = [index for index, column in enumerate(builder.columns) if _has_value_per_item(builder, column)]
    _assign_column(builder, "quantity", builder.resolver.match_first_tier(indexes, ROLE_NAME_TIERS["quantity"]))


def has_rating_label(resolver: ColumnResolver) -> bool:
    """Return whether the resolved label is a rating, as opposed to a flag or a count."""
    label_names = resolver.resolved_mapping.get("relevance", [])
    return any(re.search(RATING_NAME, normalize_name(name)) for name in label_names)


def _resolve_labels(builder: InputBuilder, truth_columns: ColumnMapping) -> None:
    """Set the expression `relevance` to the row's grade, and `action` to whether any label is nonzero.

    A rating without flags sets no `action`, because every rated item was seen.
    """
    resolver = builder.resolver
    flag_indexes = _find_flags(builder)
    grade = _resolve_grade(builder, truth_columns, flag_indexes)
    flags = {
        index: _parse_flag(builder.columns[index]) for index in flag_indexes if index not in resolver.assigned_indexes
    }
    if grade is None:
        if not flags:
            return
        flag_names = " or ".join(resolver.column_names[index] for index in flags)
        builder.record_inference(f"rows with {flag_names} as interactions")
        grade = _build_greatest(_select_objective_flags(builder, flags), "0d", DOUBLE_TYPE)
    builder.expressions["relevance"] = grade
    if flags or not has_rating_label(resolver):
        labels = [grade, *flags.values()]
        are_nonzero = [label.map(lambda sql: f"nanvl({sql}, 0d) != 0", BOOLEAN_TYPE) for label in labels]
        builder.expressions["action"] = _build_greatest(are_nonzero, "false", BOOLEAN_TYPE)


def _resolve_grade(builder: InputBuilder, truth_columns: ColumnMapping, flag_indexes: list[int]) -> Expression | None:
    """Resolve the label that decides whether an interaction is positive, and return it as doubles.

    The candidates are, in order: the label of the ground truth, a column named like a grade, the only flag, and a
    column with a fallback name such as `target`.
    """
    resolver = builder.resolver
    is_configured = resolver.is_configured("relevance")
    grades = builder.settings.grades
    truth_labels = truth_columns.get("relevance", [])
    # A ground truth with a flag for each objective has no single label.
    indexes = _match_columns(builder, [_normalize_names(truth_labels)]) if len(truth_labels) == 1 else []
    if truth_labels and not indexes and not is_configured:
        # The setting `grades` describes a column that this input lacks.
        grades = None
    if not indexes:
        candidates = _match_columns(builder, [GRADE_NAMES])
        indexes = [index for index in candidates if grades or _matches_sample(builder, index, GRADE_VALUE)]
    if not indexes and len(flag_indexes) == 1 and _matches_sample(builder, flag_indexes[0], GRADE_VALUE):
        indexes = flag_indexes
    if not (indexes or flag_indexes or is_configured):
        truth_item_names = _normalize_names(truth_columns.get("item", []))
        indexes = [
            index
            for index in _match_columns(builder, FALLBACK_GRADE_TIERS)
            if resolver.get_normalized_name(index) not in truth_item_names
            and _has_grade_values(builder, index, allows_text=bool(grades))
        ]
    label = _assign_column(builder, "relevance", indexes)
    if label is None:
        return None
    return builder.define_column(to_grades(builder, label, grades))


def _has_grade_values(builder: InputBuilder, index: int, allows_text: bool) -> bool:
    """Return whether the column holds grades. A `target` may hold item ids instead, so all its rows are checked."""
    if not (allows_text or _matches_sample(builder, index, GRADE_VALUE)):
        return False
    if builder.resolver.get_normalized_name(index) != "target":
        return True
    column = builder.columns[index]
    labels = builder.frame.selectExpr(f"{column.exploded_sql} as label")
    is_id = F.expr("nanvl(try_cast(label as double), 0d)") > MAX_TARGET_GRADE
    if column.is_text and not allows_text:
        is_grade = F.lower(F.trim("label")).rlike(f"^({GRADE_VALUE})$")
        is_id |= ~(F.expr(is_missing_number("label")) | is_grade)
    return labels.where(is_id).isEmpty()


def _find_flags(builder: InputBuilder) -> list[int]:
    """Return the indexes of columns such as `clicked`, and of a column per objective such as `clicks` and `carts`."""
    flag_names = set(FLAG_COLUMN_NAMES)
    objective_indexes = _find_objective_labels(builder).values()
    if len(objective_indexes) > 1:
        flag_names.update(map(builder.resolver.get_normalized_name, objective_indexes))
    return [index for index in _match_columns(builder, [flag_names]) if _matches_sample(builder, index, FLAG_VALUE)]


def _find_objective_labels(builder: InputBuilder) -> dict[str, int]:
    """Return by objective the index of a column such as `clicks` or `clicks_label`."""
    return find_objective_columns(builder, ["", *get_conventional_names("relevance")])


def _select_objective_flags(builder: InputBuilder, flags: Mapping[int, Expression]) -> list[Expression]:
    """Return the `flags` that the setting `objectives` selects, or all of them if it selects none."""
    mapping = builder.settings.objectives or {}
    selected_objectives = {*mapping, *mapping.values()}
    selected_flags = [
        flags[index]
        for objective, index in _find_objective_labels(builder).items()
        if objective in selected_objectives and index in flags
    ]
    return selected_flags or list(flags.values())


def _parse_flag(column: Expression) -> Expression:
    """Convert a flag to doubles. The text `yes` is 1, and text that is neither a number nor a boolean is null."""
    if not column.is_text:
        return column.cast(DOUBLE_TYPE)
    return column.map(
        lambda sql: f"coalesce(try_cast({sql} as double), double(try_cast({sql} as boolean)))", DOUBLE_TYPE
    )


def _build_greatest(operands: Sequence[Expression], lower_bound: str, element_type: T.DataType) -> Expression:
    """Build the maximum of `operands` and the SQL literal `lower_bound`, element by element if any is a list."""
    arguments = ", ".join(f"get({operand.sql}, index)" if operand.is_list else operand.sql for operand in operands)
    greatest = f"greatest({lower_bound}, {arguments})"
    first_list = next((operand for operand in operands if operand.is_list), None)
    if first_list is None:
        return operands[0].with_sql(greatest, element_type)
    return first_list.with_sql(f"transform({first_list.sql}, (unused, index) -> {greatest})", T.ArrayType(element_type))


def _assign_column(builder: InputBuilder, role: str, inferred_indexes: list[int]) -> Expression | None:
    """Assign `role` to the column that the settings name, or else to the only one of `inferred_indexes`."""
    indexes = builder.resolver.get_configured_indexes(role)
    if indexes is None:
        indexes = inferred_indexes
    if len(indexes) > 1:
        raise builder.resolver.create_ambiguity_error(role, indexes)
    if not builder.resolver.assign(role, indexes):
        return None
    column = builder.columns[indexes[0]]
    if not isinstance(column.element_type, (*SCALAR_TYPES, T.NullType)):
        raise column.create_type_error("numbers or text")
    builder.expressions[role] = column
    return column


def _match_columns(builder: InputBuilder, tiers: Iterable[Collection[str]]) -> list[int]:
    """Return the indexes of the unassigned columns with a value per item, in the first of `tiers` that has any."""
    resolver = builder.resolver
    indexes = [index for index in resolver.find_unassigned() if _has_value_per_item(builder, builder.columns[index])]
    return resolver.match_first_tier(indexes, tiers)


def _has_value_per_item(builder: InputBuilder, column: Expression) -> bool:
    item = builder.expressions.get("item")
    has_item_lists = item is not None and item.is_list
    return isinstance(column.element_type, SCALAR_TYPES) and (has_item_lists or not column.is_list)


def _matches_sample(builder: InputBuilder, index: int, pattern: str) -> bool:
    """Return False if a text column has a sampled value that `pattern` rejects. A `rating` of PG-13 is not a label."""
    column = builder.columns[index]
    if not column.is_scalar_text:
        return True
    return all(re.fullmatch(pattern, value.strip().lower()) for value in builder.get_sample(column))


def _normalize_names(names: Iterable[str]) -> set[str]:
    return {normalize_name(name) for name in names} - {""}
