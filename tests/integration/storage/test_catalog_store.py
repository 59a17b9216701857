import re
import shutil

import pytest

import receval
from receval.schema.metadata import PerUserSchema
from receval.schema.run import generate_run_id
from receval.schema.tables import PER_USER
from receval.storage.per_user_columns import from_stored, to_stored
from tests.support.nightly_shop import evaluate_shop
from tests.support.stores import commit_run, open_output


def test_create_views_alters_only_outdated_views_and_replaces_none(spark, catalog_output):
    """A view's properties represent its grants, because replacing the view drops both."""
    prefix = catalog_output["tables"]
    store = open_output(catalog_output)
    commit_run(catalog_output)
    store.create_views()
    spark.sql(f"alter view {prefix}_current_per_user set tblproperties ('granted' = 'analysts')")
    custom_query = f"select '' as run_name, '' as run_date, * from {prefix}_summary where metric = 'custom'"
    spark.sql(f"alter view {prefix}_current_summary as {custom_query}")

    commit_run(catalog_output, metric="recall@1")
    store.create_views()

    assert "recall_at_1" in spark.table(f"{prefix}_current_per_user").columns
    assert ("granted", "analysts") in map(tuple, spark.sql(f"show tblproperties {prefix}_current_per_user").collect())
    assert spark.table(f"{prefix}_current_summary").isEmpty()


def test_append_sanitizes_column_names_and_rejects_a_changed_type(spark, catalog_output):
    schema = PerUserSchema(
        user_columns=["User ID"], user_types=["bigint"], columns=["segment_0"], segments=["Region (EU)"]
    )
    rows = spark.sql("select 'm' as model, 1L as user, 'orders' as objective, 'x' as segment_0")
    store = open_output(catalog_output)

    store.append(PER_USER, "first", to_stored(rows, schema))

    assert not re.search(r"[ ,;{}()=]", "".join(spark.table(f"{catalog_output['tables']}_per_user").columns))
    loaded_rows = to_stored(from_stored(store.read(PER_USER, "first"), schema), schema)
    assert tuple(loaded_rows.select("User ID", "segment_Region (EU)").first()) == (1, "x")
    with pytest.raises(receval.StoreError, match='"user_id" holds bigint, and this run has string'):
        store.append(PER_USER, "second", to_stored(rows, schema.model_copy(update={"user_types": ["string"]})))


def test_evaluate_leaves_an_unrelated_table_unchanged(spark, catalog_output):
    table_name = f"{catalog_output['tables']}_segments"
    spark.sql(f"create table {table_name} (id bigint) using parquet")

    with pytest.raises(receval.StoreError, match="not receval's"):
        evaluate_shop(catalog_output)

    assert spark.table(table_name).columns == ["id"]


def test_prune_removes_files_that_the_metastore_does_not_list(catalog_output, warehouse_directory):
    complete_id = commit_run(catalog_output).id
    killed_id = generate_run_id("default")
    table_directory = warehouse_directory / f"{catalog_output['tables']}_per_user"
    shutil.copytree(table_directory / f"run_id={complete_id}", table_directory / f"run_id={killed_id}")

    assert receval.prune(catalog_output, 9, abandoned_hours=0)["abandoned_removed"] == [killed_id]

    assert [path.name for path in table_directory.glob("run_id=*")] == [f"run_id={complete_id}"]
