"""Evaluate recommenders on Spark.

Start with `evaluate` for predictions and ground truth, `split` and `backtest` for an interaction log, or
`evaluate_logged` for off-policy evaluation on an impression log. `load`, `history` and `diff` read stored runs.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from receval.errors import (
    ConfigError,
    EmptyDay,
    Error,
    GateFailed,
    InputError,
    Notice,
    SetupError,
    StepFailed,
    StoreError,
)
from receval.spark.session import require_pyspark
from receval.version import __version__ as __version__

if TYPE_CHECKING:
    from receval.api.backtesting import backtest
    from receval.api.baselines import baseline
    from receval.api.comparison import compare
    from receval.api.diffing import Diff, diff
    from receval.api.dropins import precision_recall_by_user, weighted_recall
    from receval.api.evaluation import evaluate
    from receval.api.impressions import evaluate_logged
    from receval.api.result import Result
    from receval.api.splitting import folds, split
    from receval.api.stored_runs import accept, history, load, prune
    from receval.api.tuning import Tuned, tune
    from receval.config.file import read_config
    from receval.model_selection.splits import Split

# The module of each name that is imported on first use, so that `receval --help` is fast and needs no PySpark.
_MODULES = {
    "evaluate": "api.evaluation",
    "evaluate_logged": "api.impressions",
    "compare": "api.comparison",
    "diff": "api.diffing",
    "Diff": "api.diffing",
    "Result": "api.result",
    "Split": "model_selection.splits",
    "backtest": "api.backtesting",
    "tune": "api.tuning",
    "Tuned": "api.tuning",
    "split": "api.splitting",
    "folds": "api.splitting",
    "baseline": "api.baselines",
    "read_config": "config.file",
    "weighted_recall": "api.dropins",
    "precision_recall_by_user": "api.dropins",
    "load": "api.stored_runs",
    "history": "api.stored_runs",
    "accept": "api.stored_runs",
    "prune": "api.stored_runs",
}
__all__ = [
    "ConfigError",
    "Diff",
    "EmptyDay",
    "Error",
    "GateFailed",
    "InputError",
    "Notice",
    "Result",
    "SetupError",
    "Split",
    "StepFailed",
    "StoreError",
    "Tuned",
    "accept",
    "backtest",
    "baseline",
    "compare",
    "diff",
    "evaluate",
    "evaluate_logged",
    "folds",
    "history",
    "load",
    "precision_recall_by_user",
    "prune",
    "read_config",
    "split",
    "tune",
    "weighted_recall",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'receval' has no attribute {name!r}")
    require_pyspark()
    return getattr(importlib.import_module(f"receval.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
