"""Encode ids of any type as small integers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from receval.config.conventions import TieBreaking
from receval.inputs.ids import INTEGER_PATTERN
from receval.lists.ragged import Integers, Mask, to_numpy, with_nulls

# Integer ids in a wider range are dictionary-encoded, so that a code can be packed with other values into 64 bits.
MAX_OFFSET_CODE_COUNT = 2**33
# An integer with a plus sign, a leading zero, a decimal point or surrounding whitespace.
NON_CANONICAL_INTEGER_PATTERN = r"^\s*(?:\+\d+|-?0\d+|-?\d+\.0*)\s*$|^\s+-?\d+\s*$|^-?\d+\s+$"


class IdEncoder:
    """One encoding for the ids of several Arrow arrays of the same type.

    Integers in a narrow range are encoded as offsets from the smallest, and all other ids through a dictionary.

    Attributes:
        encoded: The codes of each input array. The code of null is 0.
        code_count: An exclusive upper bound on the codes.
    """

    def __init__(self, arrays: Sequence[pa.Array]) -> None:
        self.type = arrays[0].type
        self._dictionary: pa.Array | None = None
        self._min_id = 0
        is_integer = pa.types.is_integer(self.type)
        if is_integer:
            self._min_id, max_id = _get_id_range(arrays)
            self.code_count = max_id - self._min_id + 2
        if is_integer and self.code_count <= MAX_OFFSET_CODE_COUNT:
            self.encoded = [self._encode_as_offsets(ids) for ids in arrays]
        else:
            dictionary_array = pc.dictionary_encode(pa.concat_arrays(arrays))
            self._dictionary = dictionary_array.dictionary
            self.code_count = len(dictionary_array.dictionary) + 1
            codes = to_numpy(dictionary_array.indices, -1).astype(np.int64) + 1
            self.encoded = np.split(codes, np.cumsum([len(ids) for ids in arrays[:-1]], dtype=np.int64))

    def _encode_as_offsets(self, ids: pa.Array) -> Integers:
        codes: Integers = np.subtract(to_numpy(ids, self._min_id), self._min_id, dtype=np.int64)
        codes += to_numpy(ids.is_valid()) if ids.null_count else 1
        return codes

    def decode(self, codes: Integers) -> pa.Array:
        """Return the id of each of `codes`."""
        is_null = codes == 0
        if self._dictionary is None:
            return pa.array(codes - 1 + self._min_id, mask=is_null).cast(self.type)
        return self._dictionary.take(pa.array(codes - 1, mask=is_null))

    @property
    def minus_one_code(self) -> int | None:
        """The code of the id -1, or None if the arrays cannot contain it."""
        if self._dictionary is None:
            max_id = self._min_id + self.code_count - 2
            return -self._min_id if self._min_id <= -1 <= max_id else None
        index = int(pc.index(self._dictionary, pa.scalar(-1).cast(self.type)).as_py())
        return index + 1 if index >= 0 else None

    def find_ids_with_separators(self) -> Mask:
        """Return, for each code of a text id, whether the id has whitespace or another separator inside it."""
        return np.append(False, to_numpy(pc.match_substring_regex(self._dictionary, r"\S[\s,|;]+\S")))

    def get_sort_keys(self, codes: Integers, ties: TieBreaking = "smaller") -> Integers:
        """Return integers that sort the ids of `codes` in the order that `ties` specifies, with null last."""
        if self._dictionary is None and ties != "larger_text":
            ascending_keys = codes
        else:
            distinct_codes, inverse_indexes = np.unique(codes, return_inverse=True)
            ascending_keys = self._rank_ids(self.decode(distinct_codes), ties)[inverse_indexes]
        keys = ascending_keys if ties == "smaller" else -ascending_keys
        return np.where(codes == 0, self.code_count, keys)

    def _rank_ids(self, ids: pa.Array, ties: TieBreaking) -> Integers:
        """Rank the distinct `ids` in ascending order. Under "smaller", text that is an integer is ranked by value."""
        sort_columns = {}
        if ties == "smaller" and not pa.types.is_integer(self.type):
            is_integer = to_numpy(pc.match_substring_regex(ids, r"^-?\d{1,38}$"), False)
            sort_columns["number"] = with_nulls(ids, ~is_integer).cast(pa.decimal128(38, 0))
        sort_columns["id"] = ids.cast(pa.string()) if ties == "larger_text" else ids
        order = pc.sort_indices(pa.table(sort_columns), [(name, "ascending") for name in sort_columns])
        return np.argsort(to_numpy(order))

    def get_canonical_codes(self) -> Integers | None:
        """Map the code of each text id to one that all spellings of its number share, such as "7" and "007".

        Return None if no two ids are the same number.
        """
        ids = self._dictionary
        assert ids is not None
        # This filter costs a fraction of the regular expression, and keeps few ids that are not numbers.
        numeric_ids = ids.filter(pc.equal(pc.ascii_ltrim(ids, "0123456789+-. \t\n\r\f"), ""))
        if not pc.any(pc.match_substring_regex(numeric_ids, NON_CANONICAL_INTEGER_PATTERN)).as_py():
            return None
        canonical_ids = pc.dictionary_encode(pc.replace_substring_regex(ids, INTEGER_PATTERN, r"\1\2"))
        if len(canonical_ids.dictionary) == len(ids):
            return None
        return np.append(0, to_numpy(canonical_ids.indices).astype(np.int64) + 1)


def _get_id_range(arrays: Sequence[pa.Array]) -> tuple[int, int]:
    """Return the minimum and the maximum of the integer `arrays`, or zeros if they have only nulls."""
    extremes = [value for ids in arrays for value in pc.min_max(ids).as_py().values() if value is not None]
    return min(extremes, default=0), max(extremes, default=0)
