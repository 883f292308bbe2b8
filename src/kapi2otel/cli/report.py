"""`kapi2otel report`"""

import shlex
from pathlib import Path

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.model import words
from kapi2otel.model.entries import FOR_A_DIAGNOSIS
from kapi2otel.pipeline.options import View

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_MOST_NAMED = 3


@click.command(short_help="Say what went wrong, when, for whom and why.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=_FILE, help="Write the report as one HTML file that opens offline.")
@click.option("--markdown", type=_FILE, help="Write the report for a post-mortem or a ticket.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="Rows in each table. [default: 5 in a terminal, 10 in Markdown, else 50]",
)
@click.option("--ui-url", type=values.URL, metavar="URL", help="Jaeger's UI, for links in --html.")
@reading_command
def report(
    reading: Reading,
    as_json: bool,
    html: Path | None,
    markdown: Path | None,
    top: int | None,
    ui_url: str | None,
) -> None:
    """Say what went wrong, when, for whom and why. No backend is needed.

    Give all the logs that you have: each apiserver's, the audit logs, etcd's and the controller
    manager's. --json, --html and --markdown combine.

    \b
    Examples:
      kapi2otel report apiserver.log
      kapi2otel report logs/ --html incident.html --markdown incident.md
    """
    from kapi2otel.delivery.files import replacing
    from kapi2otel.report.assemble import Reporter, digest
    from kapi2otel.report.model import ROWS

    reporter = Reporter(top or ROWS, for_a_page=html is not None)
    writing = [html, markdown, Path("-") if as_json else None]
    for output in reading.outputs(View(FOR_A_DIAGNOSIS, digest), writing=writing):
        for batch in output.products:
            reporter.add(batch)
    content = reporter.report(_heading(reading), reading.summary.coverage())
    reading.has_explained_no_blocks = True

    files = {}
    if html:
        from kapi2otel.report.page import render_page

        names = list(map(reading.shown, reading.arguments))
        command = shlex.join(names) if len(names) <= 2 * _MOST_NAMED else "INPUT..."
        files[html] = render_page(content, command=command, ui_url=ui_url)
    if markdown:
        from kapi2otel.report.markdown import render_markdown

        files[markdown] = render_markdown(content, top)
    for path, text in files.items():
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
        reading.closing_lines.append(f"Wrote {path}.")
    if as_json:
        click.echo(content.as_json())
    elif not files:
        from kapi2otel.report import terminal

        terminal.draw_report(terminal.new_console(), content, top)


def _heading(reading: Reading) -> str:
    names = list(dict.fromkeys(reading.shown(_last_name(name)) for name in reading.arguments))
    heading = ", ".join(names[:_MOST_NAMED]) + (", …" if len(names) > _MOST_NAMED else "")
    first, last = reading.summary.first, reading.summary.last
    return f"{heading}: {words.period(first, last)}" if first and last else heading


def _last_name(argument: str) -> str:
    """A pattern goes by its folder, since `*.gz` says nothing."""
    names = [part for part in Path(argument).parts if "*" not in part]
    return names[-1] if names else argument
