"""Delimited text and TREC files, well-formed and malformed."""

import json

import pytest

import receval
from tests.support.helpers import get_metric_values, get_nonzero_counters, make_table
from tests.support.input_loading import collect_rows, expect_input_error, load_inputs, load_truth_rows, write_file

TRUTH = make_table("user item", (1, 5))
# Longer than the sample, so that only a full scan finds what is appended.
VALID_ROWS = "user,item,score\n" + "".join(f"1,{item},0.1\n" for item in range(10, 300))
MALFORMED_FILES = {
    "extra.csv": (VALID_ROWS + "1,5,0,9\n", "does not have the header's 3 fields"),
    "short.csv": (VALID_ROWS + "1,5\n", "does not have the header's 3 fields"),
    "score.csv": (VALID_ROWS + "1,5,high\n", '"high".* not a plain number'),
    "thousands.csv": (VALID_ROWS + '1,5,"1,234"\n', '"1,234".* not a plain number'),
    "rounded.csv": (VALID_ROWS + "1,1.23E+11,1\n", "scientific notation"),
    "rounded semicolons.csv": ("user;item;score\n1,23457E+11;5;1\n", "scientific notation"),
    "two headers.csv": (VALID_ROWS + "item,user,score\n5,1,1\n", "differs from the first file's"),
    "truncated.csv": ("user,items\n1,[1 2 3 ... 8 9]\n", "NumPy"),
    "nested.csv": ('user,items\n1,"[(5, 0.9)]"\n', "not a flat, closed list"),
    "uneven.csv": ("user,items,scores\n1,5 6 7,0.3 0.2\n", "differ in length"),
    "headless.csv": ("1,5,0.9\n", "no header"),
    "ratings.data": ("196\t42\t3\t881250949\n", "no header"),
    "unclosed.csv": ('user,items\n1,"5 6\n2,7 8\n', "Close its quote"),
    "empty.csv": ("\n", "is empty"),
    "broken.jsonl": ('{"user": 1, "items": [5]}\n{"user": 2, "ite\n', "(?i:malformed)"),
    "broken.run": ("1 Q0 5 1 0.9 tag\n1 Q0 6 2\n", "does not have the 6 fields"),
    "latin.csv": ("user,item,score\n1,caf\xe9,1\n", "not UTF-8"),
}


@pytest.mark.compatibility
@pytest.mark.parametrize("file_name", MALFORMED_FILES)
def test_load_inputs_rejects_a_malformed_file(tmp_path, file_name):
    text, message = MALFORMED_FILES[file_name]
    path = tmp_path / file_name
    path.write_text(text, encoding="latin-1")
    with expect_input_error(message):
        load_inputs(path, TRUTH).models[None].frame.collect()


def test_evaluate_rejects_a_malformed_row_in_a_column_that_no_metric_reads(tmp_path):
    text = "user,item,rank,note\n" + "".join(f"1,{item},{item},ok\n" for item in range(1, 300)) + "1,500,500\n"
    with pytest.raises(receval.InputError, match="does not have the header's 4 fields"):
        receval.evaluate(write_file(tmp_path, "short.csv", text), TRUTH, ["recall@1"])


@pytest.mark.compatibility
def test_read_delimited_preserves_quotes_backslashes_and_ids_that_look_like_floats_or_column_names(tmp_path):
    text = 'query,doc_id,rank\nrank,"12"" vinyl, red",1\nrank,back\\slash,2\nrank,1.0,3\nrank,1,4\n'
    items = ['12" vinyl, red', "back\\slash", "1.0", "1"]
    truth = make_table("query item", *(("rank", item) for item in items))

    result = receval.evaluate(write_file(tmp_path, "predictions.csv", text), truth, ["recall", "mrr"])

    assert get_metric_values(result) == {"recall": 1, "mrr": 1}


@pytest.mark.compatibility
def test_read_delimited_infers_separators_and_headers(tmp_path):
    texts_and_names = {
        "marco": ("1 6 1\n1 5 2\n", "query, passage, rank"),
        "colons": ("1::6::0.9\n1::5::0.4\n", "user,item,score"),
        "colons and header": ("UserID::MovieID::Rank\n1::6::1\n1::5::2\n", None),
        "renamed": ("user,film,place\n1,6,1\n1,5,2\n", "user,item,rank"),
        "spaces": ("user item rank\n1 6 1\n1 5 2\n", None),
        "missing": ("user,item,score\n1,6,1\n1,5,0\n1,1,NA\n1,2,n/a\n1,3,NULL\n1,4,\\N\n", None),
    }
    models = {
        name: {"path": write_file(tmp_path, name, text), "names": names}
        for name, (text, names) in texts_and_names.items()
    }
    truth = write_file(tmp_path, "shop.inter", "user_id:token\titem_id:token\tlabel:float\n1\t6\t0\n1\t5\t1\n")

    result = receval.evaluate(models, truth, ["mrr"])

    assert set(result.summary["value"]) == {0.5}
    assert get_nonzero_counters(result) == {"unordered_predictions": 4}
    assert result.record["inputs"]["predictions colons"]["guesses"][0] == "text separated by '::'"


def test_read_delimited_suggests_a_names_flag_that_works(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path, "run", "0\t12\t1\t25.5\n0\t1\t2\t21.0\n1\t40\t1\t19.5\n1\t7\t2\t18.0\n")
    write_file(tmp_path, "u.data", "0\t1\t5\t880000001\n1\t40\t3\t880000002\n")
    command = ["run", "--predictions=run", "--truth=u.data", "--metrics=mrr", "--json"]
    for input_name, first_line_value in (("predictions", "25.5"), ("truth", "880000001")):
        status, _, stderr = cli(*command)
        assert status == 2
        assert f"{input_name}: found no header" in stderr
        assert first_line_value in stderr
        command += ["--names", stderr.split("--names ")[1].split(")")[0]]

    _, stdout, _ = cli(*command)
    assert json.loads(stdout)["summary"][0]["value"] == 0.75


def test_read_delimited_asks_whether_an_ambiguous_first_line_is_a_header(tmp_path):
    truth = {"path": write_file(tmp_path, "truth", "who,what\n1,5\n"), "names": ["user", "item"]}
    with pytest.raises(receval.InputError, match="could be a header or a row"):
        load_truth_rows(truth)
    assert load_truth_rows(truth | {"options": {"header": True}}) == [("1", "5")]


def test_read_trec_validates_every_line(tmp_path):
    lists = make_table("user items", (1, [6, 5]))
    path = write_file(tmp_path, "judged", "".join(f"1 0 {item} 0\n" for item in range(6, 300)) + "1 4.5 5 1\n")
    with expect_input_error('lacks TREC.*format = "trec"'):
        load_inputs(lists, path).truth.frame.collect()

    rows = collect_rows(load_inputs(lists, {"path": path, "format": "trec"}).truth, "item", "grade")
    assert [int(item) for item, grade in rows if grade] == [5]


@pytest.mark.compatibility
def test_open_source_never_reads_a_delta_table_as_plain_parquet(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    write_file(tmp_path / "_delta_log", f"{0:020}.json", '{"remove": {"path": "deleted.parquet"}}')
    make_table("user items", (1, [5])).to_parquet(tmp_path / "deleted.parquet")
    with pytest.raises(receval.InputError, match="delta"):
        load_inputs(tmp_path, TRUTH)
