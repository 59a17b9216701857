"""Read Parquet, including the nanosecond timestamps that pandas writes and Spark rejects."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from receval.errors import InputError
from receval.inputs.readers.files import FileSource
from receval.inputs.readers.table import SourceTable, resolve_schema
from receval.spark.sql import quote_identifier, to_timestamp_ntz

MAX_FOOTER_BYTES = 16 << 20
# To fetch a footer, an executor loads the whole file.
MAX_FETCHED_FILE_BYTES = 512 << 20


def read_parquet(files: FileSource) -> SourceTable:
    """Read `files` as Parquet. Nanosecond timestamps are truncated to microseconds."""
    try:
        frame = resolve_schema(files.spark.read.options(**files.options).parquet(files.path))
    except Exception as error:
        if "TIMESTAMP(NANOS" not in str(error):
            raise
        frame = _read_with_nanosecond_timestamps(files)
    return SourceTable(frame, "parquet")


def _read_with_nanosecond_timestamps(files: FileSource) -> DataFrame:
    """Declare the nanosecond columns as integers, which Spark can read, and convert them afterwards."""
    import pyarrow.parquet as pq

    file_schema = pq.read_metadata(pa.BufferReader(_fetch_footer(files))).schema.to_arrow_schema()
    time_zones = {
        field.name: field.type.tz
        for field in file_schema
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns"
    }
    schema = pa.schema([field.with_type(pa.int64()) if field.name in time_zones else field for field in file_schema])
    frame = files.spark.read.options(**files.options).schema(from_arrow_schema(schema, True)).parquet(files.path)
    timestamps = {}
    for name, time_zone in time_zones.items():
        micros = f"({quote_identifier(name)} div 1000)"
        timestamps[name] = F.expr(f"timestamp_micros({micros})" if time_zone else to_timestamp_ntz(micros))
    return frame.withColumns(timestamps)


def _fetch_footer(files: FileSource) -> bytes:
    """Return the last bytes of the smallest file. Spark fetches them, because Python may not reach the storage."""
    binary_files = files.spark.read.options(**files.options).format("binaryFile").load(files.path)
    min_length = binary_files.where(F.col("length") > 0).agg(F.min("length")).collect()[0][0]
    if min_length > MAX_FETCHED_FILE_BYTES:
        raise InputError(
            f"{files.path} has nanosecond timestamps, which Spark does not read, in files over "
            f'{MAX_FETCHED_FILE_BYTES >> 20} MB. Save it with to_parquet(..., coerce_timestamps="us"), or in smaller '
            "files."
        )
    smallest_file = binary_files.where(F.col("length") == min_length).limit(1)
    footer = F.substring("content", -min(min_length, MAX_FOOTER_BYTES), MAX_FOOTER_BYTES)
    return bytes(smallest_file.select(footer).collect()[0][0])
