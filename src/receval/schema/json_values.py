"""Convert values to what JSON can represent."""

import math
from typing import Any


def replace_non_finite(value: Any) -> Any:
    """Return `value` with each NaN and infinity replaced by None, at any depth of dicts, lists and tuples."""
    if isinstance(value, dict):
        return {key: replace_non_finite(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [replace_non_finite(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
