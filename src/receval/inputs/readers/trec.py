"""Read TREC runs (`query Q0 document rank score tag`) and judgments (`query iteration document grade`)."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from receval.inputs.readers.files import FileSource
from receval.inputs.readers.markers import LINE_BREAK, scan_markers
from receval.inputs.readers.table import SourceTable
from receval.spark.frames import add_sql_columns, select_sql_columns
from receval.spark.sql import build_raise_error, quote_literal

NUMBER = r"(?:[-+]?[\d.]+(?:e[-+]?\d+)?|-?inf|nan)"
# Only this second field distinguishes TREC from `query passage rank score` and from `user item rating time`.
ITERATION = r"[Qq]\d+|0"


class TrecLayout(NamedTuple):
    """The fields of one kind of TREC file. `field_indexes` has the index of each column that is read."""

    description: str
    field_count: int
    field_indexes: dict[str, int]


RUN = TrecLayout("a TREC run", 6, {"query_id": 0, "doc_id": 2, "rank": 3, "score": 4})
JUDGMENTS = TrecLayout("TREC judgments", 4, {"query_id": 0, "doc_id": 2, "relevance": 3})


def is_trec_file(files: FileSource) -> bool:
    """Return whether the first row is a run's, or a judgment's if the input is not predictions or candidates."""
    if files.named_source.source.names:
        return False
    last_fields = rf"\d+\s+{NUMBER}\s+\S+"
    if files.named_source.kind not in ("predictions", "candidates"):
        last_fields += f"|{NUMBER}"
    second_field = r"[^\s,;]+" if _is_declared_trec(files) else ITERATION
    row_pattern = rf"\s*[^\s,;]+\s+(?:{second_field})\s+\S+\s+(?:{last_fields})\s*"
    return bool(re.fullmatch(row_pattern, _get_first_row(files), re.IGNORECASE))


def read_trec(files: FileSource) -> SourceTable:
    """Read a run or judgments. Every line is validated when the rows are evaluated."""
    layout = RUN if len(_get_first_row(files).split()) == RUN.field_count else JUDGMENTS
    lines = files.spark.read.options(**files.options).text(files.path).where(r"not value rlike r'^\s*(#|$)'")
    rows = add_sql_columns(lines, fields=r"regexp_extract_all(value, r'\S+', 0)")
    rows = add_sql_columns(rows, fields=_build_validated_fields(files, layout.field_count))
    frame = select_sql_columns(rows, {column: f"fields[{index}]" for column, index in layout.field_indexes.items()})
    inferences = () if files.named_source.source.format else (layout.description,)
    return SourceTable(frame, "trec", inferences, markers=scan_markers(files) - {" ", "\t", LINE_BREAK})


def _build_validated_fields(files: FileSource, field_count: int) -> str:
    """Build the SQL that returns the array `fields`, or raises an error if the line is not TREC."""
    field_count_error = build_raise_error(
        f"{files.name}: the line", "value", f"does not have the {field_count} fields of a TREC file."
    )
    names_hint = files.named_source.format_option_hint("names", ["user", "item", "..."])
    iteration_error = build_raise_error(
        f"{files.name}: found no header, and the line",
        "value",
        f'lacks TREC\'s Q0 or 0. Name the fields, as in {names_hint}. If it is TREC, set format = "trec".',
    )
    if _is_declared_trec(files):
        has_iteration = "true"
    else:
        has_iteration = f"fields[1] in ('Q0', '0') or fields[1] rlike {quote_literal(f'^({ITERATION})$')}"
    return f"if(size(fields) = {field_count}, if({has_iteration}, fields, {iteration_error}), {field_count_error})"


def _is_declared_trec(files: FileSource) -> bool:
    """Return whether the `format` setting or the file name identifies the file as TREC."""
    return bool(files.named_source.source.format) or "qrel" in Path(files.path).name.lower()


def _get_first_row(files: FileSource) -> str:
    """Return the first sampled line that is neither blank nor a comment, or an empty string."""
    return next((line for line in files.first_lines if line.strip() and not line.lstrip().startswith("#")), "")
