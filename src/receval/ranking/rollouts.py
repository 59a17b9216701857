"""Detect and evaluate a rollout: a model column whose models served different users.

Everything that was served then counts as one model, and the original models are its arms.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.config.job import Segments
from receval.errors import InputError
from receval.inputs.input import Inputs
from receval.ranking.filters import is_model
from receval.ranking.plan import RankingPlan
from receval.schema.columns import ROLLOUT_SEGMENT, Columns, get_segment_column
from receval.schema.rows import ComparisonRow
from receval.spark.frames import add_sql_columns
from receval.spark.sql import quote_literals
from receval.stats.spec import AggregationSpec
from receval.stats.summarize import summarize_rows

# Models that share less than this fraction of the smallest one's users are arms of an experiment.
MIN_OVERLAP_FRACTION = 0.2
# A sample of one user in SAMPLING_INTERVAL nearly always has this many shared users, if the models share theirs.
SAMPLING_INTERVAL = 64
MIN_SAMPLED_SHARED_USERS = 20
MAX_MODEL_SETS = 10_000

# The number of users for each set of models that served them.
UserCounts = dict[tuple[str, ...], int]


def are_separate_populations(shared_count: int, user_counts: Iterable[int]) -> bool:
    """Return whether models with `user_counts` users, of whom `shared_count` are shared, are arms of an experiment."""
    return shared_count < MIN_OVERLAP_FRACTION * min(user_counts)


def merge_rollout_arms(inputs: Inputs, plan: RankingPlan) -> tuple[Inputs, RankingPlan]:
    """Merge the arms of a rollout into one model with a `served_by` segment. Return anything else unchanged."""
    predictions = inputs.combined_predictions
    if predictions is None or not _can_merge_models(inputs, plan):
        return inputs, plan
    assignments = predictions.frame.where(F.col(Columns.USER).isNotNull()).select(Columns.USER, Columns.MODEL)
    arms = _detect_arms(assignments, [str(model) for model in inputs.models])
    if not arms:
        return inputs, plan

    settings = plan.settings
    arm_column = get_segment_column(len(settings.segment_names))
    arm_table = replace(
        predictions,
        frame=assignments.withColumnRenamed(Columns.MODEL, arm_column),
        roles=frozenset((Columns.USER, arm_column)),
    )
    merged_inputs = replace(
        inputs, models={" + ".join(sorted(arms)): predictions}, side_inputs=inputs.side_inputs | {"arms": arm_table}
    )
    segments = settings.segments or Segments(by=[])
    segments = segments.model_copy(update={"by": [*settings.segment_names, ROLLOUT_SEGMENT]})
    return merged_inputs, replace(plan, settings=settings.model_copy(update={"segments": segments}), arms=arms)


def _can_merge_models(inputs: Inputs, plan: RankingPlan) -> bool:
    """Return False if the settings name one of the models, or evaluate each on its own users."""
    settings = plan.settings
    named_models = {settings.baseline, *(gate.model for gate in plan.gates)}
    return (
        named_models.isdisjoint(inputs.models)
        and settings.users not in ("predicted", "common")
        and settings.convention.no_predictions == "zero"
        and ROLLOUT_SEGMENT not in settings.segment_names
    )


def _detect_arms(assignments: DataFrame, models: list[str]) -> tuple[str, ...]:
    """Return `models` by decreasing number of users if they served different users, and otherwise nothing."""
    sample_counts = _count_users_by_models(assignments.where(f"pmod(xxhash64(user), {SAMPLING_INTERVAL}) = 0"))
    if _count_shared_users(sample_counts) >= max(MIN_SAMPLED_SHARED_USERS, sum(sample_counts.values()) / 2):
        return ()
    user_counts = _count_users_by_models(assignments)
    arm_sizes = {
        model: sum(count for model_set, count in user_counts.items() if model in model_set) for model in models
    }
    shared_count = _count_shared_users(user_counts)
    if not are_separate_populations(shared_count, arm_sizes.values()):
        return ()
    if shared_count:
        shared_users = _group_models_by_user(assignments).where(F.size("models") > 1)
        example = shared_users.selectExpr("min(string(user))").collect()[0][0]
        raise InputError(
            f"predictions: its models served different users, as in a rollout, but {shared_count:,} got lists from "
            f"two (for example user {example[:80]}).\nKeep the list that each was served, with `where`. To evaluate "
            'each model on its own users, set users = "predicted".'
        )
    return tuple(sorted(models, key=lambda model: -arm_sizes[model]))


def _group_models_by_user(assignments: DataFrame) -> DataFrame:
    return assignments.groupBy(Columns.USER).agg(F.array_sort(F.collect_set(Columns.MODEL)).alias("models"))


def _count_users_by_models(assignments: DataFrame) -> UserCounts:
    """Count the users of each set of models, for the MAX_MODEL_SETS most common sets."""
    counts = _group_models_by_user(assignments).groupBy("models").count()
    return {tuple(models): count for models, count in counts.orderBy(F.desc("count")).limit(MAX_MODEL_SETS).collect()}


def _count_shared_users(user_counts: UserCounts) -> int:
    return sum(count for models, count in user_counts.items() if len(models) > 1)


def compare_arms(rows: DataFrame, spec: AggregationSpec, arms: tuple[str, ...]) -> list[ComparisonRow]:
    """Compare each of `arms` with the first, as unpaired samples."""
    is_in_arm = f"{get_segment_column(spec.segments.index(ROLLOUT_SEGMENT))} = arm"
    columns: dict[str, str] = {Columns.MODEL: "arm", Columns.EVALUATED: f"evaluated and {is_in_arm}"}
    for metric in spec.per_user_metrics:
        columns |= {name: f"if({is_in_arm}, {name}, null)" for name in (metric.column, *metric.term_columns)}
    merged_rows = rows.where(is_model(spec.models[0]))
    arm_rows = merged_rows.selectExpr("*", f"explode(array({quote_literals(arms)})) as arm")
    arm_spec = replace(
        spec, metrics=spec.per_user_metrics, models=list(arms), baseline=arms[0], baselines=[], segments=[]
    )
    return summarize_rows(add_sql_columns(arm_rows, **columns), arm_spec).comparisons
