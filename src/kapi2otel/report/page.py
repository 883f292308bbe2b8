"""The report as one HTML file that needs no network."""

from typing import Any

import jinja2

from kapi2otel.report import chart, words
from kapi2otel.report.digest import Digest
from kapi2otel.report.tables import tables
from kapi2otel.report.waterfall import lay_out
from kapi2otel.text import printable

_ROWS = 50


def render(digest: Digest, report: dict[str, Any], heading: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kapi2otel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    waterfalls = [lay_out(trace) for trace in digest.slowest.traces()]
    return environment.get_template("report.html").render(
        report=report,
        heading=heading,
        tables=tables(report, _ROWS),
        waterfalls=waterfalls,
        drawn={waterfall.trace_id for waterfall in waterfalls},
        chart=chart.draw(digest.timeline, report["stalls"]) if waterfalls else None,
        frame=chart,
        words=words,
    )
