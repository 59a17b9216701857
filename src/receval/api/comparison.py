"""Compare two runs from their per-user rows, without reading their inputs again."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.api.result import Result
from receval.api.stored_runs import load_artifacts
from receval.api.types import OutputLocation
from receval.config.job import Statistics
from receval.errors import ConfigError, InputError
from receval.execution.artifacts import RunArtifacts
from receval.execution.row_sources import LazyRowSource
from receval.gates.comparability import find_changed_settings
from receval.ranking.summary import describe_position_bias
from receval.schema.columns import PER_USER_SIZES, Columns
from receval.schema.metadata import InputMetadata, RankingMetadata
from receval.schema.quality_counters import QualityCounter
from receval.schema.run import Run, generate_run_id, get_utc_timestamp
from receval.spark.progress import run_step
from receval.stats.keys import MISMATCHED_PAIRS_COUNT
from receval.stats.spec import AggregationSpec
from receval.stats.stored_metrics import restore_metric
from receval.stats.summarize import Summary, summarize_rows
from receval.stats.tables import describe_contents, withhold_p_values
from receval.stats.units import build_unit_sql, resolve_unit_columns

JOB_NAME = "comparison"
BASELINE = "baseline"
CHALLENGER = "challenger"


def compare(baseline: Result | OutputLocation, challenger: Result | OutputLocation) -> Result:
    """Compare two separately evaluated runs with paired tests, on the per-user metrics that they share.

    Each run must have one model, and both must have the same ground truth and metric definitions. No input of a stored
    run is read again.

    Args:
        baseline: The reference, as a result or as an output whose latest run is loaded.
        challenger: The run to compare with it, in either form.

    Returns:
        A result with the models "baseline" and "challenger". It is not stored.

    Raises:
        ConfigError: If both arguments are the same run, a run has several models or is an off-policy evaluation, or
            the runs differ in their definitions or share no per-user metric.
        InputError: If the runs have different ground truth.
        StoreError: If a run cannot be loaded, or its per-user rows were pruned.

    Example:
        >>> compare("runs/production", "runs/candidate").comparisons  # doctest: +SKIP
    """
    baseline_result = _load_result(baseline)
    challenger_result = _load_result(challenger)
    if baseline_result.run_id == challenger_result.run_id:
        raise ConfigError(
            f"Both sides are the run {baseline_result.run_id}. Pass two outputs, or the config files of two jobs."
        )
    baseline_metadata = _get_ranking_metadata(baseline_result)
    challenger_metadata = _get_ranking_metadata(challenger_result)
    spec = _build_spec(baseline_metadata, challenger_metadata)
    baseline_rows = baseline_result.rows.where(Columns.EVALUATED)
    challenger_rows = challenger_result.rows.where(Columns.EVALUATED)
    if baseline_metadata.user_types != challenger_metadata.user_types:
        raise InputError("The runs' user ids have different types, so the runs have different ground truth.")
    has_served_users_only = _has_served_users_only(baseline_metadata)
    spark = baseline_rows.sparkSession
    with run_step(spark, "Comparing two runs"):
        _validate_same_truth(baseline_rows, challenger_rows, has_served_users_only)
        rows = _combine_rows(baseline_rows, challenger_rows, _list_value_columns(spec), has_served_users_only)
        summary = summarize_rows(rows, spec)
    run = _build_run(baseline_metadata, challenger_metadata, spec, summary)
    return Result(RunArtifacts(spark, LazyRowSource(run, rows)))


def _load_result(run: Result | OutputLocation) -> Result:
    if isinstance(run, Result):
        return run
    return Result(load_artifacts(run, date=None, run_id=None, name=None, require_single_job=True))


def _get_ranking_metadata(result: Result) -> RankingMetadata:
    record = result.record
    if record["estimator"]:
        raise ConfigError("compare takes runs of `evaluate`. Pass both policies to one evaluate_logged.")
    return RankingMetadata.model_validate(record)


def _build_spec(baseline: RankingMetadata, challenger: RankingMetadata) -> AggregationSpec:
    """Return the aggregation of the runs' shared per-user metrics. Raise ConfigError if the runs are not comparable."""
    if len(baseline.models) > 1 or len(challenger.models) > 1:
        raise ConfigError("compare takes two runs of one model each. A run of several has its own `comparisons`.")
    if changed_settings := find_changed_settings(Run(baseline), Run(challenger)):
        raise ConfigError(f"The runs differ in {', '.join(changed_settings)}, so their metrics are not comparable.")
    challenger_metric_names = {metric.name for metric in challenger.metrics}
    shared_metrics = [restore_metric(metric) for metric in baseline.metrics if metric.name in challenger_metric_names]
    metrics = {metric.name: metric for metric in shared_metrics if not metric.metric.is_item_level}
    if not metrics:
        raise ConfigError("The runs have no per-user metric in common.")
    statistics = Statistics(**challenger.settings["statistics"])
    unit_columns = resolve_unit_columns(challenger.user_columns, statistics.unit)
    return AggregationSpec(
        metrics=list(metrics.values()),
        default_primary_metric=metrics.get(challenger.primary_metric),
        models=[BASELINE, CHALLENGER],
        baseline=BASELINE,
        score_metric=metrics.get(baseline.score_metric) if baseline.score_metric else None,
        weights=baseline.weights or {},
        has_user_weights=Columns.WEIGHT in baseline.columns,
        statistics=statistics,
        unit=build_unit_sql(challenger.user_columns, unit_columns),
    )


