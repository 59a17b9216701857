"""Render blocks as HTML: a report that opens offline, or a fragment for a notebook."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from receval.errors import StoreError
from receval.report import blocks
from receval.report.page import build_page
from receval.schema.report_data import ReportData
from receval.schema.run import Run

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True, repr=False)
class Report:
    """A run's HTML report, which is one self-contained document. A notebook displays it.

    Attributes:
        html: The document.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report to a local file.

        Args:
            path: The file to create or overwrite.

        Returns:
            The file's path.

        Raises:
            StoreError: The file cannot be written.

        Example:
            >>> result.report().save("report.html")
        """
        try:
            Path(path).write_text(self.html, encoding="utf-8")
        except OSError as error:
            raise StoreError(f"Cannot write {path}: {error.strerror}.") from None
        return Path(path)

    def _repr_html_(self) -> str:
        """Wrap the document in a frame, so that its styles do not affect the notebook."""
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:900px;border:0"></iframe>'


def render_html_report(run: Run, report_data: ReportData, earlier_runs: Sequence[Run]) -> str:
    """Return the report of `run` as an HTML document. `earlier_runs` are those of its trend chart."""
    # Matplotlib takes half a second to import.
    from receval.report.charts import draw_charts

    page = build_page(run, report_data, draw_charts(run, report_data.curves, earlier_runs))
    return _get_template_environment().get_template("report.html").render(run=run, page=page)


def render_notebook_html(run: Run) -> str:
    """Return the report of `run` as an HTML fragment without charts, which needs no Spark job."""
    return _get_template_environment().get_template("notebook.html").render(page=build_page(run))


@cache
def _get_template_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("receval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["blocks"] = blocks
    environment.tests["instance_of"] = lambda value, block_type: isinstance(value, block_type)
    return environment
