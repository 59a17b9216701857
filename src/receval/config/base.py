"""The base class of every group of settings, and the field types that they share."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """An immutable group of settings. It rejects unknown keys, and its errors omit values, which could be secrets."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, use_attribute_docstrings=True)


def reject_misplaced_keys(keys: Iterable[str]) -> None:
    """Raise ValueError for the first of `keys`, which are top-level settings that were found inside a table.

    In TOML, a key belongs to the last [table] above it.
    """
    if key := next(iter(keys), None):
        raise ValueError(f'"{key}" is a setting of receval. Move it above the first [table], and quote dotted keys')


def split_names(value: Any) -> Any:
    """Split a comma-separated string into stripped names. Return any other `value` unchanged."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return value


def _to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _with_string_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): member for key, member in value.items()}
    return value


# Accepts a single value in place of a list.
AsList = BeforeValidator(_to_list)
# Accepts a dict with keys of any type, such as numeric event codes.
StringKeys = BeforeValidator(_with_string_keys)
FiniteNumber = Annotated[float, Field(allow_inf_nan=False)]
