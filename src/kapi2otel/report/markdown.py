"""The report for a post-mortem or a ticket. Text from a log is never taken for markup."""

import re
from collections.abc import Iterator

from kapi2otel.model import words
from kapi2otel.model.text import printable
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Fit, Table
from kapi2otel.report.screen import STORIES, lists_of

_MARK = "<!-- kapi2otel report -->"  # so that a later run does not take the file for a log
_ROWS = 10
# Markup, and what a ticket system would make a link, a mention or an emoji of.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&!#$@]|:(?=//|(?!\d\d:)\w+:)|(?<=www)\.|^[-+=]")


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split())))


def render_markdown(report: Report, top: int | None) -> str:
    return "\n".join(_lines(report, top)) + "\n"


def _lines(report: Report, top: int | None) -> Iterator[str]:
    screen = report.screen
    yield from (_MARK, "", _text(report.heading))
    if not screen.stories:
        yield from ("", f"# {_text(screen.headline)}")
    for story in screen.stories[: top or STORIES]:
        yield from ("", f"# {_text(story.headline)}", "")
        for label, text, place, _ in story.facts:
            yield f"- **{label}:** {_text(text)}" + (f" ({_text(place)})" if place else "")
        if others := story.episode.citations[1:]:
            yield "- **More evidence:**"
            for each in sorted(others):
                yield f"  - {_text(each.says)} ({_text(report.context.short(each.place))})"
    if (untold := len(screen.stories) - (top or STORIES)) > 0:
        yield from ("", f"… and {words.counted(untold, 'more incident')}: see `--top`.")
    for note in screen.notes:
        yield from ("", _text(note))
    for title, lines in lists_of(screen, report.context.input.time, top):
        yield from (
            "",
            f"## {title.removesuffix(':')}",
            "",
            *(f"- {_text(line)}" for line in lines),
        )
    if findings := report.findings():
        yield from ("", _text(" ".join(findings)))
    for table in report.tables(top or _ROWS, every_one=top is not None):
        yield from _table(table)
    if caveats := report.caveats():
        yield from ("", "## Reading this report", "")
        yield from (f"- {_text(caveat)}" for caveat in caveats)


def _table(table: Table) -> Iterator[str]:
    yield from ("", f"## {table.title}", "")
    if table.note:
        yield from (table.note, "")
    yield f"| {' | '.join(column.heading for column in table.columns)} |"
    yield f"|{'|'.join('--:' if column.fit is Fit.NUMBER else '---' for column in table.columns)}|"
    for row in table.rows:
        yield f"| {' | '.join(_text(words.shortened(cell.text, 300)) for cell in row)} |"
    if table.unlisted:
        yield from ("", f"… and {table.unlisted:,} more: see `--top`.")
