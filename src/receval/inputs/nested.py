"""Access the nested fields of struct and map columns by path, such as `request.user_id`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pyspark.sql import types as T

from receval.inputs.expressions import STRING_TYPE, Expression
from receval.schema.column_roles import normalize_name
from receval.spark.sql import quote_identifier, quote_literal


def resolve_field_paths(names: Iterable[str], columns: Mapping[str, Expression]) -> dict[str, Expression]:
    """Return the nested field for each of `names` that is a valid path into `columns`.

    A path into a list of structs also adds the other fields of that struct, under their field names.
    """
    paths = [name for name in dict.fromkeys(names) if "." in name and name not in columns]
    reserved_names = {normalize_name(path.rpartition(".")[2]) for path in paths}
    reserved_names.update(map(normalize_name, columns))
    fields: dict[str, Expression] = {}
    for path in paths:
        column_name, *parent_names, field_name = path.split(".")
        parent = _find_by_name(column_name, columns)
        for parent_name in parent_names:
            parent = parent and _get_field(parent, parent_name)
        field = parent and _get_field(parent, field_name)
        if parent is None or field is None:
            continue
        fields[path] = field
        if parent.is_list:
            for name, sibling in get_struct_fields(parent).items():
                if normalize_name(name) not in reserved_names:
                    fields[name] = sibling
    return fields


def get_struct_fields(parent: Expression) -> dict[str, Expression]:
    """Return the fields of a struct, or those of a list of structs as parallel lists. Other types have none."""
    if not isinstance(parent.element_type, T.StructType):
        return {}
    fields = {}
    for field in parent.element_type.fields:
        data_type = T.ArrayType(field.dataType) if parent.is_list else field.dataType
        fields[field.name] = parent.with_sql(f"{parent.sql}.{quote_identifier(field.name)}", data_type)
    return fields


def get_nested_names(columns: Iterable[Expression], value_role: str) -> set[str]:
    """Return the names under which the parts of a map or of a list of structs can become columns."""
    names: set[str] = set()
    for column in columns:
        fields = get_struct_fields(column)
        if isinstance(column.data_type, T.MapType) or (column.is_list and fields):
            names.update(["item", value_role, *fields])
    return names


def _get_field(parent: Expression, name: str) -> Expression | None:
    """Return the struct field or the map entry called `name`."""
    if isinstance(parent.data_type, T.MapType) and parent.data_type.keyType == STRING_TYPE:
        return parent.with_sql(f"try_element_at({parent.sql}, {quote_literal(name)})", parent.data_type.valueType)
    return _find_by_name(name, get_struct_fields(parent))


def _find_by_name(name: str, candidates: Mapping[str, Expression]) -> Expression | None:
    """Return the candidate called `name`, or else the only one with the same normalized name."""
    if name in candidates:
        return candidates[name]
    matches = [candidates[key] for key in candidates if normalize_name(key) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else None
