"""Convert a workload's Parquet tables to the other input shapes and file formats that are benchmarked."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROW_GROUP_SIZE = 10_000
# The label of each file that `write_input_shapes` writes.
INPUT_SHAPES = {
    "lists.parquet": "a list per row, Parquet",
    "structs.parquet": "lists of structs, Parquet",
    "maps.parquet": "maps, Parquet",
    "wide.parquet": "a column per slot, Parquet",
    "rows.csv": "rows, CSV",
    "spaced.csv": "lists with spaces, CSV",
    "printed.csv": "lists as Python prints them, CSV",
    "lists.jsonl": "lists, JSON Lines",
    "run.trec": "a TREC run",
}


def write_input_shapes(directory, list_length):
    """Write the table `predictions` of `directory` in each of INPUT_SHAPES."""
    rows = pd.read_parquet(directory / "predictions")
    users = rows["user_id"].to_numpy()[::list_length]
    item_matrix = rows["item_id"].to_numpy().reshape(-1, list_length)

    offsets = np.arange(len(users) + 1, dtype=np.int32) * list_length
    items = pa.array(rows["item_id"])
    scores = pa.array(rows["score"])
    structs = pa.StructArray.from_arrays([items, scores], ["item_id", "rating"])
    nested_columns = {
        "lists.parquet": pa.ListArray.from_arrays(offsets, items),
        "structs.parquet": pa.ListArray.from_arrays(offsets, structs),
        "maps.parquet": pa.MapArray.from_arrays(offsets, items, scores),
    }
    for file_name, column in nested_columns.items():
        pq.write_table(pa.table({"user_id": users, "recommendations": column}), directory / file_name, ROW_GROUP_SIZE)

    wide = pd.DataFrame(item_matrix, columns=[f"rec_{rank}" for rank in range(1, list_length + 1)])
    wide.assign(user_id=users).to_parquet(directory / "wide.parquet", row_group_size=ROW_GROUP_SIZE)

    lists = pd.DataFrame({"user_id": users, "items": item_matrix.tolist()})
    lists.to_json(directory / "lists.jsonl", orient="records", lines=True)
    lists.to_csv(directory / "printed.csv", index=False)
    spaced_lists = [" ".join(map(str, user_items)) for user_items in lists["items"]]
    lists.assign(items=spaced_lists).to_csv(directory / "spaced.csv", index=False)

    rows.to_csv(directory / "rows.csv", index=False)
    trec_rows = rows.assign(iteration="Q0", tag="run")[["user_id", "iteration", "item_id", "rank", "score", "tag"]]
    trec_rows.to_csv(directory / "run.trec", sep=" ", header=False, index=False)


def write_competition_files(directory):
    """Write the tables of an `otto` workload as the competition's submission.csv and labels.jsonl."""
    with (directory / "submission.csv").open("w") as submission, (directory / "labels.jsonl").open("w") as labels:
        submission.write("session_type,labels\n")
        for file_name in sorted(path.name for path in (directory / "truth").iterdir()):
            submission.writelines(_format_submission_lines(pq.read_table(directory / "predictions" / file_name)))
            labels.writelines(_format_label_lines(pq.read_table(directory / "truth" / file_name)))


def _format_submission_lines(predictions):
    sessions = predictions["session"].cast(pa.string())
    items = pc.binary_join(predictions["labels"].cast(pa.list_(pa.string())), " ")
    separator = ""
    return pc.binary_join_element_wise(sessions, "_", predictions["type"], ",", items, "\n", separator).to_pylist()


def _format_label_lines(truth):
    labels_by_session = {}
    for session, objective, items in zip(*truth.to_pydict().values(), strict=True):
        labels_by_session.setdefault(session, {})[objective] = items[0] if objective == "clicks" else items
    return [json.dumps({"session": session, "labels": labels}) + "\n" for session, labels in labels_by_session.items()]
