"""What a report in text says, and in which order. The terminal and Markdown each draw this."""

from collections.abc import Iterator
from typing import NamedTuple

from kapi2otel.diagnose.episode import Episode
from kapi2otel.model import words
from kapi2otel.report import screen
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Table
from kapi2otel.report.screen import Bullet, Story

_MOST_MINOR = 3


class Size(NamedTuple):
    stories: int  # that are told in full
    lines: int  # of each list
    rows: int  # of each table
    has_caveats: bool = False  # beside an incident too
    is_whole: bool = False  # it has every table

    @classmethod
    def top(cls, number: int) -> "Size":
        return cls(number, number, number, has_caveats=True, is_whole=True)


class Headline(NamedTuple):
    text: str
    verdict: str


class Bullets(NamedTuple):
    title: str
    items: list[Bullet]
    unlisted: int  # or more: a list is cut before it comes here


class Caveats(NamedTuple):
    texts: list[str]


Part = Headline | Story | Bullets | Table | Caveats | str


def outline(report: Report, size: Size) -> Iterator[Part]:
    stories, context = report.screen.stories, report.context
    if not stories:
        yield Headline(report.screen.headline, context.diagnosis.verdict.word)
    yield from stories[: size.stories]
    yield from report.screen.notes
    for listing in _listings(report, size):
        if listing.items:
            yield listing
        elif listing.unlisted:
            yield f"Also: {words.counted(listing.unlisted, 'minor episode')} (see --top)."
    findings, caveats = report.findings(), report.caveats()
    if not (size.is_whole or context.is_about_slowness):
        # A few slow requests get one sentence, and so does a missed objective.
        findings[1:] = findings[1:][-1:] if report.meets_objectives() is False else []
        caveats = context.input.time.caveats()
    if findings:
        yield " ".join(findings)
    if size.rows:
        yield from report.tables(size.rows, every_one=size.is_whole)
    if caveats and (size.has_caveats or (size.rows and not stories)):
        yield Caveats(caveats)


def _listings(report: Report, size: Size) -> Iterator[Bullets]:
    shown, context = report.screen, report.context

    def listing(title: str, items: list[Bullet], most: int = size.lines) -> Bullets:
        return Bullets(title, items[:most], max(0, len(items) - most))

    def line_of(episode: Episode) -> Bullet:
        return Bullet("", f"{screen.when(episode, context.input.time)}, {episode.what}")

    further = [line_of(story.episode) for story in shown.stories[size.stories :]]
    yield listing(words.counted(len(further), "more incident").capitalize(), further)
    changes = listing("Changes", [screen.change_item(each, context) for each in shown.changes])
    shifts = listing("Unusual traffic", [screen.shift_item(each, context) for each in shown.shifts])
    if not (shown.stories or shown.shifts):  # then none came just before anything
        chosen = sorted(shown.changes[: size.lines], key=lambda each: each.time)
        changes = changes._replace(items=[screen.change_item(each, context) for each in chosen])
    # Without an incident, a shift is the nearest thing to a story.
    yield from (changes, shifts) if shown.stories else (shifts, changes)
    messages = [screen.message_item(each, context) for each in shown.messages]
    yield listing("Errors that no episode explains", messages)
    yield listing(shown.chronic_title, [Bullet("", each.what) for each in shown.chronic])

    minor = [Bullet("", text) for text in shown.restarts] + list(map(line_of, shown.minor))
    most = size.lines if size.is_whole else min(size.lines, _MOST_MINOR)
    if shown.stories and not size.is_whole:  # beside an incident, a blip is not worth a line
        lasting = sum(each.kind == "slower" for each in shown.minor)
        most = min(most, len(shown.restarts) + lasting)
    yield listing("Also", minor, most)
