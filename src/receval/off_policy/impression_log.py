"""Open an impression log and its side inputs, with working column names and common id types."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from receval.config.off_policy import EstimatorName, OffPolicySettings
from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression
from receval.inputs.ids import IdType, find_common_id_type
from receval.inputs.kinds import build_segment_expressions
from receval.inputs.load import build_input_metadata
from receval.inputs.snapshots import is_possibly_volatile
from receval.off_policy import log_roles
from receval.off_policy.columns import LogColumns, get_reward_column
from receval.off_policy.side_inputs import KEY_ROLES, SideInput, SideInputBuilder, open_builder, open_side_input
from receval.schema.columns import get_segment_column
from receval.schema.metadata import InputMetadata
from receval.spark.frames import select_sql_columns
from receval.spark.materialize import reads_external_data
from receval.spark.sql import build_raise_error
from receval.spark.versions import is_connect

LOG_ROLES = (*KEY_ROLES, LogColumns.ITEM, LogColumns.POSITION, LogColumns.PROPENSITY)


@dataclass(frozen=True)
class ImpressionLog:
    """An impression log with its roles resolved.

    Attributes:
        frame: A row per shown item, with the working column names of `columns.py`.
        value_columns: The columns of `frame` that the kernel reads for each row.
        column_mapping: The source's columns for each role.
        id_types: The type of the item, and of the user and the request if the log has them.
        rewards: The source's reward columns.
        outcomes: The source's columns behind `has_outcome`: the rewards, and flags such as a click.
        policy_lists: The lists of each policy that is given as lists, by the policy's name.
        segment_table: The table of user segments, if there is one. `frame` has the segments that it lacks.
        metadata: The description of each input for the run's record.
        can_change: Whether a later query could read other rows from any of the inputs.
    """

    frame: DataFrame
    value_columns: list[str]
    column_mapping: dict[str, list[str]]
    id_types: dict[str, IdType]
    rewards: list[str]
    outcomes: list[str]
    estimator: EstimatorName
    policy_lists: dict[str, SideInput]
    segment_table: SideInput | None
    metadata: dict[str, InputMetadata]
    can_change: bool

    @property
    def key_roles(self) -> list[str]:
        """Those of the user and the request that the log has."""
        return [role for role in KEY_ROLES if role in self.column_mapping]

    def get_source_column(self, role: str) -> str:
        """Return the name of the source's column for `role`."""
        return self.column_mapping[role][0]


def open_impression_log(spark: SparkSession, settings: OffPolicySettings) -> ImpressionLog:
    """Open the inputs that `settings` name. Raise InputError if a column is missing, ambiguous or of a wrong type."""
    log = _open_log_builder(spark, settings)
    # The columns that the user named are resolved first, so that no role is inferred for them.
    rewards = log_roles.resolve_reward_names(log, settings)
    value_columns = log_roles.resolve_policy_and_reward_columns(log, settings, rewards)
    other_columns = {}
    if isinstance(settings.randomised, str):
        other_columns[LogColumns.RANDOMIZED] = log_roles.resolve_named_column(log, settings.randomised, "randomised")
    ids = log_roles.resolve_ids(log)
    estimator = log_roles.choose_estimator(log, settings, has_requests=LogColumns.REQUEST in ids)
    value_columns[LogColumns.POSITION] = log_roles.resolve_position(log, ids)
    if estimator != "position":
        value_columns[LogColumns.PROPENSITY] = log.expressions[LogColumns.PROPENSITY].sql
    log_roles.validate_policy_columns(log, settings, rewards)
    flags = log_roles.find_outcome_flags(log)
    reward_conditions = [f"nanvl({value_columns[get_reward_column(index)]}, 0d) > 0" for index in range(len(rewards))]
    other_columns[LogColumns.HAS_OUTCOME] = " or ".join([*reward_conditions, *flags.values()])
    log.resolver.resolved_mapping["reward"] = rewards

    policy_lists = {
        name: open_side_input(spark, NamedSource("predictions", policy.lists, name), log)
        for name, policy in settings.policies.items()
        if policy.lists
    }
    side_inputs = list(policy_lists.values())
    segment_table = None
    if settings.segments and settings.segments.table:
        segment_table = open_side_input(spark, NamedSource("segments", settings.segments.table), log)
        side_inputs.append(segment_table)
    id_types = {role: _find_id_type(role, log_ids, side_inputs, settings) for role, log_ids in ids.items()}
    other_columns |= _convert_ids(log, ids, id_types)
    log_segments, table_segments = _resolve_segments(log, segment_table, settings.segment_names)

    builders = [log, *(side_input.builder for side_input in side_inputs)]
    return ImpressionLog(
        frame=select_sql_columns(log.frame, value_columns | other_columns | log_segments),
        value_columns=[*value_columns, LogColumns.ITEM],
        column_mapping=log.resolver.resolved_mapping,
        id_types=id_types,
        rewards=rewards,
        outcomes=[*rewards, *flags],
        estimator=estimator,
        policy_lists={name: lists.build(id_types, {}) for name, lists in policy_lists.items()},
        segment_table=segment_table.build(id_types, table_segments) if segment_table else None,
        metadata={builder.name: build_input_metadata(builder) for builder in builders},
        can_change=any(map(_can_change, builders)),
    )


