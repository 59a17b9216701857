"""Resolve the columns of the catalog: an item's title, segments, tags or vector, value and propensity."""

from __future__ import annotations

from collections.abc import Collection

from pyspark.sql import types as T

from receval.config.ranking import BUILT_IN_ITEM_SEGMENTS
from receval.errors import InputError
from receval.inputs.array_ids import join_id_parts
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import DOUBLE_TYPE, STRING_TYPE, Expression, parse_numbers, trim_to_null
from receval.inputs.text_lists import NOT_BRACKETED, UNBRACKETED_WORDS, infer_separator
from receval.inputs.text_splitting import split_text
from receval.schema.column_roles import normalize_name

MAX_TITLE_LENGTH = 120
PLURAL_TAG_NAMES = ("tags", "genres", "categories")
# A single category may contain spaces and commas, so only this separator divides it by default.
DEFAULT_SEPARATOR = "|"


def resolve_catalog_columns(builder: InputBuilder, required_roles: Collection[str]) -> None:
    """Resolve the item, its title and its segments, and the optional columns that `required_roles` selects."""
    _resolve_item(builder)
    for role in ("value", "propensity"):
        if role in required_roles:
            builder.resolve_numeric_column(role)
    _resolve_features(builder, required_roles)
    if title := builder.resolve_column("title", lambda column: column.is_scalar_text):
        truncated_title = f"nullif(left(trim(string({title.sql})), {MAX_TITLE_LENGTH}), '')"
        builder.expressions["title"] = title.with_sql(truncated_title, STRING_TYPE)
    _resolve_item_segments(builder)


def _resolve_item(builder: InputBuilder) -> None:
    has_array_ids = builder.source.lists is False
    item = builder.resolve_column("item", lambda column: has_array_ids or not column.is_list)
    if item is None:
        raise builder.resolver.create_missing_error("item")
    if item.is_list and has_array_ids:
        item = join_id_parts(builder, item)
    builder.expressions["item"] = builder.parse_ids(item)


def _resolve_features(builder: InputBuilder, required_roles: Collection[str]) -> None:
    """Resolve the vector or the tags. For item features, a vector is preferred unless the distance is Jaccard."""
    needs_features = "features" in required_roles
    needs_tags = "tags" in required_roles
    is_jaccard = builder.settings.metric_options.distance == "jaccard"
    if needs_features and not is_jaccard and (vector := builder.resolve_column("vector")):
        builder.expressions["vector"] = _parse_vectors(builder, vector)
    if needs_tags or (needs_features and "vector" not in builder.expressions):
        tags = builder.resolve_column("tags")
        if tags is None:
            raise builder.resolver.create_missing_error("tags" if is_jaccard or needs_tags else "vector")
        builder.expressions["tags"] = _parse_tags(builder, tags, builder.resolver.resolved_mapping["tags"][0])


def _resolve_item_segments(builder: InputBuilder) -> None:
    resolver = builder.resolver
    for segment_index, name in enumerate(builder.settings.item_segments):
        if indexes := resolver.find_by_name(name):
            segment_values = _parse_segment_values(builder, builder.columns[indexes[0]], name)
            builder.expressions[f"item_segment_{segment_index}"] = segment_values
        elif name not in BUILT_IN_ITEM_SEGMENTS:
            raise InputError(f'item_segments: the catalog has no column "{name}". {resolver.describe_columns()}')


def _parse_segment_values(builder: InputBuilder, column: Expression, name: str) -> Expression:
    """Convert `column` to a list of segment values. A value may contain spaces."""
    lists_setting = builder.source.lists
    is_plain_text = (
        column.is_scalar_text
        and not lists_setting
        and (lists_setting is False or builder.has_match(column, NOT_BRACKETED))
    )
    if is_plain_text:
        may_have_separator = lists_setting is None and normalize_name(name) in PLURAL_TAG_NAMES
        separator = infer_separator(builder, column) if may_have_separator else None
        values = split_text(column, separator or DEFAULT_SEPARATOR)
    else:
        values = _parse_tags(builder, column, name)
    if builder.table.is_untyped:
        return values.map(trim_to_null, STRING_TYPE)
    return values.map(lambda text: f"nullif(trim({text}), '')", STRING_TYPE)


def _parse_tags(builder: InputBuilder, tags: Expression, name: str) -> Expression:
    """Convert `tags` to a list of strings.

    `Home Decor` is one tag if the column's `name` is singular. Under a plural name, it could also be two tags.
    """
    if not tags.is_scalar_text:
        return tags.cast(STRING_TYPE).as_list()
    lists_setting = builder.source.lists
    separator = infer_separator(builder, tags)
    is_plural = normalize_name(name).endswith("s")
    has_one_tag_per_row = lists_setting is False or not (is_plural or lists_setting)
    if has_one_tag_per_row and not builder.has_only_non_matches(tags, NOT_BRACKETED):
        separator = DEFAULT_SEPARATOR
    if not separator and lists_setting is None and builder.has_match(tags, rf"{UNBRACKETED_WORDS}.*\S\s+\S"):
        raise InputError(
            f'catalog: "{name}" has only spaces between its words, so "science fiction" could be one tag or two. '
            "Set the catalog's lists = false for one tag in each row, or lists = true to split at spaces."
        )
    builder.record_inference(f"tags separated by {separator!r}" if separator else "tags in brackets or between spaces")
    return split_text(tags, separator)


def _parse_vectors(builder: InputBuilder, vector: Expression) -> Expression:
    """Convert an MLlib vector, a list or a list in text to a list of doubles."""
    if vector.data_type.typeName() == "vectorudt":
        from pyspark.ml.functions import vector_to_array

        builder.frame = builder.frame.withColumn(vector.sql, vector_to_array(builder.frame[vector.sql]))
        return vector.with_sql(vector.sql, T.ArrayType(DOUBLE_TYPE))
    if vector.is_scalar_text:
        vector = builder.define_column(split_text(vector))
    if not vector.is_list:
        raise vector.create_type_error("lists of numbers")
    return parse_numbers(vector)
