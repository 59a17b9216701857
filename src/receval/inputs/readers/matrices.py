"""Interpret a NumPy or SciPy matrix, in which each row is a user."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from receval.config.sources import NamedSource
from receval.errors import InputError

USER_ITEM_MATRIX = "a matrix with a row per user and a column per item"
ID_MATRIX = "a row of item ids per user"
# Fewer rows than this can have a sorted first column by coincidence.
MIN_ROWS_TO_DETECT_TABLE = 11


def convert_sparse_matrix(named_source: NamedSource, matrix: Any) -> pa.Table:
    """Return a row per stored cell. A stored zero is a score or a grade, but it is not an interaction in a history."""
    cells = matrix.tocoo(copy=True)
    cells.sum_duplicates()
    if named_source.kind == "history":
        cells.eliminate_zeros()
    return _build_cell_table(named_source, cells.row, cells.col, cells.data)


def convert_dense_matrix(named_source: NamedSource, matrix: NDArray[Any]) -> tuple[pa.Table | pd.DataFrame, str]:
    """Return the rows of `matrix`, and its interpretation: USER_ITEM_MATRIX or ID_MATRIX.

    Raises:
        InputError: If the values could be either item ids or a number per item.
    """
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise _create_ambiguity_error(named_source, matrix)

    is_ranking = named_source.value_role == "score"
    if matrix.dtype == bool and not is_ranking:
        users, items = matrix.nonzero()
        return _build_cell_table(named_source, users, items, matrix[matrix]), USER_ITEM_MATRIX
    if matrix.dtype.kind == "f" and is_ranking and _has_scores(matrix):
        users, items = np.indices(matrix.shape).reshape(2, -1)
        return _build_cell_table(named_source, users, items, matrix.ravel()), USER_ITEM_MATRIX

    # The kinds are signed and unsigned integers, text and objects.
    if matrix.dtype.kind not in "iuUO":
        raise _create_ambiguity_error(named_source, matrix)
    has_integer_columns = matrix.dtype.kind in "iu" and matrix.shape[1] > 1
    if has_integer_columns and not (is_ranking and _has_item_lists(matrix)):
        raise _create_ambiguity_error(named_source, matrix)
    if matrix.shape[1] == 1:
        item_lists = [cell if isinstance(cell, list | np.ndarray) else [cell] for cell in matrix[:, 0]]
    else:
        item_lists = list(matrix)
    return pd.DataFrame({"user": range(len(matrix)), "items": item_lists}), ID_MATRIX


def _build_cell_table(
    named_source: NamedSource, users: NDArray[Any], items: NDArray[Any], values: NDArray[Any]
) -> pa.Table:
    return pa.table({"user": users, "item": items, named_source.value_role: values})


def _has_scores(matrix: NDArray[Any]) -> bool:
    """Return whether the floats are scores, as opposed to ids, or to a table whose first two columns are ids."""
    is_fractional_column = (np.nan_to_num(matrix, posinf=0, neginf=0) % 1).any(axis=0)
    may_start_with_ids = not is_fractional_column[:2].any() and matrix[:, :2].any()
    return bool(is_fractional_column.any() and not may_start_with_ids)


def _has_item_lists(matrix: NDArray[Any]) -> bool:
    """Return whether the integers are lists of item ids.

    Counts and flags repeat within most rows, and a table's first column holds sorted, repeated user ids.
    """
    sorted_rows = np.sort(matrix, axis=1)
    is_padding = sorted_rows[:, 1:] == -1
    has_repeats = ((sorted_rows[:, 1:] == sorted_rows[:, :-1]) & ~is_padding).any(axis=1)
    steps = np.diff(matrix[:, 0].astype(np.int64))
    has_user_column = len(matrix) >= MIN_ROWS_TO_DETECT_TABLE and (steps >= 0).all() and steps.any() and not steps.all()
    return not has_user_column and has_repeats.sum() * 2 <= len(matrix)


def _create_ambiguity_error(named_source: NamedSource, matrix: NDArray[Any]) -> InputError:
    return InputError(
        f"{named_source.name}: a matrix of {matrix.dtype} with shape {matrix.shape} could hold item ids, or a number "
        "for each item. For ids, give dict(enumerate(matrix)); for numbers, scipy.sparse.csr_array(matrix); and for "
        'a table, {"data": matrix, "names": [...]}.'
    )