def _open_log_builder(spark: SparkSession, settings: OffPolicySettings) -> InputBuilder:
    assert settings.log
    log = open_builder(spark, NamedSource("log", settings.log), settings.to_ranking_settings())
    # Only the log must have every role, so a name in `columns` that it lacks is an error.
    shared_mapping = {role: names for role, names in settings.columns.items() if role in LOG_ROLES}
    log.resolver.input_mapping = shared_mapping | dict(log.resolver.input_mapping)
    return log


def _find_id_type(
    role: str, log_ids: Expression, side_inputs: Collection[SideInputBuilder], settings: OffPolicySettings
) -> IdType:
    """Return the type in which the log and the side inputs can be joined on `role`."""
    is_item = role == LogColumns.ITEM
    if is_item:
        other_ids = [side.builder.expressions[role] for side in side_inputs if side.builder.kind == "predictions"]
    else:
        other_ids = [
            side.builder.user_parts[side.key_roles.index(role)] for side in side_inputs if role in side.key_roles
        ]
    return find_common_id_type(log_ids, other_ids, settings.ids, may_drop_text_ids=is_item)


def _convert_ids(log: InputBuilder, ids: dict[str, Expression], id_types: dict[str, IdType]) -> dict[str, str]:
    """Return the SQL of each of `ids` in its common type. It raises for a row without a request."""
    columns = {role: log.define_column(id_types[role].convert(log_ids)).sql for role, log_ids in ids.items()}
    if LogColumns.REQUEST in columns:
        error = build_raise_error(
            "log: a row has the item",
            columns[LogColumns.ITEM],
            "and no request. Fill it in, or exclude such rows with `where`.",
        )
        columns[LogColumns.REQUEST] = f"coalesce({columns[LogColumns.REQUEST]}, {error})"
    return columns


def _resolve_segments(
    log: InputBuilder, segment_table: SideInputBuilder | None, names: list[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the SQL of the segment columns that come from the log, and of those that come from `segment_table`."""
    table_sql = build_segment_expressions(segment_table.builder, names) if segment_table else {}
    log_sql = build_segment_expressions(log, names)
    log_columns = {}
    table_columns = {}
    for index, name in enumerate(names):
        if name in table_sql:
            table_columns[get_segment_column(index)] = table_sql[name]
        elif name in log_sql:
            log_columns[get_segment_column(index)] = log_sql[name]
        else:
            raise InputError(f'segments: found no column "{name}". log: {log.resolver.describe_columns()}')
    return log_columns, table_columns


def _can_change(builder: InputBuilder) -> bool:
    if builder.source.data is None:
        return True
    if not is_possibly_volatile(builder.source, builder.table.format):
        return False
    frame = builder.table.frame
    return is_connect(frame.sparkSession) or reads_external_data(frame)
