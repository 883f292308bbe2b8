"""The command line. Each command is in the module of its name."""

import io
import os
import signal
import sys
from importlib import import_module

import click

from kapi2otel.cli.output import say
from kapi2otel.errors import Error
from kapi2otel.pipeline.workers import collect_less_often

INTERRUPTED = 130
COMMANDS = {
    "convert": "Write spans and log records as OTLP/JSON Lines.",
    "replay": "Export as send does, but moved to the present.",
    "report": "Say what went wrong, when, for whom and why.",
    "requests": "List every request, or count them by any key.",
    "send": "Export spans and log records over OTLP, at their true times.",
    "show": "Draw the slowest requests as waterfalls.",
}


class _LazyGroup(click.Group):
    """Imports only the command that is run, so that none waits for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{name}"), name) if name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kapi2otel", message="%(package)s %(version)s")
def kapi2otel() -> None:
    """Say what went wrong in a Kubernetes control plane, and turn its logs into OpenTelemetry.

    INPUT is a file, a directory, a bundle or - for standard input. Its form is recognised by
    content.

    \b
    Examples:
      kapi2otel report apiserver.log audit.log
      kapi2otel show apiserver.log.gz --top 3
      kubectl -n kube-system logs kube-apiserver-cp-1 | kapi2otel send

    \b
    Shell completion (for zsh or fish, change the word bash):
      eval "$(_KAPI2OTEL_COMPLETE=bash_source kapi2otel)"
    """


def main() -> None:
    # With a closed stream, a write must fail as any other does, and no file may take its number.
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # So that temporary files are removed and workers ended, as after Ctrl-C.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    collect_less_often()
    try:
        code = kapi2otel.main(prog_name="kapi2otel", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except Error as error:
        say(f"error: {error}")
        code = 1
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    sys.exit(code)
