"""Render blocks for the terminal and as Markdown. Neither shows charts or example lists."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from receval.report.blocks import Block, Cell, Glossary, Headline, Methodology, NoteList, Table, Tone, to_cell
from receval.report.page import build_page, prune_blocks
from receval.report.tables import SUMMARY_KEY
from receval.schema.run import Run

# The width for logs and pipes, which have none of their own.
DEFAULT_WIDTH = 160
TONE_STYLES = {Tone.SUCCESS: "green", Tone.WARNING: "yellow", Tone.FAILURE: "red", Tone.NEUTRAL: ""}


def print_run(run: Run, console: Console | None = None, details: bool = False) -> None:
    """Print the headline and the summary of `run`, or with `details` every table and note."""
    console = console or _create_console()
    page = build_page(run)
    blocks = page if details else prune_blocks([block for block in page if _is_essential(block)])
    print_blocks(sorted(blocks, key=_get_terminal_position), console)
    if not details:
        _print_details_hint(console, [block for block in page if not _is_essential(block)])


def _is_essential(block: Block) -> bool:
    """Return whether to print `block` without `details`. The methodology states what was inferred about the inputs."""
    if isinstance(block, Table):
        return block.key == SUMMARY_KEY
    return isinstance(block, Headline | Glossary | Methodology)


def _get_terminal_position(block: Block) -> int:
    """Swap the two ends of the page, since the last lines are those that a terminal leaves in view."""
    if isinstance(block, Methodology):
        return -1
    return 1 if isinstance(block, Headline) else 0


def _print_details_hint(console: Console, omitted_blocks: Sequence[Block]) -> None:
    counts = {
        "table": sum(isinstance(block, Table) for block in omitted_blocks),
        "note": sum(len(block.notes) for block in omitted_blocks if isinstance(block, NoteList)),
    }
    phrases = [f"{count} more {noun}{'s' if count > 1 else ''}" for noun, count in counts.items() if count]
    if phrases:
        _print_lines(console, [f"For {' and '.join(phrases)}, add --details, or call .print(details=True)."], "dim")


def print_blocks(blocks: Sequence[Block], console: Console | None = None, separates_rows: bool = False) -> None:
    """Print `blocks` in order. With `separates_rows`, tables have a rule after each row."""
    console = console or _create_console()
    printed_blocks = [block for block in blocks if _has_text_form(block)]
    for index, block in enumerate(printed_blocks):
        if index:
            console.print()
        match block:
            case Headline():
                _print_lines(console, block.verdict, "bold red" if block.tone is Tone.FAILURE else "bold")
                _print_lines(console, block.warnings, TONE_STYLES[Tone.WARNING])
            case Table():
                _print_table(console, block, separates_rows)
            case NoteList():
                _print_lines(console, [block.title], "bold")
                _print_lines(console, [f"- {note}" for note in block.notes])
            case Glossary():
                _print_lines(console, _format_terms(block), "dim")
            case Methodology():
                _print_lines(console, block.notes, "dim")


def _print_table(console: Console, table: Table, separates_rows: bool) -> None:
    grid = rich.table.Table(
        box=box.HORIZONTALS if separates_rows else box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        show_lines=separates_rows,
        collapse_padding=True,
    )
    for index, name in enumerate(table.header):
        # A number may wrap on a narrow terminal, but is never truncated.
        grid.add_column(
            Text(_remove_control_characters(name)),
            justify="left" if index < table.label_column_count else "right",
            overflow="fold",
        )
    for row in table.rows:
        cells = map(to_cell, row)
        grid.add_row(*(Text(_remove_control_characters(cell.text), TONE_STYLES[cell.tone]) for cell in cells))
    console.print(Text(_remove_control_characters(table.title), "bold"), grid, sep="\n")
    if note := _format_table_note(table):
        console.print(Text(note, "dim"))


def _print_lines(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        console.print(Text(_remove_control_characters(line), style), soft_wrap=True)


def _create_console() -> Console:
    return Console(width=None if sys.stdout.isatty() else DEFAULT_WIDTH)


def capture_output(print_to: Callable[[Console], None]) -> str:
    """Return the text that `print_to` prints to the console that it receives."""
    buffer = io.StringIO()
    print_to(Console(file=buffer, width=DEFAULT_WIDTH, force_jupyter=False))
    return buffer.getvalue()


def render_markdown(run: Run) -> str:
    """Return the report of `run` as Markdown."""
    return render_markdown_blocks(build_page(run))


def render_markdown_tables(tables: Sequence[Table]) -> str:
    """Return `tables` as the sections of a Markdown document."""
    return render_markdown_blocks(tables, heading="##")


def render_markdown_blocks(blocks: Sequence[Block], heading: str = "###") -> str:
    """Return `blocks` as Markdown. `heading` is the prefix of their titles."""
    paragraphs = []
    for block in filter(_has_text_form, blocks):
        match block:
            case Headline():
                paragraphs += [f"**{_escape_markdown(line)}**" for line in block.verdict]
                paragraphs.append(_format_bullets(block.warnings))
            case Table():
                paragraphs.append(f"{heading} {_escape_markdown(block.title)}")
                paragraphs += [_format_markdown_table(block), _format_table_note(block)]
            case NoteList():
                paragraphs += [f"{heading} {_escape_markdown(block.title)}", _format_bullets(block.notes)]
            case Glossary():
                paragraphs += [f"{heading} Terms", _format_bullets(_format_terms(block))]
            case Methodology():
                paragraphs += [f"{heading} Methodology", _format_bullets(block.notes)]
    return "\n\n".join(filter(None, paragraphs))


def _format_markdown_table(table: Table) -> str:
    def escape_row(row: Sequence[str | Cell]) -> list[str]:
        return [_escape_markdown(to_cell(content).text) for content in row]

    alignments = ["---" if index < table.label_column_count else "---:" for index in range(len(table.header))]
    rows = [escape_row(table.header), alignments, *map(escape_row, table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _format_bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_markdown(line)}" for line in lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)[_@]", r"\\\g<0>", _remove_control_characters(text))


def _has_text_form(block: Block) -> bool:
    if isinstance(block, Glossary):
        return bool(block.terms)
    return isinstance(block, Headline | Table | NoteList | Methodology)


def _format_terms(glossary: Glossary) -> list[str]:
    return [f"{term.name}: {term.explanation}." for term in glossary.terms]


def _format_table_note(table: Table) -> str:
    if not table.collapsed_rows:
        return table.note
    return f"{table.note} {len(table.collapsed_rows)} more rows are in the HTML report.".lstrip()


def _remove_control_characters(text: str) -> str:
    """Replace control characters with spaces. Names come from the data, and must not move the cursor."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
