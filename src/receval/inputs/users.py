"""Resolve the user key of an input."""

from __future__ import annotations

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression
from receval.inputs.nested import get_struct_fields
from receval.inputs.objectives import split_session_type

# The normalized name of OTTO's column that joins the session and the objective.
SESSION_TYPE_NAME = "sessiontype"


def resolve_users(builder: InputBuilder) -> None:
    """Resolve the columns of the user key into `builder.user_parts`."""
    indexes = builder.resolver.resolve("user")
    if not indexes:
        raise builder.resolver.create_missing_error("user")
    user_parts = [builder.columns[index] for index in indexes]
    if len(indexes) == 1 and builder.resolver.get_normalized_name(indexes[0]) == SESSION_TYPE_NAME:
        user_parts = [split_session_type(builder, user_parts[0])]
    if builder.table.format == "json" and all(map(_is_serialized_column, builder.columns)):
        raise InputError(
            f"{builder.name}: the JSON seems to have an entry per column, as pandas' to_json writes by default. "
            'Save it with orient="records", lines=True. If the user id is a nested field, name it by its path.'
        )
    for part in user_parts:
        if part.is_list:
            raise part.create_type_error("single ids")
    builder.user_parts = [builder.parse_ids(part) for part in user_parts]


def _is_serialized_column(value: Expression) -> bool:
    """Return whether a JSON `value` could be a whole column: an array, or an object whose keys are row numbers."""
    if isinstance(value.data_type, T.ArrayType | T.MapType):
        return True
    field_names = get_struct_fields(value)
    return bool(field_names) and all(name.isdigit() for name in field_names)
