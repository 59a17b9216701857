import json

import pytest

import receval
from tests.support.helpers import approx


@pytest.mark.parametrize(("name", "estimator"), [("bts", "ips"), ("bts", "snips"), ("random", "snips")])
def test_evaluate_logged_matches_the_reference_values_of_the_open_bandit_dataset(spark, data, name, estimator):
    expected = json.loads((data / "open-bandit" / "expected.json").read_text())[name]
    log = spark.read.csv(str(data / "open-bandit" / f"{name}.csv"), header=True).selectExpr("*", "1d / 34 as p")
    result = receval.evaluate_logged(log, {"uniform": {"probability": "p"}}, estimator=estimator)
    assert result["reward"] == approx({"logged": expected["logged"], "uniform": expected[estimator]})
    columns = ["effective_sample_size", "mean_weight", "max_weight"]
    assert result.diagnostics.loc[0, columns].to_dict() == approx({column: expected[column] for column in columns})
