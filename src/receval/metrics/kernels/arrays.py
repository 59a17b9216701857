"""Array helpers that the metric kernels share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from receval.lists.ragged import Floats, Integers


def flatten_lists(lists: pd.Series) -> tuple[Integers, NDArray[Any]]:
    """Return the length of each list in `lists`, and the concatenation of their elements."""
    arrays = lists.to_numpy()
    sizes = np.fromiter(map(len, arrays), np.int64, len(arrays))
    if not sizes.any():
        return sizes, np.empty(0)
    return sizes, np.concatenate(arrays[sizes > 0])


def divide_or_nan(numerator: NDArray[np.number], denominator: NDArray[np.number]) -> Floats:
    """Return `numerator / denominator`, or NaN where `denominator` is 0."""
    quotient = np.full(np.shape(numerator), np.nan)
    np.divide(numerator, denominator, out=quotient, where=denominator != 0)
    return quotient
