"""Convert the ids of all inputs to one type, so that no join casts implicitly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from receval.inputs.expressions import LONG_TYPE, STRING_TYPE, Expression
from receval.spark.sql import bind_variable, build_may_contain_null, disable_codegen, quote_literal

# Captures the sign and the digits of an integer, without leading zeros and without a suffix such as ".0".
INTEGER_PATTERN = r"^\s*(?:\+|(-))?0*(\d+?)(?:\.0*)?\s*$"
# Every decimal of at most this many digits fits into 64 bits.
MAX_LONG_PRECISION = 18
FLOAT_SIGNIFICAND_BITS = 24
DOUBLE_SIGNIFICAND_BITS = 53


@dataclass(frozen=True)
class IdType:
    """The type in which an id column of all inputs is compared.

    Attributes:
        data_type: An integer type or the string type.
        parses_text_as_numbers: Whether "007" and "7.0" equal 7.
        has_numeric_truth: Whether the ids of the ground truth are numbers.
        needs_padding_check: Whether text ids that differ only in their zero padding are an error.
    """

    data_type: T.DataType
    parses_text_as_numbers: bool
    has_numeric_truth: bool
    needs_padding_check: bool = False

    @property
    def is_text(self) -> bool:
        return self.data_type == STRING_TYPE

    @property
    def storage_type(self) -> str:
        """The SQL type of stored ids. It follows the ground truth, and is wide enough for every later run."""
        return "bigint" if self.has_numeric_truth else "string"

    def convert(self, ids: Expression) -> Expression:
        """Convert `ids` to `data_type`. If that is an integer type, text that is not a number becomes null."""
        if not (ids.is_text and self.parses_text_as_numbers):
            return ids.cast(self.data_type)
        if self.is_text:
            return ids.map(normalize_numeric_text, STRING_TYPE)
        if ids.fast_path:
            integers = ids.fast_path.integers
            fallback = self.convert(ids.fast_path.fallback)
            return integers.with_sql(f"coalesce({integers.sql}, {fallback.sql})", integers.data_type)
        return _parse_integer_ids(ids)


def find_common_id_type(truth: Expression, others: Sequence[Expression], mode: str, may_drop_text_ids: bool) -> IdType:
    """Return the type in which the ids of the ground truth and of the other inputs can be compared.

    Args:
        truth: The ids of the ground truth.
        others: The ids of the other inputs.
        mode: The setting `ids`.
        may_drop_text_ids: Whether an id that is not a number may become null if `truth` has only numbers.
    """
    all_ids = [truth, *others]
    if not any(ids.is_text for ids in all_ids):
        has_one_type = all(ids.element_type == truth.element_type for ids in others)
        integer_type = truth.element_type if has_one_type else LONG_TYPE
        return IdType(integer_type, parses_text_as_numbers=False, has_numeric_truth=True)
    has_numeric_ids = not all(ids.is_text for ids in all_ids)
    parses_text_as_numbers = has_numeric_ids or mode == "numbers"
    return IdType(
        data_type=LONG_TYPE if may_drop_text_ids and not truth.is_text else STRING_TYPE,
        parses_text_as_numbers=parses_text_as_numbers,
        has_numeric_truth=not truth.is_text,
        needs_padding_check=not parses_text_as_numbers and mode == "checked",
    )


def to_exact_ids(ids: Expression) -> Expression:
    """Convert `ids` to integers or strings. A float that cannot represent an id exactly raises InputError."""
    id_type = ids.element_type
    if isinstance(id_type, T.ByteType | T.ShortType):
        return ids.cast(T.IntegerType())
    if isinstance(id_type, T.IntegralType | T.StringType):
        return ids
    fits_long = isinstance(id_type, T.DecimalType) and id_type.precision <= MAX_LONG_PRECISION and not id_type.scale
    if fits_long or isinstance(id_type, T.NullType):
        return ids.cast(LONG_TYPE)
    if ids.is_time or isinstance(id_type, T.DecimalType | T.BinaryType):
        return ids.cast(STRING_TYPE)
    if isinstance(id_type, T.FloatType):
        return _convert_float_ids(ids, exclusive_limit=2**FLOAT_SIGNIFICAND_BITS)
    if isinstance(id_type, T.DoubleType):
        return _convert_float_ids(ids, exclusive_limit=2**DOUBLE_SIGNIFICAND_BITS)
    raise ids.create_type_error("ids (whole numbers or text)")


def normalize_numeric_text(text: str) -> str:
    """Build SQL that converts "007" and "7.0" to "7". Other text is unchanged, and most of it skips the regex."""
    may_change = f"left({text}, 1) in ('0', '+', '-', ' ') or contains({text}, '.') or endswith({text}, ' ')"
    return f"if({may_change}, regexp_replace({text}, {quote_literal(INTEGER_PATTERN)}, '$1$2'), {text})"


def _convert_float_ids(ids: Expression, exclusive_limit: int) -> Expression:
    """Convert floats to integers. NaN becomes null, and a fraction or a magnitude past the limit raises InputError."""
    remedy = "Store ids as integers or text; in pandas, use dtype Int64 for a column with nulls."

    def convert_element(number: str) -> str:
        range_error = ids.build_value_error(number, f"a float too large to be an exact id. {remedy}")
        fraction_error = ids.build_value_error(number, f"which is not a whole number. {remedy}")
        return f"""case
            when isnan({number}) then null
            when abs({number}) >= {exclusive_limit} then {range_error}
            when {number} != floor({number}) then {fraction_error}
            else bigint({number}) end"""

    return ids.map(convert_element, LONG_TYPE)


def _parse_integer_ids(ids: Expression) -> Expression:
    """Cast text `ids` to integers. Only the rows for which a plain cast fails are normalized first."""
    normalized = ids.map(lambda text: f"try_cast({normalize_numeric_text(text)} as bigint)", LONG_TYPE)
    plain_cast = f"try_cast({ids.sql} as {normalized.data_type.simpleString()})"
    fallback = disable_codegen(normalized.sql)
    if not ids.is_list:
        return ids.with_sql(f"coalesce({plain_cast}, {fallback})", LONG_TYPE)
    body = f"if({build_may_contain_null('cast_ids', 'bigint')}, {fallback}, cast_ids)"
    return ids.with_sql(bind_variable("cast_ids", plain_cast, body), normalized.data_type)
