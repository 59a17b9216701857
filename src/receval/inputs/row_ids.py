"""Create item ids for a labelled table that has none, such as `qid, label, score`. Each row is a distinct item."""

from __future__ import annotations

from receval.inputs.builder import InputBuilder
from receval.inputs.column_resolver import ColumnError, ColumnResolver
from receval.inputs.expressions import LONG_TYPE, Expression
from receval.schema.column_roles import get_conventional_names

NON_ITEM_ROLES = ("rank", "score", "relevance", "objective", "time")


def create_row_ids(builder: InputBuilder) -> Expression:
    """Return ids that are equal in the predictions and the ground truth.

    Raises:
        ColumnError: If the two are different tables, or if a column could hold item ids.
    """
    _validate_rows_are_items(builder)
    builder.resolver.resolved_mapping["item"] = []
    builder.record_inference("each row as an item of its own")
    # A row number would differ between two reads of the table, and would break ties in the order of its labels.
    source_columns = ", ".join(column.sql for column in builder.columns[: len(builder.table.frame.columns)])
    row_hash = builder.define_column(
        Expression(f"xxhash64(to_json(struct({source_columns})))", LONG_TYPE, builder.name)
    )
    duplicate_number = f"row_number() over (partition by {row_hash.sql} order by {row_hash.sql})"
    return row_hash.with_sql(f"xxhash64({row_hash.sql}, {duplicate_number})", LONG_TYPE)


def _validate_rows_are_items(builder: InputBuilder) -> None:
    missing_error = builder.resolver.create_missing_error("item")
    if builder.kind not in ("predictions", "truth"):
        raise missing_error
    truth = builder.settings.truth
    models = builder.settings.predictions.values()
    is_one_table = truth and models and all(source.has_same_location(truth) for source in models)
    if _has_possible_item_column(builder.resolver):
        if not is_one_table:
            raise missing_error
        raise ColumnError(f'{missing_error} If the rows have no item id, set columns={{"item": ""}}.', "item")
    if not is_one_table:
        remedy = "If the rows have no item id, put the scores and the labels in one table, and give it as both inputs."
        raise ColumnError(f"{missing_error} {remedy}", "item")


def _has_possible_item_column(resolver: ColumnResolver) -> bool:
    """Return whether an unassigned column has an unknown name, unless the settings disable the item role."""
    if resolver.get_configured_indexes("item") == []:
        return False
    known_names = {name for role in NON_ITEM_ROLES for name in get_conventional_names(role)}
    return any(resolver.get_normalized_name(index) not in known_names for index in resolver.find_unassigned())
