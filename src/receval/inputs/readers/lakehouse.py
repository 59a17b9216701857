"""Detect Delta, Iceberg and Hudi tables.

Their Parquet files still contain deleted rows, so they must never be read as plain Parquet.
"""

from __future__ import annotations

import re

from receval.errors import InputError
from receval.inputs.readers.files import FileSource
from receval.inputs.readers.table import SourceTable
from receval.spark.paths import is_existing_path

PARTITION_OR_GLOB = re.compile(r"=|(?<!\\)[*?\[{]")


def is_delta_table(files: FileSource) -> bool:
    """Return whether `files.path` is the root of a Delta table.

    Raises:
        InputError: If the path is inside a Delta or Iceberg table.
    """
    path = files.path.rstrip("/")
    if _has_path(files, f"{path}/_delta_log"):
        return True

    # Walk up through partition directories and globs, starting from a file in a partition if the path is one.
    parent, _, base_name = path.rpartition("/")
    is_in_partition = bool(PARTITION_OR_GLOB.search(parent.rpartition("/")[2]))
    while parent and (is_in_partition or PARTITION_OR_GLOB.search(base_name)):
        if _has_path(files, f"{parent}/_delta_log"):
            raise create_table_format_error(files, "delta", parent)
        is_in_partition = False
        parent, _, base_name = parent.rpartition("/")
    if base_name == "data" and _has_path(files, f"{parent}/metadata/*.metadata.json"):
        raise create_table_format_error(files, "iceberg", parent)
    return False


def reject_hudi_files(files: FileSource, table: SourceTable) -> None:
    """Raise InputError if `table` was read from the data files of a Hudi table."""
    if "_hoodie_commit_time" in table.frame.columns:
        raise create_table_format_error(files, "hudi", "the table's directory")


def create_table_format_error(files: FileSource, table_format: str, table_root: str) -> InputError:
    """Create the error for `files` that belong to the table at `table_root`."""
    return InputError(
        f'{files.name}: "{files.path}" holds files of a table in {table_format.title()} format, deleted rows included. '
        f'Give path = "{table_root}" and format = "{table_format}", or the table\'s name, and select partitions with '
        "`where`."
    )


def _has_path(files: FileSource, pattern: str) -> bool:
    try:
        return is_existing_path(files.spark, pattern)
    except Exception as error:
        # After any other listing error, the path is not known to be absent.
        if re.search("not a directory|NotDirectory", str(error), re.IGNORECASE):
            return False
        raise
