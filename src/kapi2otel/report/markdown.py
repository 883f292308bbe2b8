"""The report for a post-mortem or a ticket. Text from a log is never taken for markup."""

import re
from collections.abc import Iterator

from kapi2otel.model import words
from kapi2otel.model.text import printable
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Fit, Table
from kapi2otel.report.outline import Bullets, Caveats, Headline, Size, outline
from kapi2otel.report.screen import Story

_MARK = "<!-- kapi2otel report -->"  # so that a later run does not take the file for a log
_SIZE = Size(stories=3, lines=5, rows=10, has_caveats=True)
# Markup, and what a ticket system would make a link, a mention or an emoji of.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&!#$@]|:(?=//|(?!\d\d:)\w+:)|(?<=www)\.|^[-+=]")


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split())))


def render_markdown(report: Report, top: int | None) -> str:
    return "\n".join(_lines(report, top)) + "\n"


def _lines(report: Report, top: int | None) -> Iterator[str]:
    yield from (_MARK, "", _text(report.heading))
    for part in outline(report, Size.top(top) if top else _SIZE):
        yield ""
        match part:
            case Headline():
                yield f"# {_text(part.text)}"
            case Story():
                yield from _story(part, report)
            case Bullets():
                yield from _listing(part)
            case Table():
                yield from _table(part)
            case Caveats():
                yield from ("## Reading this report", "")
                yield from (f"- {_text(caveat)}" for caveat in part.texts)
            case str():
                yield _text(part)


def _cited(text: str, place: str) -> str:
    return f"{_text(text)} ({_text(place)})" if place else _text(text)


def _story(story: Story, report: Report) -> Iterator[str]:
    yield from (f"# {_text(story.headline)}", "")
    for fact in story.facts:
        yield f"- **{fact.label}:** {_cited(fact.text, fact.place)}"
    if others := story.episode.citations[1:]:
        yield "- **More evidence:**"
        for each in sorted(others):
            yield f"  - {_cited(each.says, report.context.short(each.place))}"


def _listing(listing: Bullets) -> Iterator[str]:
    yield from (f"## {listing.title}", "")
    for item in listing.items:
        when = f"**{item.when}:** " if item.when else ""
        yield f"- {when}{_cited(item.text, item.place)}"
    if listing.unlisted:
        yield "- There are more: see `--top`."


def _table(table: Table) -> Iterator[str]:
    yield from (f"## {table.title}", "")
    if table.note:
        yield from (table.note, "")
    yield f"| {' | '.join(column.heading for column in table.columns)} |"
    yield f"|{'|'.join('--:' if column.fit is Fit.NUMBER else '---' for column in table.columns)}|"
    for row in table.rows:
        yield f"| {' | '.join(_text(words.shortened(cell.text, 300)) for cell in row)} |"
    if table.unlisted:
        yield from ("", f"… and {table.unlisted:,} more: see `--top`.")
