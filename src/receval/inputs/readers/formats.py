"""The supported file formats, and format detection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from receval.inputs.readers.delimited import read_delimited
from receval.inputs.readers.files import FileSource
from receval.inputs.readers.json_files import is_json_file, read_json
from receval.inputs.readers.letor import is_letor_file, read_letor
from receval.inputs.readers.parquet import read_parquet
from receval.inputs.readers.table import SourceTable, resolve_schema
from receval.inputs.readers.trec import is_trec_file, read_trec


@dataclass(frozen=True)
class FileFormat:
    """A file format and its reader.

    Attributes:
        names: The values of a source's `format` setting that select it.
        read: The reader.
        extension: The file extension that selects it, if `format` is not set.
        matches_content: Tests the first lines, if no format's `extension` matches.
    """

    names: tuple[str, ...]
    read: Callable[[FileSource], SourceTable]
    extension: str | None = None
    matches_content: Callable[[FileSource], bool] = lambda files: False


def _has_magic_bytes(prefixes: tuple[str, ...], files: FileSource) -> bool:
    return (files.first_lines[0].lstrip() + "\n").startswith(prefixes)


def _read_with_spark(format_name: str, files: FileSource) -> SourceTable:
    frame = files.spark.read.format(format_name).options(**files.options).load(files.path)
    return SourceTable(resolve_schema(frame), format_name)


# Detection tries the formats in this order.
FILE_FORMATS = (
    FileFormat(("parquet",), read_parquet, ".parquet", partial(_has_magic_bytes, ("PAR1",))),
    FileFormat(("orc",), partial(_read_with_spark, "orc"), ".orc", partial(_has_magic_bytes, ("ORC\x00", "ORC\n"))),
    FileFormat(("avro",), partial(_read_with_spark, "avro"), ".avro"),
    FileFormat(("json", "jsonl"), read_json, matches_content=is_json_file),
    FileFormat(("letor",), read_letor, matches_content=is_letor_file),
    FileFormat(("trec",), read_trec, matches_content=is_trec_file),
    FileFormat(("csv", "tsv"), read_delimited, matches_content=lambda files: True),
)
FORMATS_BY_NAME = {name: file_format for file_format in FILE_FORMATS for name in file_format.names}


def detect_format(files: FileSource, extension: str) -> FileFormat:
    """Return the format with `extension`, or else the first format that matches the content of `files`."""
    for file_format in FILE_FORMATS:
        if file_format.extension == extension:
            return file_format
    return next(file_format for file_format in FILE_FORMATS if file_format.matches_content(files))
