"""Define which rows of an event table are interactions. docs/interactions.md states the same rules for users.

A row is a return, an impression or an interaction. An interaction is positive if the ground truth would count it as
relevant. Duplicate rows are not filtered: consumers count distinct (user, item) pairs, or distinct times of a pair.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from receval.config.ranking import RankingSettings
from receval.inputs.builder import InputBuilder
from receval.inputs.interaction_columns import has_rating_label
from receval.inputs.objectives import build_objective_sql
from receval.schema.column_roles import normalize_name
from receval.spark.sql import format_double, quote_literals

# Event types in lower case, without separators.
IMPRESSION_TYPES = (
    "impression",
    "impressions",
    "imp",
    "itemimpression",
    "productimpression",
    "viewitemlist",
    "shown",
    "displayed",
    "exposure",
    "exposed",
    "served",
    "recommended",
)
RETURN_TYPES = (
    "return",
    "returns",
    "returned",
    "refund",
    "refunds",
    "refunded",
    "cancel",
    "cancelled",
    "canceled",
    "cancellation",
)
NONZERO_NUMBER = r"[\d., ]*[1-9][\d., ]*"
# Accounting exports write -3 as (3) or 3-, and some use the Unicode minus sign.
NEGATIVE_NUMBER = rf"^\s*([-\x{{2212}}]{NONZERO_NUMBER}|(\({NONZERO_NUMBER}\)|{NONZERO_NUMBER}-)\s*$)"


@dataclass(frozen=True)
class InteractionFilters:
    """SQL predicates over a builder's frame. They are never null, and are "true" or "false" if no column decides.

    Attributes:
        is_return: Whether the row is a return or a cancellation.
        is_impression: Whether the row records only that the item was shown.
        is_positive: Whether an interaction is positive. It is undefined for other rows.
    """

    is_return: str
    is_impression: str
    is_positive: str

    @property
    def is_excluded(self) -> str:
        return _join_with_or([self.is_return, self.is_impression])

    @property
    def is_interaction(self) -> str:
        return "true" if self.is_excluded == "false" else f"not {self.is_excluded}"


def build_interaction_filters(builder: InputBuilder) -> InteractionFilters:
    """Build the predicates from the columns of `resolve_interaction_columns`. `builder` must have a row per item."""
    expressions = builder.expressions
    settings = builder.settings
    return_filters = [build_return_filter(builder)]
    impression_filters = []
    positive_filters = []
    if "action" in expressions:
        impression_filters.append(f"not coalesce({expressions['action'].sql}, false)")
    if "relevance" in expressions:
        positive_filters.append(_build_relevance_filter(expressions["relevance"].sql, settings))
    if "objective" in expressions:
        objective = build_objective_sql(builder, expressions["objective"])
        return_filters.append(_match_event_types(objective.raw_name, RETURN_TYPES, settings))
        if settings.objectives:
            positive_filters.append(f"({objective.mapped_name}) is not null")
        # A label overrides the event type, because a click may be logged as a flag on its impression.
        if "action" not in expressions:
            impression_filters.append(_match_event_types(objective.raw_name, IMPRESSION_TYPES, settings))
    return InteractionFilters(
        is_return=_join_with_or(return_filters),
        is_impression=_join_with_or(impression_filters),
        is_positive=f"({' and '.join(positive_filters)})" if positive_filters else "true",
    )


def build_return_filter(builder: InputBuilder) -> str:
    """Build the predicate for a negative quantity. Text such as "500 g" is not a return."""
    quantity = builder.expressions.get("quantity")
    if quantity is None:
        return "false"
    is_negative = f"{quantity.sql} rlike r'{NEGATIVE_NUMBER}'" if quantity.is_text else f"double({quantity.sql}) < 0"
    return f"coalesce({is_negative}, false)"


def build_first_event_filter(truth: InputBuilder, columns: Mapping[str, str]) -> str | None:
    """Build the predicate that prevents an impression from being the first event, if one is needed.

    `columns` has the SQL of each output column.
    """
    window = truth.settings.window
    if not (window and window.first_event and "grade" in columns):
        return None
    if has_rating_label(truth.resolver) or truth.settings.convention.relevant == "all":
        return None
    has_action = f"coalesce({columns['grade']}, 0) != 0"
    if "objective" not in columns:
        return has_action
    return f"{has_action} or not coalesce(({columns['objective']}) in ({quote_literals(window.first_event)}), false)"


def _build_relevance_filter(grade: str, settings: RankingSettings) -> str:
    if settings.min_relevance is not None:
        # Both sides are rounded, because 0.7 in a float column is below the double 0.7.
        condition = f"float({grade}) >= float({format_double(settings.min_relevance)})"
    elif settings.convention.relevant == "all":
        return "true"
    else:
        condition = f"{grade} > 0"
    return f"coalesce({condition} and not isnan({grade}), false)"


def _match_event_types(event_type: str, type_names: Sequence[str], settings: RankingSettings) -> str:
    """Build the predicate for an event type in `type_names`, except those that `objectives` or `weights` names."""
    mapping = settings.objectives or {}
    configured_names = {normalize_name(name) for name in (*mapping, *mapping.values(), *(settings.weights or {}))}
    names = [name for name in type_names if name not in configured_names]
    if not names:
        return "false"
    return f"coalesce(translate(lower({event_type}), '_- ', '') in ({quote_literals(names)}), false)"


def _join_with_or(predicates: Sequence[str]) -> str:
    terms = [predicate for predicate in predicates if predicate != "false"]
    return f"({' or '.join(terms)})" if terms else "false"
