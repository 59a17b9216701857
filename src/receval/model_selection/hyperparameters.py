"""Expand a hyperparameter grid, and apply its configurations to a model."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from receval import limits
from receval.errors import ConfigError
from receval.model_selection.als import is_als
from receval.model_selection.models import Model


def expand_grid(grid: object) -> dict[str, dict[str, Any]]:
    """Return the hyperparameters of each configuration of `grid`, by a name such as "rank=8, regParam=0.1".

    Raises:
        ConfigError: If `grid` is empty, too large or of another type than `tune` accepts, or has a duplicate.
    """
    if isinstance(grid, Mapping):
        grid = _list_combinations(grid)
    if not isinstance(grid, Sequence) or not all(isinstance(entry, Mapping) for entry in grid) or not any(grid):
        raise ConfigError('grid: give values by keyword, as in {"rank": [8, 64]}, or ParamGridBuilder().build().')
    _validate_grid_size(len(grid))
    configurations = {}
    for entry in grid:
        # The keys of ParamGridBuilder are Param objects.
        parameters = {getattr(key, "name", key): value for key, value in entry.items()}
        name = ", ".join(f"{key}={value}" for key, value in parameters.items()) or "defaults"
        if name in configurations:
            raise ConfigError(f'grid: two configurations have the name "{name}". Remove the duplicate.')
        configurations[name] = parameters
    return configurations


def configure_model(model: Model, parameters: dict[str, Any]) -> Model:
    """Return a copy of `model` with the hyperparameters `parameters`, or raise ConfigError if it lacks one."""
    try:
        if is_als(model):
            return model.copy().setParams(**parameters)
        inspect.signature(model).bind_partial(**parameters)
    except TypeError as error:
        raise ConfigError(f"grid: the model does not take {parameters}: {error}.") from None
    return partial(model, **parameters)


def _list_combinations(grid: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """Return the Cartesian product of the values of `grid`. A scalar is a single value."""
    value_lists = [list(values) if pd.api.types.is_list_like(values) else [values] for values in grid.values()]
    # The product may be too large to build.
    _validate_grid_size(math.prod(map(len, value_lists)))
    return [dict(zip(grid, combination, strict=True)) for combination in itertools.product(*value_lists)]


def _validate_grid_size(configuration_count: int) -> None:
    if configuration_count > limits.MAX_MODELS:
        raise ConfigError(
            f"grid: it has {configuration_count:,} configurations, and `tune` takes up to {limits.MAX_MODELS}. Give "
            "fewer values for each hyperparameter, or a list of selected combinations, and then refine around the best."
        )
