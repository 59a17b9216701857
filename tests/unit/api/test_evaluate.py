import inspect

import pytest

import receval

SETTING_NAMES = [name for name in inspect.signature(receval.evaluate).parameters if name != "unknown_settings"]


@pytest.mark.parametrize("name", SETTING_NAMES)
def test_evaluate_validates_every_parameter(name):
    arguments = {"predictions": "lists.parquet", "truth": "truth.parquet", name: object()}

    with pytest.raises(receval.ConfigError, match=rf"\b{name}\b"):
        receval.evaluate(**arguments)


def test_evaluate_suggests_a_setting_for_an_unknown_keyword():
    with pytest.raises(receval.ConfigError, match=r"metrcs.*metrics"):
        receval.evaluate("lists.parquet", "truth.parquet", metrcs=["mrr"])
