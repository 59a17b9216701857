"""LETOR lines, and labeled tables that have no document ids."""

import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import receval
from tests.support.helpers import assert_input_error, evaluate_metric, get_metric_values, make_table
from tests.support.input_loading import load_truth_rows, write_file

LINES_WITHOUT_IDS = "0 qid:1 1:0.9 2:0.1\n2 qid:1 1:0.5 2:0.3\n1 qid:2 1:0.7 2:0.2\n0 qid:2 1:0.2 2:0.2\n"
# The second query has two equal rows, which are two documents.
LABELED = make_table("qid label score", (1, 0, 0.9), (1, 2, 0.5), (2, 0, 0.8), (2, 0, 0.8), (2, 1, 0.7), (2, 0, 0.2))


@pytest.mark.compatibility
def test_read_letor_takes_document_ids_from_comments(tmp_path):
    text = (
        "# Query 10\n"
        "2 qid:10 1:0.03 2:0.5 #docid = GX000-00-0000000 inc = 1 prob = 0.02\n"
        "0 qid:10 1:0.01 2:0.1 # 7555 rambo\n"
        "\n"
        "1\tqid:11\t1:0.2\t# D7\n"
    )
    rows = load_truth_rows(write_file(tmp_path, "test.txt", text), ("user", "item", "grade"))
    assert rows == [("10", "7555", 0), ("10", "GX000-00-0000000", 2), ("11", "D7", 1)]


def test_read_letor_rejects_lines_without_document_ids(tmp_path):
    path = write_file(tmp_path, "test.txt", LINES_WITHOUT_IDS)
    assert_input_error("no model's scores.*load_svmlight_file", path, {1: ["D7"]})
    assert_input_error("has no document id.*load_svmlight_file", {1: ["D7"]}, path)
    features, label, qid = load_svmlight_file(path, query_id=True)
    frame = pd.DataFrame({"qid": qid, "label": label, "score": features.toarray()[:, 0]})
    assert evaluate_metric(frame, frame) == 0.75


@pytest.mark.compatibility
def test_evaluate_reads_rows_without_document_ids(tmp_path):
    path = write_file(tmp_path, "scored.csv", LABELED.to_csv(index=False))
    result = receval.evaluate(path, path, ["mrr"])
    assert get_metric_values(result)["mrr"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert "each row as an item of its own" in repr(result)


def test_evaluate_asks_whether_an_unknown_column_is_the_document_id():
    frame = LABELED.assign(bm25=[1, 2, 1, 1, 2, 0])
    models = {"ranker": frame, "bm25": {"data": frame, "columns": {"score": "bm25"}}}
    assert_input_error('found no item column.*columns={"item": ""}', models, frame)
    result = receval.evaluate(models, frame, ["mrr"], columns={"item": ""})
    assert result.summary["value"].tolist() == pytest.approx([5 / 12, 1])


def test_evaluate_rejects_separate_tables_without_document_ids():
    assert_input_error("scores and the labels in one table", LABELED[["qid", "score"]], LABELED[["qid", "label"]])


def test_evaluate_breaks_ties_without_regard_to_row_order():
    frame = make_table("qid label score", *((qid, label, 0.5) for qid in range(400) for label in (1, 0)))
    assert evaluate_metric(frame, frame, "hit_rate@1") == pytest.approx(0.5, abs=0.1)


def test_evaluate_rejects_item_metrics_without_document_ids():
    assert_input_error("coverage@1 needs item ids.*Add an item column", LABELED, LABELED, "coverage@1", catalog_size=10)
    frame = LABELED.assign(doc_id=[1, 2, 1, 3, 4, 5])
    assert evaluate_metric(frame, frame, "coverage@1", catalog_size=10) == 0.1
