"""The common id types, and missing ids. NA is a missing value among numeric ids, and an id among text ids."""

import pandas as pd
import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import (
    collect_model_rankings,
    collect_rankings,
    collect_rows,
    expect_input_error,
    load_inputs,
    load_partial_inputs,
    write_file,
)

# These exceed the number of sampled rows.
NUMERIC_ROWS = "".join(f"{user},7\n" for user in range(100, 350))


@pytest.mark.compatibility
def test_load_inputs_converts_text_and_float_ids_to_numbers():
    models = {
        "text": make_table("user items", ("7", ["31", "abc"]), ("guest", ["31"])),
        "padded": make_table("user items", ("007", ["031"])),
        "float text": make_table("user item score", ("7.0", "31.0", 1)),
        "floats": make_table("user items", (7.0, [31.0])),
    }
    inputs = load_inputs(models, make_table("user item", (7, 31)))
    expected = {name: {"7": [31]} for name in models} | {"text": {"7": [31, None], "guest": [31]}}
    assert collect_model_rankings(inputs) == expected
    assert collect_rows(inputs.truth, "user", "item") == [("7", 31)]
    assert inputs.user_types[0].storage_type == "bigint"


@pytest.mark.compatibility
def test_load_inputs_keeps_the_non_numeric_ids_of_a_text_truth():
    truth = make_table("user item", ("07", "0031"), ("7", "x"), ("guest", "31"))
    inputs = load_inputs(make_table("user items", (7, [31, 0])), truth)
    assert collect_rankings(inputs.models[None]) == {"7": ["31", "0"]}
    assert collect_rows(inputs.truth, "user", "item") == [("7", "31"), ("7", "x"), ("guest", "31")]


@pytest.mark.compatibility
def test_load_inputs_keeps_64_bit_ids_exact():
    large_id = 2**63 - 25
    truth = pd.DataFrame({"user": large_id, "item": pd.array([large_id, large_id - 1, None], "Int64")})
    inputs = load_inputs(make_table("user items", (str(large_id), [str(large_id), str(large_id - 2)])), truth)
    assert collect_rankings(inputs.models[None]) == {str(large_id): [large_id, large_id - 2]}
    assert set(collect_rows(inputs.truth, "user", "item")) == {
        (str(large_id), item) for item in (large_id, large_id - 1, None)
    }


@pytest.mark.compatibility
@pytest.mark.parametrize(("item", "message"), [(2.0**60, "too large to be an exact id"), (1.5, "not a whole number")])
def test_load_inputs_rejects_floats_that_are_not_exact_ids(item, message):
    with expect_input_error(message):
        collect_rows(load_partial_inputs(make_table("user item", (1, item))).truth, "item")


@pytest.mark.parametrize(("id_mode", "expected_item"), [("numbers", "120"), ("text", "0120")])
def test_load_inputs_follows_the_ids_setting(id_mode, expected_item):
    inputs = load_inputs(make_table("user items", ("u", ["120"])), make_table("user item", ("u", "0120")), ids=id_mode)
    assert collect_rows(inputs.truth, "item") == [(expected_item,)]
    assert not inputs.item_type.needs_padding_check


@pytest.mark.parametrize(
    ("rows", "expected_items"),
    [
        pytest.param(NUMERIC_ROWS + "1,NA\n1,N/A\n", [None, None], id="late NA"),
        pytest.param("1,NA\n" + NUMERIC_ROWS + "1,US\n", ["NA", "US"], id="late text id"),
        pytest.param("1,US\n" + NUMERIC_ROWS + "1,NA\n", ["NA", "US"], id="early text id"),
        pytest.param("1,7.0\n1,NA\n", ["7", None], id="floats"),
    ],
)
def test_load_inputs_decides_na_on_the_whole_column(tmp_path, rows, expected_items):
    truth = load_partial_inputs(write_file(tmp_path, "t.csv", "user,item\n" + rows)).truth
    assert [item for user, item in collect_rows(truth, "user", "item") if user == "1"] == expected_items


def test_load_inputs_reads_na_inside_lists(tmp_path):
    texts = {
        "spaces": "user,items\n1,5 NA 6\n2,NA\n",
        "nan": "user,items\n1,5 nan 6\n",
        "commas": 'user,items\n1,"5,NA,6"\n',
        "r": 'user,items\n1,"c(5, NA, 6)"\n',
        "wide": "user,rec_1,rec_2,rec_3,rec_4\n1,5,NA,6,NA\n",
        "countries": "user,items\n1,US NA ZA\n",
    }
    paths = {name: write_file(tmp_path, f"{name}.csv", text) for name, text in texts.items()}
    inputs = load_inputs(paths, write_file(tmp_path, "t.csv", "user,item\n1,5\n"))
    expected = {name: {"1": ["5", None, "6"]} for name in texts}
    expected["spaces"]["2"] = []
    expected["countries"] = {"1": ["US", "NA", "ZA"]}
    assert collect_model_rankings(inputs) == expected


def test_load_inputs_scans_a_plain_csv_file_once(configurable, tmp_path):
    context = configurable.sparkContext
    job_counts = []
    for row_count in (10, 250):
        path = write_file(tmp_path, f"{row_count}.csv", "user,item,score\n" + "1,7,0.5\n" * row_count)
        context.setJobGroup(str(path), "Count the jobs")
        load_inputs(path, {1: [7]})
        job_counts.append(len(context.statusTracker().getJobIdsForGroup(str(path))))
    context.setLocalProperty("spark.jobGroup.id", None)
    # The scan for markers is one aggregation, which adaptive execution runs as two jobs.
    assert job_counts[1] - job_counts[0] <= 2
