"""A run's id, metadata and result tables."""

from __future__ import annotations

import datetime as dt
import hashlib
import re
import secrets
from dataclasses import dataclass, field

from receval.schema.metadata import Direction, RunMetadata
from receval.schema.rows import SCORE
from receval.schema.tables import ResultTables

RUN_ID_TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"
RUN_ID_PATTERN = re.compile(r"(?P<time>\d{8}T\d{12}Z)-(?P<job>[0-9a-f]{8})?[0-9a-f]{6}")
_DEFAULT_ITEM_DEPTH = 20


def get_utc_timestamp() -> str:
    """Return the current time in UTC, in ISO 8601 format."""
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")


def generate_run_id(job: str) -> str:
    """Return a new id that sorts by start time and identifies `job`, even if the run's record is never written."""
    return f"{dt.datetime.now(dt.UTC):{RUN_ID_TIME_FORMAT}}-{hash_job_name(job)}{secrets.token_hex(3)}"


def hash_job_name(job: str) -> str:
    """Return the part of a run id that identifies `job`."""
    return hashlib.sha256(job.encode()).hexdigest()[:8]


def parse_start_time(run_id: str) -> dt.datetime | None:
    """Return the start time in `run_id`, or None if receval did not generate that id."""
    match = RUN_ID_PATTERN.fullmatch(run_id)
    if not match:
        return None
    return dt.datetime.strptime(match["time"], RUN_ID_TIME_FORMAT).replace(tzinfo=dt.UTC)


@dataclass
class Run:
    """Everything about a run except its per-user and per-item rows."""

    metadata: RunMetadata
    tables: ResultTables = field(default_factory=ResultTables)
    accepted: bool = False

    @property
    def id(self) -> str:
        return self.metadata.run_id

    @property
    def label(self) -> str:
        """The evaluation date, or the id of an undated run."""
        return self.metadata.date or self.id

    @property
    def effective_date(self) -> str:
        """The evaluation date, or the date on which an undated run was written."""
        return self.metadata.date or self.metadata.written_at.partition("T")[0]

    @property
    def sort_key(self) -> tuple[str, str, str]:
        """Orders runs by evaluation date, then by time of writing."""
        return self.effective_date, self.metadata.written_at, self.id

    @property
    def models(self) -> list[str | None]:
        return self.metadata.models

    @property
    def user_models(self) -> list[str | None]:
        """The models without the built-in baselines, unless there are no others."""
        return [model for model in self.models if model not in self.metadata.baselines] or self.models

    @property
    def quality_by_model(self) -> dict[str | None, dict[str, float | None]]:
        """The data quality counters of each model."""
        return dict(zip(self.models, self.metadata.counts, strict=True))

    @property
    def passed(self) -> bool:
        """Whether no gate failed."""
        return all(gate_result.status != "failed" for gate_result in self.metadata.gates)

    @property
    def is_valid_reference(self) -> bool:
        """Whether gates may compare later runs with this one."""
        return self.accepted or (self.passed and self.metadata.complete)

    @property
    def primary_metric(self) -> str:
        return self.metadata.primary_metric

    @property
    def item_depth(self) -> int:
        """The cutoff of the per-item and item segment tables. Format 1 does not store it."""
        if self.metadata.item_depth:
            return self.metadata.item_depth
        cutoffs = {metric.name: metric.cutoff for metric in self.metadata.metrics if metric.cutoff}
        return cutoffs.get(self.metadata.score_metric or "") or max(cutoffs.values(), default=_DEFAULT_ITEM_DEPTH)

    @property
    def primary_model(self) -> str | None:
        """The model that the run is mainly about: the best candidate, or else the first one."""
        candidates = [model for model in self.user_models if model != self.metadata.baseline] or self.user_models
        for leader in self.metadata.leaders:
            if leader.best in candidates:
                return leader.best
        return candidates[0]

    def find_matching_model(self, model: str | None, other: Run) -> str | None:
        """Return the name of `model` in `other`. A job with one model keeps its history when that model is renamed."""
        if self.user_models == [model] and len(other.user_models) == 1:
            return other.user_models[0]
        return model

    def get_direction(self, metric: str) -> Direction:
        """Return whether higher or lower values of `metric` are better."""
        name = self.metadata.score_metric if metric == SCORE else metric
        for stored_metric in self.metadata.metrics:
            if stored_metric.name == name:
                return stored_metric.better
        # The recall of an item segment need not be among the run's metrics.
        return "higher"
