"""The report for a post-mortem or a ticket. Text from a log is never taken for markup."""

import re
from collections.abc import Iterator

from kapi2otel.model import words
from kapi2otel.model.records import Request
from kapi2otel.model.text import printable
from kapi2otel.report.analyses.episodes import qualifiers
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Cell, Column, Fit, Table

_MARK = "<!-- kapi2otel report -->"  # so that a later run does not take the file for a log
_ROWS = 10
# Markup, and what a ticket system would make a link, a mention or an emoji of.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&!#$@]|:(?=//|(?!\d\d:)\w+:)|(?<=www)\.|^[-+=]")


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split())))


def render_markdown(report: Report, top: int | None) -> str:
    return "\n".join(_lines(report, top or _ROWS)) + "\n"


def _lines(report: Report, rows: int) -> Iterator[str]:
    diagnosis = report.diagnosis
    yield from (_MARK, "", f"# {_text(diagnosis.headline)}", "", _text(report.heading))
    for sentence in filter(None, (diagnosis.advice, *report.findings()[1:])):
        yield from ("", _text(sentence))
    if diagnosis.episodes:
        yield from ("", "## Episodes")
    for episode in diagnosis.episodes:
        yield from ("", f"### {episode.id}. {_text(episode.title)}", "")
        yield from (
            f"{report.when(episode)} UTC; {qualifiers(episode)}.",
            "",
            _text(episode.text),
            "",
        )
        for each in episode.run.evidence():
            yield f"- {_text(each.place)}: {_text(each.says)}"
        if episode.follows is None:
            yield from ("", f"Next: {_text(episode.next)}")
    if diagnosis.unlisted:
        yield from ("", f"{words.counted(diagnosis.unlisted, 'more episode')} not listed.")
    for table in [*report.tables(rows), _slowest(report.slowest[:rows])]:
        yield from _table(table) if table.rows else ()
    if caveats := report.caveats():
        yield from ("", "## Reading this report", "")
        yield from (f"- {_text(caveat)}" for caveat in caveats)


def _slowest(requests: list[Request]) -> Table:
    columns = [
        Column("Time"),
        *(Column(h, Fit.TEXT) for h in ("Operation", "Client", "Cause", "Place")),
    ]
    rows = [
        list(map(Cell, (words.nanoseconds(r.duration), r.operation, r.client, r.cause, r.place)))
        for r in requests
    ]
    return Table("slowest", "Slowest requests", columns, rows)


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
