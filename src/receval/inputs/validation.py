"""Check that the resolved inputs of a run agree with each other and with the settings. No check runs a query."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.kinds import INPUT_KINDS


def validate_inputs(builders: Mapping[str, InputBuilder]) -> None:
    """Raise InputError if the inputs in `builders`, which include "truth", are inconsistent."""
    truth = builders["truth"]
    _validate_configured_columns(truth.settings.columns, builders.values())
    _validate_user_keys(truth, builders.values())
    _validate_matrix_shapes(builders.values())
    _validate_objectives(truth, builders.values())


def validate_distinct_label(predictions: InputBuilder, truth: InputBuilder) -> None:
    """Raise InputError if a table of scored rows is its own ground truth, and has no label other than its score."""
    has_same_rows = (
        predictions.source.has_same_location(truth.source) and predictions.source.where == truth.source.where
    )
    has_same_items = predictions.resolver.resolved_mapping["item"] == truth.resolver.resolved_mapping["item"]
    label_names = truth.resolver.resolved_mapping.get("relevance")
    score_names = predictions.resolver.resolved_mapping.get("score")
    has_distinct_label = label_names not in (None, score_names)
    if not (has_same_rows and has_same_items) or has_distinct_label:
        return
    if score_names or truth.resolver.find_unassigned():
        raise InputError(
            "predictions and truth are the same table, so it needs a label column apart from its score, or a separate "
            f"ground truth item column. {truth.resolver.describe_columns()} Specify them with "
            f"{predictions.resolver.format_setting('score', 'NAME')} and "
            f"{truth.resolver.format_setting('relevance', 'NAME')}, or the ground truth items with "
            f"{truth.resolver.format_setting('item', 'NAME')}."
        )


def _validate_configured_columns(column_mapping: Mapping[str, list[str]], builders: Collection[InputBuilder]) -> None:
    """Raise InputError for a name that no input has. It is a typo, which inference must not conceal."""
    for role, names in column_mapping.items():
        for name in names:
            if not any(builder.resolver.find_by_name(name) for builder in builders):
                listing = " ".join(f"{builder.name}: {builder.resolver.describe_columns()}" for builder in builders)
                raise InputError(f'columns: no input has the {role} column "{name}". {listing}')


def _validate_user_keys(truth: InputBuilder, builders: Collection[InputBuilder]) -> None:
    for builder in builders:
        is_longer = len(builder.user_parts) > len(truth.user_parts)
        is_shorter = len(builder.user_parts) < len(truth.user_parts)
        if is_longer or (is_shorter and INPUT_KINDS[builder.kind].requires_full_user_key):
            key = " and ".join(builder.resolver.resolved_mapping["user"])
            truth_key = " and ".join(truth.resolver.resolved_mapping["user"])
            raise InputError(
                f"{builder.name}: a user is {key} here, but {truth_key} in the ground truth. Name the same columns."
            )


def _validate_matrix_shapes(builders: Collection[InputBuilder]) -> None:
    row_counts = {builder.name: builder.table.matrix_row_count for builder in builders}
    if mismatch := _describe_size_mismatch(row_counts):
        raise InputError(
            f"A matrix has a row for each user, but there are {mismatch}. For some of the users, give "
            "dict(zip(users, matrix))."
        )
    column_counts = {builder.name: builder.table.matrix_column_count for builder in builders}
    if mismatch := _describe_size_mismatch(column_counts):
        raise InputError(
            f"A matrix of numbers has a column for each item, but there are {mismatch}. The shapes must match."
        )


def _describe_size_mismatch(sizes_by_input: Mapping[str, int | None]) -> str | None:
    """List the sizes that are not None, or return None if they are all equal."""
    sizes = {name: size for name, size in sizes_by_input.items() if size is not None}
    if len(set(sizes.values())) <= 1:
        return None
    return " and ".join(f"{size:,} in the {name}" for name, size in sizes.items())


def _validate_objectives(truth: InputBuilder, builders: Collection[InputBuilder]) -> None:
    """Raise InputError if `truth` has no objectives, although a ranked input or a setting has."""
    if "objective" in truth.expressions:
        return
    reasons = [
        f"{builder.name} has objectives"
        for builder in builders
        if builder.kind in ("predictions", "candidates") and "objective" in builder.expressions
    ]
    if truth.settings.weights:
        reasons.append("`weights` is set")
    if truth.settings.objectives:
        reasons.append("`objectives` is set")
    if reasons:
        raise InputError(
            f"{reasons[0]}, but the ground truth has no objective column. {truth.resolver.describe_columns()} "
            f"Specify it with {truth.resolver.format_setting('objective', 'NAME')}. "
            "To ignore a column that is not an objective, "
            'set columns={"objective": ""}.'
        )
