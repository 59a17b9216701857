"""The fields of a run's record that say when, by which versions and under which settings it was computed."""

from __future__ import annotations

from typing import Any

from receval.config.conventions import Convention
from receval.config.job import JobSettings
from receval.schema.run import get_utc_timestamp
from receval.version import __version__


def build_provenance(settings: JobSettings, run_id: str, spark_version: str) -> dict[str, Any]:
    """Return the provenance fields of `RunMetadata` as keyword arguments."""
    recorded_settings = settings.to_record()
    return {
        "product_version": __version__,
        "spark_version": spark_version,
        "run_id": run_id,
        "name": settings.name,
        "date": recorded_settings["date"],
        "written_at": get_utc_timestamp(),
        "settings": recorded_settings,
        "convention": str(Convention.model_validate(recorded_settings["convention"])),
    }
