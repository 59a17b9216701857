"""Explain why a model has no list for any evaluated user."""

from __future__ import annotations

from pyspark.sql import functions as F

from receval.config.ranking import RankingSettings
from receval.errors import InputError
from receval.inputs.input import Input
from receval.inputs.times import from_epoch_micros, to_epoch_micros
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.checks.ids import collect_first_ids, has_common_id, select_user_ids
from receval.ranking.checks.objectives import collect_distinct_objectives, collect_objectives
from receval.ranking.sums import UNSEEN_TRUTH_ITEMS
from receval.schema.columns import Columns
from receval.schema.quality_counters import QualityCounter
from receval.stats.keys import EVALUATED_COUNT


def check_model_without_lists(context: DataCheckContext, model: str | None) -> None:
    """Raise InputError with the cause, unless the model really returned only empty lists."""
    truth = context.inputs.truth
    predictions = context.inputs.models[model]
    has_common_user = has_common_id(select_user_ids(predictions), select_user_ids(truth))
    if has_common_user and (context.get_total(model, EVALUATED_COUNT) or context.lenient):
        return
    if context.lenient and not _has_common_objective(predictions, truth):
        return
    predicted_users = ", ".join(collect_first_ids(select_user_ids(predictions)))
    truth_users = ", ".join(collect_first_ids(select_user_ids(truth)))
    if context.lenient and not (predicted_users and truth_users):
        return
    if not truth_users:
        raise InputError(f"The ground truth is empty: {explain_empty_input(truth, context.settings)}")
    if not predicted_users:
        raise InputError(f"There are no {predictions.name}: {explain_empty_input(predictions, context.settings)}")
    if has_common_user:
        cause = _explain_no_evaluated_user(context, model)
    else:
        cause = f"The ground truth and the {predictions.name} have no user in common. Check that both use the same ids."
    raise InputError(
        f"{cause}\nUsers in the {predictions.name}: {predicted_users}. Users in the ground truth: {truth_users}."
    )


def _has_common_objective(predictions: Input, truth: Input) -> bool:
    """Return whether the predictions cover one of the ground truth's objectives. Without objectives they cover all."""
    truth_objectives = collect_objectives(truth)
    predicted_objectives = collect_objectives(predictions) or truth_objectives
    return not set(truth_objectives).isdisjoint(predicted_objectives)


def _explain_no_evaluated_user(context: DataCheckContext, model: str | None) -> str:
    if context.get_count(model, QualityCounter.USERS_NOT_SELECTED):
        return "The `users` setting selects no user who has ground truth."
    if context.get_count(model, QualityCounter.SEEN_TRUTH) and not context.get_total(model, UNSEEN_TRUTH_ITEMS):
        return (
            "The history holds every pair of the ground truth, so exclude_seen leaves no relevant item. End it earlier."
        )
    if event_count := context.get_count(model, QualityCounter.EVENTS_BEFORE_PREDICTION):
        return (
            "The ground truth has no relevant item: "
            f"{event_count:,} events are not later than the predictions' own time."
        )
    return "The ground truth has no relevant item. Check the grades, `min_relevance` and `window`."


def explain_empty_input(table: Input, settings: RankingSettings) -> str:
    """Describe the first loading step after which `table` had no row with a user."""
    rows_before = table.rows_before_step
    if rows_before.get("where", rows_before["roles"]).isEmpty():
        return "its source has columns, but no rows."
    if rows_before["roles"].isEmpty():
        return f"no row meets its `where`, {table.named_source.source.where}."
    if "interactions" in rows_before and table.frame.isEmpty() and not rows_before["interactions"].isEmpty():
        if table.name == "truth":
            return 'every row is a return. To count negative quantities, set columns={"truth.quantity": ""}.'
        return (
            "every row is an impression or a return. If the rows are interactions, disable the column that excludes "
            'them: columns={"history.relevance": ""}, {"history.objective": ""} or {"history.quantity": ""}.'
        )
    if explanation := _explain_empty_window(table, settings):
        return explanation
    if settings.objectives and table.raw_objectives is not None and table.frame.isEmpty():
        raw_names = ", ".join(collect_distinct_objectives(table.raw_objectives)) or "none"
        return f"`objectives` names {', '.join(settings.objectives)}; the data has {raw_names}."
    if Columns.OBJECTIVE in table:
        return "no row has a user and an objective."
    return "no row has a user."


def _explain_empty_window(table: Input, settings: RankingSettings) -> str | None:
    """Describe how `window` excluded every row of `table`, or return None if it did not."""
    unfiltered_rows = table.rows_before_step.get("window")
    time = F.col("time")
    if unfiltered_rows is None or not settings.window or not table.frame.where(time.isNotNull()).isEmpty():
        return None
    first_time, last_time = unfiltered_rows.select(F.min(time), F.max(time)).collect()[0]
    if first_time is None:
        return "no row has a time, which `window` needs."
    start, end = settings.window.get_bounds(settings.date)
    if table.name == "history":
        relation = "before"
    elif unfiltered_rows.where((time >= to_epoch_micros(start)) & (time < to_epoch_micros(end))).isEmpty():
        relation = "inside"
    else:
        return None
    return (
        f"no row is {relation} the window from {start:%F %R} to {end:%F %R} UTC. Its times run from "
        f"{from_epoch_micros(first_time):%F %R} to {from_epoch_micros(last_time):%F %R}. Check `window` and `date`."
    )
