"""The request record of parts that were joined: who asked, for what, and how it went."""

from collections.abc import Iterator

from kapi2otel.model.facts import LoggedRequest, Target, Teller
from kapi2otel.model.places import APISERVER, Origin, column_of, line_of
from kapi2otel.model.records import Request, Trace, WebhookCall, Work
from kapi2otel.model.routes import HEALTH_CHECKS, api_verb, client_of, is_stream, route_of
from kapi2otel.model.text import clip
from kapi2otel.rebuild import ids, vocabulary
from kapi2otel.rebuild.etcd_spans import etcd_spans, identity_of
from kapi2otel.rebuild.parts import Joined, Part, Role
from kapi2otel.rebuild.spans import build_tree
from kapi2otel.rebuild.timing import Node

_CLIENTS = {
    Work.UNPAIRED_CALL: "(unpaired call)",
    Work.OWN_WORK: APISERVER,
    Work.ETCD: "(not known)",
    Work.CLIENT_SIDE: "(client-side)",
}


def describe_fast(told: list[tuple[LoggedRequest, Origin]], salt: str) -> Request:
    """Return the record of a request that gets no trace. An access line comes first."""
    first, origin = told[0]
    request = _placed(origin, Work.API_REQUEST, "", first.start, first.end)
    for logged, _ in told:
        _add_logged(request, logged)
    request.trace_id = ids.trace_id(request.audit_id, first.identity, salt)
    request.client, request.operation = client_of(request.agent), _operation(request)
    return request


def _describe_etcd(part: Part, salt: str) -> Request:
    request = _placed(part.origin, Work.ETCD, part.name, part.start, part.end)
    spans = etcd_spans(part, None, 0, salt)
    request.trace_id = ids.trace_id("", identity_of(part), salt)
    request.trace = Trace(request.trace_id, spans, request.source, request.file, request.line, [])
    request.client, request.error = _CLIENTS[Work.ETCD], spans[0].error
    request.cause, request.shares = "etcd", {"etcd": request.duration}
    return request


def _placed(origin: Origin, work: Work, operation: str, start: int, end: int) -> Request:
    return Request(
        work=work,
        operation=operation,
        start=start,
        end=end,
        source=origin.source,
        file=origin.file.name,
        line=line_of(origin.position),
        column=column_of(origin.position),
        trace_id="",
    )


def _operation(request: Request) -> str:
    """Name a request that has no block as its handler's block would be named."""
    if not request.resource:
        known = next((path for path in HEALTH_CHECKS if request.path.startswith(path)), "")
        return f"{request.verb.upper()} {known}".rstrip()
    handler = "Delete" if request.verb == "deletecollection" else request.verb.title()
    return f"{handler} {request.resource}/{request.subresource}".rstrip("/")


def describe(joined: Joined, salt: str) -> Request:
    if joined.main and joined.main.role is Role.ETCD:
        return _describe_etcd(joined.main, salt)
    tree = build_tree(joined, salt)
    root, origin = tree.spans[0], (joined.main or joined.requests[0]).origin
    handler = tree.spans[1] if joined.main and joined.requests else root
    request = _placed(origin, Work.API_REQUEST, handler.name, root.start, root.end)
    request.trace_id, request.timed_out = tree.trace_id, tree.timed_out
    request.error = root.error or handler.error
    request.cause, request.shares = tree.blame.cause, tree.blame.shares
    place = origin.source, request.file, request.line
    request.trace = Trace(tree.trace_id, tree.spans, *place, tree.blame.stretches)
    request.is_presumed = tree.blame.is_presumed(request.cause)
    if joined.main and tree.main:
        _add_block(request, joined, tree.main)
    for part in joined.requests:
        _add_logged(request, part.request)
    if joined.main is None:
        request.operation = _operation(request)
    request.client = _CLIENTS.get(request.work) or client_of(request.agent)
    return request


def _add_block(request: Request, joined: Joined, root: Node) -> None:
    assert joined.main
    fields = root.fields
    request.has_block = True
    request.audit_id = joined.main.audit_id
    request.path = clip(fields.get("url", ""))
    request.webhook_calls = tuple(_webhook_calls(root))
    for part in (joined.main, *joined.inner):
        request.incomplete_blocks += not part.block.complete
    if joined.main.role is not Role.HANDLER:
        is_own_work = bool(fields.get("key")) and not request.audit_id
        is_call = root.meaning.role and not is_own_work
        request.work = Work.UNPAIRED_CALL if is_call else Work.OWN_WORK
        if root.name.startswith(vocabulary.CLIENT_SIDE):
            request.work, request.name = Work.CLIENT_SIDE, clip(fields.get("name", ""))
        return
    route, verb = route_of(request.path), fields.get("verb") or root.name.upper()
    request.agent, request.address = clip(fields.get("user-agent", "")), fields.get("client", "")
    request.verb = api_verb(verb, route, "")
    request.is_stream = root.name != "WatchList" and is_stream(verb, request.path, None)
    request.resource = fields.get("resource") or route.resource
    request.subresource = fields.get("subresource") or route.subresource
    request.namespace = fields.get("namespace") or route.namespace
    request.name = fields.get("name") or route.name


def _add_logged(request: Request, logged: LoggedRequest) -> None:
    """Add what an access line or audit event says. The audit event comes last, and knows most."""
    route = route_of(logged.path)
    if not request.is_logged_whole:
        request.path, request.query = clip(logged.path), clip(logged.query)
        request.is_stream = logged.is_stream
    request.is_logged_whole = True
    request.audit_id = logged.audit_id or request.audit_id
    request.user, request.timeout = logged.user, logged.timeout
    request.failed_open, request.has_ended = logged.failed_open, logged.has_ended
    request.is_timed = logged.is_timed or request.has_block
    request.agent = clip(logged.agent) or request.agent
    request.status = request.status or logged.status
    if logged.told_by is Teller.AUDIT_EVENT:
        request.verb, request.address = logged.verb.lower(), logged.address or request.address
    else:
        request.verb = api_verb(logged.verb, route, logged.query)
        request.address = request.address or logged.address
    target = logged.target or Target(*route[1:])
    request.resource, request.subresource = target.resource, target.subresource
    request.namespace, request.name = target.namespace, target.name or request.name
    if not request.has_message and (request.status or 0) >= 400:
        request.error = clip(logged.error) or f"HTTP {request.status}"


def _webhook_calls(node: Node) -> Iterator[WebhookCall]:
    if name := node.fields.get("webhook"):
        yield WebhookCall(name, node.end - node.start)
    for child in node.children:
        if child.kind != "step":
            yield from _webhook_calls(child)
