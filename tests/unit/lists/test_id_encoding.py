import numpy as np
import pyarrow as pa
import pytest

from receval.lists.id_encoding import IdEncoder


@pytest.mark.parametrize("ids", [[5, -1, None], [2**62, -1, None], ["a", "-1", None]], ids=["narrow", "wide", "text"])
def test_id_encoder_shares_codes_between_arrays_and_decodes_them(ids):
    encoder = IdEncoder([pa.array(ids), pa.array(ids[::-1])])
    codes, reversed_codes = encoder.encoded
    assert codes.tolist() == reversed_codes[::-1].tolist()
    assert (codes[1], codes[2]) == (encoder.minus_one_code, 0)
    assert codes.max() < encoder.code_count
    assert encoder.decode(codes).to_pylist() == ids


@pytest.mark.parametrize("ids", [[0, 5], ["a", "1"]])
def test_id_encoder_has_no_code_for_an_absent_minus_one(ids):
    assert IdEncoder([pa.array(ids)]).minus_one_code is None


@pytest.mark.parametrize(
    ("ids", "ties", "expected"),
    [
        ([10, None, 9], "smaller", [9, 10, None]),
        ([9, None, 10], "larger", [10, 9, None]),
        ([10, None, 9], "larger_text", [9, 10, None]),
        (["a", "10", None, "9"], "smaller", ["9", "10", "a", None]),
    ],
)
def test_get_sort_keys_follows_the_tie_rule_with_null_last(ids, ties, expected):
    encoder = IdEncoder([pa.array(ids)])
    order = np.argsort(encoder.get_sort_keys(encoder.encoded[0], ties))
    assert [ids[index] for index in order] == expected


def test_get_canonical_codes_merges_only_spellings_of_one_number():
    encoder = IdEncoder([pa.array(["7", "007", "7.0", "8"])])
    codes = encoder.get_canonical_codes()[encoder.encoded[0]]
    assert codes.dtype == np.int64
    assert codes[0] == codes[1] == codes[2] != codes[3]
    assert IdEncoder([pa.array(["007", "8"])]).get_canonical_codes() is None
