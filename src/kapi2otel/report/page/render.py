"""Putting the page together from its templates and its data."""

from operator import itemgetter
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec

from kapi2otel.model import words
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS
from kapi2otel.report import screen
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Filters, Values
from kapi2otel.report.page.chart import chart_of
from kapi2otel.report.page.commands import command_facts
from kapi2otel.report.page.held import SAMPLE, as_held, held_requests
from kapi2otel.report.page.links import KINDS, create_sets, look_up


def render_page(report: Report, *, arguments: list[str] | None, ui_url: str | None) -> str:
    """`arguments` read the same input again, for the commands that the page offers."""
    context, diagnosis = report.context, report.context.diagnosis
    tables = report.tables(context.rows, every_one=True)
    told = [change for each in diagnosis.episodes for change in (each.trigger, each.ended_by)]
    changes = list(dict.fromkeys(filter(None, [*diagnosis.changes, *told])))
    create_sets(report, changes, diagnosis.shifts)
    sets = [{"set": name} for (name,) in context.store.all('SELECT DISTINCT "set" FROM sets')]
    cells = [cell for table in tables for row in (*table.rows, *table.leaders) for cell in row]
    links: list[Filters] = [{}, {"among": "logged"}, *({"only": kind} for kind in KINDS), *sets]
    links += [each | {"only": "failed"} for each in sets]
    links += [cell.link for cell in cells if cell.link]
    found = list(look_up(context.store, links))
    totals = {_address(each.filters): each.total for each in found}
    data = held_requests(context, found) | {
        "totals": totals,
        "kinds": {name: kind.words for name, kind in KINDS.items()},
        "changes": [_mark(each.time, each.time, each.text) for each in changes],
        "shifts": [
            _mark(each.start, each.end, each.text) | {"isListed": each in report.screen.shifts}
            for each in diagnosis.shifts
        ],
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
        diagnosis=diagnosis,
        changes=changes,
        totals=totals,
        sample=SAMPLE,
        tables=tables,
        inputs=_inputs(report),
        left_out=_left_out(report),
        data=_as_script(data),
        words=words,
        say=screen,
        address=_address,
    )


def _inputs(report: Report) -> list[Values]:
    data = report.data()
    rows = data["instances"] + data["other_components"]
    return sorted(rows, key=itemgetter("service", "instance"))


def _as_script(data: dict[str, Any]) -> str:
    """Inside a script element, only "<" can begin anything."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _mark(start: int, end: int, text: str) -> dict[str, Any]:
    return {"bands": [(start // MS, end // MS)], "title": printable(text)}


def _address(filters: Filters) -> str:
    pairs = [(key, as_held(value)) for key, value in sorted(filters.items())]
    return "#" + urlencode([("view", "requests"), *pairs], errors="replace")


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
