"""`kapi2otel show`"""

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.errors import Error
from kapi2otel.model import Trace
from kapi2otel.pipeline.options import Rendering, unchanged


@click.command(short_help="Draw the slowest requests as waterfalls.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", default=5, help="How many to draw. [default: 5]"
)
@click.option("--id", "wanted", metavar="ID", help="Draw the request with this audit or trace id.")
@reading_command
def show(reading: Reading, top: int, wanted: str | None) -> None:
    """Draw the slowest requests as waterfalls in the terminal.

    \b
    Examples:
      kapi2otel show apiserver.log --top 3
      kapi2otel show apiserver.log --id 868f6592-a0b0-4fba-af24-fa4e5b46bdd1
    """
    from kapi2otel.report import terminal
    from kapi2otel.report.facts import Slowest, is_stream
    from kapi2otel.report.waterfall import lay_out

    slowest = Slowest(top)
    for output in reading.outputs(Rendering(unchanged, None)):
        for trace in (finished.product for finished in output.traces):
            if _has_id(trace, wanted) if wanted else not is_stream(trace):
                slowest.add(trace)
    if wanted and not slowest.traces():
        raise Error(f"no trace has the id {wanted}. Only requests of 500 ms or more have one.")
    waterfalls = [lay_out(trace, every_span=bool(wanted)) for trace in slowest.traces()]
    terminal.draw_waterfalls(terminal.new_console(), waterfalls)


def _has_id(trace: Trace, wanted: str) -> bool:
    is_trace_id = trace.trace_id == wanted.replace("-", "").lower()
    return is_trace_id or any(span.attributes.get("audit-id") == wanted for span in trace.spans[:2])
