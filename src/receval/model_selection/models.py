"""Name, validate and call the models of a backtest, and translate their exceptions."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from receval import limits
from receval.errors import Error, InputError, SetupError
from receval.model_selection.als import is_als
from receval.model_selection.splits import Split
from receval.model_selection.training_data import TrainingData
from receval.redaction import redact_secrets

# A function of (train, users, k), or Spark's ALS.
Model: TypeAlias = Any

JVM_FAILURE_PATTERN = re.compile(r"java\.lang\.\w+Error|ExecutorLostFailure|FetchFailed|INTERNAL_ERROR")
MAX_CAUSE_LENGTH = 400


def get_models_by_name(models: Model | Mapping[str, Model] | None) -> Mapping[str, Model]:
    """Return `models` by name. A single function is named after itself, and a single ALS "als"."""
    if isinstance(models, Mapping):
        return models
    if models is None:
        return {}
    name = "als" if is_als(models) else getattr(models, "__name__", "model")
    return {name: models}


def find_model_problems(models: Mapping[str, Model]) -> Iterator[str]:
    """Yield a message if there are too many `models`, and one for each that is neither ALS nor callable."""
    if len(models) > limits.MAX_MODELS:
        yield f"models: there are {len(models):,}, and a backtest takes up to {limits.MAX_MODELS}. Run them in batches."
    for name, model in models.items():
        if not (is_als(model) or callable(model)):
            yield f'models: "{name}" is {type(model).__name__}, not Spark\'s ALS or a function of (train, users, k).'


def call_model(model: Callable[..., Any], data: Split | TrainingData, k: int) -> Any:
    """Return the predictions of the function `model`. It gets `history` only if it has a parameter of that name."""
    if "history" not in inspect.signature(model).parameters:
        return model(data.train, data.users, k)
    history = data.history if isinstance(data, Split) else data.train
    return model(data.train, data.users, k, history=history)


@contextmanager
def add_error_prefix(subject: str) -> Iterator[None]:
    """Add `subject` to the start of the message of any receval error that the block raises."""
    try:
        yield
    except Error as error:
        # Subclasses have different constructors, so the message is changed in place.
        error.args = (redact_secrets(f"{subject}: {error}"),)
        raise


@contextmanager
def translate_model_errors(subject: str) -> Iterator[None]:
    """Raise SetupError if the JVM or the cluster fails in the block, and InputError if the model's own code does."""
    try:
        with add_error_prefix(subject):
            yield
    except Error:
        raise
    except Exception as error:
        if match := JVM_FAILURE_PATTERN.search(str(error)):
            failure = match[0]
            raise SetupError(f"Spark failed with {failure} while it ran {subject}. {_get_remedy(failure)}") from error
        raise InputError(f"{subject} failed with {type(error).__name__}: {_extract_cause(error)}") from error


def _get_remedy(jvm_failure: str) -> str:
    if "StackOverflowError" not in jvm_failure:
        return "Check the logs of the driver and the executors."
    return (
        "An iterative algorithm such as ALS needs a checkpoint directory that all executors can reach: call "
        "spark.sparkContext.setCheckpointDir(path), set spark.checkpoint.dir on a Spark Connect server, or lower "
        "maxIter."
    )


def _extract_cause(error: Exception) -> str:
    """Return the line of a stack trace that names the last exception, or else the first line of the message."""
    # The frames of a Java stack trace start with a tab.
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("\t")]
    exception_lines = [line for line in lines if re.search("(Error|Exception): ", line)]
    cause = exception_lines[-1] if exception_lines else next(iter(lines), "")
    return cause[:MAX_CAUSE_LENGTH]
