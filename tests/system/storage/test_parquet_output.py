import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest

import receval
from tests.support.frozen_runs import FORMAT_1, FORMAT_2, get_date, make_inputs
from tests.support.helpers import approx, collect_per_user, make_table
from tests.support.nightly_shop import LISTS, evaluate_shop
from tests.support.stores import NOTHING_PRUNED, USER_COUNT, commit_run


@pytest.mark.parametrize(
    "output_directory", [pytest.param("local", marks=pytest.mark.compatibility), "viewfs"], indirect=True
)
def test_stored_run_opens_in_receval_pandas_and_duckdb(tmp_path, output_directory):
    LISTS.to_parquet(tmp_path / "lists.parquet")
    output = f"{output_directory} [1] a\\b 100%"
    result = evaluate_shop(output, tmp_path / "lists.parquet", store_items=True)
    (tmp_path / "lists.parquet").unlink()

    loaded = receval.load(output)

    pd.testing.assert_frame_equal(loaded.summary, result.summary)
    assert (loaded.score, loaded.quality, loaded.run_id) == (approx(0.4), result.quality, result.run_id)
    assert collect_per_user(loaded)["score_contribution"].sum() == approx(0.4)
    assert sorted((row.item, row.rank) for row in loaded.hits.collect()) == [(6, 2), (7, 1), (8, None), (9, None)]
    for stored_result in (loaded, result):
        assert stored_result.explain(1).truth["rank"].tolist() == [2]
        with pytest.raises(receval.StoreError, match="store_lists"):
            _ = stored_result.ranked
    assert receval.prune(output, 3650, abandoned_hours=0) == NOTHING_PRUNED

    shutil.copytree(result.per_user_location.replace(output_directory, f"{tmp_path}/out"), tmp_path / "copy")
    assert pd.read_parquet(tmp_path / "copy")["mrr"].sum() == 1.5
    recall = "sum(capped_recall_at_20_numerator) / sum(capped_recall_at_20_denominator)"
    recalls = duckdb.sql(f"select objective, {recall} from '{tmp_path}/copy/*.parquet' group by 1").fetchall()
    assert dict(recalls) == {"clicks": 1, "carts": 0, "orders": 0.5}


@pytest.mark.parametrize("kind", ["viewfs", "catalog"])
def test_load_reads_stored_lists_and_the_report_with_its_trend(on_viewfs, catalog_output, kind):
    output = on_viewfs if kind == "viewfs" else catalog_output
    evaluate_shop(output, LISTS.head(1), date="2026-01-01")
    latest = evaluate_shop(output, date=get_date(0), store_lists=True, store_items=True, report=True)

    loaded = receval.load(output)

    assert latest.failed_steps == []
    assert loaded.ranked.count() == 5
    assert 'id="trend"' in loaded.report().html
    history = receval.history(output)
    assert history.loc[history["metric"] == "score", "value"].tolist() == approx([0.3, 0.4])


def test_evaluate_supports_concurrent_runs_in_one_directory(tmp_path):
    with ThreadPoolExecutor() as pool:
        run_ids = {result.run_id for result in pool.map(evaluate_shop, [tmp_path, tmp_path])}

    assert len(run_ids) == 2
    assert set(receval.history(tmp_path)["run_id"]) == run_ids


def test_evaluate_supports_paths_with_a_colon(tmp_path):
    directory = tmp_path / "2026-12-01T10:00:00"
    (directory / "lists" / "archive").mkdir(parents=True)
    (directory / "lists" / "lists.csv").write_text("user,items\n1,5 6\n2,7\n")
    LISTS.to_parquet(directory / "lists" / "archive" / "old.parquet")

    result = evaluate_shop(directory / "runs", directory / "lists", date="2026-12-01")

    assert result.write(directory / "copy").score == approx(0.4)
    assert receval.prune(directory / "runs", 0)["per_user_removed"] == [result.run_id]


@pytest.mark.parametrize("kind", ["viewfs", "catalog"])
def test_write_can_be_repeated_after_an_interruption(spark, tmp_path, on_viewfs, catalog_output, kind):
    commit_run(tmp_path / "source")
    source = receval.load(tmp_path / "source")
    output = f"{on_viewfs}/copy" if kind == "viewfs" else catalog_output
    source.write(output)
    if kind == "viewfs":
        shutil.rmtree(tmp_path / "copy" / "runs")
    else:
        spark.sql(f"alter table {output['tables']}_runs drop partition (run_id = '{source.run_id}')")

    source.write(output)

    copy = receval.load(output)
    assert copy.per_user.count() == USER_COUNT
    assert len(copy.summary) == len(source.summary)
    with pytest.raises(receval.ConfigError, match="already holds"):
        source.write(output)


def test_gates_use_a_format_2_run_as_their_reference(tmp_path):
    shutil.copytree(FORMAT_2, tmp_path, dirs_exist_ok=True)
    gates = [
        f"{function}(recall@2) <= {bound}" for function in ("drop", "significant_drop") for bound in ("10%", "70%")
    ]

    result = receval.evaluate(
        *make_inputs(hit_count=60), ["recall@2"], output=tmp_path, name="shop", date="2026-12-02", gates=gates
    )

    assert [gate["status"] for gate in result.gates] == ["failed", "passed", "failed", "passed"]
    assert all("against 0.6" in gate["message"] for gate in result.gates)
    assert result.failed_steps == []
    assert receval.diff(tmp_path).change == approx(-0.3)


def test_gates_use_a_format_1_run_as_their_reference(tmp_path):
    """The reference has four users, so the drop of its model "new" from 0.6 to 0 is not significant."""
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    receval.accept(tmp_path)
    objectives = ("clicks", "carts", "orders")
    truth = make_table("user type item", *((user, objective, 1) for user in range(4) for objective in objectives))
    models = {name: pd.DataFrame({"user": range(4), "items": [[item]] * 4}) for name, item in (("old", 1), ("new", 2))}
    gates = ["drop(score) <= 1%", "significant_drop(score) <= 1%"]

    result = evaluate_shop(tmp_path, models, truth, metrics=["mrr@2"], date="2026-12-02", gates=gates)

    statuses = [(gate["model"], gate["status"]) for gate in result.gates]
    assert statuses == [("old", "passed"), ("new", "failed"), ("old", "passed"), ("new", "inconclusive")]
    assert all("against 0.6" in gate["message"] for gate in result.gates if gate["model"] == "new")
    assert result.failed_steps == []
