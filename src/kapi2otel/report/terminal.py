"""Waterfalls and the report in a terminal. Text from a log is never taken for markup."""

import math

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from kapi2otel.model import words
from kapi2otel.model.records import Request
from kapi2otel.model.text import printable
from kapi2otel.report.analyses.episodes import qualifiers
from kapi2otel.report.analyses.totals import CauseRow
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Cell, Fit, Table
from kapi2otel.report.waterfall import Bar, Waterfall

_COLOURS = {
    "etcd": "dark_orange",
    "webhook": "medium_purple",
    "cache": "green3",
    "serialize": "dodger_blue1",
    "client": "dark_cyan",
    "encryption": "hot_pink",
    "queue": "gold3",
    "auth": "light_salmon3",
    "server": "steel_blue",
    "unknown": "grey58",
}
_WIDEST = 120
_TIME_WIDTH, _CAUSE_WIDTH = 9, 11
_ROWS = 5
_MOST_MINOR = 3
_VERDICTS = {"incident": "bold red", "quiet": "bold green", "cannot_tell": "bold yellow"}
_LONGEST_MESSAGE = 220


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def new_console() -> Console:
    console = _Console(highlight=False, markup=False, emoji=False)
    console.width = max(60, min(console.width, _WIDEST))
    return console


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _cause(cause: str, *, presumed: bool) -> Text:
    return Text(f"{cause}?" if presumed else cause, _COLOURS[cause])


def _indented(console: Console, text: Text, indent: int, bullet: str = "") -> None:
    for line in text.wrap(console, console.width - indent, overflow="fold"):
        line.rstrip()
        console.print(Text.assemble((bullet.ljust(indent), "dim"), line))
        bullet = ""


def draw_waterfalls(console: Console, waterfalls: list[Waterfall]) -> None:
    for number, waterfall in enumerate(waterfalls, 1):
        title = _text(f"{number}. {waterfall.operation}  {waterfall.time}  ", "bold")
        title += _cause(waterfall.cause, presumed=False)
        console.print(title + Text(" (presumed)" if waterfall.presumed else ""))
        for line in filter(None, (waterfall.what, waterfall.who and f"by {waterfall.who}")):
            _indented(console, _text(line), 3)
        _indented(console, _text(f"{waterfall.when}, {waterfall.where}", "dim"), 3)
        _indented(console, _text(waterfall.ids, "dim"), 3)
        for row in waterfall.rows:
            _draw_row(console, row)
        if waterfall.hidden:
            hidden = words.counted(waterfall.hidden, "brief span")
            _indented(console, Text(f"({hidden} not drawn; --id shows all)", "dim"), 3)
        console.print()
    rows = [row for waterfall in waterfalls for row in waterfall.rows]
    if any(row.time.startswith("≤") for row in rows):
        console.print("≤ ░  the log gives only an upper bound for this span's end", style="dim")
    if any(row.presumed for row in rows):
        console.print(
            "?    the cause is presumed: the log does not time this call by itself", style="dim"
        )


