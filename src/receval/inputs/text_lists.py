"""Infer whether a text column holds single ids or lists of ids, and which separator the lists have.

Each inference holds for the whole column, so the order of the rows never affects it.
"""

from __future__ import annotations

import re
from dataclasses import replace

from pyspark.sql import types as T

from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import (
    BOOLEAN_TYPE,
    LIST_MARKERS,
    LONG_TYPE,
    STRING_TYPE,
    TOKEN_CHARACTER,
    Expression,
    IntegerListFastPath,
    reject_corrupted_ids,
    reject_grouped_digits,
    strip_float_suffix,
)
from receval.inputs.text_splitting import (
    OPENING_BRACKET,
    SEPARATORS,
    SPACE_SEPARATED_INTEGERS,
    UNAMBIGUOUS_LIST,
    split_text,
)
from receval.schema.column_roles import is_list_name
from receval.spark.sql import bind_variable, build_may_contain_null, disable_codegen, quote_literal

SEPARATOR_OR_BRACKET = r"[|,;\[({]"
NOT_BRACKETED = rf"(?s)^(?!{OPENING_BRACKET}.*[\])}}]\s*$)"
SEVERAL_TOKENS = rf"{TOKEN_CHARACTER}[\s,|;]+{TOKEN_CHARACTER}"
SEVERAL_NUMBERS = r"^\s*[\[(]|[\d.][\s|;]+[-+.\w]|\d,\s|\..*,|,.*[,.]"
NON_FLOAT_TOKEN = rf"(?<!{TOKEN_CHARACTER})(?!(?:-?\d+\.0*|nan|NaN|None|null)(?!{TOKEN_CHARACTER})){TOKEN_CHARACTER}"
# Matches text that is neither bracketed nor only numbers. There, a space or a comma may be part of an id.
UNBRACKETED_WORDS = rf"(?s)^(?!{OPENING_BRACKET})(?=.*[^\d\s,|;.-])"


def parse_text_items(builder: InputBuilder, item: Expression, item_value: Expression | None) -> Expression:
    """Convert the text column `item` to ids or to lists of ids. `item_value` is its rank, score or grade, if any."""
    lists_setting = builder.source.lists
    if lists_setting is not None:
        return parse_id_lists(builder, item) if lists_setting else builder.parse_ids(item)
    has_list_name = any(map(is_list_name, builder.resolver.resolved_mapping["item"]))
    if item_value:
        has_lists = item_value.is_list or (item_value.is_scalar_text and _are_text_lists(builder, item, item_value))
    elif has_list_name or builder.has_only_non_matches(item, NOT_BRACKETED):
        has_lists = True
    elif builder.kind == "predictions":
        has_lists = builder.has_match(item, SEVERAL_TOKENS)
    elif builder.kind == "candidates":
        has_lists = builder.has_match(item, UNAMBIGUOUS_LIST)
    else:
        return _split_unambiguous_lists(builder, _parse_single_ids(builder, item))
    return parse_id_lists(builder, item) if has_lists else _parse_single_ids(builder, item)


def parse_id_lists(builder: InputBuilder, column: Expression) -> Expression:
    """Convert a text `column` to lists of string ids.

    If only spaces separate the ids, the role `split` flags the rows that have one, since each could be a single id.
    """
    column = builder.replace_na(column)
    sample = builder.get_sample(column)
    separator = infer_separator(builder, column)
    is_separator_inferred = not isinstance(builder.source.lists, str)
    has_float_ids = not separator and builder.has_only_non_matches(column, NON_FLOAT_TOKEN)
    if is_separator_inferred:
        builder.record_inference(f"lists of ids, separated by {separator!r}" if separator else "lists of ids")
    if not separator and builder.source.lists is None:
        has_only_spaces = (
            f"contains(trim({column.sql}), ' ') and not {column.sql} rlike {quote_literal(SEPARATOR_OR_BRACKET)}"
        )
        builder.expressions["split"] = builder.define_column(column.with_sql(has_only_spaces, BOOLEAN_TYPE))

    def split_column(text: Expression) -> Expression:
        if builder.kind == "predictions":
            text = builder.define_column(_reject_sets(text))
        text = builder.define_column(reject_corrupted_ids(text))
        lists = split_text(text, separator, is_separator_inferred)
        if has_float_ids:
            lists = lists.map(strip_float_suffix, STRING_TYPE)
        return builder.define_column(lists)

    if separator or not all(re.fullmatch(SPACE_SEPARATED_INTEGERS, text) for text in sample):
        return split_column(column)
    # Rows of plain integers skip the tests for every other list syntax.
    integers = builder.define_column(_cast_integer_lists(column))
    other_rows = builder.define_column(column.with_sql(f"if({integers.sql} is null, {column.sql}, null)", STRING_TYPE))
    fast_path = IntegerListFastPath(integers, fallback=split_column(other_rows))
    return replace(split_column(column), fast_path=fast_path)


