"""Select the runs that have not been superseded. Gates use this module, so it does not import PySpark."""

from __future__ import annotations

from collections.abc import Sequence

from receval.schema.run import Run


def select_current_runs(runs: Sequence[Run]) -> list[Run]:
    """Return the last of `runs` for each job name and date, earliest first. An undated run is never superseded."""
    latest_runs = {(run.metadata.name, run.label): run for run in runs}
    return sorted(latest_runs.values(), key=lambda run: run.sort_key)
