"""Load the inputs of a run, in the column names and id types that all later steps use."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from receval import limits
from receval.config.dates import fill_date_placeholders
from receval.config.ranking import BUILT_IN_SEGMENTS, RankingSettings
from receval.config.sources import NamedSource
from receval.errors import InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.ids import IdType, find_common_id_type
from receval.inputs.input import Input, Inputs
from receval.inputs.kinds import ResolutionContext, build_segment_expressions, resolve_roles
from receval.inputs.projection import build_input
from receval.inputs.readers.sources import open_source
from receval.inputs.readers.table import SourceTable
from receval.inputs.resolution import InputErrors, resolve_columns
from receval.inputs.snapshots import open_repeatable_tables
from receval.inputs.users import SESSION_TYPE_NAME
from receval.inputs.validation import validate_distinct_label, validate_inputs
from receval.redaction import redact_options, redact_url_credentials
from receval.schema.column_roles import ITEM_ID_NAMES, get_conventional_names, normalize_name
from receval.schema.columns import Columns, get_segment_column
from receval.schema.metadata import InputMetadata
from receval.spark.sql import quote_identifier

# The inputs that can provide a segment column, in order of precedence.
SEGMENT_INPUTS = ("segments", "users", "truth")


def load_inputs(spark: SparkSession, settings: RankingSettings, required_roles: frozenset[str]) -> Inputs:
    """Read every input of `settings`, infer its schema, and convert it to the common column names and id types.

    Args:
        spark: The session to read with.
        settings: The sources, the column mapping and the filters.
        required_roles: The optional roles that the metrics and baselines read.

    Raises:
        InputError: If an input cannot be read, a column is missing or ambiguous, or the inputs are inconsistent.
    """
    builders = _resolve_inputs(spark, settings, required_roles)
    validate_inputs(builders)
    truth = builders["truth"]
    model_builders = [builder for builder in builders.values() if builder.kind == "predictions"]

    # Catalog metrics need every recommended item, including those that cannot be hits.
    may_drop_text_items = "catalog" not in builders
    user_types, item_type = find_id_types(truth, builders.values(), settings.ids, may_drop_text_items)
    for builder in builders.values():
        if settings.ids == "checked" and _has_text_ids_as_numbers(builder, user_types, item_type):
            builder.record_inference("text ids as numbers, as another input has them")
    segment_columns = _build_segment_columns(settings.segment_names, builders)
    inputs = {
        name: build_input(builder, user_types, item_type, segment_columns.get(name, {}))
        for name, builder in builders.items()
    }

    predictions = [inputs[builder.name] for builder in model_builders]
    models = _split_by_model(settings, predictions)
    for builder in model_builders:
        validate_distinct_label(builder, truth)
    has_combined_predictions = len(predictions) == 1 and len(models) > 1
    return Inputs(
        models=models,
        truth=inputs["truth"],
        side_inputs={name: inputs[name] for name in inputs if builders[name].kind not in ("predictions", "truth")},
        user_types=user_types,
        item_type=item_type,
        user_column_names=_get_user_column_names(truth),
        item_column_name=_get_item_column_name(truth),
        grade_may_be_score=any(_has_score_named_like_grade(builder, truth) for builder in model_builders),
        metadata={name: build_input_metadata(builder) for name, builder in builders.items()},
        combined_predictions=predictions[0] if has_combined_predictions else None,
    )


def open_table(spark: SparkSession, named_source: NamedSource, settings: RankingSettings) -> SourceTable:
    """Open `named_source`. Its reader recognizes a header by the conventional and the configured key names."""
    key_names = get_conventional_names("user") | ITEM_ID_NAMES
    for role, names in (settings.columns | named_source.source.columns).items():
        if role.endswith(("user", "item")):
            key_names.update(map(normalize_name, names))
        key_names.update(normalize_name(name.rpartition(".")[2]) for name in names if "." in name)
    return open_source(spark, named_source, settings.date, key_names)


def restore_time_types(table: SourceTable) -> SourceTable:
    """Cast the time columns that a reader passed to Spark as text back to the types that they had in the source."""
    casts = {
        name: F.col(quote_identifier(name)).cast(sql_type)
        for name, sql_type in table.timestamp_types
        if name in table.frame.columns
    }
    # Spark Connect rejects an empty mapping.
    return replace(table, frame=table.frame.withColumns(casts)) if casts else table


def find_id_types(
    truth: InputBuilder, builders: Collection[InputBuilder], id_mode: str, may_drop_text_items: bool = False
) -> tuple[list[IdType], IdType]:
    """Return the common id type of each column of the user key, and of the items.

    Args:
        truth: The ground truth.
        builders: All inputs.
        id_mode: The setting `ids`.
        may_drop_text_items: Whether an item id that is not a number may become null if `truth` has only numbers.
    """
    user_types = []
    for index, truth_part in enumerate(truth.user_parts):
        parts = [builder.user_parts[index] for builder in builders if index < len(builder.user_parts)]
        user_types.append(find_common_id_type(truth_part, parts, id_mode, may_drop_text_ids=False))
    items = [builder.expressions["item"] for builder in builders if "item" in builder.expressions]
    return user_types, find_common_id_type(truth.expressions["item"], items, id_mode, may_drop_text_items)


def build_input_metadata(builder: InputBuilder) -> InputMetadata:
    """Build the description of an input for the run's record, without credentials."""
    source = builder.source
    date = builder.settings.date
    location = source.path or source.table or redact_options(source.options).get("dbtable")
    return InputMetadata(
        source=location and redact_url_credentials(fill_date_placeholders(location, date)),
        format=builder.table.format,
        where=source.where and fill_date_placeholders(source.where, date),
        columns=builder.resolver.resolved_mapping,
        guesses=builder.inferences,
    )


