"""The settings that locate an input and say how to read it."""

from __future__ import annotations

import json
import os
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from receval import redaction
from receval.config.base import Section, reject_misplaced_keys, split_names
from receval.config.in_memory_data import is_in_memory_data
from receval.schema.column_roles import ROLE_NAME_TIERS

INPUT_KINDS = ("predictions", "truth", "history", "catalog", "candidates", "users", "segments")
IN_MEMORY_FORMS = "a DataFrame, an Arrow table, a NumPy or SciPy matrix, a dict by user"
# The top-level settings that no Spark data source has as an option.
RESERVED_OPTION_KEYS = ("gates", "metrics", "output", "baseline", "weights", "objectives")


def _parse_options(options: Any) -> Any:
    """Convert the values of `options` to text, as Spark expects them."""
    if not isinstance(options, dict):
        return options
    reject_misplaced_keys(key for key in options if key in RESERVED_OPTION_KEYS)
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in options.items()}


def _reject_literal_secrets(options: dict[str, str]) -> dict[str, str]:
    redaction.validate_options(options)
    return options


def _parse_column_mapping(mapping: Any) -> Any:
    """Flatten `{"truth": {"item": "aid"}}` to `{"truth.item": ["aid"]}`. An empty name disables its role."""
    if not isinstance(mapping, dict):
        return mapping
    flat_mapping: dict[Any, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            flat_mapping |= {f"{key}.{role}": names for role, names in value.items()}
        else:
            flat_mapping[key] = value
    for key in flat_mapping:
        scope, _, role = str(key).rpartition(".")
        if role not in ROLE_NAME_TIERS or scope not in ("", *INPUT_KINDS, "events", "log"):
            raise ValueError(f'"{key}" is not a role. The roles are {", ".join(ROLE_NAME_TIERS)}')
    return {key: _to_column_names(names) for key, names in flat_mapping.items()}


def _to_column_names(names: Any) -> Any:
    if not names:
        return []
    return [names] if isinstance(names, str) else names


def _to_path_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Options = Annotated[dict[str, str], BeforeValidator(_parse_options), AfterValidator(_reject_literal_secrets)]
ColumnMapping = Annotated[dict[str, list[str]], BeforeValidator(_parse_column_mapping)]
PathText = Annotated[str, BeforeValidator(_to_path_text)]


class Source(Section):
    """An input: in-memory data, a path or a table name, or a table of these keys."""

    path: PathText | None = None
    """A file or directory that Spark can read. It may contain a placeholder such as `{date}`."""
    table: str | None = None
    """The name of a table or view in Spark's catalog."""
    data: Any = Field(default=None, exclude=True)
    """In-memory data: a Spark or pandas DataFrame, an Arrow table, a NumPy or SciPy matrix, or a dict by user."""
    format: str | None = None
    """Any Spark data source format, `trec` or `letor`. By default it is inferred from the file's extension or first
    bytes."""
    options: Options = Field(default={}, repr=False)
    """Options for the Spark reader. A secret must be a reference such as `${DB_PASSWORD}`, and not a literal."""
    where: str | None = None
    """A Spark SQL condition that filters the rows, and is pushed down to the scan. It may contain `{date}`."""
    columns: ColumnMapping = {}
    """The column of each role in this input. It takes precedence over the job's `columns`."""
    names: Annotated[list[str], BeforeValidator(split_names), Field(min_length=1)] | None = None
    """The column names in order, for a file without a header."""
    lists: bool | Literal[" ", ",", ";", "|"] | None = None
    """Whether a text column of items or tags holds lists, or the separator of those lists. With false, each array in
    the item column is also read as one id."""
    time_format: str | None = Field(default=None, min_length=1)
    """The format of the time column: a pattern such as `dd/MM/yyyy HH:mm` or `%d/%m/%Y`, `seconds`, `milliseconds`,
    `microseconds`, `nanoseconds` or `spreadsheet`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return {"path": value}
        if is_in_memory_data(value):
            return {"data": value}
        if not isinstance(value, dict | Source):
            raise ValueError(f"a {type(value).__name__} is not {IN_MEMORY_FORMS}, a path or a table name")
        return value

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        location_count = sum(location is not None for location in (self.path, self.table, self.data))
        if location_count > 1 or not (location_count or self.format) or self.path == "":
            raise ValueError("give one of path, table and data, or a format with its options")
        if self.data is not None and not is_in_memory_data(self.data):
            raise ValueError(f"data must be {IN_MEMORY_FORMS}")
        redaction.validate_path(self.path or "")
        return self

    def has_same_location(self, other: Source) -> bool:
        """Return whether `other` reads the same object, path or table with the same options."""
        if self.data is not other.data:
            return False
        return (self.path, self.table, self.options) == (other.path, other.table, other.options)


class NamedSource(NamedTuple):
    """A source with its `kind`, which is one of INPUT_KINDS, "events" or "log", and for predictions their `model`."""

    kind: str
    source: Source
    model: str = ""

    @property
    def name(self) -> str:
        """The input's name in messages and in the run's record."""
        return f"{self.kind} {self.model}".strip()

    @property
    def value_role(self) -> str:
        """The role of an unnamed number beside an item, such as a matrix cell."""
        return "score" if self.kind in ("predictions", "candidates") else "relevance"

    def format_option_hint(self, key: str, value: str | bool | list[str]) -> str:
        """Describe how to set this source's `key` to `value`, in a config and on the command line."""
        flag_value = ",".join(value) if isinstance(value, list) else json.dumps(value)
        flag = f"--{key.replace('_', '-')} {self.model or self.kind}={flag_value}"
        return f"{key} = {json.dumps(value)} beside the source's path or data (on the command line, {flag})"
