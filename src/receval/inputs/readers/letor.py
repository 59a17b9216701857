"""Read LETOR judgments in the SVMlight and RankLib format: `grade qid:QUERY 1:0.5 2:0.1 # docid = DOCUMENT`."""

from __future__ import annotations

import re

from receval.errors import InputError
from receval.inputs.readers.files import FileSource
from receval.inputs.readers.table import SourceTable
from receval.spark.frames import select_sql_columns
from receval.spark.sql import build_raise_error, quote_literal

GRADE_AND_QUERY = r"^\s*([-+]?[\d.]+)\s+qid:([^\s#]+)"
DOCUMENT_ID = r"(?i)#\s*+(?:doc_?id\s*[=:]\s*)?+([^\s=]++)(?!\s*=)"
POSITIONAL_MATCH_HINT = (
    "To match scores to such lines by position, load them with "
    "_, label, qid = sklearn.datasets.load_svmlight_file(path, query_id=True), and give "
    'pandas.DataFrame({"qid": qid, "label": label, "score": scores}) as both predictions and truth.'
)


def is_letor_file(files: FileSource) -> bool:
    """Return whether the first line that is not a comment starts with a grade and a query id."""
    first_row = next((line for line in files.first_lines if not line.lstrip().startswith("#")), "")
    return bool(re.match(GRADE_AND_QUERY, first_row))


def read_letor(files: FileSource) -> SourceTable:
    """Read `query_id`, `doc_id` and `relevance`. Raise InputError for predictions, since the lines hold no scores."""
    if files.named_source.value_role == "score":
        raise InputError(
            f"{files.name}: LETOR lines hold grades and features, and no model's scores. {POSITIONAL_MATCH_HINT}"
        )

    def extract_group(pattern: str, group: int, problem: str) -> str:
        error_sql = build_raise_error(f"{files.name}: the line", "value", problem)
        return f"coalesce(nullif(regexp_extract(value, {quote_literal(pattern)}, {group}), ''), {error_sql})"

    malformed_problem = 'does not start as a LETOR line does, such as "2 qid:10".'
    missing_id_problem = f'has no document id in a comment, such as "# docid = D7". {POSITIONAL_MATCH_HINT}'
    columns = {
        "query_id": extract_group(GRADE_AND_QUERY, 2, malformed_problem),
        "doc_id": extract_group(DOCUMENT_ID, 1, missing_id_problem),
        "relevance": extract_group(GRADE_AND_QUERY, 1, malformed_problem),
    }
    data_lines = files.lines.where(r"not value rlike r'^\s*(#|$)'")
    inferences = () if files.named_source.source.format else ("LETOR judgments",)
    return SourceTable(select_sql_columns(data_lines, columns), "letor", inferences)
