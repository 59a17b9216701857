"""The blocks that a report consists of. They hold plain text, which each renderer escapes and lays out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from receval.report.formatting import MISSING_VALUE
from receval.schema.report_data import ExampleLists


class Tone(StrEnum):
    """What a color expresses. The value is also the CSS class."""

    SUCCESS = auto()
    WARNING = auto()
    FAILURE = auto()
    NEUTRAL = auto()


@dataclass(frozen=True)
class Cell:
    """A table cell with a tone. A plain string in a table is a neutral cell."""

    text: str
    tone: Tone = Tone.NEUTRAL


def to_cell(content: str | Cell) -> Cell:
    """Return `content` as a Cell."""
    return content if isinstance(content, Cell) else Cell(content)


@dataclass(frozen=True)
class Chart:
    """An SVG image as a data URI. Only the HTML report shows charts."""

    image_uri: str
    caption: str = ""


@dataclass(frozen=True)
class RunCharts:
    """The charts of a run. A chart without data is None."""

    summary: Chart | None = None
    segments: Chart | None = None
    curves: Chart | None = None
    distributions: Chart | None = None
    funnel: Chart | None = None
    trend: Chart | None = None


@dataclass(frozen=True)
class Headline:
    """The `verdict` on a run, and the `warnings` to consider before acting on it.

    `gate_notes` are for HTML only, since the command line prints the messages of failed gates as its error.
    """

    verdict: Sequence[str]
    warnings: Sequence[str] = ()
    tone: Tone = Tone.NEUTRAL
    gate_notes: Sequence[str] = ()


@dataclass(frozen=True)
class PivotEntry:
    """One cell of a pivot table, with the labels of its row and the name of its column."""

    labels: tuple[str | None, ...]
    column: str | None
    content: str | Cell


@dataclass(frozen=True)
class Table:
    """A table whose first `label_column_count` columns hold text, and whose others hold numbers.

    `key` is the id of its HTML section. `collapsed_rows` are shown on request, in HTML only.
    """

    key: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    label_column_count: int = 1
    note: str = ""
    collapsed_rows: Sequence[Sequence[str | Cell]] = ()
    chart: Chart | None = None

    @classmethod
    def from_entries(
        cls, key: str, title: str, label_names: Sequence[str], entries: Iterable[PivotEntry], note: str = ""
    ) -> Table:
        """Pivot `entries`, with rows and columns in order of first appearance.

        A label that is empty in all entries gets no column. A column without a name is called "value".
        """
        entries = list(entries)
        label_indices = [index for index in range(len(label_names)) if any(entry.labels[index] for entry in entries)]
        columns = list(dict.fromkeys(entry.column for entry in entries))

        cells_by_labels: dict[tuple[str, ...], dict[str | None, str | Cell]] = {}
        for entry in entries:
            labels = tuple(entry.labels[index] or "" for index in label_indices)
            cells_by_labels.setdefault(labels, {})[entry.column] = entry.content

        header = [label_names[index] for index in label_indices]
        header += [column or "value" for column in columns]
        rows = [
            [*labels, *(cells.get(column, MISSING_VALUE) for column in columns)]
            for labels, cells in cells_by_labels.items()
        ]
        return cls(key, title, header, rows, len(label_indices), note)

    def with_chart(self, chart: Chart | None) -> Table:
        """Return this table with `chart` above it."""
        return replace(self, chart=chart)

    def with_collapsed_rows(self, visible_row_count: int, max_row_count: int | None = None) -> Table:
        """Collapse the rows after `visible_row_count`, and drop those after `max_row_count`."""
        return replace(
            self, rows=self.rows[:visible_row_count], collapsed_rows=self.rows[visible_row_count:max_row_count]
        )


@dataclass(frozen=True)
class ChartPanel:
    """A chart that belongs to no table."""

    key: str
    title: str
    chart: Chart | None


@dataclass(frozen=True)
class NoteList:
    """A bulleted list of sentences."""

    key: str
    title: str
    notes: Sequence[str]


@dataclass(frozen=True)
class ExampleList:
    """The recommendation lists of a few users. Only the HTML report shows them."""

    examples: Sequence[ExampleLists]
    shows_user_ids: bool


@dataclass(frozen=True)
class Term:
    """A term and its explanation. `usage_pattern` is a regular expression that matches the uses of the term."""

    name: str
    explanation: str
    usage_pattern: str = ""


@dataclass(frozen=True)
class Glossary:
    """The explanations of the report's `terms`. Only HTML has the space for `metric_terms` too."""

    terms: Sequence[Term]
    metric_terms: Sequence[Term] = ()


@dataclass(frozen=True)
class Methodology:
    """`notes` on how the inputs were read and the metrics computed. Only HTML shows the `formulas`."""

    notes: Sequence[str]
    formula_note: str
    formulas: Sequence[Term]


Block = Headline | Table | ChartPanel | NoteList | ExampleList | Glossary | Methodology
