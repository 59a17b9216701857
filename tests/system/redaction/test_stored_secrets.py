import json
import shutil

import pandas as pd
import pytest

import receval
from receval.ranking.validation import make_plan
from tests.support.frozen_runs import FORMAT_1
from tests.support.nightly_shop import TRUTH, evaluate_shop
from tests.support.stores import list_files

SECRET = "wJalrXUtnFEMI"
OPTIONS = {
    "fs.s3a.secret.key": f"{SECRET}1",
    "fs.azure.account.key.shop.dfs.core.windows.net": f"{SECRET}2",
    "secretKey": f"{SECRET}3",
    "Authorization": f"Bearer {SECRET}4",
    "an unknown option": f"{SECRET}5",
}


def read_all_files(directory):
    """Return the contents of all files under `directory` as one string, with Parquet files decoded."""
    return "".join(
        str(pd.read_parquet(path).to_dict() if path.suffix == ".parquet" else path.read_bytes())
        for path in list_files(directory)
    )


def test_evaluate_stores_and_logs_only_safe_option_values(tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    TRUTH.to_csv(tmp_path / "truth.csv", sep="|", index=False)
    truth = {"path": "truth.csv", "options": OPTIONS | {"sep": "|"}}

    result = evaluate_shop("runs", truth=truth, report=True, mlflow={"experiment": "shop"})

    assert result.record["settings"]["truth"]["options"] == dict.fromkeys(OPTIONS, "***") | {"sep": "|"}
    assert len(mlflow.search_runs(experiment_names=["shop"])) == 1
    displayed = [repr(result), result.to_markdown(), result.to_dict(), make_plan({"predictions": "p", "truth": truth})]
    stored_text = read_all_files(tmp_path)
    assert "secretKey" in stored_text
    assert SECRET not in stored_text + str(displayed)


@pytest.mark.parametrize(
    "source",
    [
        {"format": "jdbc", "options": {"url": f"jdbc:derby:nowhere;bootKey={SECRET}6", "dbtable": "t"}},
        {"format": "jdbc", "options": {"url": "jdbc:derby:memory:s;create=true", "dbtable": f"(select {SECRET}7 from"}},
        {"format": "jdbc", "options": {"url": "jdbc:derby:${DATABASE}", "dbtable": "t"}},
        f"file:///nowhere/truth.csv?X-Signature={SECRET}9",
    ],
)
def test_evaluate_redacts_option_values_in_errors(source, monkeypatch):
    monkeypatch.setenv("DATABASE", f"{SECRET}8")

    with pytest.raises(receval.InputError, match="truth") as error:
        evaluate_shop(None, truth=source)

    assert SECRET.lower() not in str(error.value).lower()


def test_write_does_not_copy_a_secret_from_a_format_1_record(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "old")
    record_path = next(tmp_path.glob("old/runs/*/*.parquet"))
    record = json.loads(pd.read_parquet(record_path)["record"][0])
    record["settings"]["truth"]["options"] = OPTIONS
    pd.DataFrame({"record": [json.dumps(record)]}).to_parquet(record_path)

    copy = receval.load(tmp_path / "old").write(tmp_path / "new")

    assert SECRET not in read_all_files(tmp_path / "new") + str(copy.record)
