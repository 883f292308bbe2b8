"""One row for each request: as CSV, as JSON Lines, or for a terminal."""

import csv
import io
from typing import Literal, NamedTuple

import orjson

from kapi2otel.model import words
from kapi2otel.model.records import Records, Request, Work
from kapi2otel.model.text import printable, valid_unicode
from kapi2otel.model.units import in_ms, rfc3339

Form = Literal["table", "csv", "json"]
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class RequestLine(NamedTuple):
    """The columns, which are part of the contract. None is an empty cell."""

    time: str
    duration_ms: float | None
    audit_id: str | None
    trace_id: str | None
    instance: str
    verb: str | None
    resource: str | None
    subresource: str | None
    namespace: str | None
    name: str | None
    status: int | None
    user: str | None
    client: str
    address: str | None
    cause: str | None
    path: str | None
    error: str | None
    file: str
    line: int
    column: int | None  # in a line that holds many entries


class Rendered(NamedTuple):
    text: str
    audit_id: str
    has_ended: bool


def header_of(form: Form) -> str:
    if form == "table":
        return (
            f"{'Time (UTC)':<23} {'Took':>8} {'Code':>4}  {'Cause':<9} Request, and who made it\n"
        )
    return ",".join(RequestLine._fields) + "\n" if form == "csv" else ""


def render_requests(form: Form, records: Records) -> list[Rendered]:
    render = {"table": _for_a_terminal, "csv": _as_csv, "json": _as_json}[form]
    return [Rendered("", audit_id, True) for audit_id in records.ended_unseen] + [
        Rendered(render(request), request.audit_id, request.has_ended)
        for request in records.requests
        if request.work is Work.API_REQUEST
    ]


def _line(request: Request) -> RequestLine:
    return RequestLine(
        time=rfc3339(request.start),
        duration_ms=in_ms(request.duration) if request.is_timed else None,
        audit_id=request.audit_id or None,
        trace_id=request.trace_id if request.trace else None,
        instance=valid_unicode(request.source.instance),
        verb=request.verb or None,
        resource=request.resource or None,
        subresource=request.subresource or None,
        namespace=request.namespace or None,
        name=request.name or None,
        status=request.status,
        user=request.user or None,
        client=request.client,
        address=request.address or None,
        cause=request.cause if request.trace else None,
        path=request.path or None,
        error=request.error if request.has_message else None,
        file=valid_unicode(request.file),
        line=request.line,
        column=request.column or None,
    )


def _as_json(request: Request) -> str:
    return orjson.dumps(_line(request)._asdict()).decode() + "\n"


def _as_csv(request: Request) -> str:
    cells = [_as_text(cell) if isinstance(cell, str) else cell for cell in _line(request)]
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, but not after an apostrophe."""
    return printable(f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA) else cell)


def _for_a_terminal(request: Request) -> str:
    took = words.nanoseconds(request.duration) if request.is_timed else "–"
    cause = request.cause if request.trace else ""
    numbers = f"{words.moment(request.start)} {took:>8} {request.status or '–':>4}  {cause:<9}"
    who = request.user or request.client
    return (
        printable(f"{numbers} {request.verb} {request.path}  {who}  {request.audit_id[:8]}") + "\n"
    )
