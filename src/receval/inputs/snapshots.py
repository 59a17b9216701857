"""Open a run's inputs so that every query sees the same rows, even if a source is non-deterministic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from receval.config.sources import NamedSource, Source
from receval.inputs.readers.table import SourceTable
from receval.spark.materialize import (
    Snapshot,
    checkpoint_rows,
    create_snapshot,
    is_marked_repeatable,
    is_repeatable,
    is_volatile_text,
    mark_repeatable,
    materialize_frame,
)
from receval.spark.versions import is_connect

# A source of these formats can be any Spark query.
QUERY_FORMATS = ("dataframe", "table", "jdbc")

TableOpener = Callable[[NamedSource], SourceTable]


def open_repeatable_tables(inputs: Sequence[NamedSource], open_table: TableOpener) -> Iterator[SourceTable]:
    """Open each of `inputs`, and on classic Spark checkpoint those with a volatile query plan.

    A checkpoint is taken after `where`, so that the filter is still pushed into the scan. Inputs that share a source,
    such as one table of scores and labels, share one checkpoint.
    """
    shared_tables: dict[int, SourceTable] = {}
    for named_source in inputs:
        table = open_table(named_source)
        if not _needs_checkpoint(named_source.source, table):
            yield table
            continue
        source = named_source.source
        indexes = [index for index, other in enumerate(inputs) if other.source.has_same_location(source)]
        if len(indexes) == 1 or table.format not in QUERY_FORMATS:
            yield _checkpoint_table(table)
            continue
        if indexes[0] not in shared_tables:
            merged_source = _merge_sources([inputs[index].source for index in indexes])
            shared_tables[indexes[0]] = _checkpoint_table(open_table(named_source._replace(source=merged_source)))
        checkpointed_source = source.model_copy(update={"data": shared_tables[indexes[0]]})
        table = open_table(named_source._replace(source=checkpointed_source))
        if _has_volatile_filter(source):
            table = _checkpoint_table(table)
        mark_repeatable(table.frame)
        yield table


def materialize_sources(inputs: Sequence[NamedSource], open_table: TableOpener) -> Iterator[Source]:
    """Yield for each of `inputs` a source that has the same rows however often it is opened."""
    for named_source, table in zip(inputs, open_repeatable_tables(inputs, open_table), strict=True):
        source = named_source.source
        if is_possibly_volatile(source, table.format):
            table = replace(table, frame=materialize_frame(table.frame, named_source.name))
        if is_marked_repeatable(table.frame) or not source.where:
            where = None if _has_volatile_filter(source) else source.where
            source = source.model_copy(update={"data": table, "where": where})
        yield source


def snapshot_source(source: Source, table: SourceTable, name: str) -> tuple[Source, Snapshot]:
    """Take a snapshot of the predictions in `table`, and return a copy of their `source` that reads it."""
    snapshot = Snapshot(table.frame, name)
    is_in_memory = table.row_count is not None and not _has_volatile_filter(source)
    if not is_in_memory and not is_marked_repeatable(table.frame):
        # No role of predictions is a timestamp, and `current_timestamp()` would change every fingerprint.
        timestamps = [column for column, sql_type in table.frame.dtypes if sql_type.startswith("timestamp")]
        snapshot = create_snapshot(table.frame.drop(*timestamps) if timestamps else table.frame, name)
    changes = {"data": replace(table, frame=snapshot.frame), "where": None, "names": None}
    return source.model_copy(update=changes), snapshot


def is_possibly_volatile(source: Source, source_format: str | None) -> bool:
    """Return False if the source is known to be repeatable without inspecting a query plan."""
    return source_format in QUERY_FORMATS or _has_volatile_filter(source)


def _has_volatile_filter(source: Source) -> bool:
    return is_volatile_text(source.where or "")


def _needs_checkpoint(source: Source, table: SourceTable) -> bool:
    if is_connect(table.frame.sparkSession) or not is_possibly_volatile(source, table.format):
        return False
    if isinstance(source.data, SourceTable) or is_marked_repeatable(source.data):
        return _has_volatile_filter(source)
    return not is_repeatable(table.frame)


def _merge_sources(sources: Sequence[Source]) -> Source:
    """Return a source that has the rows of all `sources`, on which each one's `names` and `where` can be applied."""
    can_filter = all(source.where and not source.names and not _has_volatile_filter(source) for source in sources)
    where = " or ".join(f"({source.where}\n)" for source in sources) if can_filter else None
    return sources[0].model_copy(update={"where": where, "names": None})


def _checkpoint_table(table: SourceTable) -> SourceTable:
    return replace(table, frame=checkpoint_rows(table.frame))
