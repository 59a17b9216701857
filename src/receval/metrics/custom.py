"""Turn a user's function over a batch of lists into a Metric that runs as a pandas UDF."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.config.ranking import CustomMetric
from receval.errors import make_executor_error
from receval.lists.ragged import Floats
from receval.metrics import requirements
from receval.metrics.definitions import CUSTOM, UNBOUNDED, Metric, get_cutoff_mode
from receval.metrics.ranked_user import RankedUser
from receval.spark.udfs import create_batch_udf

# The parameters that a user's function may declare after `ranked` and `truth`.
OPTIONAL_PARAMETERS = ("k", "grades")


def build_custom_metric(name: str, config: CustomMetric) -> Metric:
    """Build the metric `name` from the user's function in `config`.

    Raises:
        ValueError: If `name` is invalid, or if the function cannot be imported or has an unsupported signature.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError(f'"{name}" cannot name a metric. In custom_metrics, give it letters, digits and _')
    function = _import_function(config.function) if isinstance(config.function, str) else config.function
    optional_parameters = _find_optional_parameters(name, function)
    module_name = getattr(function, "__module__", None) or "__main__"
    package = module_name.partition(".")[0]

    def build_column(user: RankedUser, k: int | None = None) -> Column:
        udf = create_batch_udf(partial(evaluate_custom_batch, function, name, optional_parameters, k), package)
        top = "top" if k is None else f"slice(top, 1, {k})"
        relevant = "filter(truth, entry -> entry.relevant)"
        # One null would convert a whole batch of 64-bit ids to floats, so the ids and their null mask are separate.
        items = f"if(irregular, array_compact({top}), {top})"
        non_null_mask = f"if(irregular, transform({top}, id -> id is not null), array())"
        arguments = ["ranked", items, non_null_mask, f"{relevant}.item", f"{relevant}.grade"]
        return user.add_list_column(f"custom_{name}_{k}", udf(*map(F.expr, arguments)))

    cutoff = get_cutoff_mode(function)
    return Metric(
        name=name,
        function=build_column,
        doc=inspect.getdoc(function) or "A custom metric.",
        # The lists are truncated before the call, so a function without `k` supports a cutoff too.
        cutoff="optional" if cutoff == "none" else cutoff,
        family=CUSTOM,
        better=config.better,
        value_range=UNBOUNDED,
        requirements=frozenset({requirements.LISTS}),
    )


def evaluate_custom_batch(
    function: Callable[..., Any],
    name: str,
    optional_parameters: Sequence[str],
    k: int | None,
    is_ranked: pd.Series,
    *list_columns: pd.Series,
) -> Floats:
    """Call `function` on the rows where `is_ranked`, and return NaN for the other rows. This runs on executors.

    `list_columns` are the non-null recommended items, their non-null masks, the relevant items and their grades.
    """
    is_included = is_ranked.to_numpy(dtype=bool)
    values = np.full(len(is_included), np.nan)
    if not is_included.any():
        return values

    items, non_null_masks, truth, grades = (column[is_included].reset_index(drop=True) for column in list_columns)
    ranked = _restore_empty_slots(items, non_null_masks)
    optional_arguments = {"k": k, "grades": grades}
    try:
        result = function(ranked, truth, **{key: optional_arguments[key] for key in optional_parameters})
        user_values = np.asarray(result, dtype=float)
        if user_values.shape != (len(ranked),) or np.isinf(user_values).any():
            raise ValueError("it must return one finite number, or NaN, for each user in the batch")
    except Exception as error:
        raise make_executor_error(f"The metric {name} failed: {error!r}") from error
    values[is_included] = user_values
    return values


def _restore_empty_slots(items: pd.Series, non_null_masks: pd.Series) -> pd.Series:
    """Put None at the rank of each null or repeated item. A list that has neither has an empty mask."""
    lists = items.to_numpy(copy=True)
    for row in np.flatnonzero(non_null_masks.map(len)):
        is_repeat = pd.Series(lists[row]).duplicated()
        slots = np.full(len(non_null_masks[row]), None)
        slots[non_null_masks[row]] = np.where(is_repeat, None, lists[row].astype(object))
        lists[row] = slots
    return pd.Series(lists)


def _find_optional_parameters(name: str, function: Callable[..., Any]) -> list[str]:
    """Return the OPTIONAL_PARAMETERS that `function` declares. Raise ValueError if a call with them would fail."""
    try:
        signature = inspect.signature(function)
        declared = [parameter for parameter in OPTIONAL_PARAMETERS if parameter in signature.parameters]
        signature.bind("ranked", "truth", **dict.fromkeys(declared))
    except TypeError:
        raise ValueError(f"{name} must be a function of (ranked, truth), and may also take k and grades") from None
    return declared


def _import_function(reference: str) -> Any:
    """Import `file.py:function` or `module:function`. Raise ValueError if that fails."""
    location, _, function_name = reference.rpartition(":")
    try:
        if not location.endswith(".py"):
            return getattr(importlib.import_module(location), function_name)
        # The module stays out of sys.modules, so that its functions are pickled by value.
        spec = importlib.util.spec_from_file_location(f"receval_metrics_in_{Path(location).stem}", location)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, function_name)
    except Exception as error:
        raise ValueError(f'cannot load "{reference}" ({error}). Write file.py:function or module:function') from None
