"""An inference about text holds for the whole column, so the order of the rows never changes it."""

import random

import pandas as pd
import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import (
    collect_model_rankings,
    collect_rows,
    load_inputs,
    load_partial_inputs,
    write_file,
)

# This exceeds the number of sampled rows.
USUAL_ROW_COUNT = 250


@pytest.mark.parametrize(
    ("header", "usual_row", "unusual_rows", "unusual_item_count"),
    [
        pytest.param("user,item", "Up", ["The Lion King", "[REC]", '"Crouching Tiger, Hidden"'], 3, id="titles"),
        pytest.param("user,item", "Up", ["7 8", '"[9, 10]"'], 4, id="a few lists"),
        pytest.param(
            "user,items",
            "Up",
            ["The Lion King|(500) Days", "(500) Days", '"Crouching Tiger, Hidden"'],
            4,
            id="separators",
        ),
        pytest.param("user,item", "[Up]", ["[REC]", "Up"], 2, id="brackets"),
        pytest.param("user,item", "Up", ['"Two\nLines"'], 1, id="multiline value"),
        pytest.param("user,item", "7.0", ["7.5", "8"], 2, id="floats"),
        pytest.param("user,items,ratings", "Up,1", ["7 8,1 2"], 2, id="lists with grades"),
        pytest.param("user,item,grade", "7,0", ["12 13,1 1"], 2, id="singular lists with grades"),
        pytest.param("user,item,grade", "7,0", ['"12,13,14","1,1,2"'], 3, id="quoted lists with grades"),
        pytest.param("user,items", "12", ["a b|c"], 2, id="words among numbers"),
        pytest.param("user,items", "12", ['"a b,c"'], 2, id="quoted words among numbers"),
    ],
)
def test_load_inputs_reads_a_truth_identically_in_any_row_order(
    tmp_path, header, usual_row, unusual_rows, unusual_item_count
):
    lines = [f"{user},{row}" for user, row in enumerate([usual_row] * USUAL_ROW_COUNT + unusual_rows)]
    reordered_lines = lines[USUAL_ROW_COUNT:][::-1] + random.Random(1).sample(lines[:USUAL_ROW_COUNT], USUAL_ROW_COUNT)
    results = []
    for name, file_lines in (("last.csv", lines), ("first.csv", reordered_lines)):
        path = write_file(tmp_path, name, "\n".join([header, *file_lines]))
        results.append(collect_rows(load_partial_inputs(path).truth, "user", "item"))
    assert results[0] == results[1]
    assert len(results[0]) == USUAL_ROW_COUNT + unusual_item_count


@pytest.mark.parametrize("is_unusual_row_first", [False, True])
def test_load_inputs_reads_predictions_identically_in_any_row_order(spark, tmp_path, is_unusual_row_first):
    """In each shape, only the rows of user 999 reveal how the column is to be read."""
    users = range(USUAL_ROW_COUNT)
    shapes = {
        "rows": ("user item score", ("one", "1"), [("1", "NA"), ("x y", "0,5")]),
        "lists": ("user prediction", ("one",), [("x y|1",)]),
        "parallel": ("user items scores", ("one", "1"), [("1|x y", "0.1 0.5")]),
        "wide": ("user rec_1 rec_2", ("one", None), [("x y", "1")]),
        "maps": ("user items", ({"one": 1.0},), [({"1": 0.1, "x y": 0.5},)]),
    }
    models = {}
    for name, (header, usual_row, unusual_rows) in shapes.items():
        rows = make_table(header, *((user, *usual_row) for user in users), *((999, *row) for row in unusual_rows))
        if is_unusual_row_first:
            rows = rows.iloc[::-1]
        models[name] = tmp_path / name
        if name == "maps":
            rows.to_json(models[name], orient="records", lines=True)
        else:
            rows.to_csv(models[name], index=False)
            models[f"typed {name}"] = spark.createDataFrame(rows).repartition(5 if is_unusual_row_first else 1)
    inputs = load_inputs(models, pd.DataFrame({"user": [999], "item": ["one"]}))
    expected = {str(user): ["one"] for user in users} | {"999": ["x y", "1"]}
    assert collect_model_rankings(inputs) == dict.fromkeys(models, expected)
