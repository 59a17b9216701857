"""Reject objectives that the predictions or the ground truth lack."""

from __future__ import annotations

from pyspark.sql import DataFrame

from receval import limits
from receval.errors import InputError
from receval.inputs.input import Input
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.sums import SERVED_USERS
from receval.schema.column_roles import normalize_name
from receval.schema.columns import Columns
from receval.stats.sums import Group
from receval.stats.tables import list_objectives


def check_predicted_objectives(context: DataCheckContext, model: str | None) -> None:
    """Raise InputError if the model has objectives, and no row for one of the ground truth's."""
    predictions = context.inputs.models[model]
    truth_objectives = list_objectives(context.statistics, context.spec)
    unserved_objectives = [
        name for name in truth_objectives if not context.statistics.get_sum(Group(model, name), SERVED_USERS)
    ]
    if not unserved_objectives or Columns.OBJECTIVE not in predictions:
        return
    predicted_objectives = collect_objectives(predictions)
    if missing_objectives := [name for name in unserved_objectives if name not in predicted_objectives]:
        raise InputError(
            f'{predictions.name}: there are no rows for the objective "{missing_objectives[0]}". The ground truth has '
            f"{', '.join(map(str, truth_objectives))}; the predictions have {', '.join(predicted_objectives)}.\n"
            "Map the names onto each other, or select some, with `objectives`."
        )


def check_truth_objectives(context: DataCheckContext) -> None:
    """Raise InputError if an objective that `objectives` selects, or that `weights` names, has no ground truth."""
    settings = context.settings
    if settings.allow_empty_objectives:
        return
    truth_objectives = list_objectives(context.statistics, context.spec)
    mapping = settings.objectives or {}
    selected_objectives = set(mapping.values())
    merges_objectives = len(selected_objectives) < len(mapping)
    if merges_objectives or not selected_objectives <= set(truth_objectives):
        _check_objective_mapping(context.inputs.truth, mapping, truth_objectives)
    if missing_objectives := [name for name in settings.weights or {} if name not in truth_objectives]:
        raise InputError(
            f'weights: the objective "{missing_objectives[0]}" has no ground truth. The ground truth has '
            f"{', '.join(map(str, truth_objectives))}.\n"
            "Correct the name or wait for the data. To score it as 0, set allow_empty_objectives = true."
        )


def _check_objective_mapping(truth: Input, mapping: dict[str, str], truth_objectives: list[str | None]) -> None:
    """Allow some of an objective's raw names to be absent, unless the data only spells them differently."""
    assert truth.raw_objectives is not None
    raw_names = collect_distinct_objectives(truth.raw_objectives)
    unselected_names = {normalize_name(name) for name in raw_names if name not in (*mapping, *mapping.values())}
    for raw_name, objective in mapping.items():
        is_misspelled = raw_name not in raw_names and normalize_name(raw_name) in unselected_names
        if objective not in truth_objectives or is_misspelled:
            raise InputError(
                f'objectives: "{raw_name}" has no ground truth. `objectives` names {", ".join(mapping)}; the data has '
                f"{', '.join(raw_names)}.\nCorrect the name or wait for the data. To continue without it, set "
                "allow_empty_objectives = true."
            )


def collect_objectives(table: Input) -> list[str]:
    """Return the sorted objectives of `table`, which are none if it has no objective column."""
    return collect_distinct_objectives(table.frame) if Columns.OBJECTIVE in table else []


def collect_distinct_objectives(rows: DataFrame) -> list[str]:
    """Return the sorted objectives of `rows`, up to one more than the limit."""
    objectives = rows.select(Columns.OBJECTIVE).distinct().dropna().limit(limits.MAX_OBJECTIVES + 1)
    return sorted(row.objective for row in objectives.collect())
