"""Parse a stored record of any released format."""

import json
import re
from typing import Any

from receval.schema.metadata import FORMAT_VERSION, OffPolicyMetadata, RankingMetadata, RunMetadata
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import SCORE
from receval.schema.stored_settings import remove_secrets

_CONTRIBUTION_TERM = re.compile(r"(?P<column>\w+)(?P<weight> \* weight)?")


def parse_metadata(text: str) -> RunMetadata | None:
    """Parse the JSON record `text` and migrate it to the current format. Return None if its format is newer."""
    record = json.loads(text)
    if record["format_version"] > FORMAT_VERSION:
        return None
    for version in range(record["format_version"], FORMAT_VERSION):
        record = _MIGRATIONS[version](record)
    metadata_type = OffPolicyMetadata if record.get("estimator") else RankingMetadata
    return metadata_type.model_validate(record | {"format_version": FORMAT_VERSION})


def _migrate_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """State what format 1 implied: all user columns are the sampling unit, and a repeated item keeps one value."""
    has_repeats = any(counters.get(QualityCounter.REPEATED_TRUTH) for counters in record["counts"])
    return record | {
        "unit": record["user_columns"],
        "definition": record["definition"] | {"repeated values": "one" if has_repeats else "summed"},
        "settings": remove_secrets(record["settings"]),
        "inputs": remove_secrets(record["inputs"]),
    }


def _migrate_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """Add `primary_metric`. In format 2 it was the score, or else the first metric."""
    return record | {"primary_metric": SCORE if record["weights"] else record["metrics"][0]["name"]}


def _migrate_format_3(record: dict[str, Any]) -> dict[str, Any]:
    """Replace the SQL text in `contribution.term` with the column that it reads."""
    contribution = record["contribution"]
    if contribution is None:
        return record
    match = _CONTRIBUTION_TERM.fullmatch(contribution["term"])
    if not match:
        raise ValueError(f"contribution.term is {contribution['term']!r}, but must name a column")
    migrated = {"column": match["column"], "is_weighted": bool(match["weight"]), "factors": contribution["factors"]}
    return record | {"contribution": migrated}


# Each function converts a record of that format to the next format.
_MIGRATIONS = {1: _migrate_format_1, 2: _migrate_format_2, 3: _migrate_format_3}
