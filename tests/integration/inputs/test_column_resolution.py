"""Inferred and configured columns, and the one error for all unresolved columns."""

import pandas as pd
import pytest

import receval
from tests.support.helpers import make_table
from tests.support.input_loading import (
    collect_grades,
    collect_model_rankings,
    collect_rankings,
    collect_rows,
    expect_input_error,
    load_inputs,
    write_file,
)

WINDOW = {"start": "2010-12-01", "end": "2010-12-02"}
LISTS = make_table("user items", (1, [11, 12]))
TRUTH = make_table("user item", (1, 12))
LISTS_WITH_TRUTH = make_table("user recommended_items relevant_items", (1, [11, 12], [12]))
LABELLED_ROWS = make_table("user item relevance ranker_score", (1, 11, 0, 0.9), (1, 12, 1, 0.1))


def test_load_inputs_reads_online_retail_files(tmp_path):
    text = (
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
        "536365,85123A,T-LIGHT HOLDER,6,2010-12-01 08:26:00,2.55,17850.0,United Kingdom\n"
    )
    predictions = make_table("CustomerID StockCode score", (17850, "85123A", 1.0))
    columns = load_inputs(predictions, write_file(tmp_path, "t.csv", text), window=WINDOW).truth.column_mapping
    assert [columns[role] for role in ("user", "item", "time")] == [["CustomerID"], ["StockCode"], ["InvoiceDate"]]


def test_load_inputs_reads_book_crossing_files(tmp_path):
    truth = write_file(tmp_path, "t.csv", '"User-ID";"ISBN";"Book-Rating"\n"276725";"034545104X";"5"\n')
    catalog = write_file(tmp_path, "c.csv", '"ISBN";"Publisher"\n"034545104X";"Ballantine"\n')
    predictions = make_table("user item_id isbn score", (276725, "034545104X", "other", 1.0))
    inputs = load_inputs(predictions, truth, catalog=catalog)
    assert inputs.truth.column_mapping == {"user": ["User-ID"], "item": ["ISBN"], "relevance": ["Book-Rating"]}
    assert inputs.side_inputs["catalog"].column_mapping["item"] == ["ISBN"]
    assert inputs.models[None].column_mapping["item"] == ["item_id"]


def test_load_inputs_reports_all_unresolved_columns_at_once():
    predictions = make_table("user_id session thing confidence", (1, 9, 5, 0.9), (1, 9, 6, 0.1))
    truth = make_table("buyer ean when", (1, 6, "2010-12-01 10:00"))
    catalog = make_table("ean title", (5, "Mug"), (6, "Cup"))
    columns = {
        "predictions.user": "user_id",
        "predictions.item": "thing",
        "predictions.score": "confidence",
        "truth.user": "buyer",
        "truth.item": "ean",
        "truth.time": "when",
        "catalog.item": "ean",
    }
    with pytest.raises(receval.InputError, match="7 problems with the inputs") as raised:
        load_inputs(predictions, truth, window=WINDOW, catalog=catalog)
    assert "user_id and session could each be the user" in str(raised.value)
    assert [key for key in columns if f"--columns {key}=" not in str(raised.value)] == []

    inputs = load_inputs(predictions, truth, window=WINDOW, catalog=catalog, columns=columns)
    assert collect_rankings(inputs.models[None]) == {1: [5, 6]}
    assert collect_rows(inputs.truth, "user", "item") == [(1, 6)]


def test_load_inputs_requires_no_score_for_unresolved_lists():
    with expect_input_error(r"^predictions: found no item column[^\n]*$"):
        load_inputs(make_table("user basket", (1, [5, 6])), TRUTH)


def test_load_inputs_reports_each_unreadable_input(tmp_path):
    with expect_input_error("2 problems.*predictions: there is no file.*truth: found no header"):
        load_inputs(tmp_path / "absent.csv", write_file(tmp_path, "t.csv", "buyer,ean\n1,5\n"))


def test_load_inputs_rejects_a_configured_column_that_no_input_has():
    with expect_input_error('no input has the score column "scroe"'):
        load_inputs(LISTS, TRUTH, columns={"score": "scroe"})


