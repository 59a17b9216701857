import pytest

from receval.inputs.readers.json_files import has_leading_comment
from receval.inputs.readers.score_maps import is_score_map


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('// Exported on Monday\n{"user": 1}', True),
        ('# one\n# two\n[\n  {"user": 1}\n]', True),
        ('/* one\n   two */ {\n  "1": [5]}', True),
        ('{"user": 1} // trailing', False),
        ('# parameters: {"k": 10}\nuser,item', False),
        ("# Sales report\n[user],[item]", False),
        ('/* unclosed\n{"user": 1}', False),
    ],
)
def test_has_leading_comment_requires_json_after_the_comment(text, expected):
    assert has_leading_comment(text.splitlines()) == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"5": 0.9, "6": None}, True),
        ({}, False),
        ({"5": "high"}, False),
        ({"clicks": 7}, False),
        ({"User": 7}, False),
    ],
)
def test_is_score_map_requires_numbers_under_item_keys(entries, expected):
    assert is_score_map(entries.items(), {"user"}) == expected
