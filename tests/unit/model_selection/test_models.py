from functools import partial

import pytest

import receval
from receval.model_selection.baselines import get_required_roles
from receval.model_selection.hyperparameters import configure_model, expand_grid
from receval.model_selection.models import get_models_by_name, translate_model_errors


def predict_items(train, users, k, offset=0):
    return k + offset


def test_get_models_by_name_labels_a_single_model():
    unnamed = partial(predict_items, offset=1)
    assert get_models_by_name(predict_items) == {"predict_items": predict_items}
    assert get_models_by_name(unnamed) == {"model": unnamed}
    assert get_models_by_name(None) == {}


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (ZeroDivisionError("by zero"), receval.InputError, "^the model failed with ZeroDivisionError: by zero$"),
        (
            RuntimeError("Job aborted\n\tat Task.run\nValueError: no factors\n\tat OtherError: frame"),
            receval.InputError,
            "RuntimeError: ValueError: no factors$",
        ),
        (receval.ConfigError("unknown column"), receval.ConfigError, "^the model: unknown column"),
        (RuntimeError("java.lang.StackOverflowError"), receval.SetupError, "StackOverflowError.*setCheckpointDir"),
        (RuntimeError("ExecutorLostFailure (executor 3)"), receval.SetupError, "ExecutorLostFailure.*Check the logs"),
    ],
)
def test_translate_model_errors_separates_model_and_cluster_failures(error, expected_type, message):
    with pytest.raises(expected_type, match=message), translate_model_errors("the model"):
        raise error


def test_expand_grid_names_every_combination():
    assert expand_grid({"rank": [8, 64], "loss": "bpr"}) == {
        "rank=8, loss=bpr": {"rank": 8, "loss": "bpr"},
        "rank=64, loss=bpr": {"rank": 64, "loss": "bpr"},
    }
    assert expand_grid([{}, {"rank": 8}]) == {"defaults": {}, "rank=8": {"rank": 8}}


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"offset": range(11), "label": list("abcd")}, "it has 44 configurations, and `tune` takes up to 40"),
        ({"offset": range(10**5), "label": range(10**5)}, "it has 10,000,000,000 configurations"),
        ([{"offset": offset} for offset in range(41)], "it has 41 configurations"),
        ({"offset": [1, "1"]}, 'two configurations have the name "offset=1"'),
        ({"offset": []}, "give values by keyword"),
        ([8, 64], "give values by keyword"),
    ],
)
def test_expand_grid_rejects_an_invalid_grid(grid, message):
    with pytest.raises(receval.ConfigError, match=f"^grid: {message}"):
        expand_grid(grid)


def test_configure_model_binds_the_hyperparameters_of_a_function():
    assert configure_model(predict_items, {"offset": 2})(None, None, 10) == 12


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["popular"], set()), (["popular:7d"], {"time"}), (["repeat", "covisit", "popular:1d"], {"order", "time"})],
)
def test_get_required_roles_needs_times_only_for_a_period(names, expected):
    assert get_required_roles(names) == expected
