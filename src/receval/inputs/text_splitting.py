"""Build the SQL that splits a list in text: `1 2`, `1,2`, `1|2`, or a list as Python, JSON or NumPy prints it."""

from __future__ import annotations

import re

from pyspark.sql import types as T

from receval.inputs.expressions import NOT_SET, NULL_TOKENS, STRING_TYPE, Expression, trim_to_null
from receval.spark.sql import disable_codegen, quote_literal, quote_literals

# In order of precedence.
SEPARATORS = ("|", ",", ";")
# NumPy, PyTorch, R and Scala print one of these before a list.
CONSTRUCTOR_NAME = r"(?:(?:array|tensor|c|set|List|Vector|[A-Za-z]*Array[A-Za-z]*)(?=\())?"
OPENING_BRACKET = rf"^\s*{CONSTRUCTOR_NAME}[\[({{]"
BRACKETED = rf"(?s){OPENING_BRACKET}.*[\])}}]\s*$"
BRACKET_CONTENT = rf"(?s)^\s*(?:(?:array|tensor)\(\[(.*)\](?:,[^\]]*)?\)|{CONSTRUCTOR_NAME}[\[({{](.*)[\])}}])\s*$"
NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
QUOTED_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
NESTED_STRUCTURE = r"[\[(]|:\s|^:"
NULL_TOKEN = rf"(?<!\S)(?:{'|'.join(re.escape(token) for token in NULL_TOKENS if token)})(?!\S)"
SPACE_SEPARATED_INTEGERS = r"\d+( \d+)*"
# Matches text that is a list in any column: several numbers, or numbers or quoted strings in brackets.
UNAMBIGUOUS_LIST = (
    r"^\s*(?:-?\d++(?:[\s,|;]++-?\d++)++[\s,|;]*"
    r"""|\[[\d\s,-]*+\]|\[['"].*['"]\]|(?:array|tensor|c|List|Vector|\w*Array\w*)\([\[\d'"].*\))\s*$"""
)


def split_text(column: Expression, separator: str | None = None, is_separator_inferred: bool = False) -> Expression:
    """Split a text `column` into a list of strings. A missing value gives an empty list.

    Args:
        column: The text to split.
        separator: The separator of all rows. If it is None, each row is split at the separator that it contains.
        is_separator_inferred: Whether a row of only integers and spaces is split at the spaces despite `separator`.
    """
    text = column.sql
    is_bracketed = (
        f"(left(ltrim({text}), 1) in ('[', '{{') "
        f"or (contains({text}, '(') and {text} rlike {quote_literal(OPENING_BRACKET)}))"
    )
    if separator:
        # A title may start with a bracket.
        is_bracketed += f" and {text} rlike {quote_literal(UNAMBIGUOUS_LIST)}"
    branches = [
        f"when {text} is null or trim({text}) in ({quote_literals([*NULL_TOKENS, 'set()'])}) then array()",
        f"when {is_bracketed} then {disable_codegen(_split_bracketed(column))}",
    ]
    if not separator:
        for candidate in SEPARATORS:
            branches.append(f"when contains({text}, '{candidate}') then {_split_at(text, candidate)}")
        has_other_whitespace = " or ".join(f"contains({text}, {quote_literal(space)})" for space in "\t\n")
        branches.append(f"when {has_other_whitespace} then {_split_at_whitespace(text)}")
    elif is_separator_inferred:
        has_only_integers = f"{text} rlike {quote_literal(f'^{SPACE_SEPARATED_INTEGERS}$')}"
        branches.append(f"when {has_only_integers} then {_split_at_spaces(text)}")
    sql = f"case {' '.join(branches)} else {_split_at(text, separator or ' ')} end"
    return column.with_sql(sql, T.ArrayType(STRING_TYPE))


def _split_at(text: str, separator: str) -> str:
    """Build SQL that splits `text` at `separator`, with null for each missing value."""
    if separator != " ":
        tokens = f"split(trim(trailing '{separator} ' from {text}), '[{separator}]')"
        return f"transform({tokens}, token -> {trim_to_null('token')})"
    # Every word among NULL_TOKENS contains an n, so lists of numbers skip the regex.
    has_null_token = f"(contains({text}, 'n') or contains({text}, 'N')) and {text} rlike {quote_literal(NULL_TOKEN)}"
    return f"if({has_null_token}, {_split_at_whitespace(text)}, {_split_at_spaces(text)})"


def _split_at_spaces(text: str) -> str:
    """Build the fast SQL for `text` that has no missing value, and no whitespace other than spaces."""
    return f"array_remove(split({text}, ' '), '')"


def _split_at_whitespace(text: str) -> str:
    """Build the slow SQL that splits `text` at any whitespace, with null for each missing value."""
    tokens = rf"regexp_extract_all({text}, r'\S+', 0)"
    return disable_codegen(f"transform({tokens}, token -> {trim_to_null('token')})")


def _split_bracketed(column: Expression) -> str:
    """Build SQL that parses a printed list, and raises InputError if it is truncated or nested."""
    text = column.sql
    content = f"regexp_replace({text}, {quote_literal(BRACKET_CONTENT)}, '$1$2')"
    content = f"regexp_replace({content}, {quote_literal(NUMPY_SCALAR)}, '$1')"
    outside_quotes = f"regexp_replace({content}, {quote_literal(QUOTED_STRING)}, '')"

    # Commas separate the tokens if there are any outside quotes. NumPy prints none.
    comma_separated_token = quote_literal(QUOTED_STRING + r"|[^,\s](?:[^,]*[^,\s])?")
    space_separated_token = quote_literal(QUOTED_STRING + r"|\S+")
    tokens = f"""if(contains({outside_quotes}, ','),
        regexp_extract_all({content}, {comma_separated_token}, 0),
        regexp_extract_all({content}, {space_separated_token}, 0))"""

    unquoted_token = "substr(token, 2, length(token) - 2)"
    unescaped_token = "from_json(concat('[', token, ']'), 'array<string>')[0]"
    parsed_token = rf"""case
        when left(token, 1) not in ('"', "'") then {trim_to_null("token")}
        when contains(token, '\\') then coalesce({unescaped_token}, {unquoted_token})
        else nullif({unquoted_token}, {quote_literal(NOT_SET)}) end"""

    truncation_error = column.build_value_error(
        text, 'which NumPy truncated with "...". Save lists with .tolist(), or as Parquet.'
    )
    structure_error = column.build_value_error(
        text, "which is not a flat, closed list of ids. Save such columns as Parquet."
    )
    is_unclosed = f"not {text} rlike {quote_literal(BRACKETED)}"
    is_nested = f"{outside_quotes} rlike {quote_literal(NESTED_STRUCTURE)}"
    return f"""case
        when contains({outside_quotes}, '...') then {truncation_error}
        when {is_unclosed} or {is_nested} then {structure_error}
        else transform({tokens}, token -> {parsed_token}) end"""
