"""Open a source with the reader for its format, and apply its `names` and `where` settings."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import replace
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from receval.config.dates import DATE_PLACEHOLDER, fill_date_placeholders, resolve_placeholder
from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.inputs.readers.files import FileSource
from receval.inputs.readers.formats import FORMATS_BY_NAME, detect_format
from receval.inputs.readers.in_memory import read_in_memory
from receval.inputs.readers.jdbc import read_jdbc
from receval.inputs.readers.lakehouse import create_table_format_error, is_delta_table, reject_hudi_files
from receval.inputs.readers.table import SourceTable, resolve_schema
from receval.redaction import expand_options
from receval.spark.access_errors import translate_access_errors
from receval.spark.paths import escape_glob, is_existing_path, resolve_path

TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")
STRING_OR_PLACEHOLDER = re.compile(rf"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|{DATE_PLACEHOLDER.pattern}""")
UNSUPPORTED_EXTENSIONS = (".xlsx", ".xls", ".zip", ".pkl", ".pickle", ".feather")


def open_source(
    spark: SparkSession, named_source: NamedSource, date: dt.date | None, key_names: set[str]
) -> SourceTable:
    """Open an input without reading more of it than format detection requires.

    Args:
        spark: The session that reads the input.
        named_source: The input's settings.
        date: The value of the date placeholders in `path`, `table` and `where`.
        key_names: The normalized user and item column names, which identify a header line or a JSON record.

    Raises:
        InputError: If the input is missing or unreadable, or if `names` or `where` does not fit its columns.
    """
    name = named_source.name
    source = named_source.source
    with translate_access_errors(name, "Check the path or table name, the format and its options."):
        if source.data is not None:
            table = read_in_memory(spark, named_source, key_names)
        else:
            table = _open_external_source(spark, named_source, date, key_names)

    # The CSV reader applies `names` itself, because it needs them to find the separator.
    if source.names and table.format != "csv":
        columns = table.frame.columns
        if len(source.names) != len(columns):
            raise InputError(f"{name}: `names` has {len(source.names)} names for the columns {', '.join(columns)}.")
        table = replace(table, frame=table.frame.toDF(*source.names))
    if source.where:
        with translate_access_errors(f"{name}: where", "Write a Spark SQL condition on the input's own columns."):
            table = replace(table, frame=_apply_filter(table.frame, source.where, date), unfiltered_frame=table.frame)
    return table


def _open_external_source(
    spark: SparkSession, named_source: NamedSource, date: dt.date | None, key_names: set[str]
) -> SourceTable:
    """Open a catalog table, files, a JDBC query, or any other Spark data source."""
    source = named_source.source
    options = expand_options(source.options)
    path = source.path and fill_date_placeholders(source.path, date)
    if source.table or (path and not source.format and _is_table_name(spark, path)):
        table_name = fill_date_placeholders(source.table, date) if source.table else str(path)
        return SourceTable(resolve_schema(spark.read.options(**options).table(table_name)), "table")

    format_name = (source.format or "").lower()
    if path is not None and (not format_name or format_name in FORMATS_BY_NAME):
        path = resolve_path(spark, path)
        files = FileSource(spark, named_source, _escape_literal_path(spark, path), options, key_names)
        if format_name not in ("", "parquet") or not is_delta_table(files):
            return _read_files(files, format_name)
        if format_name == "parquet":
            raise create_table_format_error(files, "delta", path)
        format_name = "delta"
    if format_name == "jdbc":
        return SourceTable(read_jdbc(spark, options), format_name)
    return SourceTable(resolve_schema(spark.read.format(format_name).options(**options).load(path)), format_name)


def _read_files(files: FileSource, format_name: str) -> SourceTable:
    """Read `files` in the format `format_name`, or in the detected format if `format_name` is empty."""
    if format_name:
        file_format = FORMATS_BY_NAME[format_name]
    else:
        file_format = detect_format(files, Path(_find_first_file(files)).suffix.lower())
    table = file_format.read(files)
    reject_hudi_files(files, table)
    return table


def _is_table_name(spark: SparkSession, text: str) -> bool:
    """Return whether `text` names a catalog table. A local path of the same name takes precedence."""
    if not TABLE_NAME.fullmatch(text) or Path(text).exists():
        return False
    try:
        return spark.catalog.tableExists(text)
    except AnalysisException:
        return False


def _escape_literal_path(spark: SparkSession, path: str) -> str:
    """Escape the glob characters in `path` if a file or directory has exactly that name."""
    escaped_path = escape_glob(path)
    return escaped_path if escaped_path != path and is_existing_path(spark, escaped_path) else path


def _find_first_file(files: FileSource) -> str:
    """Return the path of one data file. Raise InputError if there is none, or if Spark cannot read its type."""
    if Path(files.path).suffix.lower() in UNSUPPORTED_EXTENSIONS:
        raise InputError(f"{files.name}: Spark cannot read {Path(files.path).name}. Save it as CSV or Parquet.")
    try:
        file_paths = files.text_reader.text(files.path).inputFiles()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        raise InputError(
            f'{files.name}: there is no file, directory or table "{files.path}". Check the name.'
        ) from None
    if not file_paths:
        raise InputError(
            f'{files.name}: "{files.path}" holds no data. Spark skips files whose names start with _ or a dot.'
        )
    return file_paths[0]


def _apply_filter(frame: DataFrame, where: str, date: dt.date | None) -> DataFrame:
    """Filter `frame` by `where`.

    Each date placeholder becomes a literal column, which Spark folds into the filter that it pushes to the scan.
    """
    date_columns: dict[str, Column] = {}

    def bind_placeholder(match: re.Match[str]) -> str:
        if not DATE_PLACEHOLDER.search(match[0]):
            return match[0]
        column_name = f"receval_date_{len(date_columns)}"
        date_columns[column_name] = F.lit(resolve_placeholder(match[0].strip("'\""), date))
        return column_name

    condition = STRING_OR_PLACEHOLDER.sub(bind_placeholder, where)
    if not date_columns:
        return resolve_schema(frame.where(condition))
    return resolve_schema(frame.withColumns(date_columns).where(condition).drop(*date_columns))
