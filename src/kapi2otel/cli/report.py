"""`kapi2otel report`"""

import json
from pathlib import Path

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.model import WARN
from kapi2otel.pipeline.options import Rendering, unchanged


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
    from kapi2otel.export.files import replacing
    from kapi2otel.report import messages, words
    from kapi2otel.report.digest import Digest

    if as_json and html:
        raise click.UsageError("Give --json or --html, not both.")
    digest = Digest()
    for output in reading.outputs(Rendering(unchanged, messages.summarise, WARN), writing=[html]):
        for trace in output.traces:
            digest.add(trace.product)
        for summarised in output.records.values():
            for message in summarised:
                digest.messages.add(message)
    summary = reading.summary
    content = digest.report(
        summary.time_range(),
        filtered=sum(n for reason, n in summary.filtered().items() if "--" in reason),
        has_audit_log=bool(summary.counts["audit_events"]),
    )
    heading = ", ".join(Path(name).name or name for name in reading.arguments[:3])
    heading += ", …" if len(reading.arguments) > 3 else ""
    if summary.first and summary.last:
        heading += f": {words.period(summary.first, summary.last)}"

    if as_json:
        click.echo(json.dumps(content, indent=2))
    elif html:
        from kapi2otel.report import page

        with replacing(html) as file:
            file.write(page.render(digest, content, heading).encode())
        reading.closing_lines.append(f"Wrote {html}.")
    else:
        from kapi2otel.report import terminal

        terminal.draw_report(terminal.new_console(), content, heading)
