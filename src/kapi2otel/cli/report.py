"""`kapi2otel report`"""

from pathlib import Path

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.model.entries import Wants
from kapi2otel.model.records import WARN
from kapi2otel.pipeline.options import View, as_they_are
from kapi2otel.report import words


@click.command(short_help="Say what was slow, when, for whom and why.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write the report as one HTML file that opens offline.",
)
@reading_command
def report(reading: Reading, as_json: bool, html: Path | None) -> None:
    """Say what was slow, when, for whom and why. No backend is needed.

    Give the audit log as well to add status codes, users and queueing.

    \b
    Examples:
      kapi2otel report apiserver.log
      kapi2otel report apiserver.log audit.log --html incident.html
    """
    from kapi2otel.delivery.files import replacing
    from kapi2otel.report.assemble import Reporter

    if as_json and html:
        raise click.UsageError("Give --json or --html, not both.")
    reporter = Reporter()
    for output in reading.outputs(View(Wants(least_severity=WARN), as_they_are), writing=[html]):
        for records in output.products:
            reporter.add(records)
    summary = reading.summary
    heading = ", ".join(Path(name).name or name for name in reading.arguments[:3])
    heading += ", …" if len(reading.arguments) > 3 else ""
    if summary.first and summary.last:
        heading += f": {words.period(summary.first, summary.last)}"
    content = reporter.report(heading, summary.coverage())

    if as_json:
        click.echo(content.as_json())
    elif html:
        from kapi2otel.report import page

        with replacing(html) as file:
            file.write(page.render(content).encode())
        reading.closing_lines.append(f"Wrote {html}.")
    else:
        from kapi2otel.report import terminal

        terminal.draw_report(terminal.new_console(), content)