def _draw_row(console: Console, row: Bar) -> None:
    spare = console.width - 3 - _TIME_WIDTH - _CAUSE_WIDTH - 3
    name_width = spare * 5 // 8
    bar_width = spare - name_width
    indent = min(2 * row.depth, name_width // 2)
    name = _text(" " * indent + row.name, "red" if row.error else "")
    name.truncate(name_width, overflow="ellipsis", pad=True)

    start = min(int(row.start * bar_width), bar_width - 1)
    end = min(max(start + 1, round(row.end * bar_width)), bar_width)
    solid = (
        end
        if row.certain_until == row.end
        else max(start, math.floor(row.certain_until * bar_width))
    )
    bar = Text(" " * start + "█" * (solid - start) + "░" * (end - solid), _COLOURS[row.cause])
    bar.pad_right(bar_width - end)
    time = f" {row.time:>{_TIME_WIDTH}} "
    console.print(
        Text.assemble("   ", name, " ", bar, time, _cause(row.cause, presumed=row.presumed))
    )
    if row.detail:
        _indented(console, _text(row.detail, "dim"), indent + 5)
    if row.error:
        _indented(console, _text(f"error: {row.error[:400]}", "red"), indent + 5)


def draw_report(console: Console, report: Report, top: int | None) -> None:
    diagnosis = report.diagnosis
    console.print(_text(report.heading, "dim"))
    console.print()
    _indented(console, _text(diagnosis.headline, _VERDICTS[diagnosis.verdict]), 0)
    if diagnosis.advice:
        _indented(console, _text(diagnosis.advice), 0)
    _draw_episodes(console, report, top)
    if findings := report.findings()[1:]:
        console.print()
        _indented(console, _text(" ".join(findings)), 0)
    if report.causes:
        _draw_causes(console, report.causes)
    for table in report.tables(top or _ROWS):
        if table.is_in_terminal:
            _draw_table(console, table)
    if report.slowest:
        _draw_slowest(console, report.slowest[: top or _ROWS])
    if report.caveats():
        _title(console, "Reading this report")
    for caveat in report.caveats():
        _indented(console, _text(caveat, "dim"), 4, "  -")


def _draw_episodes(console: Console, report: Report, top: int | None) -> None:
    episodes = report.diagnosis.episodes
    minor = [each for each in episodes if not each.root().is_major]
    hidden = sorted(minor, key=lambda each: -each.run.count)[top or _MOST_MINOR :]
    for episode in (each for each in episodes if each not in hidden):
        line = _text(f"{report.when(episode)}  ", "dim")
        line.append(_text(episode.title, "not dim bold" if episode.is_major else "not dim"))
        line.append(_text(f"  {qualifiers(episode)}"))
        if episode.follows is None:
            console.print()
        _indented(console, line, 4, f"{episode.id:>2}.")
        _indented(console, _text(episode.text), 4)
        if episode.follows is None:
            for each in episode.run.evidence(1):
                says = words.shortened(each.says, _LONGEST_MESSAGE)
                _indented(console, _text(f"{each.place}: {says}", "dim"), 4)
            if episode.is_major:
                _indented(console, _text(f"Next: {episode.next}", "dim"), 4)
    if left_out := len(hidden) + report.diagnosis.unlisted:
        console.print(
            f"\n… and {words.counted(left_out, 'more episode')}: see --top or --json", style="dim"
        )


def _title(console: Console, title: str) -> None:
    console.print()
    console.print(title, style="bold")


def _draw_causes(console: Console, causes: list[CauseRow]) -> None:
    _title(console, "Time by cause")
    width = console.width - 34
    for row in causes:
        bar = "█" * round(row.share * width) or "▏"
        figures = f"{words.duration(row.total_ms):>10} {words.percent(row.share):>5}  "
        colour = _COLOURS[row.cause]
        console.print(Text.assemble((f"  {row.cause:<11}", colour), figures, (bar, colour)))


def _draw_table(console: Console, table: Table) -> None:
    _title(console, table.title)
    if table.note:
        _indented(console, Text(table.note, "dim"), 2)
    grid = Grid(box=None, pad_edge=False, header_style="dim", expand=True)
    for heading, fit in table.columns:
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
    return _text(text, _COLOURS[cell.cause] if cell.cause else "")


def _draw_slowest(console: Console, requests: list[Request]) -> None:
    _title(console, "Slowest requests")
    for request in requests:
        line = Text(f"{words.nanoseconds(request.duration):>9}  ", "bold")
        line.append(_cause(request.cause, presumed=request.is_presumed))
        line.append(_text(f"  {request.operation}, by {request.client}", "not bold"))
        _indented(console, line, 0)
        where = f"{request.trace_id}  {request.place}"
        _indented(console, _text(where, "dim"), 11)