def _list_value_columns(spec: AggregationSpec) -> list[str]:
    """Return the per-user columns of the comparison, without the keys."""
    columns = [column for metric in spec.metrics for column in (metric.column, *metric.term_columns)]
    columns += [*PER_USER_SIZES, Columns.HITS, Columns.QUALITY, Columns.EVALUATED]
    if spec.has_user_weights:
        columns.append(Columns.WEIGHT)
    return columns


def _has_served_users_only(metadata: RankingMetadata) -> bool:
    """Return whether the run evaluated only the users that its model served, who may differ between the runs."""
    definition = metadata.definition
    return bool(definition["users"] == "predicted" or definition["convention"]["no_predictions"] == "drop")


def _validate_same_truth(baseline_rows: DataFrame, challenger_rows: DataFrame, shared_users_only: bool) -> None:
    """Raise InputError if a user's relevant items or grades differ between the runs."""
    keys = [Columns.USER, "coalesce(objective, '') as objective"]
    truth_hash = "xxhash64(sort_array(transform(hits, hit -> struct(string(hit.item), hit.grade))))"
    baseline_hashes = baseline_rows.selectExpr(*keys, f"{truth_hash} as baseline_hash")
    challenger_hashes = challenger_rows.selectExpr(*keys, f"{truth_hash} as challenger_hash")
    join_type = "inner" if shared_users_only else "full"
    hashes = baseline_hashes.join(challenger_hashes, [Columns.USER, Columns.OBJECTIVE], join_type)
    mismatches = hashes.where(~F.col("baseline_hash").eqNullSafe(F.col("challenger_hash")))
    if example := mismatches.select(F.col(Columns.USER).cast("string").alias(Columns.USER)).first():
        raise InputError(
            f"The runs have different ground truth (for example for user {example.user}), so their users cannot be "
            "paired. To follow a metric over time, use `receval history`."
        )


def _combine_rows(
    baseline_rows: DataFrame, challenger_rows: DataFrame, value_columns: list[str], adds_missing_users: bool
) -> DataFrame:
    """Return the rows of both runs as those of one run with two models."""

    def select_model_rows(model: str, rows: DataFrame, other_rows: DataFrame) -> DataFrame:
        if adds_missing_users:
            # Pairing needs a row under each model for every user.
            keys = [Columns.USER, Columns.OBJECTIVE]
            missing_users = other_rows.select(keys).subtract(rows.select(keys))
            rows = rows.unionByName(missing_users.withColumn(Columns.EVALUATED, F.lit(False)), allowMissingColumns=True)
        return rows.select(F.lit(model).alias(Columns.MODEL), Columns.USER, Columns.OBJECTIVE, *value_columns)

    baseline = select_model_rows(BASELINE, baseline_rows, challenger_rows)
    challenger = select_model_rows(CHALLENGER, challenger_rows, baseline_rows)
    return baseline.unionByName(challenger)


def _find_withheld_reasons(baseline: RankingMetadata, challenger: RankingMetadata) -> dict[str, str]:
    """Return for each model the reason to withhold its p-values: logged positions that were not randomized."""
    for metadata in (baseline, challenger):
        if metadata.settings.get("random_order"):
            continue
        for input_metadata in metadata.inputs.values():
            if "position" in input_metadata.columns:
                reason = describe_position_bias(input_metadata.columns["position"][0])
                return {BASELINE: reason, CHALLENGER: reason}
    return {}


def _build_run(
    baseline: RankingMetadata,
    challenger: RankingMetadata,
    spec: AggregationSpec,
    summary: Summary,
) -> Run:
    """Return the comparison as a run. Its metadata is the challenger's, without what applied only to that run."""
    withheld = _find_withheld_reasons(baseline, challenger)
    withhold_p_values(summary, withheld)
    challenger_counters = dict(challenger.counts[0])
    if spec.compares_ratings:
        mismatched_user_count = summary.statistics.get_model_count(CHALLENGER, MISMATCHED_PAIRS_COUNT)
        challenger_counters[QualityCounter.USERS_WITH_OTHER_PAIRS] = mismatched_user_count
    depths = [metadata.depth for metadata in (baseline, challenger) if metadata.depth]
    changed_fields = {
        **dict(describe_contents(spec, summary.statistics, summary)),
        "run_id": generate_run_id(JOB_NAME),
        "name": JOB_NAME,
        "date": None,
        "written_at": get_utc_timestamp(),
        "inputs": {
            f"{BASELINE} run": InputMetadata(source=baseline.run_id),
            f"{CHALLENGER} run": InputMetadata(source=challenger.run_id),
        },
        "columns": _list_value_columns(spec),
        "unit": resolve_unit_columns(challenger.user_columns, spec.statistics.unit),
        "counts": [*baseline.counts, challenger_counters],
        "depth": min(depths, default=None),
        "withheld": withheld,
        "gates": [],
        "segments": [],
        "coverage": [],
        "leaders": [],
        "arms": [],
        "item_rows": None,
        "change": None,
        "candidate_count": 1,
    }
    return Run(challenger.model_copy(update=changed_fields), summary)
