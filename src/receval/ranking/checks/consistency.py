"""Reject inputs that are inconsistent with each other: they share no ids, or one leaks into another's period."""

from __future__ import annotations

import math

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.errors import InputError
from receval.inputs.input import Input
from receval.inputs.times import from_epoch_micros, get_day_start_micros
from receval.metrics.definitions import MetricAtK
from receval.ranking.checks.context import MIN_REALISTIC_COUNT, DataCheckContext
from receval.ranking.checks.empty_inputs import explain_empty_input
from receval.ranking.checks.ids import (
    check_shared_items,
    collect_first_ids,
    format_ids,
    has_common_id,
    select_item_ids,
    select_user_ids,
)
from receval.ranking.kernel.counters import DiagnosticCounter
from receval.ranking.match.required_data import uses_user_history
from receval.ranking.rollouts import are_separate_populations
from receval.ranking.sums import (
    ALL_TRUTH_ITEMS,
    HITS,
    MULTI_ITEM_TRUTH_USERS,
    SERVED_USERS,
    SHARED_USERS,
    UNSEEN_TRUTH_ITEMS,
    USERS_WITH_HISTORY,
)
from receval.schema.columns import SEVERAL_SEGMENTS, UNKNOWN_SEGMENT, get_segment_column
from receval.schema.quality_counters import QualityCounter
from receval.schema.tables import ResultTables
from receval.stats.keys import EVALUATED_COUNT
from receval.stats.sums import Segment

# Without leakage, more than this fraction of the ground truth is new to its users, even for groceries.
MIN_UNSEEN_FRACTION = 0.02
# A ground truth with fewer pairs may be a toy example.
MIN_LEAKAGE_PAIR_COUNT = 10
# Up to this fraction of early events are late or misdated ones, as opposed to a whole log.
MAX_EARLY_FRACTION = 0.01
# A column that varies for this fraction of the users with several relevant items describes items.
MIN_VARYING_FRACTION = 0.8


def check_history(context: DataCheckContext) -> None:
    """Raise InputError if the history matches no other input, or contains the ground truth."""
    if USERS_WITH_HISTORY not in context.statistics:
        return
    inputs = context.inputs
    history = inputs.side_inputs["history"]
    model = context.spec.baseline
    user_count = context.get_total(model, USERS_WITH_HISTORY)
    if not user_count:
        if uses_user_history(inputs, context.plan):
            _require_common_user(context, history)
        _require_common_item(context, history)
    elif context.get_count(model, DiagnosticCounter.DISJOINT_HISTORY) >= user_count:
        check_shared_items(context, history, [inputs.truth, *inputs.models.values()], "truth and predictions")
    _check_leakage(context, history)


def _check_leakage(context: DataCheckContext, history: Input) -> None:
    if context.settings.accept_repeats or "window" in history.rows_before_step:
        return
    model = context.spec.baseline
    unseen_count = context.get_total(model, UNSEEN_TRUTH_ITEMS)
    pair_count = context.get_total(model, ALL_TRUTH_ITEMS) + context.get_count(model, QualityCounter.SEEN_TRUTH)
    if pair_count >= MIN_LEAKAGE_PAIR_COUNT and unseen_count <= MIN_UNSEEN_FRACTION * pair_count:
        raise InputError(
            f"history: it holds {pair_count - unseen_count:,} of the ground truth's {pair_count:,} pairs, "
            "so it seems to include ground truth events, which is data leakage.\n"
            "End it before the ground truth begins: with `where`, or "
            'with `window` and its time column, as in columns={"history.time": "NAME"}. If users really do repeat '
            "nearly everything, set accept_repeats = true."
        )


def check_truth_dates(context: DataCheckContext) -> None:
    """Raise InputError if the ground truth is a log that spans the run's date, which selects nothing by itself."""
    date = context.settings.date
    early_count = context.get_count(context.spec.baseline, DiagnosticCounter.EARLY_EVENTS)
    if not date or not early_count:
        return
    time_range = context.inputs.truth.frame.select(F.min("stamp"), F.max("stamp"), F.count("stamp"))
    first_time, last_time, event_count = time_range.collect()[0]
    if last_time >= get_day_start_micros(date) and early_count > MAX_EARLY_FRACTION * event_count:
        raise InputError(
            f"truth: its events run from {from_epoch_micros(first_time):%F} to {from_epoch_micros(last_time):%F}, and "
            f"{early_count:,} of {event_count:,} are well before the run's date, {date}. All of them would count as "
            'ground truth.\nSelect them with window = { start = "{date}", end = "{date+1}" }. If they all do count, '
            'set columns={"truth.time": ""}.'
        )


