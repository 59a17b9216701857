"""Summarize a DataFrame's rows in a few numbers that do not depend on row order or partitioning."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

# A floating-point aggregate depends on the order of its terms, so such columns are compared with a tolerance.
RELATIVE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Checksum:
    """Holds a sum of hashes, and for a floating-point column the sums of its weighted and of its absolute values."""

    hash_sum: int
    weighted_sum: float = 0.0
    absolute_sum: float = 0.0

    def is_close(self, other: Checksum) -> bool:
        """Return whether `other` is equal, apart from floating-point rounding."""
        tolerance = RELATIVE_TOLERANCE * self.absolute_sum
        return self.hash_sum == other.hash_sum and abs(self.weighted_sum - other.weighted_sum) <= tolerance


@dataclass(frozen=True)
class Fingerprint:
    """Summarizes rows. `row_checksum` covers which values share a row, and `column_checksums` each column."""

    row_count: int
    row_checksum: int
    column_checksums: list[tuple[str, Checksum]]

    def describe_difference(self, other: Fingerprint) -> str | None:
        """Describe how `other` differs, or return None if it has the same rows."""
        if self.row_count != other.row_count:
            return f"{self.row_count:,} rows, then {other.row_count:,}"
        pairs = list(zip(self.column_checksums, other.column_checksums, strict=False))
        if names := [name for (name, first), (_, second) in pairs if first.hash_sum != second.hash_sum]:
            return f"{self.row_count:,} rows, with other values in {', '.join(names)}"
        if self.row_checksum != other.row_checksum:
            return f"{self.row_count:,} rows, with the same values in other combinations"
        if names := [name for (name, first), (_, second) in pairs if not first.is_close(second)]:
            return f"{self.row_count:,} rows, with other values in {', '.join(names)}"
        return None


def compute_fingerprint(frame: DataFrame) -> Fingerprint:
    """Evaluate `frame` once, in a single aggregation."""
    fields = frame.schema.fields
    # Positional names need no quoting, and are unique.
    renamed = frame.toDF(*(f"c{index}" for index in range(len(fields))))
    hashes = [_hash_column(F.col(f"c{index}"), field.dataType) for index, field in enumerate(fields)]
    row_hash = F.xxhash64(F.lit(0), *hashes)
    # Weighting a value by its row's hash detects values that have moved between rows.
    weight = row_hash / 2.0**63
    aggregates = [F.count("*"), _sum_hashes(row_hash)]
    for index, field in enumerate(fields):
        sums = [_sum_hashes(hashes[index])]
        if _is_floating_point(field.dataType):
            column = F.col(f"c{index}").cast("double")
            # The cap keeps sentinel values such as -1e38 from dominating the tolerance.
            value = F.when(F.abs(column) < 1e18, column).otherwise(0.0)
            sums += [F.coalesce(F.sum(term), F.lit(0.0)) for term in (weight * value, F.abs(value))]
        aggregates.append(F.struct(*(total.alias(f"sum{number}") for number, total in enumerate(sums))))
    named_aggregates = (aggregate.alias(f"a{index}") for index, aggregate in enumerate(aggregates))
    row_count, row_checksum, *columns = renamed.agg(*named_aggregates).collect()[0]
    checksums = [(field.name, Checksum(*column)) for field, column in zip(fields, columns, strict=True)]
    return Fingerprint(row_count, row_checksum, checksums)


def _sum_hashes(hashes: Column) -> Column:
    """Add the upper 28 bits, which cannot overflow a bigint below 2**36 rows."""
    return F.coalesce(F.sum(F.shiftright(hashes, 36)), F.lit(0))


def _is_floating_point(data_type: T.DataType) -> bool:
    return isinstance(data_type, T.FloatType | T.DoubleType)


def _hash_column(column: Column, data_type: T.DataType) -> Column:
    """Hash a value of any type. Of a floating-point column, hash only whether it is null or NaN."""
    if _is_floating_point(data_type):
        return F.xxhash64(column.isNull(), F.isnan(column))
    return _hash_value(column, data_type)


def _hash_value(value: Column, data_type: T.DataType) -> Column:
    """Hash recursively, because xxhash64 rejects maps and variants and skips nulls."""
    if isinstance(data_type, T.MapType):
        entry_type = T.StructType().add("key", data_type.keyType).add("value", data_type.valueType)
        return F.xxhash64(F.array_sort(F.transform(F.map_entries(value), lambda entry: _hash_value(entry, entry_type))))
    if isinstance(data_type, T.ArrayType):
        element_type = data_type.elementType
        return F.xxhash64(F.transform(value, lambda element: _hash_value(element, element_type)))
    if isinstance(data_type, T.StructType):
        return F.xxhash64(F.lit(0), *(_hash_value(value[field.name], field.dataType) for field in data_type))
    if isinstance(data_type, T.DoubleType):
        # Rounding to single precision removes the noise of summation order.
        return F.xxhash64(value.cast("float"))
    return F.xxhash64(value.cast("string") if data_type.typeName() == "variant" else value)
