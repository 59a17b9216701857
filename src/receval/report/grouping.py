"""Group rows in order of first appearance."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

RowT = TypeVar("RowT")
KeyT = TypeVar("KeyT", bound=Hashable)


def group_rows(rows: Iterable[RowT], key: Callable[[RowT], KeyT]) -> dict[KeyT, list[RowT]]:
    """Group `rows` by `key`. Unlike with `itertools.groupby`, they need not be sorted."""
    groups: dict[KeyT, list[RowT]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups
