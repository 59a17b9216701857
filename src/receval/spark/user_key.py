"""Build SQL for the `user` key, which is a single id or a struct of several ids."""

from __future__ import annotations


def get_user_field_name(index: int) -> str:
    """Return the name of the struct field at `index` in a composite key."""
    return f"part_{index}"


def list_user_fields(key_length: int) -> list[str]:
    """Return an SQL expression for each of the `key_length` ids that make up `user`."""
    if key_length == 1:
        return ["user"]
    return [f"user.{get_user_field_name(index)}" for index in range(key_length)]


def build_user_struct(parts: list[str]) -> str:
    """Return SQL for the composite key of the id expressions `parts`."""
    fields = ", ".join(f"'{get_user_field_name(index)}', {part}" for index, part in enumerate(parts))
    return f"named_struct({fields})"
