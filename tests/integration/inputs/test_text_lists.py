"""Text as single ids, as lists of ids or as tags."""

import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import (
    collect_rankings,
    collect_rows,
    expect_input_error,
    load_inputs,
    load_partial_inputs,
    write_file,
)

# This exceeds the number of sampled rows.
USUAL_ROW_COUNT = 250
TRUTH = make_table("user item", (1, 7))


def collect_truth_items(truth):
    return [item for (item,) in collect_rows(load_partial_inputs(truth).truth, "item")]


def collect_tags(catalog):
    inputs = load_partial_inputs(TRUTH, required_roles=["features"], catalog=catalog)
    return [tags for (tags,) in collect_rows(inputs.side_inputs["catalog"], "tags")]


def test_load_inputs_reads_a_title_as_one_item(tmp_path):
    make_table("user item", (1, "Up"), (1, "The Lion King")).to_parquet(tmp_path / "truth.parquet")
    assert collect_truth_items(tmp_path / "truth.parquet") == ["The Lion King", "Up"]


@pytest.mark.parametrize(
    ("header", "lists", "expected"),
    [
        ("user item", True, ["a1", "b2", "c3"]),
        ("user item", False, ["a1", "b2 c3"]),
        ("user ground_truth", False, ["a1", "b2 c3"]),
    ],
)
def test_load_inputs_follows_the_lists_setting(header, lists, expected):
    assert collect_truth_items({"data": make_table(header, (1, "a1"), (1, "b2 c3")), "lists": lists}) == expected


def test_load_inputs_rejects_grouped_digits_unless_lists_is_set(tmp_path):
    path = write_file(tmp_path, "truth.csv", 'user,item\n1,"12,345"\n')
    with expect_input_error("one number or a list.*lists = true"):
        collect_truth_items(path)
    assert collect_truth_items({"path": path, "lists": True}) == ["12", "345"]


@pytest.mark.compatibility
def test_load_inputs_parses_printed_lists():
    lists_by_text = {
        "['Blade Runner', \"It's, Alive\"]": ["Blade Runner", "It's, Alive"],
        '["caf\\u00e9", null]': ["café", None],
        "['a' 'b']": ["a", "b"],
        "tensor([4, 7], device='cuda:0')": ["4", "7"],
        "[np.int64(4), np.int64(7)]": ["4", "7"],
        "c(4, 7)": ["4", "7"],
        "{4,7}": ["4", "7"],
        "[]": [],
    }
    inputs = load_inputs(make_table("user items", *enumerate(lists_by_text)), make_table("user item", (1, "a")))
    assert collect_rankings(inputs.models[None]) == dict(enumerate(lists_by_text.values()))


@pytest.mark.compatibility
def test_load_inputs_parses_other_syntaxes_after_rows_of_plain_integers(tmp_path):
    texts = ["4 7"] * USUAL_ROW_COUNT + ["[4, 007]", "4|7", "4  7 ", "4\t7", "4.0 7.0", "x 7"]
    make_table("user items", *enumerate(texts)).to_csv(tmp_path / "lists.csv", index=False)
    rankings = collect_rankings(load_inputs(tmp_path / "lists.csv", TRUTH).models[None])
    assert [rankings[str(user)] for user in range(len(texts))] == [[4, 7]] * (len(texts) - 1) + [[None, 7]]


def test_load_inputs_rejects_a_rounded_id_after_rows_of_plain_integers(tmp_path):
    path = write_file(tmp_path, "lists.csv", "user,items\n" + "1,4 7\n" * USUAL_ROW_COUNT + "2,1.23E+11 7\n")
    with expect_input_error("scientific notation"):
        collect_rankings(load_inputs(path, TRUTH).models[None])


def test_load_inputs_reads_a_category_as_one_tag():
    catalog = make_table("item category", (1, "Home Decor"), (2, "Home Audio"))
    assert collect_tags(catalog) == [["Home Audio"], ["Home Decor"]]


def test_load_inputs_rejects_genres_with_only_spaces_unless_lists_is_set():
    catalog = make_table("item genres", (1, "Science Fiction"))
    with expect_input_error("one tag or two.*lists = false.*lists = true"):
        collect_tags(catalog)
    assert collect_tags({"data": catalog, "lists": False}) == [["Science Fiction"]]
    assert collect_tags({"data": catalog, "lists": True}) == [["Science", "Fiction"]]
