"""Pickle functions for executors that lack receval and may have other versions of NumPy, pandas and pyarrow."""

from __future__ import annotations

import importlib
import io
import operator
import sys
import typing
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from pyspark import cloudpickle

EXECUTOR_LIBRARIES = ("numpy", "pandas", "pyarrow")


def serialize_function(function: Callable[..., Any], *packages: str) -> bytes:
    """Pickle `function` with the code of receval and of `packages`, where pickle would only name them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    names = {"receval", *packages} - registered - {"__main__"}
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        buffer = io.BytesIO()
        _VersionIndependentPickler(buffer).dump(function)  # type: ignore[no-untyped-call]
        return buffer.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _VersionIndependentPickler(cloudpickle.CloudPickler):
    """Refer to NumPy's objects by names that every supported version has.

    By default a constant, an array or a type alias is pickled under a private module of the driver's version, such as
    `numpy._core` or `numpy._typing._array`.
    """

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            package, _, submodule = obj.__name__.partition(".")
            if submodule and package in EXECUTOR_LIBRARIES:
                return _import_optional_submodule, (obj.__name__,)
        elif type(obj) is np.ndarray:
            return np.ndarray, (0,), obj.__reduce__()[2]
        elif isinstance(obj, np.generic):
            return operator.getitem, (np.asarray(obj), ())
        elif isinstance(obj, np.ufunc) and getattr(np, name := obj.__name__, None) is obj:
            return getattr, (np, name)
        elif obj is np.bool_:  # NumPy 2 pickles it as `numpy.bool`.
            return getattr, (np, "bool_")
        elif _is_numpy_type_alias(obj):
            return getattr, (typing, "Any")
        return super().reducer_override(obj)  # type: ignore[no-untyped-call]


def _is_numpy_type_alias(obj: Any) -> bool:
    """Return whether `obj` is an annotation such as `NDArray` or `NDArray[np.int64]`."""
    is_alias = typing.get_origin(obj) is not None or type(obj).__name__ == "TypeAliasType"
    return is_alias and str(obj.__module__).partition(".")[0] == "numpy"


def _import_optional_submodule(name: str) -> ModuleType | None:
    """Import the submodule `name`, or return None if the executor's version of its package lacks it.

    cloudpickle imports every submodule whose name a function mentions, such as `numpy.dtypes` for `frame.dtypes`.
    """
    importlib.import_module(name.partition(".")[0])
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return None
