"""The report in a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from kapi2otel.display.printing import COLOURS, indented, plain
from kapi2otel.model import words
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Cell, Fit, Table
from kapi2otel.report.screen import STORIES, Story, lists_of

_ROWS = 5
_VERDICTS = {"incident": "bold red", "quiet": "bold green", "cannot_tell": "bold yellow"}
_LONGEST_MESSAGE = 220


def draw_report(console: Console, report: Report, top: int | None) -> None:
    screen = report.screen
    console.print(plain(report.heading, "dim"))
    if not screen.stories:
        console.print()
        indented(
            console, plain(screen.headline, _VERDICTS[report.context.diagnosis.verdict.word]), 0
        )
    for story in screen.stories[: top or STORIES]:
        _draw_story(console, story)
    if (untold := len(screen.stories) - (top or STORIES)) > 0:
        console.print(f"\n… and {words.counted(untold, 'more incident')}: see --top", style="dim")
    for note in screen.notes:
        console.print()
        indented(console, plain(note), 0)
    for title, lines in lists_of(screen, report.context.input.time, top):
        _title(console, title)
        for line in lines:
            indented(console, plain(line), 4, "  -")
    if findings := report.findings():
        console.print()
        indented(console, plain(" ".join(findings)), 0)
    for table in report.tables(top or _ROWS, every_one=top is not None):
        _draw_table(console, table)
    if top is not None or not screen.stories:
        console.print()
        for caveat in report.caveats():
            indented(console, plain(caveat, "dim"), 0)


def _draw_story(console: Console, story: Story) -> None:
    console.print()
    indented(console, plain(story.headline, _VERDICTS["incident"]), 0)
    console.print()
    for label, text, place, _ in story.facts:
        line = plain(text)
        line.append(plain(f"  ({place})" if place else "", "dim"))
        indented(console, line, 11, f"  {label}")


def _title(console: Console, title: str) -> None:
    console.print()
    console.print(title, style="bold")


def _draw_table(console: Console, table: Table) -> None:
    _title(console, table.title)
    if table.note:
        indented(console, Text(table.note, "dim"), 2)
    grid = Grid(box=None, pad_edge=False, header_style="dim", expand=True)
    for heading, fit in ((column.heading, column.fit) for column in table.columns):
        grid.add_column(
            heading,
            justify="right" if fit is Fit.NUMBER else "left",
            ratio=1 if fit is Fit.WIDE else None,
            no_wrap=fit is not Fit.WIDE,
            overflow="fold" if fit is Fit.WIDE else "ellipsis",
            max_width=None if fit is Fit.WIDE else 16 if heading == "Client" else 45,
        )
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    console.print(Padding(grid, (0, 0, 0, 2)))
    if table.unlisted:
        console.print(f"  … and {table.unlisted:,} more: see --top", style="dim")


def _cell(cell: Cell) -> Text:
    text = words.shortened(cell.text, _LONGEST_MESSAGE)
    return plain(text, COLOURS[cell.cause] if cell.cause else "")