def _resolve_inputs(
    spark: SparkSession, settings: RankingSettings, required_roles: frozenset[str]
) -> dict[str, InputBuilder]:
    """Resolve the roles of every input, or raise one error for all unreadable inputs and unresolved columns."""
    builders: dict[str, InputBuilder] = {}
    tables, problems = _open_tables(spark, settings)

    def assign_roles(builder: InputBuilder) -> None:
        model_resolvers = [
            other.resolver for other in builders.values() if other.kind == "predictions" and other.name != builder.name
        ]
        builders[builder.name] = builder
        resolve_roles(builder, ResolutionContext(model_resolvers, required_roles, builders))

    for named_source, table in tables:
        # A side input takes some of its roles from the ground truth.
        if named_source.kind not in ("predictions", "truth") and "truth" not in builders:
            break
        try:
            resolve_columns(partial(InputBuilder, named_source, table, settings), assign_roles)
        except InputErrors as errors:
            problems.extend(errors.problems)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputErrors(*problems)
    return builders


def _open_tables(
    spark: SparkSession, settings: RankingSettings
) -> tuple[list[tuple[NamedSource, SourceTable]], list[str]]:
    """Return a repeatable table for each readable input, and the error message of each other input."""
    opened_tables: list[tuple[NamedSource, SourceTable]] = []
    problems = []
    for named_source in settings.inputs:
        try:
            opened_tables.append((named_source, open_table(spark, named_source, settings)))
        except InputError as error:
            problems.append(str(error))

    def get_table(requested_source: NamedSource) -> SourceTable:
        for opened_source, table in opened_tables:
            if opened_source is requested_source:
                return table
        return open_table(spark, requested_source, settings)

    sources = [named_source for named_source, _ in opened_tables]
    return list(zip(sources, open_repeatable_tables(sources, get_table), strict=True)), problems


def _has_text_ids_as_numbers(builder: InputBuilder, user_types: list[IdType], item_type: IdType) -> bool:
    """Return whether any text id of the input is compared as a number."""
    typed_ids = list(zip(user_types, builder.user_parts, strict=False))
    if "item" in builder.expressions:
        typed_ids.append((item_type, builder.expressions["item"]))
    return any(id_type.parses_text_as_numbers and ids.is_text for id_type, ids in typed_ids)


