"""The symptoms that a request or a log record shows."""

from collections.abc import Iterator
from functools import partial

from kapi2otel.diagnose.elections import elected_lease, renew_deadline
from kapi2otel.diagnose.spells import Evidence, SpellLog, Symptom
from kapi2otel.model import words
from kapi2otel.model.places import ETCD, SERVES_THE_API
from kapi2otel.model.records import LogRecord, Request, SpanLink, Work
from kapi2otel.model.routes import HEALTH_CHECKS, UNBOUNDED, list_cost
from kapi2otel.model.signs import COSTLY, Sign, Signal
from kapi2otel.model.units import MS, SECOND, SLOW
from kapi2otel.model.words import gist
from kapi2otel.rebuild.deadlines import WRITE_TIMEOUT

# A wait of this length is past the timeout of a health check, and a fifth of a lease's deadline.
LONG = 2 * SECOND
_QUOTED = 400  # characters
_ITSELF = "system:apiserver"
# The check of etcd gives up after 2 s. No other check takes time.
_ETCD_CHECK = 1_900 * MS
_CLIENT_SIDE_SIGNS = (
    Sign.LEASE_LOST,
    Sign.LEASE_TROUBLE,
    Sign.STARTED,
    Sign.STOPPING,
    Sign.CRASHED,
)


def note_log(log: LogRecord, spells: SpellLog) -> None:
    signal, source = log.signal, log.source
    if signal is None or signal.sign is Sign.THROTTLED:  # the request tells of a 429
        return
    if source.service not in (*SERVES_THE_API, ETCD) and signal.sign not in _CLIENT_SIDE_SIGNS:
        return  # a client only repeats what a server told it
    symptom = Symptom(signal.sign, source.service, source.instance, *signal[1:4])
    spells.note(symptom, log.time - signal.took, log.time, partial(_quote, log))


def _quote(log: LogRecord) -> Evidence:
    text = log.body.partition("\n")[0][:_QUOTED]
    return Evidence(
        log.time, log.file, log.line, log.column, text, words.shortened(gist(log), _QUOTED)
    )


def note_request(request: Request, spells: SpellLog) -> None:
    if request.work in (Work.CLIENT_SIDE, Work.ETCD) or not request.has_ended:
        return
    of_here = partial(Symptom, service=request.source.service, instance=request.source.instance)
    for sign, details in _symptoms(request):
        start, end = request.start, request.end
        if sign is Sign.ETCD_WAIT and request.has_block and request.trace:
            waits = [each for each in request.trace.stretches if each[2] == "etcd"]
            start, end = (waits[0][0], waits[-1][1]) if waits else (start, end)
        elif request.is_stream:
            start = end
        spells.note(of_here(sign, **details), start, end, partial(_describe, request))


def _describe(request: Request) -> Evidence:
    who = request.user or request.client
    says = f"{request.operation}, by {who}, took {words.nanoseconds(request.duration)}"
    if request.error:
        says += f" and failed: {words.shortened(request.error, _QUOTED)}"
    link = SpanLink(request.trace_id, request.trace.root.span_id) if request.trace else None
    text = request.audit_id or request.path or request.operation.partition(" ")[0]
    return Evidence(request.end, request.file, request.line, request.column, text, says, link)


def _symptoms(request: Request) -> Iterator[tuple[Sign, dict[str, str]]]:
    """`is_notable` must hold for every fast request that can show one of these."""
    status, signal = request.status or 0, request.signal or Signal(Sign.FAILED)
    who = {"subject": request.user or request.client, "client": request.client}
    if signal.sign is Sign.HARMLESS:
        return
    if request.path.startswith(HEALTH_CHECKS):
        if status >= 500 and request.duration >= _ETCD_CHECK:
            yield Sign.ETCD_UNHEALTHY, {"detail": "presumed"}
        elif status >= 500 and request.user == _ITSELF:
            yield Sign.STARTING_UP, {}
        return
    # A post-start hook makes sure of the two built-in priority classes.
    if request.user == _ITSELF and (request.verb, request.resource) == ("get", "priorityclasses"):
        if request.name.startswith("system-"):
            yield Sign.STARTING_UP, {}
    # A 429 with a message is from a cache that is filling, or is a refused eviction.
    if status == 429 and not request.has_message and request.subresource != "eviction":
        yield Sign.THROTTLED, who
    if signal.sign in (Sign.ETCD_ERROR, Sign.API_REFUSED):
        yield signal.sign, {"subject": signal.subject, "detail": signal.detail}
    yield from _of_webhooks(request, signal)
    if request.timed_out or status == 504:
        is_at_limit = request.duration >= 0.99 * WRITE_TIMEOUT
        yield Sign.TIMED_OUT, {"detail": "limit" if is_at_limit else ""}
    elif status >= 500 and signal.sign is Sign.FAILED and not request.is_stream:
        yield Sign.FAILED, {}
    if _is_costly_list(request):
        yield Sign.COSTLY_LIST, who | {"detail": request.resource, "outcome": request.cause}
    if request.is_slow and request.duration >= SLOW:
        yield Sign.SLOW, {"detail": "long" if request.duration >= LONG else ""}
        waited = request.shares.get("etcd", 0)
        # All that a presumed list shows is an upper bound.
        if request.cause == "etcd" and not (request.is_presumed and request.verb == "list"):
            basis = "presumed" if request.is_presumed else "logged"
            yield Sign.ETCD_WAIT, {"detail": "long" if waited >= LONG else "", "outcome": basis}
    if (request.is_slow or status >= 500) and (lease := elected_lease(request)):
        if request.error or request.duration >= LONG:
            deadline = str(renew_deadline(request))
            yield Sign.LEASE_CALL, {"subject": lease, "detail": deadline, "client": request.client}


def _of_webhooks(request: Request, signal: Signal) -> Iterator[tuple[Sign, dict[str, str]]]:
    failed = set(request.failed_open)
    for name in request.failed_open:
        yield Sign.WEBHOOK_FAILED, {"subject": name, "outcome": "open"}
    if signal.sign in (Sign.WEBHOOK_FAILED, Sign.WEBHOOK_LINE):
        failed.add(signal.subject)
        details = {"subject": signal.subject, "detail": signal.detail, "outcome": "closed"}
        yield Sign.WEBHOOK_FAILED, details
    for name, took in request.webhook_calls:
        if took >= SLOW and request.cause == "webhook" and name not in failed:
            yield Sign.WEBHOOK_SLOW, {"subject": name, "detail": "long" if took >= LONG else ""}
    if request.is_slow and request.cause == "webhook" and not (request.webhook_calls or failed):
        yield Sign.WEBHOOK_SLOW, {"detail": "long" if request.duration >= LONG else ""}


def _is_costly_list(request: Request) -> bool:
    if request.verb != "list" or request.duration < COSTLY or request.status == 429:
        return False
    # A block does not show the query.
    return not request.is_logged_whole or bool(list_cost(request.query, "") & UNBOUNDED)
