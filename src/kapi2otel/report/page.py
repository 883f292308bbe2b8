"""The report as one HTML file that needs no network."""

from typing import Any
from urllib.parse import urlencode

import jinja2
import orjson

from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.load import OTHERS
from kapi2otel.model import words
from kapi2otel.model.records import Request
from kapi2otel.model.text import printable, valid_unicode
from kapi2otel.model.units import MS, SECOND, in_ms, rfc3339
from kapi2otel.report.analyses.episodes import qualifiers
from kapi2otel.report.analyses.replicas import InstanceRow, instance_rows
from kapi2otel.report.assemble import Report
from kapi2otel.report.waterfall import lay_out
from kapi2otel.stages.where import KEYS

# Requests take no more of the page than this, so that it stays under 5 MB.
_REQUEST_BYTES = 3_500_000
_LONGEST_TEXT = 600
_MOST_LANES = 12


def render_page(report: Report, *, command: str, ui_url: str | None) -> str:
    """`command` names the inputs as a command line would, for the page's hints."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kapi2otel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    scene = report.diagnosis.scene
    replicas = instance_rows(scene, of_the_api=True)
    data = _data(report, replicas) | {"inputs": valid_unicode(command), "uiUrl": ui_url}
    return environment.get_template("report.html").render(
        report=report,
        tables=report.tables(report.coverage.rows),
        inputs=replicas + instance_rows(scene, of_the_api=False),
        # Inside a script element, only "<" can begin anything.
        data=orjson.dumps(data).decode().replace("<", "\\u003c"),
        command=command,
        words=words,
        qualifiers=qualifiers,
        address=_address,
        filter_of=_filter_of,
    )


def _address(filters: dict[str, str]) -> str:
    return "#" + urlencode({"view": "requests", **filters}, errors="replace")


def _filter_of(episode: Episode) -> dict[str, str]:
    """Return the filter that finds the requests that an episode hit."""
    filters = {"from": rfc3339(episode.start - SECOND), "to": rfc3339(episode.end + SECOND)}
    if episode.kind == "webhook" and episode.subject:
        filters["webhook"] = episode.subject
    elif episode.kind in ("throttled", "aggregated_api"):
        filters["status"] = "429" if episode.kind == "throttled" else "503"
    return filters


def _data(report: Report, replicas: list[InstanceRow]) -> dict[str, Any]:
    scene = report.diagnosis.scene
    requests, size = [], 0
    for request in report.timeline.requests():
        requests.append(_request(request))
        if (
            size := size + len(orjson.dumps(requests[-1])) + 6 * str(requests[-1]).count("<")
        ) > _REQUEST_BYTES:
            break
    load = scene.load.by["status"].series
    series = load if load.cells else report.timeline.slow
    failing = [series.row(status) for status in load.totals() if status != OTHERS and status >= 429]
    worst_first = sorted(replicas, key=lambda row: -row.slow_requests)
    return {
        "first": report.coverage.time.first,
        "last": report.coverage.time.last,
        "lanes": sorted(valid_unicode(row.instance) for row in worst_first[:_MOST_LANES]),
        "episodes": [
            {
                "id": each.id,
                "title": valid_unicode(each.title),
                "start": each.start / MS,
                "end": each.end / MS,
                "major": each.is_major,
                "instances": list(map(valid_unicode, each.instances)),
            }
            for each in report.diagnosis.episodes
        ],
        "load": {
            "what": "requests" if load.cells else "slow requests",
            "start": series.first * series.width * 1000 if series.cells else 0,
            "step": series.width * 1000,
            "all": series.total_row(),
            "failed": [sum(column) for column in zip(*failing, strict=True)],
        },
        "requests": requests,
        "listable": report.timeline.count,
    }


def _request(request: Request) -> dict[str, Any]:
    fields = {
        "trace": request.trace_id if request.trace else "",
        "audit": request.audit_id,
        "operation": request.operation,
        "path": request.path + (f"?{request.query}" if request.query else ""),
        "verb": request.verb,
        "resource": request.resource,
        "status": str(request.status or ""),
        "error": request.error or "",
        "user": request.user,
        "client": request.client,
        "address": request.address,
        "instance": request.source.instance,
        "cause": request.cause if request.trace else "",
        "place": request.place,
    }
    shown = {key: _shown(text) for key, text in fields.items() if text}
    bars = [
        [
            *(bar.depth, _shown(bar.name), _shown(bar.detail), bar.time, bar.cause, bar.presumed),
            *(round(100 * at, 1) for at in (bar.start, bar.certain_until, bar.end)),
            _shown(bar.error or ""),
        ]
        for bar in lay_out(request).rows
    ]
    return shown | {
        "id": request.trace_id,
        "start": round(request.start / MS),
        "took": in_ms(request.duration),
        "webhook": [_shown(name) for name in KEYS["webhook"](request) if name],
        "bars": bars if request.trace else [],  # in the order of `drawBar`'s arguments
    }


def _shown(text: str) -> str:
    return printable(valid_unicode(words.shortened(text, _LONGEST_TEXT)))