def _build_segment_columns(names: list[str], builders: Mapping[str, InputBuilder]) -> dict[str, dict[str, str]]:
    """Return by input the SQL of its segment columns. The first of SEGMENT_INPUTS that has a name provides it."""
    input_names = [input_name for input_name in SEGMENT_INPUTS if input_name in builders]
    expressions = {input_name: build_segment_expressions(builders[input_name], names) for input_name in input_names}
    columns: dict[str, dict[str, str]] = {input_name: {} for input_name in input_names}
    for index, name in enumerate(names):
        provider = next((input_name for input_name in input_names if name in expressions[input_name]), None)
        if provider:
            columns[provider][get_segment_column(index)] = expressions[provider][name]
        elif name not in BUILT_IN_SEGMENTS or "history" not in builders:
            listing = " ".join(
                f"{input_name}: {builders[input_name].resolver.describe_columns()}" for input_name in input_names
            )
            raise InputError(
                f'segments: found no column "{name}". {listing} '
                f"The built-in segments, {' and '.join(BUILT_IN_SEGMENTS)}, need the input `history`. "
                "For a column of the catalog, use `item_segments`."
            )
    return columns


def _split_by_model(settings: RankingSettings, predictions: list[Input]) -> dict[str | None, Input]:
    """Return the `predictions` by model name. An input with a model column is split by its values."""
    models: dict[str | None, Input] = {}
    for configured_name, model_input in zip(settings.predictions, predictions, strict=True):
        if Columns.MODEL not in model_input:
            models[configured_name or None] = model_input
            continue
        model_names = _collect_model_names(model_input, is_single_model=bool(configured_name))
        for model_name in model_names or [None]:
            frame = model_input.frame
            if len(model_names) > 1:
                frame = frame.where(F.col(Columns.MODEL) == F.lit(model_name))
            name = configured_name or model_name
            named_source = model_input.named_source._replace(model=name or "")
            models[name] = replace(model_input, frame=frame, named_source=named_source)
    return models


def _collect_model_names(predictions: Input, is_single_model: bool) -> list[str | None]:
    """Return the sorted distinct values of the model column. It may be null only if it has no other value."""
    rows = predictions.frame.select(Columns.MODEL).distinct().limit(limits.MAX_MODELS + 1).collect()
    names = sorted((row[Columns.MODEL] for row in rows), key=str)
    if len(names) > limits.MAX_MODELS or (len(names) > 1 and (is_single_model or None in names)):
        raise InputError(
            f"{predictions.name}: its model column holds {', '.join(map(str, names))}. "
            f"A named input is one model, each row needs its model, and a run supports up to {limits.MAX_MODELS}. "
            'Select with `where`. If the column is not the model, set columns={"model": ""}.'
        )
    return names


def _has_score_named_like_grade(predictions: InputBuilder, truth: InputBuilder) -> bool:
    """Return whether the score and the grade have the same column name, unless the settings name both."""
    if predictions.resolver.is_configured("score") and truth.resolver.is_configured("relevance"):
        return False
    label_names = truth.resolver.resolved_mapping.get("relevance")
    return bool(label_names) and label_names == predictions.resolver.resolved_mapping.get("score")


def _get_user_column_names(truth: InputBuilder) -> list[str]:
    names = truth.resolver.resolved_mapping["user"]
    return ["session" if normalize_name(name) == SESSION_TYPE_NAME else name for name in names]


def _get_item_column_name(truth: InputBuilder) -> str:
    """Return the name of the item column of `truth` if it holds single ids, and otherwise "item"."""
    names = truth.resolver.resolved_mapping["item"]
    holds_single_ids = "listed" not in truth.expressions or truth.is_mostly_scalar
    return names[0] if len(names) == 1 and holds_single_ids else "item"
