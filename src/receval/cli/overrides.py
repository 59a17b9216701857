"""Apply command-line flags to the settings of a config file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from receval.config.in_memory_data import LOCATION_KEYS
from receval.config.sources import INPUT_KINDS
from receval.errors import ConfigError

# These keys of a configured source still apply when a flag gives it another location.
LOCATION_INDEPENDENT_KEYS = ("where", "columns", "lists", "time_format")


def to_dict(setting: Any) -> dict[str, Any]:
    """Return `setting` if it is a TOML table, or else an empty dict."""
    return setting if isinstance(setting, dict) else {}


def apply_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with the `overrides` that are not None."""
    return dict(settings) | {name: value for name, value in overrides.items() if value is not None}


def parse_pairs(text: str) -> dict[str, str]:
    """Parse "a=1,b=2"."""
    pairs = {}
    for pair in text.split(","):
        key, separator, value = pair.partition("=")
        if not separator:
            raise ConfigError(f'"{pair}" in "{text}" is not NAME=VALUE. Separate pairs with commas.')
        pairs[key.strip()] = value.strip()
    return pairs


def merge_source(configured_source: Any, location: str | None) -> Any:
    """Return the source at `location`, with the filter and columns of `configured_source`. Return None without one."""
    if not location:
        return location
    kept_keys = {key: value for key, value in to_dict(configured_source).items() if key in LOCATION_INDEPENDENT_KEYS}
    return kept_keys | {"path": location}


def merge_predictions(configured_predictions: Any, arguments: Sequence[str] | None) -> dict[str, Any] | None:
    """Return the sources of `--predictions` by model name, or None without that flag.

    `a=x` names a model, but an existing path such as `dt=2027-01-01` does not. One unnamed model has the name "".
    """
    if not arguments:
        return None
    sources = {}
    for argument in arguments:
        name, separator, location = argument.partition("=")
        if not separator or "/" in name or Path(argument).exists():
            name = Path(argument).stem if len(arguments) > 1 else ""
            location = argument
        if name in sources:
            raise ConfigError(f'--predictions: two models are named "{name}". Name each, as in new={location}.')
        configured_source = to_dict(configured_predictions).get(name) if name else configured_predictions
        sources[name] = merge_source(configured_source, location)
    return sources


def merge_columns(configured_columns: Any, text: str | None) -> dict[str, Any] | None:
    """Return the configured column mapping with that of `--columns`, or None without that flag."""
    if not text:
        return None
    # An empty value states that the input has no such column.
    flag_columns = {role: names.split("+") if names else "" for role, names in parse_pairs(text).items()}
    return to_dict(configured_columns) | flag_columns


def merge_segments(configured_segments: Any, text: str | None) -> Any:
    """Return the configured segment options with the columns of `--segments`, or None without that flag."""
    if not text:
        return text
    return to_dict(configured_segments) | {"by": text.split(",")}


def merge_gates(configured_gates: Any, flag_gates: Sequence[str] | None) -> list[Any] | None:
    """Return the config file's gates followed by those of `--gate`, or None without that flag."""
    if not flag_gates:
        return None
    file_gates = configured_gates if isinstance(configured_gates, list) else [configured_gates]
    return [*filter(None, file_gates), *(gate for gate in flag_gates if gate not in file_gates)]


def apply_source_options(
    settings: dict[str, Any], arguments_by_key: Mapping[str, Sequence[str] | None]
) -> dict[str, Any]:
    """Set keys of sources. Each argument is INPUT=VALUE, where INPUT is a kind of input or a model's name."""
    for key, arguments in arguments_by_key.items():
        for argument in arguments or ():
            settings = _apply_source_option(settings, key, argument)
    return settings


def _apply_source_option(settings: dict[str, Any], key: str, argument: str) -> dict[str, Any]:
    name, separator, value = argument.partition("=")
    predictions = settings.get("predictions")
    has_named_models = isinstance(predictions, dict) and predictions.keys().isdisjoint(LOCATION_KEYS)
    model_sources = to_dict(predictions) if has_named_models else {}
    input_names = [kind for kind in settings if kind in (*INPUT_KINDS, "events", "log")]
    if has_named_models and "predictions" in input_names:
        input_names.remove("predictions")
    matching_models = [model for model in model_sources if name in (model, "predictions")]

    def set_key(source: Any) -> dict[str, Any]:
        return (to_dict(source) or {"path": source}) | {key: value}

    if separator and matching_models:
        updated_sources = {model: set_key(model_sources[model]) for model in matching_models}
        return settings | {"predictions": model_sources | updated_sources}
    if separator and name in input_names:
        return settings | {name: set_key(settings[name])}
    flag = f"--{key.replace('_', '-')}"
    valid_names = filter(None, dict.fromkeys(["predictions", *model_sources, *input_names]))
    raise ConfigError(f"{flag}: start with one of {', '.join(valid_names)}, as in {flag} truth={value or name}.")
