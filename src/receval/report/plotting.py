"""Matplotlib helpers that the report's charts share."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from receval.schema.run import Run

PALETTE = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#ca8a04"]
BASELINE_COLOR = "#8b95a5"
LABEL_COLOR = "#566072"
MAX_LEGEND_COLUMNS = 6
TICK_STEPS = [1, 2, 5, 10]
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c7ccd6",
    "axes.labelcolor": LABEL_COLOR,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#edeff3",
    "legend.frameon": False,
    "xtick.color": LABEL_COLOR,
    "ytick.color": LABEL_COLOR,
}


def create_panels(
    row_count: int, column_count: int, panel_height: float, left_margin: float = 0.07
) -> tuple[Figure, list[Axes]]:
    """Create a grid of panels. `panel_height` is in inches, and `left_margin` a fraction of the width.

    The margins are fixed, because automatic layout draws everything twice.
    """
    row_gap = 0.85
    total_height = row_count * (panel_height + row_gap) + 0.3
    canvas = Figure(figsize=(10, total_height))
    layout = {
        "left": left_margin,
        "right": 0.985,
        "top": 1 - 0.62 / total_height,
        "bottom": 0.5 / total_height,
        "hspace": row_gap / panel_height,
        "wspace": 0.26,
    }
    panels = list(canvas.subplots(row_count, column_count, squeeze=False, gridspec_kw=layout).flat)
    for panel in panels:
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
        panel.yaxis.set_major_locator(MaxNLocator(4, steps=TICK_STEPS))
    return canvas, panels


def get_model_color(run: Run, model: str | None) -> str:
    """Return the color that `model` has in all charts of `run`. A baseline is gray."""
    candidates = [name for name in run.models if name != run.metadata.baseline or len(run.models) == 1]
    if model not in candidates:
        return BASELINE_COLOR
    return PALETTE[candidates.index(model) % len(PALETTE)]


def get_bar_offset(index: int, bar_count: int, bar_width: float) -> float:
    """Return the offset of the bar at `index` from the center of its group."""
    return (index - (bar_count - 1) / 2) * bar_width


def add_legend(canvas: Figure, colors: Mapping[str | None, str]) -> None:
    """Add a legend of `colors` by label, unless there is only one."""
    if len(colors) > 1:
        patches = [Patch(color=color) for color in colors.values()]
        labels = [truncate_label(label) for label in colors]
        canvas.legend(patches, labels, loc="upper right", ncols=min(len(colors), MAX_LEGEND_COLUMNS))


def add_model_legend(canvas: Figure, run: Run, models: Iterable[str | None]) -> None:
    """Add a legend of `models`."""
    add_legend(canvas, {model: get_model_color(run, model) for model in models})


def truncate_label(label: str | None, max_length: int = 30) -> str:
    """Return the printable characters of `label`, with an ellipsis if they exceed `max_length`."""
    text = "".join(character for character in label or "" if character.isprintable())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def to_data_uri(canvas: Figure) -> str:
    """Encode `canvas` as an SVG image. In an image, a label is never interpreted as the page's markup."""
    svg = io.BytesIO()
    canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
