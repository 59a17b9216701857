"""The files of one input, with the cached sample of lines from which their format is inferred."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame, DataFrameReader, SparkSession

from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.inputs.readers.table import SAMPLE_ROW_COUNT

# Sampled lines are truncated to this length, because a whole JSON file may be one line.
MAX_SAMPLED_LINE_LENGTH = 50_000
BYTE_ORDER_MARK = "\ufeff"
# These match the options encoding, pathGlobFilter and recursiveFileLookup.
FILE_OPTION_PREFIXES = ("enc", "path", "rec")


@dataclass(frozen=True)
class FileSource:
    """A file, directory or glob to read.

    Attributes:
        spark: The session that reads the files.
        named_source: The input's settings.
        path: The resolved path.
        options: The reader options, with secrets expanded.
        key_names: The normalized user and item column names, which identify a header line or a JSON record.
    """

    spark: SparkSession
    named_source: NamedSource
    path: str
    options: dict[str, str]
    key_names: set[str]

    @property
    def name(self) -> str:
        """The input's name in error messages."""
        return self.named_source.name

    @property
    def lowercase_options(self) -> dict[str, str]:
        """`options` with lowercase keys. Spark treats the keys as case-insensitive."""
        return {key.lower(): value for key, value in self.options.items()}

    @property
    def text_reader(self) -> DataFrameReader:
        """A reader with only the options that select and decode the files."""
        options = {key: value for key, value in self.options.items() if key.lower().startswith(FILE_OPTION_PREFIXES)}
        return self.spark.read.options(**options)

    @property
    def lines(self) -> DataFrame:
        """The lines of the files, in the column `value`."""
        if "encoding" not in self.lowercase_options:
            return self.text_reader.text(self.path).select("value")
        # The text reader ignores `encoding`, so use the CSV reader without a separator or quoting.
        return self.text_reader.csv(self.path, "value string", sep="\x01", quote="").select("value")

    @cached_property
    def first_lines(self) -> list[str]:
        """The first non-blank lines, truncated to MAX_SAMPLED_LINE_LENGTH. Raises InputError if there are none."""
        sample = self.lines.where("trim(value) != ''").limit(SAMPLE_ROW_COUNT)
        rows = sample.selectExpr(f"binary(left(value, {MAX_SAMPLED_LINE_LENGTH}))").collect()
        lines = [row[0].decode(errors="replace") for row in rows]
        if not lines:
            raise InputError(f'{self.name}: "{self.path}" is empty.')
        return [lines[0].removeprefix(BYTE_ORDER_MARK), *lines[1:]]

    @property
    def is_fully_sampled(self) -> bool:
        """Whether `first_lines` holds the whole content of the files."""
        return len(self.first_lines) < SAMPLE_ROW_COUNT and not any(map(is_truncated, self.first_lines))


def is_truncated(sampled_line: str) -> bool:
    """Return whether `sampled_line` may have been truncated. The first line may also have lost a byte order mark."""
    return len(sampled_line) >= MAX_SAMPLED_LINE_LENGTH - 1
