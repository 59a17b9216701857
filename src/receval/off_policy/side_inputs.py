"""Open the inputs that are joined to an impression log: the policies' lists, and a table of user segments."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from receval.config.ranking import RankingSettings
from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.ids import IdType
from receval.inputs.input import Input
from receval.inputs.kinds import ResolutionContext, resolve_roles
from receval.inputs.load import open_table
from receval.inputs.projection import build_input
from receval.inputs.snapshots import is_possibly_volatile
from receval.off_policy.columns import LogColumns
from receval.spark.materialize import materialize_frame
from receval.spark.user_key import build_user_struct

KEY_ROLES = (LogColumns.USER, LogColumns.REQUEST)


@dataclass(frozen=True)
class SideInput:
    """An input whose `user` column holds the log's columns of `key_roles`."""

    input: Input
    key_roles: list[str]

    @property
    def log_key_sql(self) -> str:
        """The SQL over the log's columns that equals this input's `user`."""
        return self.key_roles[0] if len(self.key_roles) == 1 else build_user_struct(self.key_roles)


@dataclass(frozen=True)
class SideInputBuilder:
    """A side input whose roles are resolved, and whose ids are not yet converted."""

    builder: InputBuilder
    key_roles: list[str]

    def build(self, id_types: dict[str, IdType], segment_columns: dict[str, str]) -> SideInput:
        """Convert the ids to `id_types`, and add the SQL columns `segment_columns`."""
        key_types = [id_types[role] for role in self.key_roles]
        side_input = build_input(self.builder, key_types, id_types[LogColumns.ITEM], segment_columns)
        return SideInput(side_input, self.key_roles)


def open_builder(spark: SparkSession, named_source: NamedSource, settings: RankingSettings) -> InputBuilder:
    """Open a source, and materialize it if each evaluation could give other rows."""
    table = open_table(spark, named_source, settings)
    if is_possibly_volatile(named_source.source, table.format):
        table = replace(table, frame=materialize_frame(table.frame, named_source.name))
    return InputBuilder(named_source, table, settings)


def open_side_input(spark: SparkSession, named_source: NamedSource, log: InputBuilder) -> SideInputBuilder:
    """Open a source and resolve its roles, with the key columns that it shares with `log` as its user."""
    builder = open_builder(spark, named_source, log.settings)
    key_columns = _find_key_columns(builder, log)
    builder.resolver.input_mapping = {**builder.resolver.input_mapping, "user": list(key_columns.values())}
    resolve_roles(builder, ResolutionContext())
    _validate_rank_column(builder, log)
    return SideInputBuilder(builder, list(key_columns))


def _find_key_columns(builder: InputBuilder, log: InputBuilder) -> dict[str, str]:
    """Return the column of each key role that the input shares with `log`.

    A configured column takes precedence, then one with the name that the log uses, then a conventional name.
    """
    log_mapping = log.resolver.resolved_mapping
    # The search runs on a copy, so that the columns stay unassigned for the input's own resolution.
    resolver = replace(builder.resolver, resolved_mapping={}, assigned_indexes=set())
    roles = [LogColumns.REQUEST, LogColumns.USER] if builder.kind == "predictions" else [LogColumns.USER]
    key_columns = {}
    for role in roles:
        if role not in log_mapping:
            continue
        indexes = []
        if resolver.get_configured_indexes(role) is None:
            indexes = resolver.assign(role, resolver.find_by_name(log_mapping[role][0]))
        indexes = indexes or resolver.resolve(role)
        if indexes:
            key_columns[role] = resolver.column_names[indexes[0]]
    if not key_columns:
        log_key_names = [name for role in KEY_ROLES for name in log_mapping.get(role, [])]
        expected = " or ".join(log_key_names or KEY_ROLES)
        raise InputError(
            f"{builder.name}: it shares no {expected} column with the log. {builder.resolver.describe_columns()}"
        )
    return key_columns


def _validate_rank_column(builder: InputBuilder, log: InputBuilder) -> None:
    """Raise InputError if the inferred rank has the name of the log's position, and there is a score beside it."""
    resolver = builder.resolver
    mapping = resolver.resolved_mapping
    position_names = log.resolver.resolved_mapping.get(LogColumns.POSITION)
    if not position_names or mapping.get("rank") != position_names:
        return
    if "score" in mapping and not resolver.is_configured("rank"):
        raise InputError(
            f'{builder.name}: "{position_names[0]}" could be the logged position and not the policy\'s. '
            f"Specify which column gives the order, as in {resolver.format_setting('score', mapping['score'][0])}."
        )
