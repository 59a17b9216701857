"""Convert a run to the plain values that `--json` prints and MLflow logs."""

from __future__ import annotations

from typing import Any

from receval.execution.artifacts import RunArtifacts
from receval.schema.json_values import replace_non_finite
from receval.schema.quality_counters import sum_over_models
from receval.schema.rows import SCORE
from receval.schema.run import Run

EXPORTED_RECORD_KEYS = {
    "run_id",
    "date",
    "convention",
    "complete",
    "among_candidates",
    "inputs",
    "arms",
    "leaders",
    "change",
    "withheld",
}


def get_score(run: Run) -> float | dict[str, float] | None:
    """Return the score of the run's one model, the scores of several by name, or None if the run has no score."""
    score_rows = [row for row in run.tables.summary if row.metric == SCORE]
    if not score_rows:
        return None
    if len(score_rows) == 1:
        return score_rows[0].value
    return {str(row.model): row.value for row in score_rows}


def export_run(artifacts: RunArtifacts) -> dict[str, Any]:
    """Return the run as JSON-compatible values. An empty table and an undefined number are None."""
    run = artifacts.run
    tables = {name: [row.to_dict() for row in rows] or None for name, rows in run.tables.to_dict().items()}
    values = {
        "score": get_score(run),
        **tables,
        "quality": sum_over_models(run.metadata.counts),
        "gates": [gate_result.model_dump() for gate_result in run.metadata.gates] or None,
        "per_user": artifacts.per_user_location,
        "report": artifacts.report_path,
        "failed_steps": list(artifacts.failed_steps) or None,
        **run.metadata.model_dump(include=EXPORTED_RECORD_KEYS),
    }
    return dict(replace_non_finite(values))
