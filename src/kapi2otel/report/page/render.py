"""Putting the page together from its templates and its data."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec

from kapi2otel.diagnose.episode import Episode
from kapi2otel.model import words
from kapi2otel.model.text import printable
from kapi2otel.report import screen
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Link, Values
from kapi2otel.report.page.chart import chart_of
from kapi2otel.report.page.commands import command_facts
from kapi2otel.report.page.held import held_requests, set_of

_STORIES, _NAMED_STORIES = 3, 10  # those after the first few get a line each


def render_page(report: Report, *, arguments: list[str] | None, ui_url: str | None) -> str:
    """`arguments` read the same input again, for the commands that the page offers."""
    context = report.context
    tables = report.tables(context.rows, every_one=True)
    links = [cell.link for table in tables for row in table.rows for cell in row if cell.link]
    links += filter(None, map(_link_of, context.diagnosis.episodes))
    data = held_requests(report, links) | {
        "links": [link._asdict() for link in links],
        "chart": chart_of(context),
        "command": arguments and command_facts(context, arguments),
        "uiUrl": ui_url,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kapi2otel.report.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        report=report,
        diagnosis=context.diagnosis,
        tables=tables,
        inputs=_inputs(report),
        left_out=_left_out(report),
        data=_as_script(data),
        stories=_STORIES,
        named_stories=_NAMED_STORIES,
        words=words,
        when=partial(screen.when, time=context.input.time),
        impact_of=screen.impact_of,
        link_of=_link_of,
        address=_address,
    )


def _inputs(report: Report) -> list[Values]:
    data = report.data()
    rows = data["instances"] + data["other_components"]
    return sorted(rows, key=itemgetter("service", "instance"))


def _as_script(data: dict[str, Any]) -> str:
    """Inside a script element, only "<" can begin anything."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _link_of(episode: Episode) -> Link | None:
    impact = episode.impact
    return (
        Link({"set": set_of(episode.id)}, impact.requests) if impact and impact.requests else None
    )


def _address(filters: Mapping[str, str]) -> str:
    return "#" + urlencode({"view": "requests", **filters}, errors="replace")


def _left_out(report: Report) -> list[str]:
    """Say which requests the list cannot have."""
    context, notes = report.context, []
    if not context.diagnosis.scene.coverage.shows_requests:
        notes.append(
            "The input has no audit log or access lines, so it shows only the requests that were "
            "slow enough for a Trace block. Those that failed fast are missing."
        )
    if flags := [flag for flag, value in context.select.as_flags().items() if value]:
        notes.append(
            f"This report was made with {words.listed(flags)}, and has only the requests that pass."
        )
    return notes
