"""Convert per-user rows between their working column names and the names that are stored and returned."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from receval.errors import StoreError
from receval.schema.columns import Columns, resolve_column_name
from receval.schema.metadata import PerUserSchema
from receval.spark.sql import quote_identifier
from receval.spark.user_key import get_user_field_name, list_user_fields

STORED_ID_TYPES = ("bigint", "string")


def build_user_columns(schema: PerUserSchema) -> list[Column]:
    """Return the fields of the `user` key as separate columns, with the inputs' names and the stored types."""
    fields = list_user_fields(len(schema.user_columns))
    columns = []
    for field, id_type, name in zip(fields, schema.user_types, schema.user_columns, strict=True):
        # The type may come from a stored record, and Spark 3.5 has `try_cast` only as SQL text.
        if id_type not in STORED_ID_TYPES:
            raise StoreError(f'The record of this run is damaged: "{id_type}" in user_types is not an id type.')
        columns.append(F.expr(f"try_cast({field} as {id_type})").alias(name))
    return columns


def to_stored(rows: DataFrame, schema: PerUserSchema) -> DataFrame:
    """Select the columns of `schema` from `rows`, under their stored names."""
    value_columns = [F.col(column).alias(stored_name) for column, stored_name in schema.stored_names.items()]
    return rows.select(Columns.MODEL, *build_user_columns(schema), Columns.OBJECTIVE, *value_columns)


def from_stored(stored_rows: DataFrame, schema: PerUserSchema) -> DataFrame:
    """Select the columns of `schema` under their working names. A shared table also has the columns of other runs."""
    table_columns = stored_rows.columns

    def get_column(stored_name: str) -> Column:
        return F.col(quote_identifier(resolve_column_name(table_columns, stored_name)))

    user_fields = [get_column(name) for name in schema.user_columns]
    if len(user_fields) == 1:
        user = user_fields[0]
    else:
        user = F.struct(*(field.alias(get_user_field_name(index)) for index, field in enumerate(user_fields)))
    value_columns = [get_column(stored_name).alias(column) for column, stored_name in schema.stored_names.items()]
    return stored_rows.select(Columns.MODEL, user.alias(Columns.USER), Columns.OBJECTIVE, *value_columns)
