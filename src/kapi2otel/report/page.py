"""The report as one HTML file that needs no network."""

import jinja2

from kapi2otel.model.text import printable
from kapi2otel.report import chart, words
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import ROWS
from kapi2otel.report.waterfall import lay_out


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kapi2otel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    waterfalls = [lay_out(request) for request in report.slowest]
    return environment.get_template("report.html").render(
        report=report,
        heading=report.heading,
        tables=report.tables(ROWS),
        waterfalls=waterfalls,
        drawn={waterfall.trace_id for waterfall in waterfalls},
        chart=chart.draw(report.timeline, report.stalls) if waterfalls else None,
        frame=chart,
        words=words,
    )
