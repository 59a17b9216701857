"""Define the interaction log that the splitters read: its own columns, and parsed copies of the relevant ones."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from receval.config.ranking import RankingSettings
from receval.config.sources import NamedSource, Source
from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.readers.table import SourceTable
from receval.model_selection.timeline import Timeline
from receval.schema.metadata import InputMetadata
from receval.spark.materialize import mark_repeatable


@dataclass(frozen=True)
class InteractionLog:
    """An event log with a row per event, which has the same rows in every query.

    Attributes:
        named_source: The source that the log was read from.
        frame: The log's own columns as c0, c1 and so on, then `_user`, `_item`, `_time`, and optionally `_sequence`
            and `_type`. `_is_interaction` is false for impressions and returns, and `_is_target` marks the
            interactions of a type that `objectives` selects.
        column_names: The original names of c0, c1 and so on.
        columns: The original column names of each role.
        all_rows_are_targets: Whether `_is_target` is the constant true.
        sequence_is_list_index: Whether `_sequence` is the index in an exploded list.
        timeline: The hourly event counts. Only a split with a calendar window has them.
        record: The description of the input for the run's metadata.
        settings: The settings that the log was read with.
    """

    named_source: NamedSource
    frame: DataFrame
    column_names: list[str]
    columns: dict[str, list[str]]
    all_rows_are_targets: bool
    sequence_is_list_index: bool
    timeline: Timeline | None
    record: InputMetadata
    settings: RankingSettings

    @property
    def spark(self) -> SparkSession:
        """The session that the log belongs to."""
        return self.frame.sparkSession

    @property
    def has_event_types(self) -> bool:
        """Whether `frame` has the column `_type`."""
        return "_type" in self.frame.columns

    def restore_columns(self, rows: DataFrame) -> DataFrame:
        """Return `rows`, which derive from `frame`, with only the log's own columns under their original names."""
        positional_names = [get_positional_name(index) for index in range(len(self.column_names))]
        return mark_repeatable(rows.select(*positional_names).toDF(*self.column_names))

    def to_source(self, rows: DataFrame) -> Source:
        """Return `rows`, which have the log's own columns, as an input that is parsed as the log was."""
        time_format = self.named_source.source.time_format
        return Source(data=mark_repeatable(rows), columns=self.columns, lists=False, time_format=time_format)

    def select_users(self, rows: DataFrame) -> DataFrame:
        """Return the distinct users of `rows`, which have the log's own columns, under the same column names."""
        named_source = self.named_source._replace(source=self.to_source(rows))
        builder = InputBuilder(named_source, SourceTable(rows, "dataframe"), self.settings)
        user_columns = [builder.columns[index].sql for index in builder.resolver.resolve("user")]
        return builder.frame.selectExpr(*user_columns).distinct().toDF(*self.columns["user"])


def get_positional_name(index: int) -> str:
    """Return the name in `InteractionLog.frame` of the log's own column at `index`."""
    return f"c{index}"


def has_ids() -> Column:
    """Return a filter for the rows of a log that have a user and an item."""
    return F.col("_user").isNotNull() & F.col("_item").isNotNull()


def has_ids_and_time() -> Column:
    """Return a filter for the rows of a log that have a user, an item and a time."""
    return has_ids() & F.col("_time").isNotNull()


def validate_has_interactions(log: InteractionLog) -> None:
    """Raise InputError with the cause if `log` has no interaction with a user, an item and, if required, a time."""
    assert log.settings.split
    if log.settings.split.method == "random":
        roles = ["user", "item"]
        is_complete = has_ids()
    else:
        roles = ["user", "item", "time"]
        is_complete = has_ids_and_time()
    counts = log.frame.agg(
        F.count("*").alias("all"),
        F.count_if(is_complete).alias("complete"),
        F.count_if(is_complete & F.col("_is_interaction")).alias("interactions"),
        *(F.count(f"_{role}").alias(role) for role in roles),
    ).collect()[0]
    if not counts.all:
        raise InputError("events: there are no rows. Check the source, and its `where`.")
    for role in roles:
        if not counts[role]:
            raise InputError(
                f'events: the {role} column "{"+".join(log.columns[role])}" is empty in all {counts.all:,} rows. '
                f'Check the source, or name another column with columns={{"{role}": "NAME"}}.'
            )
    if not counts.complete:
        raise InputError(f"events: none of the {counts.all:,} rows has all of {', '.join(roles)}. Check the source.")
    if not counts.interactions:
        raise InputError(
            f"events: all {counts.complete:,} rows are impressions or returns, so there is no interaction to hold out. "
            'Name the event types that count in `objectives`, or ignore a label with columns={"relevance": ""}.'
        )
