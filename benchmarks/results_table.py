"""Format a scenario's measurements as rows of a Markdown table, and verify that their values agree."""

import math
from statistics import median

HEADER = (
    "| Scenario | Implementation | Seconds | Time relative to the first | Target | Notes |\n|---|---|--:|--:|---|---|"
)
TOLERANCE = 1e-9


def format_rows(scenario, measurements):
    """Yield a row for each implementation. The first one is the reference for the others."""
    reference, *others = scenario.implementations
    reference_runs, *other_runs = measurements
    memory = _format_memory(scenario, reference_runs)
    yield _join_cells(scenario.name, reference.label, _format_seconds(reference_runs), "", "", memory)
    for implementation, runs in zip(others, other_runs, strict=True):
        yield _format_comparison_row(scenario, implementation, runs, reference_runs)


def _format_comparison_row(scenario, implementation, runs, reference_runs):
    seconds = [run.seconds for run in runs]
    reference_seconds = [run.seconds for run in reference_runs]
    ratio = median(seconds) / median(reference_seconds)
    min_ratio = min(seconds) / max(reference_seconds)
    max_ratio = max(seconds) / min(reference_seconds)
    target = ""
    if implementation.target_ratio:
        status = "met" if ratio >= implementation.target_ratio else "missed"
        target = f"{implementation.target_ratio:.2g}, {status}"
    verified_count = _verify_values(scenario, implementation, runs[-1].values, reference_runs[-1].values)
    notes = [f"{verified_count} agree" if verified_count else "", _format_memory(scenario, runs)]
    return _join_cells(
        "",
        implementation.label,
        _format_seconds(runs),
        f"{ratio:.2f} ({min_ratio:.2f}–{max_ratio:.2f})",
        target,
        ", ".join(filter(None, notes)),
    )


def _verify_values(scenario, implementation, values, reference_values):
    """Return the number of values that both implementations define identically, and exit if one of them differs."""
    if implementation.workload or scenario.implementations[0].workload:
        return 0
    shared_names = [
        name
        for name in values
        if name in reference_values and _get_metric_family(name) not in implementation.incomparable_metrics
    ]
    for name in shared_names:
        if not math.isclose(values[name], reference_values[name], abs_tol=TOLERANCE):
            raise SystemExit(
                f"{scenario.name}: {name} is {values[name]} for {implementation.label}, and {reference_values[name]} "
                f"for {scenario.implementations[0].label}"
            )
    return len(shared_names)


def _get_metric_family(name):
    """Remove the objective and the cutoff from a name such as "clicks.recall@20"."""
    return name.rpartition(".")[2].partition("@")[0]


def _format_seconds(runs):
    seconds = [run.seconds for run in runs]
    spread = f" ({min(seconds):.1f}–{max(seconds):.1f})" if len(seconds) > 1 else ""
    return f"{median(seconds):.2f}{spread}"


def _format_memory(scenario, runs):
    peak_mb = max(run.peak_memory_mb for run in runs)
    if not peak_mb:
        return ""
    scope = " in Python, with its workers" if scenario.measures_memory else ""
    return f"{peak_mb:,.0f} MB{scope}"


def _join_cells(*cells):
    return f"| {' | '.join(cells)} |"
