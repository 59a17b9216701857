"""Write the manual's generated pages: the Python API, the settings, the metrics and the conventions."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

import receval
from receval.config.conventions import PRESETS, Convention
from receval.report.blocks import Table
from receval.report.listings import build_metric_tables
from receval.report.text import render_markdown_tables
from scripts.reference import render_api_reference, render_settings_reference

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
GENERATED_MARKER = "<!-- The rest of this page is written by `make docs`. -->"

EXAMPLE_PREDICTIONS = pd.DataFrame(
    [(1, 10, 1, 0.9), (1, 11, 2, 0.5), (1, 12, 3, 0.5), (2, 20, 1, 0.3), (2, 21, 2, 0.2), (4, 40, 1, 0.7)],
    columns=["user", "item", "rank", "score"],
)
EXAMPLE_TRUTH = pd.DataFrame(
    [(1, 10, 1), (1, 11, 3), (1, 13, 2), (2, 21, 1), (3, 30, 1), (4, 40, 0)], columns=["user", "item", "grade"]
)
EXAMPLE_METRICS = ["precision@2", "recall@2", "map@2", "ndcg@2", "mrr@2"]


def render_conventions() -> str:
    """Render each preset's options, and evaluate one example under each preset. This starts Spark."""
    defaults = Convention().model_dump()
    option_rows = []
    value_rows = []
    for preset in PRESETS:
        options = Convention(preset=preset).model_dump(exclude={"preset"})
        differences = [f"{name} = {value}" for name, value in options.items() if value != defaults[name]]
        if differences:
            option_rows.append([preset, ", ".join(differences)])
        summary = receval.evaluate(EXAMPLE_PREDICTIONS, EXAMPLE_TRUTH, EXAMPLE_METRICS, convention=preset).summary
        value_rows.append([preset, str(summary["users"][0]), *(f"{value:.4f}" for value in summary["value"])])
    return render_markdown_tables(
        [
            Table("", "Options of each preset", ["preset", "differences from the default"], option_rows, 2),
            _build_example_table("Example predictions", EXAMPLE_PREDICTIONS),
            _build_example_table("Example ground truth", EXAMPLE_TRUTH),
            Table("", "The example under each convention", ["convention", "users", *EXAMPLE_METRICS], value_rows),
        ]
    )


def _build_example_table(title: str, frame: pd.DataFrame) -> Table:
    return Table("", title, list(frame.columns), frame.astype(str).to_numpy().tolist(), 0)


def render_metrics() -> str:
    return render_markdown_tables(build_metric_tables())


RENDERERS: dict[str, Callable[[], str]] = {
    "api.md": render_api_reference,
    "settings.md": render_settings_reference,
    "metrics.md": render_metrics,
    "conventions.md": render_conventions,
}


def render_page(name: str) -> str:
    """Return the page `name`: its text up to GENERATED_MARKER, followed by the generated part."""
    introduction, _, _ = (DOCS_DIRECTORY / name).read_text().partition(GENERATED_MARKER)
    return f"{introduction}{GENERATED_MARKER}\n\n{RENDERERS[name]()}\n"


if __name__ == "__main__":
    for page_name in RENDERERS:
        (DOCS_DIRECTORY / page_name).write_text(render_page(page_name))
