"""Resolve the label column of the ground truth, and convert labels to grades."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pyspark.sql import functions as F
from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import DOUBLE_TYPE, Expression, is_missing_number, parse_numbers, strip_float_suffix
from receval.inputs.text_splitting import split_text
from receval.spark.sql import disable_codegen, format_double, quote_literal

# These two patterns match a column name in snake case.
LABEL_NAME = r"(^|_)(labels?|grades?|ratings?|relevance|relevancy|relevant|judge?ments?)(_(score|level|class|value))?$"
ATTRIBUTE_PREFIX = (
    r"(^|_)(avg|average|mean|median|min|max|num|n|total|pred|predicted|model|item|product|movie|book|hotel|seller|"
    r"content|age|maturity|mpaa|imdb|record|music|brand|category|genre|size|colou?r|energy|school|segment)_"
)
NUMERIC_LABEL = r"[-+.,\de]*\d|true|false"
# A text column with more distinct values than this holds names, not relevance labels.
MAX_LABEL_COUNT = 20
MAX_EXAMPLE_COUNT = 5
# A column named `target` with a larger value may hold item ids.
MAX_TARGET_GRADE = 10


def resolve_truth_grades(truth: InputBuilder) -> None:
    """Apply the setting `grades` to the label of `truth`, and check that an inferred `target` column holds grades.

    Raises:
        InputError: If no label is resolved but a column appears to be one, since every row would then be relevant.
    """
    resolver = truth.resolver
    label_names = resolver.resolved_mapping.get("relevance", [])
    indexes = [index for index in sorted(resolver.assigned_indexes) if resolver.column_names[index] in label_names]
    if not label_names and resolver.get_configured_indexes("relevance") is None:
        indexes = _find_unused_labels(truth)
        if resolver.coordinate_indexes:
            truth.record_inference("x and y as coordinates, so y is not a label")

    if truth.settings.grades is not None:
        if not indexes:
            raise InputError(f"`grades` needs a label column. {resolver.create_missing_error('relevance')}")
        if len(indexes) > 1:
            raise resolver.create_ambiguity_error("relevance", indexes)
        resolver.assign("relevance", indexes)
        truth.expressions["relevance"] = to_grades(truth, truth.columns[indexes[0]], truth.settings.grades)
    elif not label_names:
        for index in indexes:
            _validate_unused_label(truth, index)

    if resolver.resolved_mapping.get("relevance") == ["target"] and not resolver.is_configured("relevance"):
        truth.expressions["relevance"] = _reject_large_targets(truth, truth.expressions["relevance"])


def to_grades(builder: InputBuilder, label: Expression, grades: Mapping[str, float] | None) -> Expression:
    """Convert `label` to doubles, through `grades` if it is not None. A value without a grade raises InputError."""
    item = builder.expressions.get("item")
    if item and item.is_list and label.is_scalar_text:
        label = builder.define_column(split_text(label))
    if grades is not None:
        return _map_grades(label, grades)
    return parse_numbers(label, builder.table.has_decimal_comma)


def is_label_name(column_name: str) -> bool:
    """Return whether `column_name` denotes a relevance label, as `esci_label` does and `avg_rating` does not."""
    snake_case_name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", column_name).lower()
    return bool(re.search(LABEL_NAME, snake_case_name)) and not re.search(ATTRIBUTE_PREFIX, snake_case_name)


def _find_unused_labels(truth: InputBuilder) -> list[int]:
    """Return the indexes of the columns that are named like a label, have no role, and are not segments."""
    resolver = truth.resolver
    segment_indexes = {index for name in truth.settings.segment_names for index in resolver.find_by_name(name)}
    indexes = []
    for index in resolver.find_unassigned():
        column = truth.columns[index]
        has_label_type = isinstance(column.element_type, T.NumericType | T.BooleanType | T.StringType)
        is_parallel = not column.is_list or truth.expressions["item"].is_list
        has_label_name = is_label_name(resolver.column_names[index])
        if has_label_type and is_parallel and has_label_name and index not in segment_indexes:
            indexes.append(index)
    return indexes


def _validate_unused_label(truth: InputBuilder, index: int) -> None:
    """Raise InputError if the column at `index` has several values, unless `where` selects rows by it."""
    resolver = truth.resolver
    name = resolver.column_names[index]
    if name.lower() in (truth.source.where or "").lower():
        return
    values = truth.frame.selectExpr(f"{truth.columns[index].as_list().exploded_sql} as label")
    counts = values.where(~F.expr(is_missing_number("string(label)"))).groupBy("label").count()
    rows = counts.orderBy("label").limit(MAX_LABEL_COUNT + 1).collect()
    labels = [str(row.label) for row in rows]
    is_text = not all(re.fullmatch(NUMERIC_LABEL, label.strip().lower()) for label in labels)
    if len(labels) < 2 or (is_text and len(labels) > MAX_LABEL_COUNT):
        return
    if is_text:
        mapping = ", ".join(f'"{label}": GRADE' for label in labels)
        remedy = f"Give each label a number with grades={{{mapping}}}, where 0 is not relevant"
    else:
        remedy = f"Specify it with {resolver.format_setting('relevance', name)}"
    examples = ", ".join(f'"{row.label}" ({row["count"]:,})' for row in rows[:MAX_EXAMPLE_COUNT])
    raise InputError(
        f'truth: the column "{name}" looks like a relevance label but is not used, so every row would be relevant. '
        f"Its values and row counts include {examples}.\n"
        f"{remedy}. If every row is relevant, set {resolver.format_setting('relevance', '')}."
    )


def _reject_large_targets(truth: InputBuilder, target: Expression) -> Expression:
    """Make a `target` above MAX_TARGET_GRADE raise InputError, because it may be the id of the next item."""
    setting = truth.resolver.format_setting("item", "target")

    def check_element(value: str) -> str:
        error = target.build_value_error(
            value, f"which could be a grade or an item. Specify its role, as in {setting}."
        )
        return f"if(try_cast({value} as double) > {MAX_TARGET_GRADE}, {error}, {value})"

    return target.map(check_element, target.element_type)


def _map_grades(label: Expression, grades: Mapping[str, float]) -> Expression:
    if not isinstance(label.element_type, T.AtomicType | T.NullType):
        raise label.create_type_error("labels")
    explanation = f"which is not in `grades` ({', '.join(grades)}). Add it, with the grade 0 if it is not relevant."
    branches = " ".join(f"when {quote_literal(name)} then {format_double(grade)}" for name, grade in grades.items())

    def map_element(value: str) -> str:
        text = f"trim(string({value}))"
        key = text if label.is_text else strip_float_suffix(text)
        fallback = f"if({is_missing_number(text)}, double(null), {label.build_value_error(text, explanation)})"
        return f"case {key} {branches} else {disable_codegen(fallback)} end"

    return label.map(map_element, DOUBLE_TYPE)
