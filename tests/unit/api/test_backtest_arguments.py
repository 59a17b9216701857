"""Test the arguments of `backtest`, `tune` and `baseline` that are validated before Spark starts."""

import pytest

import receval
from tests.support.helpers import make_table

INTERACTIONS = make_table("user item", (1, 1))


def predict_items(train, users, k, offset=0):
    pytest.fail("The model must not be called.")


@pytest.mark.parametrize(
    ("grid", "settings", "message"),
    [
        ({"offset": range(41)}, {}, "grid: it has 41 configurations"),
        # The largest grid passes that check, and reaches the next one.
        ({"offset": range(40)}, {"metric": "recal@1"}, "metrics: .*recal"),
        ({"ofset": [1]}, {}, "grid: the model does not take"),
        ({"offset": [0]}, {"window": {"start": "2026-11-01", "end": "2026-11-02"}}, "window: .* would leak"),
        ({"offset": [0]}, {"truth": INTERACTIONS}, "truth: a backtest takes it from its splits"),
        ({"offset": [0, 1]}, {"baseline": "offset=0"}, "baseline: the configurations are compared with the best"),
    ],
)
def test_tune_rejects_invalid_arguments(grid, settings, message):
    with pytest.raises(receval.ConfigError, match=f"^{message}"):
        receval.tune(predict_items, grid, INTERACTIONS, history=INTERACTIONS, **settings)


@pytest.mark.parametrize(
    ("models", "splits", "message"),
    [
        (
            {f"model{index}": predict_items for index in range(41)},
            INTERACTIONS,
            "models: there are 41, and a backtest takes up to 40",
        ),
        ({"ranker": "ranker.parquet"}, INTERACTIONS, 'models: "ranker" is str'),
        (predict_items, [], "splits: give the result of receval.split"),
    ],
)
def test_backtest_rejects_invalid_arguments(models, splits, message):
    with pytest.raises(receval.ConfigError, match=f"^{message}"):
        receval.backtest(models, splits)


def test_baseline_rejects_an_invalid_list_length():
    with pytest.raises(receval.ConfigError, match=r"^k: give an integer from 1"):
        receval.baseline("popular", INTERACTIONS, k=0)
