"""Recognize in-memory data, without importing Spark, pandas, NumPy or SciPy."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Number
from typing import Any

# A dict with any of these keys describes a source, and is not data by user.
LOCATION_KEYS = ("path", "table", "data", "format", "where")
# The methods of a NumPy array, an Arrow stream and a SciPy sparse matrix.
ARRAY_PROTOCOLS = ("__array__", "__arrow_c_stream__", "tocoo")


def is_dataframe(value: object) -> bool:
    """Return whether `value` is a Spark, Spark Connect or pandas DataFrame."""
    return _has_base_class(value, "DataFrame")


def is_in_memory_data(value: object) -> bool:
    """Return whether `value` is a DataFrame, a matrix, an Arrow stream or a dict by user."""
    if isinstance(value, Mapping):
        return bool(value) and value.keys().isdisjoint(LOCATION_KEYS) and all(map(_is_user_items, value.values()))
    return is_dataframe(value) or any(hasattr(type(value), method) for method in ARRAY_PROTOCOLS)


def _has_base_class(value: object, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _is_user_items(value: object) -> bool:
    """Return whether `value` holds one user's items, and not one model's predictions for many users."""
    if isinstance(value, Mapping):
        return all(map(_is_optional_number, value.values()))
    if is_dataframe(value):
        return False
    if value is None or isinstance(value, list | tuple | set | frozenset | range | Number):
        return True
    return getattr(value, "ndim", 2) < 2 and not _is_series_of_lists(value)


def _is_optional_number(value: object) -> bool:
    if value is None or isinstance(value, Number):
        return True
    # Some NumPy scalars, such as booleans, are not registered as numbers.
    return _has_base_class(value, "generic") and not isinstance(value, str)


def _is_series_of_lists(value: Any) -> bool:
    if not hasattr(value, "iloc") or len(value) == 0:
        return False
    first_element = value.iloc[0]
    return hasattr(first_element, "__len__") and not isinstance(first_element, str)
