import json

import pytest

import receval
from tests.support.helpers import make_table

mlflow = pytest.importorskip("mlflow")
# One is under MLflow's limit of 6,000 characters, and the other is over it.
SHORT_FILTER, LONG_FILTER = (f"string(item) != '{'x' * length}'" for length in (5000, 7000))
PREDICTIONS = make_table("user items", (1, [5, 6]))


@pytest.fixture(scope="module")
def first_result(spark, tmp_path_factory):
    """Return a result that `evaluate` logged to a tracking store, which stays active for this module."""
    directory = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
        truth = {"data": make_table("user type item", (1, "orders", 5)), "where": SHORT_FILTER}
        yield receval.evaluate(PREDICTIONS, truth, ["mrr@3"], store_items=False, mlflow=True)
        mlflow.set_tracking_uri(None)


def test_log_to_mlflow_uses_a_new_run_the_active_run_or_a_named_experiment(first_result):
    with mlflow.start_run() as active_run:
        assert first_result.log_to_mlflow() == active_run.info.run_id
    runs = mlflow.search_runs(experiment_ids=[active_run.info.experiment_id], output_format="list")
    assert len(runs) == 2
    named_run = mlflow.get_run(first_result.log_to_mlflow(experiment="/Shared/shop"))
    assert mlflow.get_experiment(named_run.info.experiment_id).name == "/Shared/shop"
    for run in [*runs, named_run]:
        assert (run.data.metrics["score"], run.data.metrics["orders.mrr_at_3"]) == (0.6, 1)
        assert run.data.params["receval.metrics"] == '["mrr@3"]'
        assert mlflow.artifacts.load_text(f"{run.info.artifact_uri}/receval/report.html") == first_result.report().html


def test_log_to_mlflow_separates_evaluations_and_truncates_no_parameter(first_result):
    truth = {"data": make_table("user item", (1, 6)), "where": LONG_FILTER}
    second_result = receval.evaluate(PREDICTIONS, truth, ["recall@1", "recall@2"])

    with mlflow.start_run(experiment_id=mlflow.create_experiment("shop")) as active_run:
        run_ids = [result.log_to_mlflow() for result in (first_result, second_result, first_result)]
        assert mlflow.active_run().info.run_id == active_run.info.run_id

    parent = mlflow.get_run(run_ids[0])
    child = mlflow.get_run(run_ids[1])
    assert run_ids[0] == run_ids[2] == active_run.info.run_id == child.data.tags["mlflow.parentRunId"]
    assert child.info.experiment_id == parent.info.experiment_id
    assert [run.data.tags["receval.run_id"] for run in (parent, child)] == [first_result.run_id, second_result.run_id]
    assert [run.data.metrics.get("recall_at_2") for run in (parent, child)] == [None, 1]
    assert json.loads(parent.data.params["receval.metrics"]) == ["mrr@3"]
    assert json.loads(child.data.params["receval.metrics"]) == ["recall@1", "recall@2"]
    assert parent.data.params["receval.store_items"] == "false"
    assert json.loads(parent.data.params["receval.truth"])["where"] == SHORT_FILTER
    assert child.data.params["receval.truth"].endswith("see record.settings in the artifact receval/run.json")
    artifact = mlflow.artifacts.load_dict(f"{child.info.artifact_uri}/receval/run.json")
    assert artifact["record"]["settings"]["truth"]["where"] == LONG_FILTER
