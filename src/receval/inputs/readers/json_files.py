"""Read JSON Lines, a JSON document of records, or one JSON object with an entry per user."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pyspark.sql import DataFrameReader
from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.readers.files import BYTE_ORDER_MARK, MAX_SAMPLED_LINE_LENGTH, FileSource, is_truncated
from receval.inputs.readers.score_maps import is_score_map
from receval.inputs.readers.table import SourceTable
from receval.schema.column_roles import ITEM_ID_NAMES, normalize_name
from receval.spark.sql import build_raise_error, disable_codegen, quote_identifier, quote_literal

OBJECT_KEY = r'"((?:[^"\\]|\\.)*)"\s*:'
# An object whose first non-null value is an array or an object.
OBJECT_OF_CONTAINERS = re.compile(rf"\s*\{{(?:\s*{OBJECT_KEY}\s*null\s*,)*\s*{OBJECT_KEY}\s*(?P<bracket>[\[{{])")
# Comments in the styles //, # and /* */, followed by the start of an object or of a nested array.
COMMENTS_BEFORE_JSON = re.compile(r'(?>\s*(?:(?://|#)[^\n]*|/\*.*?\*/))++\s*(?:\{\s*"|\[\s*[\[{])', re.DOTALL)
ADJACENT_OBJECTS = r"\}\s*\{"
NESTED_VALUE = r"^\[?\{|^\[\["
# A JSON string cannot contain a line break, so this never matches inside one.
ADJACENT_DOCUMENTS = r"[\]}][ \t\r]*\n\s*[\[{]"

FAILFAST_OPTIONS = "map('mode', 'FAILFAST')"
MAX_COLUMNS = 1000
STRING_TYPE = T.StringType()
SCORE_MAP_TYPE = T.MapType(STRING_TYPE, T.DoubleType())


def is_json_file(files: FileSource) -> bool:
    """Return whether the content starts with an object or an array, possibly after comments."""
    return files.first_lines[0].lstrip().startswith(("{", "[")) or has_leading_comment(files.first_lines)


def has_leading_comment(lines: list[str]) -> bool:
    """Return whether `lines` are JSON that is preceded by a comment."""
    return bool(COMMENTS_BEFORE_JSON.match(_join_sample(lines)))


def read_json(files: FileSource) -> SourceTable:
    """Read `files` as one object keyed by user if no sampled key names a user or item column, or else as records."""
    if files.lowercase_options.get("allowcomments", "").lower() != "true":
        _reject_leading_comment(files)
    sample = _join_sample(files.first_lines)
    match = OBJECT_OF_CONTAINERS.match(sample)
    if match and files.key_names.isdisjoint(map(normalize_name, re.findall(OBJECT_KEY, sample))):
        return _read_object_by_user(files, has_scores=match["bracket"] == "{")
    return _read_records(files, _is_multi_line(files))


def _join_sample(lines: list[str]) -> str:
    return "\n".join(lines)[:MAX_SAMPLED_LINE_LENGTH]


def _reject_leading_comment(files: FileSource) -> None:
    if has_leading_comment(files.first_lines):
        raise InputError(
            f"{files.name}: the file starts with a comment, {files.first_lines[0].strip()[:120]!r}, and JSON does not "
            "allow comments. Remove it, so that the file starts with { or [."
        )


def _is_multi_line(files: FileSource) -> bool:
    """Return whether each file is one document. Spark would silently read only the first of several documents."""
    first_line = files.first_lines[0].strip()
    is_complete_line = first_line.endswith(("}", "]")) or is_truncated(files.first_lines[0])
    is_json_lines = is_complete_line and first_line.startswith("{")
    default_option = "false" if is_json_lines else "true"
    if files.lowercase_options.get("multiline", default_option).lower() == "false":
        return False
    whole_files = files.text_reader.text(files.path, wholetext=True)
    if whole_files.where(f"value rlike {quote_literal(ADJACENT_DOCUMENTS)}").isEmpty():
        return True
    if is_complete_line:
        return False
    # With the option allowComments, a comment can be why the first line is incomplete.
    _reject_leading_comment(files)
    raise InputError(
        f"{files.name}: a file holds several JSON values that span lines, and Spark reads only the first. "
        "Put each on one line, as `jq -c . FILE` does, or put them all in one array."
    )


def _read_records(files: FileSource, is_multi_line: bool) -> SourceTable:
    """Read a row per record. An `{item: number}` object becomes a map column."""
    options: dict[str, str | bool] = {**files.lowercase_options, "multiline": is_multi_line, "mode": "FAILFAST"}
    reader = files.spark.read.options(**options)
    schema = None if is_multi_line else _build_score_map_schema(files)
    if schema is None:
        schema = _convert_score_maps(reader.json(files.path).schema, files.key_names)
        is_document = is_multi_line or len(files.first_lines) == 1
        if is_document and (records_field := _find_records_field(schema, files.key_names)):
            field_name, record_type = records_field
            return _unwrap_records(files, reader, schema, field_name, record_type)
    return SourceTable(reader.schema(schema).json(files.path), "json", ("JSON records",))


def _build_score_map_schema(files: FileSource) -> T.StructType | None:
    """Build the schema of JSON Lines whose sample has a score map, or return None if it has none.

    Spark's schema inference would create a field for every item. The other values are read as their JSON text.
    """
    entries_by_field = _collect_object_entries(files.first_lines)
    map_names = [name for name, entries in entries_by_field.items() if is_score_map(entries, files.key_names)]
    if not map_names:
        return None
    key_rows = files.lines.selectExpr("explode(json_object_keys(value))").distinct().limit(MAX_COLUMNS).collect()
    field_types: dict[str, T.DataType] = {
        name: T.MapType(STRING_TYPE, STRING_TYPE) if name in entries_by_field else STRING_TYPE
        for name in sorted(row[0] for row in key_rows)
    }
    return _to_struct_type(field_types | dict.fromkeys(map_names, SCORE_MAP_TYPE))


def _collect_object_entries(lines: list[str]) -> dict[str, list[tuple[str, Any]]]:
    """Collect, for each field of the records in `lines` that holds objects, the entries of those objects."""
    entries_by_field: dict[str, list[tuple[str, Any]]] = {}
    for line in lines:
        # A truncated line is closed after its last complete entry.
        record_text = line.rpartition(",")[0] + "}}" if is_truncated(line) else line
        # Spark reports malformed lines.
        with suppress(ValueError, AttributeError):
            for name, value in json.loads(record_text).items():
                if isinstance(value, dict):
                    entries_by_field.setdefault(name, []).extend(value.items())
    return entries_by_field


def _to_struct_type(field_types: Mapping[str, T.DataType]) -> T.StructType:
    return T.StructType([T.StructField(name, data_type) for name, data_type in field_types.items()])


def _convert_score_maps(schema: T.StructType, key_names: Collection[str]) -> T.StructType:
    """Return `schema` with a map in place of each inferred struct that is `{item: number}`."""
    return _to_struct_type(
        {
            field.name: SCORE_MAP_TYPE if _is_score_struct(field.dataType, key_names) else field.dataType
            for field in schema
        }
    )


def _is_score_struct(data_type: T.DataType, key_names: Collection[str]) -> bool:
    if not isinstance(data_type, T.StructType):
        return False
    example_entries = [(field.name, 0 if isinstance(field.dataType, T.NumericType) else "") for field in data_type]
    return is_score_map(example_entries, key_names)


def _find_records_field(schema: T.StructType, key_names: set[str]) -> tuple[str, T.StructType] | None:
    """Return the name and element type of the only array of objects, if no field outside it names a user."""
    structs = [schema, *(field.dataType for field in schema if isinstance(field.dataType, T.StructType))]
    outer_names = {normalize_name(name) for struct in structs for name in struct.names}
    arrays = [
        (field.name, field.dataType.elementType)
        for field in schema
        if isinstance(field.dataType, T.ArrayType) and isinstance(field.dataType.elementType, T.StructType)
    ]
    return arrays[0] if len(arrays) == 1 and outer_names.isdisjoint(key_names - ITEM_ID_NAMES) else None


def _unwrap_records(
    files: FileSource, reader: DataFrameReader, schema: T.StructType, field_name: str, record_type: T.StructType
) -> SourceTable:
    """Read a row per element of `field_name`. The document's scalars, such as a model name, are added to each row."""
    scalar_types = {
        field.name: field.dataType
        for field in schema
        if isinstance(field.dataType, T.AtomicType) and field.name not in record_type.names
    }
    records_type = T.ArrayType(_convert_score_maps(record_type, files.key_names))
    documents = reader.schema(_to_struct_type({**scalar_types, field_name: records_type})).json(files.path)
    rows = documents.selectExpr(*map(quote_identifier, scalar_types), f"inline({quote_identifier(field_name)})")
    return SourceTable(rows, "json", (f'JSON records under "{field_name}"',))


