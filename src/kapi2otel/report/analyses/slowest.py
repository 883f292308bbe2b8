"""The slowest requests, one by one."""

from dataclasses import dataclass

from kapi2otel.model.records import UNKNOWN, Cause
from kapi2otel.model.requests import Request
from kapi2otel.model.units import in_ms, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table


@dataclass
class RequestRow:
    trace_id: str
    audit_id: str | None
    operation: str
    path: str | None
    client: str
    start: str
    duration_ms: float
    cause: Cause
    cause_basis: str | None
    status: int | None
    error: str | None
    file: str
    line: int
    column: int | None  # in a line that holds many entries


def slowest_section(context: Context) -> Section:
    # Of two that took equally long the earlier comes first, in whichever order they were read.
    query = "SELECT id FROM requests WHERE is_slow ORDER BY duration DESC, start, id LIMIT "
    ids = [id_ for (id_,) in context.store.all(query + str(context.rows))]
    requests = [request for _, request in context.store.requests(ids)]
    columns = [
        Column("Took"),
        Column("Cause", Fit.TEXT),
        Column("Request, and where it is logged", Fit.WIDE),
    ]
    cells = [
        [
            Cell.duration(in_ms(each.duration)),
            Cell(each.cause + "?" * each.is_presumed, cause=each.cause),
            Cell(f"{each.operation}, by {each.client} ({context.short(each.place)})"),
        ]
        for each in requests
    ]
    table = Table("slowest", "The slowest requests", columns, cells)
    table.bears_on_the_verdict = context.is_about_slowness
    return Section(data={"slowest": list(map(_row, requests))}, tables=[table])


def _row(request: Request) -> RequestRow:
    return RequestRow(
        request.trace_id,
        request.audit_id or None,
        request.operation,
        request.path or None,
        request.client,
        rfc3339(request.start),
        in_ms(request.duration),
        request.cause,
        None if request.cause == UNKNOWN else "presumed" if request.is_presumed else "logged",
        request.status,
        request.error,
        request.file,
        request.line,
        request.column or None,
    )
