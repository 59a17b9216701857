"""Rank the configurations of a hyperparameter search, and describe how the best one compares with the others."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from receval.errors import ConfigError
from receval.ranking.plan import RankingPlan
from receval.report.findings import Finding, classify_comparison
from receval.report.formatting import join_names, quote_name
from receval.schema.rows import SCORE
from receval.schema.run import Run

# The relation of a model to the baseline of its comparison, in the order of the description.
RELATIONS = {
    Finding.WORSE: "significantly worse than",
    Finding.NOT_SIGNIFICANT: "not significantly different from",
    Finding.IDENTICAL: "not significantly different from",
    Finding.BETTER: "significantly better than",
}
OPPOSITE_FINDINGS = {Finding.BETTER: Finding.WORSE, Finding.WORSE: Finding.BETTER}


class SelectionMetric(NamedTuple):
    """The metric that selects the best configuration, and its objective if it has one."""

    name: str
    objective: str | None

    @classmethod
    def from_text(cls, text: str) -> SelectionMetric:
        """Parse a name such as "ndcg@10", "score" or "orders.recall@20"."""
        objective, _, name = text.rpartition(".")
        return cls(name.lower(), objective or None)


def rank_configurations(
    run: Run, summary: pd.DataFrame, names: Collection[str], metric: SelectionMetric, plan: RankingPlan
) -> tuple[pd.DataFrame, SelectionMetric]:
    """Sort the configurations `names` by `metric`, best first. Equal values keep the order of the grid.

    Args:
        run: The backtest of all configurations.
        summary: The summary table of `run`.
        names: The models that are configurations, as opposed to baselines.
        metric: The requested selection metric. Unless it is the score, it is the first of the plan's metrics.
        plan: The plan of `run`.

    Returns:
        A row for each configuration with its value and confidence interval, and the metric of those rows.

    Raises:
        ConfigError: If `metric` has no single value for a configuration, or no direction that is better.
    """
    summary = summary[summary["model"].isin(names)]
    objectives = list(summary["objective"].dropna().unique())
    if objectives and metric.objective is None and metric.name != SCORE:
        if run.metadata.score_metric == metric.name:
            metric = SelectionMetric(SCORE, None)
        elif len(objectives) == 1:
            metric = SelectionMetric(metric.name, objectives[0])
        else:
            raise _create_metric_error(metric, objectives)
    has_objective = (
        summary["objective"].isna() if metric.objective is None else summary["objective"] == metric.objective
    )
    rows = summary[(summary["metric"] == metric.name) & has_objective]
    metric_at_k = plan.score_metric if metric.name == SCORE else plan.requested_metrics[0]
    direction = metric_at_k.metric.better
    if rows["value"].isna().all() or direction == "neither":
        raise _create_metric_error(metric, objectives)
    rows = rows.sort_values("value", ascending=direction == "lower", kind="stable", ignore_index=True)
    return rows[["model", "objective", "metric", "value", "low", "high"]], metric


def describe_best_configuration(run: Run, best: str, metric: SelectionMetric) -> str:
    """Compare the model `best` with the other configurations and the baselines, by the same tests as the headline."""
    names_by_relation: dict[str, list[str]] = {relation: [] for relation in RELATIONS.values()}
    for row in run.tables.comparisons or []:
        if SelectionMetric(row.metric, row.objective) != metric:
            continue
        finding = classify_comparison(run, row)
        if finding not in RELATIONS:
            continue
        if row.model == best:
            names_by_relation[RELATIONS[finding]].append(quote_name(str(row.baseline)))
        elif row.baseline == best:
            names_by_relation[RELATIONS[OPPOSITE_FINDINGS.get(finding, finding)]].append(quote_name(str(row.model)))
    clauses = [f"{relation} {join_names(names)}" for relation, names in names_by_relation.items() if names]
    comparison = f"It is {'; '.join(clauses)}." if clauses else "No difference was tested."
    metric_label = f"{metric.objective} {metric.name}" if metric.objective else metric.name
    return f"By {metric_label}, the best configuration is {quote_name(best)}. {comparison}"


def _create_metric_error(metric: SelectionMetric, objectives: list[str]) -> ConfigError:
    message = f"metric: {metric.name} has no single value per configuration that ranks them from best to worst."
    if objectives:
        example = f"{objectives[0]}.{metric.name}"
        message += f' Give `weights`, or name one of {", ".join(objectives)}, as in "{example}".'
    return ConfigError(message)