def test_cli_prefixes_the_combined_error_with_the_date(cli, tmp_path):
    missing_path = tmp_path / "missing.parquet"
    status, _, errors = cli("run", "--predictions", missing_path, "--truth", missing_path, "--date", "2026-12-01")
    assert status == 2
    assert errors.startswith("Error: 2026-12-01: 2 problems with the inputs:\n  - predictions: ")


@pytest.mark.parametrize(
    ("predictions", "truth", "message", "columns"),
    [
        pytest.param(
            LISTS_WITH_TRUTH,
            LISTS_WITH_TRUTH,
            "could each be the item",
            {"predictions.item": "recommended_items", "truth.item": "relevant_items"},
            id="two lists",
        ),
        pytest.param(
            LABELLED_ROWS,
            LABELLED_ROWS,
            "ranker_score and relevance could each be the score",
            {"score": "ranker_score"},
            id="two scores",
        ),
        pytest.param(
            LISTS,
            make_table("user item_ids target", (1, [11], 12)),
            "target and item_ids",
            {"truth.item": "target"},
            id="target beside a sequence",
        ),
        pytest.param(
            LISTS,
            make_table("user item target", (1, 11, 12)),
            "a grade or an item",
            {"truth.item": "target"},
            id="large target",
        ),
        pytest.param(
            LISTS,
            make_table("user 0 1", (1, 12, 12)),
            "could be items, or slots",
            {"truth.item": "*"},
            id="numbered columns",
        ),
        pytest.param(
            make_table("user recs", (1, [{"a": 11, "b": 5}, {"a": 12, "b": 4}])),
            TRUTH,
            "no item column",
            {"item": "recs.a"},
            id="unknown fields",
        ),
    ],
)
def test_load_inputs_rejects_an_ambiguous_column_unless_configured(predictions, truth, message, columns):
    with expect_input_error(message):
        collect_grades(load_inputs(predictions, truth).truth)
    inputs = load_inputs(predictions, truth, columns=columns)
    assert collect_rankings(inputs.models[None]) == {1: [11, 12]}
    assert [item for item, grade in collect_grades(inputs.truth).items() if grade] == [12]


def test_load_inputs_prefers_a_configured_score_to_an_inferred_rank():
    rows = make_table("user item position new_score", (1, 5, 1, 0.1), (1, 6, 2, 0.9))
    inputs = load_inputs({"current": rows, "new": {"data": rows, "columns": {"score": "new_score"}}}, TRUTH)
    assert collect_model_rankings(inputs) == {"current": {1: [5, 6]}, "new": {1: [6, 5]}}
    assert inputs.metadata["predictions new"].guesses == ["in order of score, highest first"]


@pytest.mark.parametrize(
    ("score_name", "truth", "columns"),
    [
        pytest.param("rating", TRUTH.assign(rating=4), {"score": "rating"}, id="configured score"),
        pytest.param("rating", TRUTH.assign(rating=4, purchased=1), {}, id="flag that the predictions lack"),
        pytest.param("score", TRUTH.assign(score=4), {}, id="BEIR"),
    ],
)
def test_load_inputs_keeps_a_grade_that_is_named_like_the_score(score_name, truth, columns):
    predictions = make_table(f"user item {score_name}", (1, 12, 4.5))
    inputs = load_inputs(predictions, truth, columns=columns)
    assert inputs.models[None].column_mapping["score"] == [score_name]
    assert collect_grades(inputs.truth) == {12: 4}


@pytest.mark.parametrize("score_name", ["score", "rating"])
def test_load_inputs_never_infers_the_score_of_a_shared_table_as_the_grade(score_name):
    rows = pd.DataFrame({"user": 1, "item": range(3), score_name: [2, 1, -3], "clicked": [1, 0, 1]})
    assert collect_grades(load_inputs(rows, rows.query("clicked == 1")).truth) == {0: 1, 2: 1}


def test_load_inputs_rejects_a_shared_table_without_a_label():
    rows = make_table("user type item prediction", (1, "orders", 5, 0.9))
    with expect_input_error("needs a label column"):
        load_inputs(rows, rows)
