"""The read-only view of a computed or loaded run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from receval.config.outputs import parse_outputs
from receval.errors import ConfigError, StoreError
from receval.execution.artifacts import RunArtifacts
from receval.execution.export import export_run, get_score
from receval.execution.publishing import log_run_to_mlflow
from receval.execution.report_data import get_report_html
from receval.execution.saving import save_run
from receval.ranking.drill_down import UserExplanation, explain_user, find_largest_losses
from receval.report.html import Report, render_notebook_html
from receval.report.text import capture_output, print_run, render_markdown
from receval.schema.columns import PER_USER_DETAILS, PER_USER_KEYS, Columns
from receval.schema.json_values import replace_non_finite
from receval.schema.metadata import OffPolicyMetadata, ScoreContribution
from receval.schema.quality_counters import sum_over_models
from receval.schema.rows import (
    AmongServedRow,
    ComparisonRow,
    DiagnosticsRow,
    FunnelRow,
    ItemSegmentRow,
    PositionRow,
    ResultRow,
    SegmentComparisonRow,
    SegmentRow,
    SensitivityRow,
    ServedComparisonRow,
    SummaryRow,
)
from receval.spark.progress import run_step
from receval.spark.sql import quote_identifier
from receval.storage.per_user_columns import build_user_columns, to_stored

PANDAS_DTYPES = {"double": "float64", "bigint": "Int64", "boolean": "bool", "string": "object"}


class Result:
    """The metrics, comparisons, gate results and per-user rows of one run.

    `evaluate`, `evaluate_logged`, `backtest`, `compare` and `load` return a Result. A table whose size does not depend
    on the data is a pandas DataFrame, which is empty if it does not apply to the run. A table with a row per user or
    item is a lazy Spark DataFrame. A stored run reads those rows from its output. A run without an output, or with
    only a database, recomputes them, and raises InputError if its inputs have changed.

    Example:
        >>> import pandas as pd
        >>> import receval
        >>> predictions = pd.DataFrame({"user": [1, 2], "items": [[7, 8], [9, 7]]})
        >>> truth = pd.DataFrame({"user": [1, 2], "item": [8, 5]})
        >>> receval.evaluate(predictions, truth, ["recall@2"])["recall@2"]
        0.5
    """

    # Without this, Python would iterate over a Result by calling `__getitem__` with 0, 1, 2 and so on.
    __iter__ = None

    def __init__(self, artifacts: RunArtifacts) -> None:
        self._artifacts = artifacts
        self._run = artifacts.run
        self._metadata = artifacts.run.metadata

    def __getitem__(self, metric: str) -> float | dict[Any, float]:
        """Return the value of a metric.

        Args:
            metric: A metric such as "ndcg@10", or "score". As in gates, a prefix selects a model and an objective:
                "new:orders.ndcg@10". Case and spaces are ignored.

        Returns:
            A float if one row of `summary` matches, which is NaN for an undefined value. Otherwise a dict by model, by
            objective, or by (model, objective) if the matching rows differ in both.

        Raises:
            KeyError: If the run has no such metric.
        """
        summary = self._run.tables.summary
        rows = [row for row in summary if _normalize_name(str(metric)) in _list_qualified_names(row)]
        if not rows:
            metric_names = ", ".join(dict.fromkeys(row.metric for row in summary))
            raise KeyError(f'This run has no "{metric}". It has {metric_names}.')
        has_several_models = len({row.model for row in rows}) > 1
        has_several_objectives = len({row.objective for row in rows}) > 1
        if has_several_models and has_several_objectives:
            return {(row.model, row.objective): row.value for row in rows}
        if has_several_models:
            return {row.model: row.value for row in rows}
        if has_several_objectives:
            return {row.objective: row.value for row in rows}
        return float(rows[0].value)

    @property
    def score(self) -> float | dict[str, float] | None:
        """The weighted sum of `score_metric` over the objectives.

        It is a dict by model name if the run has several models, None if the run has no objective weights, and NaN if
        it is undefined.
        """
        return get_score(self._run)

    @property
    def summary(self) -> pd.DataFrame:
        """The value of each metric, with a row per model, objective and metric, and one per model for the score.

        `low` and `high` bound the confidence interval of `value`, and `users` is the sample size. If some users have no
        recommendations, `value_among_served` is the value without them.
        """
        return _to_pandas(SummaryRow, self._run.tables.summary)

    @property
    def comparisons(self) -> pd.DataFrame:
        """The paired comparison of each other model with the baseline, for each objective and metric.

        `low` and `high` bound the confidence interval of `difference`, and `lift` is the relative difference.
        `p_adjusted` is `p_value` after Holm's correction for multiple comparisons. `won`, `tied` and `lost` count the
        users for whom the model is better than, equal to and worse than the baseline.
        """
        return _to_pandas(ComparisonRow, self._run.tables.comparisons)

    @property
    def segments(self) -> pd.DataFrame:
        """The columns of `summary` for each `segment_value` of each user `segment`. `small` marks a small sample."""
        return _to_pandas(SegmentRow, self._run.tables.segments)

    @property
    def segment_comparisons(self) -> pd.DataFrame:
        """The columns of `comparisons` for each `segment_value` of each user `segment`.

        Within one segment column, `contribution` sums to the overall difference.
        """
        return _to_pandas(SegmentComparisonRow, self._run.tables.segment_comparisons)

    @property
    def item_segments(self) -> pd.DataFrame:
        """The `recall` of each item segment, with its confidence interval.

        `truth_share` and `exposure_share` are the segment's fractions of the ground truth and of the exposure.
        """
        return _to_pandas(ItemSegmentRow, self._run.tables.item_segments)

    @property
    def item_segment_comparisons(self) -> pd.DataFrame:
        """The comparison of each other model's recall with the baseline's, for each item segment."""
        return _to_pandas(SegmentComparisonRow, self._run.tables.item_segment_comparisons)

    @property
    def among_served(self) -> pd.DataFrame:
        """Each model's metrics on the users who have recommendations from every model, if some users do not."""
        return _to_pandas(AmongServedRow, self._run.tables.among_served)

    @property
    def served_comparisons(self) -> pd.DataFrame:
        """The comparisons on the users who have a usable list from the baseline and a value under every model.

        The table is empty if that is true of all users.
        """
        return _to_pandas(ServedComparisonRow, self._run.tables.served_comparisons)

    @property
    def funnel(self) -> pd.DataFrame:
        """The decomposition of a metric into the losses of retrieval and of ranking, for a run with `candidates`."""
        return _to_pandas(FunnelRow, self._run.tables.funnel)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """How well the impression log of an off-policy evaluation supports each policy.

        It has the effective sample size, the mean and maximum importance weight, and the support. `withheld` is the
        reason if a policy gets no hypothesis test.
        """
        return _to_pandas(DiagnosticsRow, self._run.tables.diagnostics)

    @property
    def positions(self) -> pd.DataFrame:
        """The impression count, mean logged reward and position bias at each position of an impression log."""
        return _to_pandas(PositionRow, self._run.tables.positions)

    @property
    def sensitivity(self) -> pd.DataFrame:
        """The comparisons under each assumed position bias, for an impression log whose position bias is unknown."""
        return _to_pandas(SensitivityRow, self._run.tables.sensitivity)

    @property
    def quality(self) -> dict[str, int]:
        """The data quality counters by name, such as the number of users without predictions."""
        return sum_over_models(self._metadata.counts)

    @property
    def gates(self) -> list[dict[str, Any]]:
        """The result of each gate for each model and objective.

        `status` is "passed", "failed", "inconclusive" or "skipped", and `message` gives the reason.
        """
        return [gate_result.model_dump() for gate_result in self._metadata.gates]

    @property
    def passed(self) -> bool:
        """Whether no gate failed. It is True for a run without gates."""
        return self._run.passed

    @property
    def complete(self) -> bool:
        """Whether every weighted objective had ground truth."""
        return self._metadata.complete

    @property
    def run_id(self) -> str:
        """The unique id of the run, which `load` accepts. Ids sort by start time."""
        return self._run.id

    @property
    def record(self) -> dict[str, Any]:
        """A copy of the run's metadata: its settings, inputs, column mapping, counters, gate results and versions."""
        return self._metadata.model_dump(mode="json")

    @property
    def failed_steps(self) -> list[str]:
        """A message for each step that failed after the metrics were computed.

        Such steps are the explanation of a drop, the report, the views, a secondary output and MLflow logging.
        """
        return list(self._artifacts.failed_steps)

    @property
    def report_path(self) -> str | None:
        """The path of the HTML report, if the call that returned this result saved it as a file."""
        return self._artifacts.report_path

    @property
    def per_user_location(self) -> str | None:
        """The Parquet directory or catalog table that holds the per-user rows, or None if they have no such output."""
        return self._artifacts.per_user_location

    @property
    def rows(self) -> DataFrame:
        """The per-user rows under their internal column names, including users who were not evaluated.

        Prefer `per_user`, which has the inputs' column names.
        """
        return self._artifacts.get_rows()

    @property
    def per_user(self) -> DataFrame:
        """The metrics of each evaluated user, with a row per model, user and objective.

        A metric's column is named like `ndcg_at_10`. If the run has a score, `score_contribution` sums to it for each
        model.

        Raises:
            StoreError: If the rows were pruned, or the run was loaded from a database.
        """
        rows = self.rows.where(Columns.EVALUATED)
        columns = [column for column in self._metadata.columns if column not in PER_USER_DETAILS]
        if contribution := self._metadata.contribution:
            rows = rows.withColumn(Columns.SCORE_CONTRIBUTION, _build_score_contribution(contribution))
            columns.append(Columns.SCORE_CONTRIBUTION)
        return to_stored(rows, self._metadata.model_copy(update={"columns": columns}))

    @property
    def hits(self) -> DataFrame:
        """Each relevant ground truth item of each user, with its `grade` and its `rank` in each model's list.

        `rank` is null if the item is not within the first `record["depth"]` recommendations.

        Raises:
            ConfigError: If the run is an off-policy evaluation.
            StoreError: If the rows were pruned, or the run was loaded from a database.
        """
        if isinstance(self._metadata, OffPolicyMetadata):
            raise ConfigError("A run on an impression log has no hits, lists or items. See `per_user` and `positions`.")
        hit_rows = self.rows.where(Columns.EVALUATED).select(*PER_USER_KEYS, F.inline(Columns.HITS))
        return self._select_with_ids(hit_rows, "grade", "rank")

    @property
    def ranked(self) -> DataFrame:
        """Each recommended item of each user, with its `rank` and whether it is `relevant`.

        A stored run has its lists only down to the largest cutoff.

        Raises:
            StoreError: If the run was stored without `store_lists`, or its rows were pruned.
        """
        if not self._artifacts.source.has_lists:
            raise StoreError("This run did not store its lists. Evaluate with store_lists=True to keep the top k.")
        lists = self._artifacts.source.get_lists()
        elements = lists.selectExpr(
            *PER_USER_KEYS, "array_compact(hits.rank) as hit_ranks", "posexplode(top) as (index, item)"
        )
        elements = elements.selectExpr("*", "index + 1 as rank", "array_contains(hit_ranks, index + 1) as relevant")
        return self._select_with_ids(elements, "rank", "relevant")

    @property
    def items(self) -> DataFrame:
        """The counts of each item, with a row per model, objective and item.

        The columns are `shown`, `exposure`, `truth`, `hits` and the catalog's `title`. `shown` and `exposure` are null
        for a run that stored neither its lists nor this table.

        Raises:
            StoreError: If the table was pruned, or the run is an off-policy evaluation.
        """
        return self._artifacts.get_items()

    def explain(self, user: Any) -> UserExplanation:
        """Collect one user's recommendations, ground truth and metrics.

        Args:
            user: The user id, or a tuple of ids if a user is identified by several columns.

        Returns:
            An object with the pandas DataFrames `metrics`, `truth` and `ranked`, which prints as tables. `ranked` goes
            down to the largest cutoff, and is None for a run that was stored without its lists.

        Raises:
            InputError: If the user was not evaluated in this run.
        """
        source = self._artifacts.source
        with run_step(self._artifacts.spark, "Explaining one user"):
            per_user = self.per_user
            hits = self.hits
            depth = self._metadata.depth or self._run.item_depth
            ranked = self.ranked.where(F.col("rank") <= depth) if source.has_lists else None
            return explain_user(user, self._metadata, per_user, hits, ranked, source.find_titles())

    def users_who_lost(self, n: int = 20, k: int | None = None) -> pd.DataFrame:
        """Find the users who lost the most hits relative to the baseline.

        Args:
            n: The maximum number of rows.
            k: The cutoff within which hits count. The default is the depth that the run evaluated.

        Returns:
            A row per model, objective and user, with `hits`, `baseline_hits` and `lost`, by decreasing `lost`.

        Raises:
            ConfigError: If the run has only one model, or `k` exceeds its depth.
        """
        with run_step(self._artifacts.spark, "Finding the users with the largest losses"):
            return find_largest_losses(self.hits, self._metadata.user_columns, self._metadata, n, k)

    def items_that_lost(self, n: int = 20, k: int | None = None) -> pd.DataFrame:
        """Find the items that lost the most hits relative to the baseline.

        Args:
            n: The maximum number of rows.
            k: The cutoff within which hits count. The default is the depth that the run evaluated.

        Returns:
            A row per model, objective and item, with `hits`, `baseline_hits` and `lost`, by decreasing `lost`.

        Raises:
            ConfigError: If the run has only one model, or `k` exceeds its depth.
        """
        with run_step(self._artifacts.spark, "Finding the items with the largest losses"):
            return find_largest_losses(self.hits, [self._metadata.item_column], self._metadata, n, k)

    def report(self, user_ids: bool = False) -> Report:
        """Return the HTML report: the stored one if there is one, and otherwise a newly rendered one.

        Args:
            user_ids: Whether to render a report whose example lists show their user ids.

        Returns:
            A report that displays in a notebook, and has the attribute `html` and the method `save(path)`.

        Raises:
            StoreError: With `user_ids`, if the run was stored without `store_lists`.
        """
        if user_ids:
            return Report(get_report_html(self._artifacts, shows_user_ids=True))
        return self._default_report

    def to_markdown(self) -> str:
        """Return a Markdown summary of the run, for a pull request or a chat message."""
        return render_markdown(self._run)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-compatible values that `--json` prints. An empty table and an undefined number are None."""
        return export_run(self._artifacts)

    def write(self, output: str | os.PathLike[str] | dict[str, Any]) -> Result:
        """Store the run in an output.

        A run of `evaluate` or `backtest` that had no output is computed again under a new id, and its gates use the
        history in `output`. Any other run is copied.

        Args:
            output: A directory, or any other value of the `output` setting.

        Returns:
            The stored run. This result is unchanged.

        Raises:
            ConfigError: If `output` already holds this run.
            InputError: If the run's rows are not stored, and its inputs have changed.
            StoreError: If `output` cannot be written, or the copy would supersede a run that failed a gate which this
                run did not evaluate.
        """
        return Result(save_run(self._artifacts, parse_outputs(output)))

    def log_to_mlflow(self, experiment: str | None = None) -> str:
        """Log the metrics, settings and reports to the active MLflow run, or to a new one.

        Args:
            experiment: The name of the experiment, which is created if necessary. The default is the active one.

        Returns:
            The id of the MLflow run.

        Raises:
            SetupError: If MLflow is not installed.
        """
        return log_run_to_mlflow(self._artifacts, self._default_report.html, experiment)

    def print(self, details: bool = False) -> None:
        """Print the headline and the main table.

        Args:
            details: Whether to print every table and note.
        """
        print_run(self._run, details=details)

    def __repr__(self) -> str:
        return capture_output(lambda console: print_run(self._run, console))

    def _repr_html_(self) -> str:
        return render_notebook_html(self._run)

    @cached_property
    def _default_report(self) -> Report:
        return Report(get_report_html(self._artifacts))

    def _select_with_ids(self, frame: DataFrame, *value_columns: str) -> DataFrame:
        """Select the keys and the item under the inputs' column names, followed by `value_columns`."""
        item = F.col("item").alias(self._metadata.item_column)
        return frame.select(Columns.MODEL, *build_user_columns(self._metadata), Columns.OBJECTIVE, item, *value_columns)


