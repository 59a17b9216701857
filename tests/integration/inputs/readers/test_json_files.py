"""JSON that spans lines, wraps its records, or starts with a comment."""

import json
import shutil
import subprocess

import pytest

import receval
from tests.support.helpers import make_table
from tests.support.input_loading import collect_rows, load_inputs, write_file

RECORDS = [{"user": 1, "items": [5, 6]}, {"user": 2, "items": [7]}]
EXPECTED_ROWS = [(1, [5, 6]), (2, [7])]
TRUTH = make_table("user item", (1, 6))


def load_lists(predictions):
    return {name: collect_rows(model, "user", "item") for name, model in load_inputs(predictions, TRUTH).models.items()}


@pytest.mark.compatibility
def test_read_json_reads_documents(tmp_path):
    scored_records = [{"user": 1, "items": {"5": 0.9, "6": 0.1}}, {"user": 2, "items": {"7": 0.5}}]
    texts = {
        "array": json.dumps(RECORDS, indent=2),
        "unindented": json.dumps(RECORDS, indent=0),
        "wrapped": json.dumps({"version": 3, "predictions": RECORDS}, indent=2),
        "wrapped on one line": json.dumps({"items": RECORDS}),
        "wrapped maps": json.dumps({"data": scored_records}, indent="\t"),
        "array per line": "\n".join(json.dumps([record]) for record in RECORDS),
    }
    paths = {name: write_file(tmp_path, f"{name}.json", text) for name, text in texts.items()}
    paths["file per record"] = tmp_path / "records"
    paths["file per record"].mkdir()
    for record in RECORDS:
        write_file(paths["file per record"], f"{record['user']}.json", json.dumps(record, indent=2))
    assert load_lists(paths) == dict.fromkeys(paths, EXPECTED_ROWS)


@pytest.mark.skipif(not shutil.which("jq"), reason="the error's remedy needs jq")
def test_read_json_rejects_concatenated_documents(tmp_path):
    paths = {
        "objects": write_file(tmp_path, "o.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
        "arrays": write_file(tmp_path, "a.json", "\n".join(json.dumps([record], indent=2) for record in RECORDS)),
    }
    with pytest.raises(receval.InputError, match=r"(?s)2 problems.*several JSON values.*jq -c . FILE"):
        load_inputs(paths, TRUTH)
    for path in paths.values():
        path.write_text(subprocess.check_output(["jq", "-c", ".", path], text=True))
    assert load_lists(paths) == dict.fromkeys(paths, EXPECTED_ROWS)


def test_read_json_rejects_an_entry_per_column(tmp_path):
    frame = make_table("user items", *EXPECTED_ROWS)
    paths = {
        "pandas": write_file(tmp_path, "p.json", frame.to_json(indent=2)),
        "arrays": write_file(tmp_path, "a.json", json.dumps(frame.to_dict("list"))),
    }
    with pytest.raises(
        receval.InputError, match=r'(?s)2 problems(.*entry per column.*orient="records", lines=True){2}'
    ):
        load_inputs(paths, TRUTH)
    path = write_file(tmp_path, "records.json", frame.to_json(orient="records", lines=True))
    assert load_lists(path) == {None: EXPECTED_ROWS}


def test_read_json_names_a_leading_comment_as_the_cause(tmp_path):
    json_lines = "\n".join(map(json.dumps, RECORDS))
    lines_path = write_file(tmp_path, "lines.jsonl", f"// Exported on Monday\n{json_lines}")
    document_path = write_file(tmp_path, "document.json", f"/* Exported\non Monday */\n{json.dumps(RECORDS, indent=2)}")
    allow_comments = {"format": "json", "options": {"allowComments": True}}
    sources = {
        "detected": lines_path,
        "declared": {"path": document_path, "format": "json"},
        "allowed in lines": {"path": lines_path, **allow_comments},
    }
    with pytest.raises(receval.InputError, match=r"(?s)3 problems(.*starts with a comment, '.. Exported){3}"):
        load_inputs(sources, TRUTH)

    lines_path.write_text(json_lines)
    sources = {"removed": lines_path, "allowed in a document": {"path": document_path, **allow_comments}}
    assert load_lists(sources) == dict.fromkeys(sources, EXPECTED_ROWS)
