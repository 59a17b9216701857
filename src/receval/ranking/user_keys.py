"""Match users of several columns to an input that has only the first of those columns."""

from __future__ import annotations

from receval.spark.user_key import build_user_struct, list_user_fields


def build_user_prefix(part_count: int, prefix_length: int) -> str:
    """Return SQL for the first `prefix_length` columns of a `user` that has `part_count` columns."""
    if prefix_length == part_count:
        return "user"
    return build_user_struct(list_user_fields(part_count)[:prefix_length])
