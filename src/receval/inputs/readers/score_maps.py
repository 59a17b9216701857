"""Distinguish `{item: score}` objects from other JSON objects and Python dicts."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from receval.config.job import DEFAULT_WEIGHTS
from receval.schema.column_roles import normalize_name


def is_score_map(entries: Iterable[tuple[Any, Any]], key_names: Collection[str]) -> bool:
    """Return whether `entries` are those of `{item: number}`, as opposed to `{objective: items}` or `{"user": 7}`."""
    is_number_by_key = {key: value is None or hasattr(value, "real") for key, value in entries}
    has_reserved_key = any(key in DEFAULT_WEIGHTS or normalize_name(str(key)) in key_names for key in is_number_by_key)
    return bool(is_number_by_key) and all(is_number_by_key.values()) and not has_reserved_key
