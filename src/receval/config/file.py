"""Read settings from a TOML file."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from receval.errors import ConfigError
from receval.spark.submitted_files import resolve_submitted_file


def read_config(path: str | Path) -> dict[str, Any]:
    """Read a TOML config file into keyword arguments for `evaluate`, or for `evaluate_logged` if it has a `log`.

    The file of a custom metric is resolved relative to the config file. The settings are validated only when they
    are evaluated.

    Args:
        path: The config file. For a file passed to `spark-submit --files`, use its bare name.

    Returns:
        The settings by name.

    Raises:
        ConfigError: If the file cannot be read, or is not TOML in UTF-8.

    Example:
        ```
        result = receval.evaluate(**receval.read_config("job.toml"), date="2026-11-01")
        ```
    """
    config_path = Path(path)
    try:
        settings = tomllib.loads(resolve_submitted_file(config_path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. Check the path. With spark-submit --files, use the bare file name."
        ) from None
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}") from None
    custom_metrics = settings.get("custom_metrics")
    if isinstance(custom_metrics, dict):
        settings["custom_metrics"] = {
            name: _resolve_metric_file(metric, config_path.parent) for name, metric in custom_metrics.items()
        }
    return settings


def _resolve_metric_file(metric: Any, config_directory: Path) -> Any:
    """Resolve the file of a `file.py:function` reference against `config_directory`, since they ship together."""
    if isinstance(metric, dict) and "function" in metric:
        return metric | {"function": _resolve_metric_file(metric["function"], config_directory)}
    if not (isinstance(metric, str) and ".py:" in metric):
        return metric
    file_name, _, function_name = metric.rpartition(":")
    return f"{resolve_submitted_file(config_directory / file_name)}:{function_name}"
