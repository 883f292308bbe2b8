"""The report in a terminal."""

from io import StringIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from kapi2otel.display.printing import COLOURS, indented, plain
from kapi2otel.model import words
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Cell, Fit, Table
from kapi2otel.report.outline import Bullets, Caveats, Headline, Size, outline
from kapi2otel.report.screen import Story

# The first of these that fits is taken.
_SIZES = (
    *(Size(3, 5, 5), Size(2, 5, 5), Size(2, 5, 3), Size(1, 5, 3), Size(1, 3, 3)),
    *(Size(1, 3, 0), Size(1, 2, 0), Size(1, 1, 0)),
)
_MOST_LINES, _USUAL_WIDTH = 45, 100
_VERDICTS = {"incident": "bold red", "quiet": "bold", "cannot_tell": "bold yellow"}
_LONGEST_MESSAGE = 220


def draw_report(console: Console, report: Report, top: int | None) -> None:
    fitting = (size for size in _SIZES if _lines(report, size) <= _MOST_LINES)
    _draw(console, report, Size.top(top) if top else next(fitting, _SIZES[-1]))


def _lines(report: Report, size: Size) -> int:
    """The report says the same on every terminal, so its length is measured on a usual one."""
    text = StringIO()
    _draw(Console(file=text, width=_USUAL_WIDTH, highlight=False, markup=False), report, size)
    return text.getvalue().count("\n")


def _draw(console: Console, report: Report, size: Size) -> None:
    console.print(plain(report.heading, "dim"))
    for part in outline(report, size):
        console.print()
        match part:
            case Headline():
                indented(console, plain(part.text, _VERDICTS[part.verdict]), 0)
            case Story():
                indented(console, plain(part.headline, _VERDICTS["incident"]), 0)
                console.print()
                for fact in part.facts:
                    indented(console, _cited(plain(fact.text), fact.place), 11, f"  {fact.label}")
            case Bullets():
                _draw_listing(console, part)
            case Table():
                _draw_table(console, part)
            case Caveats():
                indented(console, plain(" ".join(part.texts), "dim"), 0)
            case str():
                indented(console, plain(part), 0)


def _cited(text: Text, place: str) -> Text:
    return text + plain(f"  ({place})", "dim") if place else text


def _draw_listing(console: Console, listing: Bullets) -> None:
    title = Text.assemble((listing.title, "bold"))
    if listing.unlisted:
        title.append("  (more with --top)", "dim")
    console.print(title)
    for item in listing.items:
        when = plain(f"{item.when}  " if item.when else "", "cyan")
        indented(console, _cited(Text.assemble(when, plain(item.text)), item.place), 4, "  -")


def _draw_table(console: Console, table: Table) -> None:
    console.print(table.title, style="bold")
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
