"""An array in the item column may be one composite id."""

from tests.support.helpers import make_table
from tests.support.input_loading import collect_rows, expect_input_error, load_inputs, write_file

PREDICTIONS = make_table("user item rank", (1, [1, 2, 3], 1), (2, [7, 8, 9], 1))
TRUTH = make_table("user item", (1, [1, 2, 4]), (2, [7, 8, 9]), (3, [3, 2, 1]))


def test_load_inputs_rejects_arrays_beside_a_scalar_rank_score_or_grade():
    predictions = {
        "rank": PREDICTIONS,
        "score": make_table("user item score", (1, [1, 2], 0.5)),
        "plural": make_table("user item_ids rank", (1, [1, 2], 1)),
    }
    rank_error = '"item" holds arrays, but "rank" has one value per row.*lists = false.*lists = true'
    with expect_input_error(f'4 problems.*{rank_error}.*"score" has one.*"rank" has one.*"rating" has one'):
        load_inputs(predictions, TRUTH.assign(rating=5))


def test_load_inputs_formats_array_ids_identically_in_all_inputs(tmp_path):
    inputs = load_inputs(
        {"data": PREDICTIONS, "lists": False},
        {"path": write_file(tmp_path, "t.csv", TRUTH.to_csv(index=False)), "lists": False},
        catalog={"data": make_table("item", ([7.0, 8.0, 9.0],)), "lists": False},
    )
    assert [collect_rows(input_table, "item") for input_table in inputs.all_inputs] == [
        [("[1, 2, 3]",), ("[7, 8, 9]",)],
        [("[1, 2, 4]",), ("[3, 2, 1]",), ("[7, 8, 9]",)],
        [("[7, 8, 9]",)],
    ]


def test_load_inputs_keeps_lists_beside_a_score_of_the_whole_list():
    predictions = {
        "confidence": make_table("user items score", (1, [1, 2], 0.5)),
        "carousel": make_table("user recommendations position", (1, [1, 2], 3)),
        "parallel": make_table("user item rank", (1, [1, 2], [1, 2])),
        "configured": {"data": make_table("user item rank", (1, [1, 2], 1)), "lists": True},
    }
    inputs = load_inputs(predictions, TRUTH)
    assert [collect_rows(model, "item") for model in inputs.models.values()] == [[([1, 2],)]] * 4
