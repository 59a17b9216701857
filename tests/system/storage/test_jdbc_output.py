import pandas as pd
import pytest

import receval
from receval.api.stored_runs import load_latest_attempt
from tests.support.frozen_runs import FORMAT_2
from tests.support.helpers import approx
from tests.support.nightly_shop import evaluate_shop
from tests.support.stores import commit_run


def read_table(spark, output, table, **options):
    return spark.read.format("jdbc").options(**output["jdbc"], dbtable=table, **options).load()


def execute_statement(spark, output, statement):
    read_table(spark, output, "eval_accepted", sessionInitStatement=statement).count()


def test_jdbc_store_works_on_a_database_that_folds_names_to_upper_case(spark, tmp_path, derby_output):
    commit_run(derby_output, date="2026-01-01")
    failed = evaluate_shop(derby_output, date="2026-01-01", gates=["score > 0.9"], report=True)

    assert failed.failed_steps == []
    assert receval.accept(derby_output) == failed.run_id
    latest = evaluate_shop(derby_output, date="2026-01-02", gates=["drop(score) <= 0"])
    assert latest.gates[0]["status"] == "passed"
    current_rows = read_table(spark, derby_output, "eval_current_summary").collect()
    assert {row.run_id for row in current_rows} == {failed.run_id, latest.run_id}
    assert [row.value for row in current_rows if row.metric == "score"] == approx([0.4, 0.4])
    assert receval.load(derby_output, date="2026-01-01").report().html == failed.report().html
    assert load_latest_attempt(derby_output, None, None).run_id == latest.run_id

    with pytest.raises(receval.InputError):
        evaluate_shop(derby_output, truth=tmp_path / "missing.parquet")
    for table in ("eval_runs", "eval_summary"):
        execute_statement(spark, derby_output, f"delete from {table} where \"run_id\" = '{failed.run_id}'")

    assert receval.prune(derby_output, 9, abandoned_hours=0)["abandoned_removed"] == [failed.run_id]
    assert read_table(spark, derby_output, "eval_report_data").select("run_id").collect() == []
    with pytest.raises(receval.StoreError, match="has no complete run"):
        load_latest_attempt(derby_output, None, None)


def test_jdbc_store_creates_no_table_for_a_mistyped_prefix(spark, derby_output):
    for read_output in (receval.history, receval.load):
        with pytest.raises(receval.StoreError, match=r"(?i)evla_runs"):
            read_output(derby_output | {"tables": "evla"})

    tables = read_table(spark, derby_output, "sys.systables").select("tablename").collect()
    assert not [row for row in tables if "EVLA" in row[0]]


def test_jdbc_store_creates_tables_with_column_types(spark, derby_output):
    """The types imitate Oracle's, where a boolean is a number and an integer is a decimal."""
    column_types = {"record": "varchar(30000)", "boolean": "smallint", "bigint": "decimal(19)"}
    output = derby_output | {"column_types": column_types}
    source = receval.load(FORMAT_2)

    assert source.write(output).failed_steps == []

    assert dict(read_table(spark, output, "eval_current_summary").dtypes)["users"] == "decimal(19,0)"
    loaded = receval.load(output)
    pd.testing.assert_frame_equal(loaded.segments, source.segments)
    assert loaded.report().html == source.report().html

    # The tables of an earlier release have no `attempts`.
    execute_statement(spark, output, "drop table eval_attempts")
    assert load_latest_attempt(output, None, None).run_id == source.run_id
