"""Read CSV and TSV files, in the variants that programs and spreadsheets write."""

from __future__ import annotations

from receval.inputs.readers.files import FileSource
from receval.inputs.readers.headers import Header, get_separator_option, infer_header, split_line
from receval.inputs.readers.markers import LINE_BREAK, QUOTE, has_unclosed_quote, scan_markers
from receval.inputs.readers.table import SourceTable
from receval.spark.sql import build_raise_error, quote_identifier, quote_literal, quote_literals

EMPTY_ROW = r'^[\s,;|"]*$'
# Spark puts the text of a row that does not match the schema in this column.
MALFORMED_COLUMN = "_malformed"


def read_delimited(files: FileSource) -> SourceTable:
    """Read every column as text. A row that does not fit the header raises an error when it is evaluated."""
    user_options = files.lowercase_options
    header = infer_header(files.first_lines, files.named_source, user_options, files.key_names)
    markers = _find_value_markers(files, header)
    is_multi_line = _is_multi_line(files, markers)

    default_options: dict[str, str | bool] = {
        "sep": header.separator,
        "escape": '"',
        "multiline": is_multi_line,
        "ignoreleadingwhitespace": True,
    }
    # `_build_row_filter` drops the header lines and reports the malformed rows.
    required_options: dict[str, str | bool] = {
        "header": False,
        "mode": "PERMISSIVE",
        "columnnameofcorruptrecord": MALFORMED_COLUMN,
    }
    options = {**default_options, **user_options, **required_options}
    fields = [f"_field_{index}" for index in range(len(header.cells))]
    schema = ", ".join(f"{field} string" for field in (*fields, MALFORMED_COLUMN))
    raw_rows = files.spark.read.options(**options).schema(schema).csv(files.path)

    partition_columns = [column for column in raw_rows.columns if column not in (*fields, MALFORMED_COLUMN)]
    column_names = files.named_source.source.names or header.cells
    names_by_field = {field: name for field, name in zip(fields, column_names, strict=True) if name}
    frame = (
        raw_rows.where(_build_row_filter(files.name, fields, header, is_multi_line))
        .selectExpr(*names_by_field, *map(quote_identifier, partition_columns))
        .toDF(*names_by_field.values(), *partition_columns)
    )

    has_decimal_comma = header.separator == ";"
    inferences = []
    if not get_separator_option(user_options):
        inferences.append(f"text separated by {header.separator!r}")
    if has_decimal_comma:
        inferences.append("decimal commas")
    if header.title_lines:
        inferences.append(f"a title of {len(header.title_lines)} lines above the header")
    return SourceTable(frame, "csv", tuple(inferences), has_decimal_comma=has_decimal_comma, markers=markers)


def _is_multi_line(files: FileSource, markers: frozenset[str] | None) -> bool:
    """Return whether a quoted value may span lines. Spark cannot split a file that it reads in multi-line mode."""
    options = files.lowercase_options
    if "multiline" in options:
        return options["multiline"].lower() == "true"
    return LINE_BREAK in (markers or ()) or any(map(has_unclosed_quote, files.first_lines))


def _find_value_markers(files: FileSource, header: Header) -> frozenset[str] | None:
    """Return the markers that the file's values may contain, or None if the scan would cost more than it saves."""
    options = files.lowercase_options
    source = files.named_source.source
    # The scan reads every partition, including those that `where` prunes.
    if "multiline" in options and source.where:
        return None
    has_header_line = header.cells != source.names
    header_lines = files.first_lines[: len(header.title_lines) + 1] if has_header_line else []
    markers = scan_markers(files, header_lines)
    may_quote_separator = QUOTE in markers or "quote" in options
    return markers if may_quote_separator else markers - {header.separator}


def _build_row_filter(input_name: str, fields: list[str], header: Header, is_multi_line: bool) -> str:
    """Build the SQL condition that drops titles, headers and empty rows, and raises an error for a malformed row.

    It references every field, because Spark checks a row's field count only if it has to parse all the fields.
    """
    joined_fields = f"trim(concat_ws('', {', '.join(fields)}))"
    header_cells = {field: cell.lower() for field, cell in zip(fields, header.cells, strict=True)}
    named_cells = {field: cell for field, cell in header_cells.items() if cell}
    named_fields = list(named_cells)
    # A row with column names in two fields is some file's header, possibly with its columns in another order.
    is_any_header = " and ".join(
        f"lower(trim({field})) in ({quote_literals(named_cells.values())})" for field in named_fields[:2]
    )
    is_same_header = " and ".join(
        f"lower(trim(coalesce({field}, ''))) = {quote_literal(cell)}" for field, cell in header_cells.items()
    )
    is_empty_row = f"{MALFORMED_COLUMN} rlike {quote_literal(EMPTY_ROW)}"
    has_runaway_quote = _build_runaway_quote_condition(fields, header.separator) if is_multi_line else "false"

    field_count_error = build_raise_error(
        f"{input_name}: the row",
        MALFORMED_COLUMN,
        f"does not have the header's {len(fields)} fields. Quote values that contain the separator.",
    )
    header_error = build_raise_error(
        f"{input_name}: a header that starts with",
        named_fields[0],
        "differs from the first file's. Give all files the same header.",
    )
    quote_error = build_raise_error(f"{input_name}: the value", fields[-1], "extends over later rows. Close its quote.")
    return f"""case
        when {_build_title_condition(header, joined_fields)} then false
        when {MALFORMED_COLUMN} is not null then if({is_empty_row}, false, {field_count_error})
        when {is_any_header} then if({is_same_header}, false, {header_error})
        when {has_runaway_quote} then {quote_error}
        else {joined_fields} != '' end"""


def _build_title_condition(header: Header, joined_fields: str) -> str:
    """Build the SQL condition that a row is a title line, whether or not it has the header's field count."""
    if not header.title_lines:
        return "false"
    raw_titles = quote_literals(line.strip() for line in header.title_lines)
    joined_titles = quote_literals("".join(split_line(line, header.separator)).strip() for line in header.title_lines)
    return f"trim({MALFORMED_COLUMN}) in ({raw_titles}) or {joined_fields} in ({joined_titles})"


def _build_runaway_quote_condition(fields: list[str], separator: str) -> str:
    """Build the SQL condition that the last field ends with a whole row, and is not a bracketed list.

    An unclosed quote in the last field consumes the rest of the file, and the field count is still correct.
    """
    trailing_row = rf"\n([^\n]*\Q{separator}\E){{{len(fields) - 1}}}[^\n]*\s*$"
    return rf"{fields[-1]} rlike {quote_literal(trailing_row)} and not {fields[-1]} rlike r'[\])}}]\s*$'"
