"""Report all unresolved columns in one error, so that a single correction of the settings suffices."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnError
from receval.inputs.expressions import LONG_TYPE, Expression

ResultT = TypeVar("ResultT")

# Predictions with a row per item need a user, an item, and a rank or a score.
MIN_COLUMNS_OF_PREDICTION_ROWS = 3


class InputErrors(InputError):
    """Several independent problems with the inputs."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(problems)
        listing = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(problems[0] if len(problems) == 1 else f"{len(problems)} problems with the inputs:{listing}")


def resolve_columns(
    create_builder: Callable[[], InputBuilder], assign_roles: Callable[[InputBuilder], ResultT]
) -> tuple[InputBuilder, ResultT]:
    """Return a new builder, and the result of calling `assign_roles` on it.

    After a ColumnError, `assign_roles` runs again with a stub column in that role, to detect the next error.

    Raises:
        InputErrors: With a problem for each unresolved role.
    """
    problems_by_role: dict[str, str] = {}
    while True:
        builder = create_builder()
        for role in problems_by_role:
            _add_stub(builder, role)
        try:
            result = assign_roles(builder)
        except InputError as error:
            if isinstance(error, ColumnError) and error.role not in problems_by_role:
                problems_by_role[error.role] = str(error)
                continue
            # Once there are stubs, any other error may be caused by them.
            if not problems_by_role:
                raise
        else:
            if not problems_by_role:
                return builder, result
        raise InputErrors(*problems_by_role.values())


def _add_stub(builder: InputBuilder, role: str) -> None:
    """Assign a null column to `role`. Stub items are lists wherever the real ones could be, and then need no rank."""
    schema = builder.table.frame.schema
    has_nested_column = any(isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType) for field in schema)
    may_have_lists = has_nested_column or len(schema) < MIN_COLUMNS_OF_PREDICTION_ROWS
    is_list = role == "item" and builder.kind == "predictions" and may_have_lists
    data_type = T.ArrayType(LONG_TYPE) if is_list else LONG_TYPE
    stub = Expression(f"cast(null as {data_type.simpleString()})", data_type, builder.name)
    builder.resolver.stub_indexes[role] = builder.add_column("", stub)
