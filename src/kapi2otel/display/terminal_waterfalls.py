"""Waterfalls in a terminal."""

import math

from rich.console import Console
from rich.text import Text

from kapi2otel.display.printing import COLOURS, indented, plain
from kapi2otel.display.waterfall import Bar, Waterfall
from kapi2otel.model import words

_TIME_WIDTH, _CAUSE_WIDTH = 9, 11


def _cause(cause: str, *, presumed: bool) -> Text:
    return Text(f"{cause}?" if presumed else cause, COLOURS[cause])


def draw_waterfalls(console: Console, waterfalls: list[Waterfall]) -> None:
    for number, waterfall in enumerate(waterfalls, 1):
        title = plain(f"{number}. {waterfall.operation}  {waterfall.time}  ", "bold")
        title += _cause(waterfall.cause, presumed=False)
        console.print(title + Text(" (presumed)" if waterfall.presumed else ""))
        for line in filter(None, (waterfall.what, waterfall.who and f"by {waterfall.who}")):
            indented(console, plain(line), 3)
        indented(console, plain(f"{waterfall.when}, {waterfall.where}", "dim"), 3)
        indented(console, plain(waterfall.ids, "dim"), 3)
        for row in waterfall.rows:
            _draw_row(console, row)
        if waterfall.hidden:
            hidden = words.counted(waterfall.hidden, "brief span")
            indented(console, Text(f"({hidden} not drawn; --id shows all)", "dim"), 3)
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
    name = plain(" " * indent + row.name, "red" if row.error else "")
    name.truncate(name_width, overflow="ellipsis", pad=True)

    start = min(int(row.start * bar_width), bar_width - 1)
    end = min(max(start + 1, round(row.end * bar_width)), bar_width)
    solid = (
        end
        if row.certain_until == row.end
        else max(start, math.floor(row.certain_until * bar_width))
    )
    bar = Text(" " * start + "█" * (solid - start) + "░" * (end - solid), COLOURS[row.cause])
    bar.pad_right(bar_width - end)
    time = f" {row.time:>{_TIME_WIDTH}} "
    console.print(
        Text.assemble("   ", name, " ", bar, time, _cause(row.cause, presumed=row.presumed))
    )
    if row.detail:
        indented(console, plain(row.detail, "dim"), indent + 5)
    if row.error:
        indented(console, plain(f"error: {row.error[:400]}", "red"), indent + 5)
