import pytest

from receval.cli import overrides
from receval.errors import ConfigError


def test_merge_predictions_distinguishes_model_names_from_partition_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dt=2027-01-01").mkdir()
    assert overrides.merge_predictions(None, ["dt=2027-01-01"]) == {"": {"path": "dt=2027-01-01"}}
    assert overrides.merge_predictions(None, ["new=x", "data/old.csv"]) == {
        "new": {"path": "x"},
        "old": {"path": "data/old.csv"},
    }
    with pytest.raises(ConfigError, match='two models are named "p"'):
        overrides.merge_predictions(None, ["a/p.csv", "b/p.csv"])


def test_merge_source_keeps_the_configured_filter_but_not_the_location():
    configured_source = {"table": "events", "format": "csv", "where": "day = 1"}
    assert overrides.merge_source(configured_source, "x") == {"where": "day = 1", "path": "x"}
    assert overrides.merge_source(configured_source, None) is None


def test_merge_columns_parses_composite_and_absent_columns():
    columns = overrides.merge_columns({"item": "aid"}, "user=a+b, grade=")
    assert columns == {"item": "aid", "user": ["a", "b"], "grade": ""}


def test_merge_gates_adds_to_the_configured_gates():
    assert overrides.merge_gates("mrr>0", ["mrr>0", "ndcg>0"]) == ["mrr>0", "ndcg>0"]
    assert overrides.merge_gates(None, ["mrr>0"]) == ["mrr>0"]


def test_apply_source_options_addresses_inputs_and_models():
    settings = {"predictions": {"old": "a", "new": "b"}, "truth": "t"}
    options = {"format": ["predictions=csv", "truth=trec"], "lists": ["new=|"], "names": None}
    assert overrides.apply_source_options(settings, options) == {
        "predictions": {"old": {"path": "a", "format": "csv"}, "new": {"path": "b", "format": "csv", "lists": "|"}},
        "truth": {"path": "t", "format": "trec"},
    }
    with pytest.raises(ConfigError, match="--time-format: start with one of predictions, old, new, truth"):
        overrides.apply_source_options(settings, {"time_format": ["yyyy"]})
