"""Convert the objectives of an input, in any of their representations, to one column of names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.config.job import DEFAULT_WEIGHTS
from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import STRING_TYPE, Expression, parse_numbers, trim_to_null
from receval.inputs.ids import to_exact_ids
from receval.schema.column_roles import get_conventional_names, normalize_name
from receval.spark.sql import quote_literal


class ObjectiveSql(NamedTuple):
    """The SQL for the objective of a row.

    Attributes:
        raw_name: The name in the data.
        mapped_name: The name after the setting `objectives` is applied, or null if that does not select it.
        keeps_row: The predicate for a selected or a null objective, or None if all are selected.
    """

    raw_name: str
    mapped_name: str
    keeps_row: str | None


def build_objective_sql(builder: InputBuilder, objective: Expression) -> ObjectiveSql:
    """Build the SQL that converts the column `objective` to names, and applies the setting `objectives`."""
    if isinstance(objective.data_type, T.BooleanType):
        objective = objective.cast(STRING_TYPE)
    objective = to_exact_ids(objective)
    is_untyped = builder.table.is_untyped
    name = trim_to_null(objective.sql) if objective.is_text and is_untyped else objective.cast(STRING_TYPE).sql
    mapping = builder.settings.objectives
    if mapping is None:
        return ObjectiveSql(raw_name=name, mapped_name=name, keeps_row=None)
    # In a text file, the code 1 may be written as 1.0.
    raw_name = f"regexp_replace({name}, r'^(\\d+)\\.0$', '$1')" if is_untyped else name
    renames = {target: target for target in mapping.values()} | mapping
    branches = " ".join(f"when {quote_literal(code)} then {quote_literal(target)}" for code, target in renames.items())
    mapped_name = f"case {raw_name} {branches} end"
    return ObjectiveSql(raw_name, mapped_name, keeps_row=f"{name} is null or {mapped_name} is not null")


def split_session_type(builder: InputBuilder, session_type: Expression) -> Expression:
    """Split OTTO's `42_clicks`: resolve the suffix as the objective, and return the session id."""
    text = session_type.sql
    objective = f"substring_index({text}, '_', -1)"
    builder.expressions["objective"] = session_type.with_sql(objective, STRING_TYPE)
    builder.resolver.resolved_mapping["objective"] = builder.resolver.resolved_mapping["user"]
    error = session_type.build_value_error(text, "which is not SESSION_OBJECTIVE, such as 42_clicks.")
    session = f"left({text}, length({text}) - length({objective}) - 1)"
    sql = f"if(not contains({text}, '_'), {error}, {session})"
    return builder.define_column(session_type.with_sql(sql, STRING_TYPE))


def find_objective_columns(builder: InputBuilder, affixes: Collection[str] = ("",)) -> dict[str, int]:
    """Return by objective the unassigned column named after it, with one of `affixes` as a prefix or a suffix."""
    settings = builder.settings
    mapping = settings.objectives or {}
    objectives_by_column_name: dict[str, str] = {}
    for objective in [*(settings.weights or {}), *mapping, *mapping.values(), *DEFAULT_WEIGHTS]:
        name = normalize_name(objective)
        for affix in affixes:
            objectives_by_column_name.setdefault(name + affix, objective)
            objectives_by_column_name.setdefault(affix + name, objective)
    indexes = {}
    for index in range(len(builder.columns)):
        column_name = builder.resolver.get_normalized_name(index)
        if index not in builder.resolver.assigned_indexes and column_name in objectives_by_column_name:
            indexes[objectives_by_column_name[column_name]] = index
    return indexes


def unpivot_map(builder: InputBuilder, role: str, values_by_objective: Expression) -> Expression:
    """Explode a map of `role` values by objective. Resolve the keys as the objective, and return the values."""
    assert isinstance(values_by_objective.data_type, T.MapType)
    if "objective" in builder.expressions:
        raise InputError(
            f"{builder.name}: objectives are given both in an objective column and as one {role} column each. "
            "Keep one of the two."
        )
    explosion = f"explode({values_by_objective.sql}) as (unpivoted_objective, unpivoted_value)"
    builder.frame = builder.frame.selectExpr("*", explosion)
    if role == "item":
        builder.frame = builder.frame.where(F.col("unpivoted_value").isNotNull())
    builder.expressions["objective"] = values_by_objective.with_sql("unpivoted_objective", STRING_TYPE)
    return values_by_objective.with_sql("unpivoted_value", values_by_objective.data_type.valueType)


def unpivot_columns(builder: InputBuilder, role: str, columns_by_objective: Mapping[str, Expression]) -> Expression:
    """Apply `unpivot_map` to a column per objective. The columns have one type."""
    first_column = next(iter(columns_by_objective.values()))
    entries = ", ".join(f"{quote_literal(name)}, {column.sql}" for name, column in columns_by_objective.items())
    map_type = T.MapType(STRING_TYPE, first_column.data_type)
    return unpivot_map(builder, role, first_column.with_sql(f"map({entries})", map_type))


def unpivot_value_columns(builder: InputBuilder, role: str, accepts_bare_names: bool) -> bool:
    """Resolve `role` from columns such as `score_clicks` and `score_carts`, and return whether there are any.

    With `accepts_bare_names`, the columns may also be called `clicks` and `carts`.
    """
    resolver = builder.resolver
    if "objective" in builder.expressions or resolver.get_configured_indexes(role) is not None:
        return False
    indexes = find_objective_columns(builder, get_conventional_names(role))
    # Beside a model's own rank or score, columns with bare names are labels.
    are_labels = role != "relevance" and ("rank" in builder.expressions or resolver.has_conventional_name(role))
    if not indexes and accepts_bare_names and not are_labels:
        indexes = find_objective_columns(builder)
    if len(indexes) < 2:
        return False
    resolver.assign(role, list(indexes.values()))
    columns = {
        objective: parse_numbers(builder.columns[index], builder.table.has_decimal_comma)
        for objective, index in indexes.items()
    }
    builder.expressions[role] = unpivot_columns(builder, role, columns)
    return True