def _read_object_by_user(files: FileSource, has_scores: bool) -> SourceTable:
    """Read `{user: {item: number}}` if `has_scores`, or else `{user: [items]}`."""
    first_line = files.first_lines[0]
    is_single_line = first_line.count("{") == first_line.count("}") or is_truncated(first_line)
    documents = files.lines if is_single_line else files.text_reader.text(files.path, wholetext=True)
    several_objects_error = build_raise_error(
        f"{files.name}: the file", "value", "holds several JSON objects. Put each on a line of its own."
    )
    without_bom = f"trim(leading {quote_literal(BYTE_ORDER_MARK)} from value)"
    document = f"if(value rlike {quote_literal(ADJACENT_OBJECTS)}, {several_objects_error}, {without_bom})"
    user_entries = documents.where("trim(value) != ''").selectExpr(
        f"explode(from_json({document}, 'map<string, string>', {FAILFAST_OPTIONS})) as (user, entry)"
    )

    if has_scores:
        shape = "{user: {item: number}}"
        parsed_entry = f"from_json(entry, 'map<string, string>', {FAILFAST_OPTIONS})"
        columns = ["map_keys(entry) as items", f"map_values(entry) as {files.named_source.value_role}"]
    else:
        shape = "{user: [items]}"
        nested_error = build_raise_error(
            f"{files.name}: the list", "entry", "is not a flat list of ids. Write {item: score} instead."
        )
        item_list = f"from_json(entry, 'array<string>', {FAILFAST_OPTIONS})"
        parsed_entry = f"if(entry rlike {quote_literal(NESTED_VALUE)}, {disable_codegen(nested_error)}, {item_list})"
        columns = ["entry as items"]
    # One task parses the outer object. The shuffle spreads the remaining work over all cores.
    rows = user_entries.repartition("user").selectExpr("user", f"{parsed_entry} as entry")
    return SourceTable(rows.selectExpr("user", *columns), "json", (f"JSON as {shape}",), is_keyed_by_user=True)
