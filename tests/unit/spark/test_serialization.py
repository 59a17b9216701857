import pickle
import pickletools
import re

import numpy as np
import pytest
from numpy.typing import NDArray

from receval.ranking.kernel.matching import match_batches
from receval.spark.serialization import serialize_function

CONSTANTS = [
    np.float32(0.1),
    np.uint64(2**64 - 1),
    np.True_,
    np.datetime64("2027-01-01"),
    np.asfortranarray(np.arange(6).reshape(2, 3)),
    np.array(["a", None], dtype=object),
    np.add,
    np.bool_,
]


def find_numpy_submodules(serialized):
    strings = (argument for _, argument, _ in pickletools.genops(serialized) if isinstance(argument, str))
    return {text for text in strings if re.fullmatch(r"numpy\.[\w.]+", text)}


@pytest.mark.parametrize("constant", CONSTANTS, ids=repr)
def test_serialize_function_preserves_numpy_constants_without_private_modules(constant):
    def get_constant() -> NDArray[np.int64]:
        return constant

    serialized = serialize_function(get_constant)

    assert find_numpy_submodules(serialized) == set()
    assert repr(pickle.loads(serialized)()) == repr(constant)


def test_serialize_function_names_no_numpy_submodule_for_the_match_kernel():
    assert find_numpy_submodules(serialize_function(match_batches)) == set()
