import pytest

from receval.errors import make_executor_error
from receval.spark.sql import INPUT_ERROR_PATTERN, build_raise_error, quote_identifier, quote_literal
from receval.spark.user_key import build_user_struct, list_user_fields


@pytest.mark.parametrize(
    ("text", "expected"),
    [("né", "'né'"), ("it's", r"'it\u0027s'"), ("${x}\n", r"'\u0024{x}\u000a'"), (None, "cast(null as string)")],
)
def test_quote_literal_escapes_quotes_variables_and_control_characters(text, expected):
    assert quote_literal(text) == expected


def test_quote_identifier_doubles_backticks():
    assert quote_identifier("a.b`c") == "`a.b``c`"


def test_input_error_pattern_matches_a_raised_error_but_not_its_expression():
    assert INPUT_ERROR_PATTERN.search(str(make_executor_error("two\nlines")))[1] == "two\nlines"
    assert INPUT_ERROR_PATTERN.search(build_raise_error("truth: the id", "item", "is invalid.")) is None


def test_list_user_fields_names_the_fields_of_build_user_struct():
    assert list_user_fields(1) == ["user"]
    assert list_user_fields(2) == ["user.part_0", "user.part_1"]
    assert build_user_struct(["a", "b"]) == "named_struct('part_0', a, 'part_1', b)"