def infer_separator(builder: InputBuilder, column: Expression) -> str | None:
    """Return the separator between the words of `column`, or None if it has only spaces, numbers or brackets."""
    if isinstance(builder.source.lists, str):
        return builder.source.lists
    if not builder.has_match(column, f"{UNBRACKETED_WORDS}.*[{''.join(SEPARATORS)}]", SEPARATORS):
        return None
    return next(
        separator
        for separator in SEPARATORS
        if builder.has_match(column, f"{UNBRACKETED_WORDS}.*[{separator}]", [separator])
    )


def _are_text_lists(builder: InputBuilder, item: Expression, item_value: Expression) -> bool:
    """Return whether each of the two text columns holds a list in some row."""
    if not builder.has_match(item_value, SEVERAL_NUMBERS, LIST_MARKERS):
        return False
    return builder.has_match(item, rf"{SEVERAL_TOKENS}|^\s*[\[(]", LIST_MARKERS)


def _parse_single_ids(builder: InputBuilder, item: Expression) -> Expression:
    ids = builder.parse_ids(item)
    return builder.define_column(reject_grouped_digits(ids)) if builder.table.is_untyped else ids


def _split_unambiguous_lists(builder: InputBuilder, ids: Expression) -> Expression:
    """Split the rows that match UNAMBIGUOUS_LIST, and wrap each other row in a list of one id."""
    text = ids.sql
    has_marker = " or ".join(
        f"contains({text}, {quote_literal(marker)})" for marker in (*SEPARATORS, " ", "\t", "[", "(")
    )
    is_list_sql = f"({has_marker}) and {text} rlike {quote_literal(UNAMBIGUOUS_LIST)}"
    is_list = builder.define_column(ids.with_sql(is_list_sql, BOOLEAN_TYPE))
    is_unbracketed_list = f"{is_list.sql} and not {text} rlike {quote_literal(OPENING_BRACKET)}"
    builder.expressions["split"] = ids.with_sql(is_unbracketed_list, BOOLEAN_TYPE)
    builder.is_mostly_scalar = True
    lists = split_text(ids)
    sql = f"if({is_list.sql}, {disable_codegen(lists.sql)}, array({text}))"
    return builder.define_column(ids.with_sql(sql, lists.data_type))


def _cast_integer_lists(column: Expression) -> Expression:
    """Cast rows of space-separated integers to lists of integers. Any other row becomes null."""
    integers = f"try_cast(split({column.sql}, ' ') as array<bigint>)"
    null_if_incomplete = f"if({build_may_contain_null('parsed', 'bigint')}, null, parsed)"
    return column.with_sql(bind_variable("parsed", integers, null_if_incomplete), T.ArrayType(LONG_TYPE))


def _reject_sets(column: Expression) -> Expression:
    """Make a Python set such as `{1, 2}` raise InputError. PostgreSQL prints its ordered arrays without the space."""
    text = column.sql
    error = column.build_value_error(text, "a set, which has no order. Save lists in rank order.")
    is_set = f"startswith({text}, '{{') and contains({text}, ', ') and not contains({text}, ':')"
    return column.with_sql(f"if({is_set}, {error}, {text})", STRING_TYPE)
