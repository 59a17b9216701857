"""Test that "(not set)", which Google Analytics writes for a missing id, is read as null."""

import pytest

import receval
from tests.support.helpers import get_nonzero_counters, make_table
from tests.support.input_loading import collect_rows, load_inputs, load_truth_rows, write_file
from tests.support.interaction_logs import collect_lists

LOG = make_table("user item_id ts", (1, "(not set)", 1), (2, "(not set)", 1), (1, "not set", 2), (1, "not set", 3))


@pytest.mark.parametrize("is_file", [False, True])
def test_baseline_split_and_evaluate_read_not_set_as_null(tmp_path, is_file):
    log = write_file(tmp_path, "log.csv", LOG.to_csv(index=False)) if is_file else LOG
    assert list(collect_lists(receval.baseline("popular", log, users=[1])).values()) == [["not set"]]
    assert receval.split(log, at=3).counts["dropped_without_item"] == 2
    result = receval.evaluate(make_table("user item rank", (1, "not set", 1)), log, ["mrr"], report=False)
    assert get_nonzero_counters(result)["null_truth_items"] == 2


def test_load_inputs_reads_not_set_as_null_in_lists_and_users():
    lists = {"array": ["a", "(not set)"], "printed": "['a', '(not set)']", "separated": "a|(not set)"}
    inputs = load_inputs({name: make_table("user items", (1, items)) for name, items in lists.items()}, {1: ["a"]})
    for model in inputs.models.values():
        assert collect_rows(model, "item") == [(["a", None],)]
    assert load_truth_rows(make_table("user item", ("(not set)", "a"), ("u", "b"))) == [("u", "b"), (None, "a")]
