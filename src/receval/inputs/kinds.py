"""Resolve the roles that each kind of input has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import types as T

from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.catalog import resolve_catalog_columns
from receval.inputs.column_resolver import ColumnError, ColumnResolver
from receval.inputs.expressions import DOUBLE_TYPE
from receval.inputs.interaction_columns import resolve_interaction_columns, resolve_quantity
from receval.inputs.labels import resolve_truth_grades
from receval.inputs.positions import resolve_position
from receval.inputs.shapes import ORDER_ROLES, explode_items, resolve_items
from receval.inputs.time_columns import (
    resolve_diagnostic_time,
    resolve_event_time,
    resolve_sequence,
    resolve_window_time,
    validate_no_unresolved_time,
)
from receval.inputs.users import resolve_users
from receval.schema.column_roles import AMBIGUOUS_SCORE_NAMES, FLAG_COLUMN_NAMES, normalize_name

# Matches the normalized name of a model's output, but not `predictedat` or `predictiontime`.
MODEL_OUTPUT_NAME = "score|pred(?!ict(edat|iontime))|prob"


@dataclass(frozen=True)
class ResolutionContext:
    """What the resolution of one input depends on.

    Attributes:
        model_resolvers: The columns of the predictions, and their roles.
        required_roles: The optional roles that the metrics and baselines read.
        builders: The inputs that are resolved so far, by name. Predictions come first, then the ground truth.
    """

    model_resolvers: Collection[ColumnResolver] = ()
    required_roles: Collection[str] = ()
    builders: Mapping[str, InputBuilder] = field(default_factory=dict)


@dataclass(frozen=True)
class InputKind:
    """The rules for one kind of input.

    Attributes:
        resolve_roles: Resolves the roles of this kind into a builder.
        requires_full_user_key: Whether the input needs every column of a composite user key, and not only a prefix.
    """

    resolve_roles: Callable[[InputBuilder, ResolutionContext], None]
    requires_full_user_key: bool = False


def resolve_roles(builder: InputBuilder, context: ResolutionContext) -> None:
    """Resolve all roles that an input of `builder.kind` has."""
    INPUT_KINDS[builder.kind].resolve_roles(builder, context)


def build_segment_expressions(builder: InputBuilder, names: Sequence[str]) -> dict[str, str]:
    """Return the SQL of the segment value for each of `names` that is a column of the input."""
    expressions = {}
    for name in names:
        if indexes := builder.resolver.find_by_name(name):
            expressions[name] = f"nullif(trim(string({builder.columns[indexes[0]].sql})), '')"
    return expressions


def _resolve_predictions(builder: InputBuilder, context: ResolutionContext) -> None:
    expressions = builder.expressions
    resolve_users(builder)
    builder.resolve_column("model", lambda column: not column.is_list)
    resolve_items(builder, ORDER_ROLES)
    if "rank" in expressions and "score" in expressions and builder.settings.convention.order_by == "score":
        del expressions["rank"]
        del builder.resolver.resolved_mapping["rank"]
    _validate_order_columns(builder)
    if "objective" in expressions and expressions["objective"].is_list:
        raise expressions["objective"].create_type_error("single names")
    if builder.settings.window:
        resolve_window_time(builder)
    if "rank" not in expressions and not expressions["item"].is_list:
        resolve_diagnostic_time(builder)
    if "rank" in expressions:
        builder.record_inference("in order of rank, lowest first")
    elif "score" in expressions:
        builder.record_inference("in order of score, highest first")


def _validate_order_columns(predictions: InputBuilder) -> None:
    """Raise ColumnError if nothing orders the `predictions`, or if their inferred score could be a label."""
    resolver = predictions.resolver
    expressions = predictions.expressions
    if "rank" in expressions:
        return
    if "score" in expressions:
        score_name = resolver.resolved_mapping["score"][0]
        may_be_label = normalize_name(score_name) in AMBIGUOUS_SCORE_NAMES and not resolver.is_configured("score")
        if may_be_label and (output_indexes := resolver.find_unassigned(MODEL_OUTPUT_NAME)):
            raise resolver.create_ambiguity_error("score", [output_indexes[0], *resolver.find_by_name(score_name)])
    elif not expressions["item"].is_list:
        raise ColumnError(
            f"{predictions.name}: there is one row per item, but no rank or score column, and Spark keeps no row "
            f"order. {resolver.describe_columns()} "
            f"Add one, or specify it with {resolver.format_setting('score', 'NAME')}.",
            "score",
        )


def _resolve_candidates(builder: InputBuilder, context: ResolutionContext) -> None:
    resolve_users(builder)
    resolve_items(builder, ORDER_ROLES)
    builder.resolve_column("source")
    items = builder.expressions["item"]
    if items.is_list and builder.expressions.keys().isdisjoint(ORDER_ROLES):
        ranks = f"transform({items.sql}, (each, index) -> double(index + 1))"
        builder.expressions["rank"] = items.with_sql(ranks, T.ArrayType(DOUBLE_TYPE))
    explode_items(builder)


def _resolve_truth(builder: InputBuilder, context: ResolutionContext) -> None:
    settings = builder.settings
    resolve_users(builder)
    _exclude_model_scores(builder.resolver, context.model_resolvers)
    resolve_items(builder, ("relevance",))
    resolve_truth_grades(builder)
    for role in ("value", "propensity"):
        if role in context.required_roles:
            builder.resolve_numeric_column(role)
    builder.resolve_numeric_column("weight")
    if settings.window:
        if not resolve_window_time(builder):
            raise builder.resolver.create_missing_error("time")
        if settings.window.first_event:
            resolve_sequence(builder)
    elif settings.date:
        resolve_diagnostic_time(builder)
    if settings.min_relevance is not None and "relevance" not in builder.expressions:
        raise InputError(f"min_relevance needs grades. {builder.resolver.create_missing_error('relevance')}")
    resolve_quantity(builder)
    resolve_position(builder, [other for other in context.builders.values() if other.kind == "predictions"])
    explode_items(builder)


def _exclude_model_scores(truth: ColumnResolver, models: Collection[ColumnResolver]) -> None:
    """Prevent a model's score from being inferred as the grade of `truth`.

    If the model's table also has a flag column of `truth`, both inputs were derived from one table.
    """
    flag_indexes = set(truth.match_first_tier(range(len(truth.column_names)), [FLAG_COLUMN_NAMES]))
    flag_names = {truth.column_names[index] for index in flag_indexes - truth.coordinate_indexes}
    score_names: set[str] = set()
    for model in models:
        if not flag_names.isdisjoint(model.column_names):
            score_names.update(model.resolved_mapping.get("score", []))
    truth.assigned_indexes.update(index for index, name in enumerate(truth.column_names) if name in score_names)


def _resolve_history(builder: InputBuilder, context: ResolutionContext) -> None:
    needs_calendar = "time" in context.required_roles
    needs_order = "order" in context.required_roles
    resolve_users(builder)
    resolve_items(builder, (), resolves_objective=False)
    if builder.settings.window:
        if not resolve_window_time(builder):
            validate_no_unresolved_time(builder)
    elif needs_calendar or needs_order:
        resolve_event_time(builder, needs_calendar)
    if needs_order:
        resolve_sequence(builder)
    truth = context.builders.get("truth")
    resolve_interaction_columns(builder, truth.resolver.resolved_mapping if truth else None)
    if needs_calendar and "time" not in builder.expressions:
        raise InputError(
            f"A baseline over recent days requires a time column. {builder.resolver.create_missing_error('time')}"
        )
    explode_items(builder)


def _resolve_catalog(builder: InputBuilder, context: ResolutionContext) -> None:
    resolve_catalog_columns(builder, context.required_roles)


def _resolve_user_table(builder: InputBuilder, context: ResolutionContext) -> None:
    resolve_users(builder)
    builder.resolve_numeric_column("weight")


INPUT_KINDS = {
    "predictions": InputKind(_resolve_predictions, requires_full_user_key=True),
    "truth": InputKind(_resolve_truth, requires_full_user_key=True),
    "history": InputKind(_resolve_history),
    "catalog": InputKind(_resolve_catalog),
    "candidates": InputKind(_resolve_candidates, requires_full_user_key=True),
    "users": InputKind(_resolve_user_table),
    "segments": InputKind(_resolve_user_table),
}
