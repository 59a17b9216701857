import pytest

from receval.config.sources import NamedSource, Source
from receval.errors import InputError
from receval.inputs.readers.headers import Header, infer_header

KEY_NAMES = {"user", "item"}
NAMES = ["user", "item"]


def infer_from_text(text, names=None, **options):
    named_source = NamedSource("truth", Source(path="truth.csv", names=names))
    return infer_header(text.splitlines(), named_source, options, KEY_NAMES)


@pytest.mark.parametrize("separator", ["::", "\t", ";", ",", "|", " "])
def test_infer_header_detects_the_separator(separator):
    assert infer_from_text(f"User{separator}Item\n1{separator}5") == Header(separator, ["User", "Item"], [])


def test_infer_header_prefers_the_separator_with_the_most_cells():
    assert infer_from_text("user,item,a|b\n1,5,c").cells == ["user", "item", "a|b"]


def test_infer_header_skips_title_lines():
    assert infer_from_text('Sales report\nMarch\n"user", "item"\n1,5') == Header(",", NAMES, ["Sales report", "March"])


def test_infer_header_uses_the_separator_option():
    assert infer_from_text("user\titem,a,b", sep="\\t").cells == ["user", "item,a,b"]


@pytest.mark.parametrize("text", ["1,5,0.9", "196\t42\t3\t881250949", "1,5\nuser,item"])
def test_infer_header_rejects_data_rows_without_a_header(text):
    with pytest.raises(InputError, match=r"(?s)found no header.*--names truth=user,item"):
        infer_from_text(text)


@pytest.mark.parametrize(
    ("text", "options", "expected_cells"),
    [
        ("1;5\n2;6", {}, NAMES),
        ("user;film\n1;5", {}, ["user", "film"]),
        ("who;what\n1;5", {"header": "true"}, ["who", "what"]),
        ("who;what\n1;5", {"header": "false"}, NAMES),
    ],
)
def test_infer_header_detects_a_header_beside_names(text, options, expected_cells):
    assert infer_from_text(text, NAMES, **options) == Header(";", expected_cells, [])


@pytest.mark.parametrize(
    ("text", "message"), [("who,what\n1,5", "could be a header or a row"), ("1,5,3", "does not fit the first row")]
)
def test_infer_header_rejects_names_that_are_ambiguous_or_do_not_fit(text, message):
    with pytest.raises(InputError, match=message):
        infer_from_text(text, NAMES)
