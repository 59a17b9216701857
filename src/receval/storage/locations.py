"""Validate that a job's outputs overlap neither each other nor its inputs."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pyspark.sql import SparkSession

from receval.config.dates import fill_date_placeholders
from receval.config.job import JobSettings
from receval.config.outputs import Output
from receval.errors import ConfigError
from receval.spark.paths import resolve_path

# Spark does not list the contents of directories whose names start with these.
HIDDEN_PREFIXES = ("_", ".")


def validate_output_locations(spark: SparkSession, outputs: Sequence[Output], settings: JobSettings) -> None:
    """Raise ConfigError if `outputs` has a duplicate, or a path that a later run would read as an input."""
    locations = []
    for output in outputs:
        location = (_split_path(spark, output.path) if output.path else None, output.tables, output.jdbc)
        if location in locations:
            raise ConfigError(f'output: duplicate location "{output.path or output.tables}".')
        locations.append(location)
    output_paths = [output.path for output in outputs if output.path]
    for input_name, source in settings.sources.items():
        if not source.path:
            continue
        input_pattern = _split_path(spark, fill_date_placeholders(source.path, settings.date))
        for output_path in output_paths:
            if is_read_by_pattern(_split_path(spark, output_path), input_pattern):
                raise ConfigError(
                    f"output: {output_path} is inside the path of {input_name} ({source.path}), so the next run would "
                    "read stored runs as input. Use a separate directory for the output."
                )


def is_read_by_pattern(directory: list[str], pattern: list[str]) -> bool:
    """Return whether Spark reads files under `directory` when it loads the glob `pattern`. Both are path components."""
    # `data/*` matches the table directories of an output at `data`.
    if pattern == [*directory, "*"]:
        return True
    if len(pattern) > len(directory):
        return False
    is_inside = all(name == glob or fnmatchcase(name, glob) for name, glob in zip(directory, pattern, strict=False))
    is_hidden = any(name.startswith(HIDDEN_PREFIXES) for name in directory[len(pattern) :])
    return is_inside and not is_hidden


def _split_path(spark: SparkSession, path: str) -> list[str]:
    """Return the components of `path`, normalized so that a file URI equals its plain path."""
    return posixpath.normpath(re.sub("^file:/+", "/", resolve_path(spark, path))).split("/")