def check_side_inputs(context: DataCheckContext) -> None:
    """Raise InputError if the candidates or the segment table match no other input."""
    if candidates := context.inputs.side_inputs.get("candidates"):
        retrieved_hit_count = sum(
            context.get_total(model, HITS) - context.get_count(model, QualityCounter.HITS_OUTSIDE_CANDIDATES)
            for model in context.spec.models
        )
        if not retrieved_hit_count:
            _require_common_user(context, candidates)
            _require_common_item(context, candidates)
    if table := context.inputs.side_inputs.get("segments"):
        names = {name for index, name in enumerate(context.spec.segments) if get_segment_column(index) in table}
        values = {group.segment.value for group in context.statistics.groups if group.segment.name in names}
        if values == {UNKNOWN_SEGMENT}:
            _require_common_user(context, table)


def check_segments(context: DataCheckContext) -> None:
    """Raise InputError if a user segment describes items.

    Such a column varies within most users, or within nearly all of those who have several relevant items.
    """
    statistics = context.statistics
    model = context.spec.baseline
    for index, name in enumerate(context.spec.segments):
        segment = Segment(name, SEVERAL_SEGMENTS)
        groups = [group for group in statistics.groups if group.model == model and group.segment == segment]
        user_count = context.get_total(model, EVALUATED_COUNT)
        varying_count = sum(statistics.get_sum(group, EVALUATED_COUNT) for group in groups)
        multi_item_count = context.get_total(model, MULTI_ITEM_TRUTH_USERS)
        varying_multi_item_count = sum(statistics.get_sum(group, MULTI_ITEM_TRUTH_USERS) for group in groups)
        min_varying_count = max(MIN_VARYING_FRACTION * multi_item_count, MIN_REALISTIC_COUNT)
        is_in_truth = get_segment_column(index) in context.inputs.truth
        if varying_count > user_count / 2 or (is_in_truth and varying_multi_item_count >= min_varying_count):
            raise InputError(
                f'segments: "{name}" has several values for {varying_count:,.0f} of {user_count:,} users, so it does '
                f'not describe a user.\nIf it describes the item, put it in `catalog`, with item_segments = ["{name}"].'
                " If it describes a visit, add the visit's id to the user's columns."
            )


def check_catalog(context: DataCheckContext, tables: ResultTables) -> None:
    """Raise InputError if the catalog matches no item. Its metrics are then undefined or 0, and segments unknown."""
    catalog = context.inputs.side_inputs.get("catalog")
    if catalog is None:
        return
    has_unknown_segment = any(
        {row.segment_value for row in tables.item_segments if row.segment == name} == {UNKNOWN_SEGMENT}
        for name in context.settings.item_segments
    )
    metric_names = {metric.name for metric in context.spec.metrics if _reads_catalog(metric, context.inputs.truth)}
    values = [row.value for row in tables.summary if row.metric in metric_names]
    if has_unknown_segment or any(value == 0 or math.isnan(value) for value in values):
        _require_common_item(context, catalog)


def _reads_catalog(metric: MetricAtK, truth: Input) -> bool:
    for requirement in metric.metric.requirements:
        if requirement.role and requirement.role not in truth:
            return True
        if "catalog" in requirement.settings and metric.metric.is_item_level:
            return True
    return False


def check_user_overlap(context: DataCheckContext) -> None:
    """Raise InputError if a model and the baseline served different users, and both are evaluated on all of them."""
    spec = context.spec
    if not spec.has_user_baseline or context.settings.users in ("predicted", "common"):
        return
    baseline_count = context.get_total(spec.baseline, SERVED_USERS)
    for model in spec.candidates:
        served_count = context.get_total(model, SERVED_USERS)
        shared_count = context.get_total(model, SHARED_USERS)
        if are_separate_populations(shared_count, [served_count, baseline_count]):
            unit = "user-objective pairs" if context.inputs.has_objectives else "users"
            raise InputError(
                f'"{model}" served {served_count:,} {unit} and "{spec.baseline}" {baseline_count:,}, but only '
                f"{shared_count:,} got a list from both, so each would score 0 on the other's.\n"
                'For arms of an A/B test set users = "predicted". For the shared users only, set users = "common". '
                "To evaluate a rollout as a single model, give one table with a model column, "
                "and name none of its models."
            )


def _require_common_user(context: DataCheckContext, table: Input) -> None:
    truth_ids = select_user_ids(context.inputs.truth, table.user_part_count)
    _require_common_id(context, table, "user", select_user_ids(table), truth_ids, "the truth")


def _require_common_item(context: DataCheckContext, table: Input) -> None:
    other_ids = select_item_ids(context.inputs.truth, *context.inputs.models.values())
    _require_common_id(context, table, "item", select_item_ids(table), other_ids, "the truth or the predictions")


def _require_common_id(
    context: DataCheckContext, table: Input, role: str, table_ids: DataFrame, other_ids: DataFrame, others_name: str
) -> None:
    if has_common_id(table_ids, other_ids):
        return
    if table.frame.isEmpty():
        raise InputError(f"{table.name} is empty: {explain_empty_input(table, context.settings)}")
    raise InputError(
        f"{table.name}: it has no {role} in common with {others_name}. Check that both use the same ids, or omit it.\n"
        f"Its {role}s: {format_ids(collect_first_ids(table_ids))}. "
        f"The others: {format_ids(collect_first_ids(other_ids))}."
    )
