"""`kapi2otel report`"""

import glob
import os
from pathlib import Path

import click

from kapi2otel.cli import values
from kapi2otel.cli.output import say
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.cli.storing import STORE_OPTION, stored
from kapi2otel.display.printing import new_console
from kapi2otel.files import replacing
from kapi2otel.model.text import valid_unicode
from kapi2otel.model.units import SLOW
from kapi2otel.pipeline.storing import FOR_A_PAGE, FOR_A_REPORT
from kapi2otel.report.assemble import Report, build_report
from kapi2otel.report.markdown import render_markdown
from kapi2otel.report.model import InputFacts
from kapi2otel.report.terminal import draw_report

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_MOST_NAMED = 3
_CHECK_FAILED = 4


@click.command
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=_FILE, help="Write the report as one HTML file that opens offline.")
@click.option("--markdown", type=_FILE, help="Write the report for a post-mortem or a ticket.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="Show every table, and this many rows, incidents and other episodes.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["incident", "slo"]),
    multiple=True,
    help="Exit with 4 if there is an incident, or if a latency objective of Kubernetes is missed. "
    "May be repeated.",
)
@click.option("--ui-url", type=values.URL, metavar="URL", help="Jaeger's UI, for links in --html.")
@STORE_OPTION
@reading_command
def report(
    reading: Reading,
    as_json: bool,
    html: Path | None,
    markdown: Path | None,
    top: int | None,
    fail_on: tuple[str, ...],
    ui_url: str | None,
    store_file: Path | None,
) -> None:
    """Say what went wrong, when, for whom and why. No backend is needed.

    Give all the logs that you have: each apiserver's, the audit logs, etcd's and the controller
    manager's. --json, --html and --markdown combine.

    \b
    Examples:
      kapi2otel report apiserver.log
      kapi2otel report logs/ --html incident.html --markdown incident.md
    """

    writing = [html, markdown, Path("-") if as_json else None]
    store = stored(reading, FOR_A_PAGE if html else FOR_A_REPORT, store_file, writing=writing)
    arguments, summary = _arguments(reading, store_file), reading.summary
    from_the_store = arguments if store_file and arguments else ()
    facts = InputFacts(_name(reading), summary.time_range(), summary.counts, from_the_store)
    content = build_report(store, facts, reading.options.select, top)
    reading.has_explained_no_blocks = True

    _check(content, fail_on, reading)  # before any output, whose reader may leave
    files = {}
    if html:
        from kapi2otel.report.page.render import render_page

        files[html] = render_page(content, arguments=arguments, ui_url=ui_url)
    if markdown:
        files[markdown] = render_markdown(content, top)
    for path, text in files.items():
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
        reading.closing_lines.append(f"Wrote {path}.")
    if as_json:
        click.echo(content.as_json())
    elif not files:
        draw_report(new_console(), content, top)


def _check(content: Report, fail_on: tuple[str, ...], reading: Reading) -> None:
    verdict, meets_objectives = content.context.diagnosis.verdict.word, content.meets_objectives()
    if "slo" in fail_on and meets_objectives is None:
        say("warning: --fail-on slo has no answer, since the input shows no fast requests.")
    if "incident" in fail_on and verdict == "cannot_tell":
        say("warning: --fail-on incident has no answer: the verdict is that it cannot tell.")
    failed = {"incident": verdict == "incident", "slo": meets_objectives is False}
    reading.code_of_the_check = _CHECK_FAILED if any(failed[each] for each in fail_on) else 0


def _arguments(reading: Reading, store_file: Path | None) -> list[str] | None:
    """Return the arguments that read the same input again, if any can."""
    options = reading.options
    if options.redact or not all(
        os.path.exists(name) or glob.glob(name) for name in reading.arguments
    ):
        return None
    zone = options.timezone and str(options.timezone)
    flags = {"--year": options.year, "--timezone": zone, "--id-salt": options.id_salt}
    flags["--slow-after"] = f"{options.slow_after}ns" if options.slow_after != SLOW else None
    flags["--store"] = str(store_file or "")
    given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    paths = [f"./{name}" if name.startswith("-") else name for name in reading.arguments]
    return [valid_unicode(word) for word in (*paths, *given)]


def _name(reading: Reading) -> str:
    names = list(dict.fromkeys(reading.shown(_last_name(name)) for name in reading.arguments))
    return valid_unicode(
        ", ".join(names[:_MOST_NAMED]) + (", …" if len(names) > _MOST_NAMED else "")
    )


def _last_name(argument: str) -> str:
    """A pattern goes by its folder, since `*.gz` says nothing."""
    names = [part for part in Path(argument).parts if "*" not in part]
    return names[-1] if names else argument
