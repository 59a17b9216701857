import pytest
from pyspark.sql import types as T

from receval import InputError
from receval.inputs.expressions import Expression
from receval.inputs.ids import IdType, find_common_id_type, to_exact_ids

INT = T.IntegerType()
LONG = T.LongType()
STRING = T.StringType()


def make_column(data_type):
    return Expression("c0", data_type, 'truth: column "item"')


@pytest.mark.parametrize(
    ("truth_type", "other_type", "mode", "may_drop_text_ids", "expected"),
    [
        (INT, T.ArrayType(INT), "checked", True, IdType(INT, False, True)),
        (INT, LONG, "checked", True, IdType(LONG, False, True)),
        (INT, STRING, "checked", True, IdType(LONG, True, True)),
        (INT, STRING, "checked", False, IdType(STRING, True, True)),
        (STRING, LONG, "text", True, IdType(STRING, True, False)),
        (STRING, STRING, "checked", True, IdType(STRING, False, False, needs_padding_check=True)),
        (STRING, STRING, "numbers", True, IdType(STRING, True, False)),
        (STRING, STRING, "text", True, IdType(STRING, False, False)),
    ],
)
def test_find_common_id_type_follows_the_types_and_the_mode(truth_type, other_type, mode, may_drop_text_ids, expected):
    id_type = find_common_id_type(make_column(truth_type), [make_column(other_type)], mode, may_drop_text_ids)
    assert id_type == expected
    assert id_type.storage_type == ("string" if truth_type == STRING else "bigint")


@pytest.mark.parametrize(
    ("data_type", "expected"),
    [
        (T.ShortType(), INT),
        (STRING, STRING),
        (T.NullType(), LONG),
        (T.DecimalType(18, 0), LONG),
        (T.DecimalType(19, 0), STRING),
        (T.DecimalType(10, 2), STRING),
        (T.DateType(), STRING),
        (T.BinaryType(), STRING),
        (T.FloatType(), LONG),
        (T.ArrayType(T.DoubleType()), T.ArrayType(LONG)),
    ],
)
def test_to_exact_ids_returns_integers_or_strings(data_type, expected):
    assert to_exact_ids(make_column(data_type)).data_type == expected


def test_to_exact_ids_rejects_booleans():
    with pytest.raises(InputError, match='truth: column "item" holds boolean, where ids'):
        to_exact_ids(make_column(T.BooleanType()))