def _to_pandas(row_type: type[ResultRow], rows: Sequence[ResultRow]) -> pd.DataFrame:
    """Convert `rows` to a DataFrame whose columns and dtypes depend only on `row_type`."""
    dtypes = {column: PANDAS_DTYPES[sql_type] for column, sql_type in row_type.get_column_types().items()}
    records = replace_non_finite([row.to_dict() for row in rows])
    return pd.DataFrame(records, columns=list(dtypes), dtype=object).astype(dtypes)


def _normalize_name(name: str | None) -> str:
    return (name or "").lower().replace(" ", "")


def _list_qualified_names(row: SummaryRow) -> list[str]:
    """Return the metric name of `row`, with and without its model prefix and its objective prefix."""
    model = _normalize_name(row.model)
    objective = _normalize_name(row.objective)
    return [row.metric, f"{model}:{row.metric}", f"{objective}.{row.metric}", f"{model}:{objective}.{row.metric}"]


def _build_score_contribution(contribution: ScoreContribution) -> Column:
    """Return a per-user row's contribution to its model's score, which is 0 for an objective without a weight."""
    value = F.col(quote_identifier(contribution.column))
    if contribution.is_weighted:
        value = value * F.col(Columns.WEIGHT)
    row_factor = F.when(F.lit(False), 0.0)
    for model, objective, factor in contribution.factors:
        is_match = F.col(Columns.MODEL).eqNullSafe(F.lit(model)) & (F.col(Columns.OBJECTIVE) == F.lit(objective))
        row_factor = row_factor.when(is_match, F.lit(factor))
    return F.coalesce(value, F.lit(0.0)) * row_factor.otherwise(0.0)
