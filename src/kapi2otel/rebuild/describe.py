"""The request record of parts that were joined: who asked, for what, and how it went."""

from collections.abc import Iterator

import msgspec

from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.places import APISERVER, File, Origin, Source, column_of, line_of
from kapi2otel.model.records import Trace
from kapi2otel.model.requests import Request, RequestFacts, Wait, WebhookCall, Work
from kapi2otel.model.routes import (
    api_verb,
    client_of,
    operation_of,
    route_of,
)
from kapi2otel.model.text import clip
from kapi2otel.rebuild import ids, vocabulary
from kapi2otel.rebuild.deadlines import elected_lease, renew_deadline
from kapi2otel.rebuild.etcd_spans import etcd_spans, identity_of
from kapi2otel.rebuild.parts import Joined, Part, Role, request_part
from kapi2otel.rebuild.spans import Tree, build_tree
from kapi2otel.rebuild.timing import Node

_CLIENTS = {
    Work.UNPAIRED_CALL: "(unpaired call)",
    Work.OWN_WORK: APISERVER,
    Work.ETCD: "(not known)",
    Work.CLIENT_SIDE: "(client-side)",
}


def describe_fast(told: list[tuple[LoggedRequest, Origin]]) -> Request:
    """Return the record of a request that gets no trace. An access line comes first."""
    first, origin = told[0]
    request = _placed(origin, first.start, first.end)
    for logged, _ in told:
        _add_logged(request, logged)
    request.client = client_of(logged.agent or first.agent)
    if (request.status or 0) >= 500:
        _add_lease(request, logged.agent, logged.timeout)
    return request


def describe(joined: Joined, salt: str) -> Request:
    """Build a request's trace and its record."""
    if joined.main and joined.main.role is Role.ETCD:
        return _describe_etcd(joined.main, salt)
    tree = build_tree(joined, salt)
    root, origin = tree.spans[0], (joined.main or joined.requests[0]).origin
    handler = tree.spans[1] if joined.main and joined.requests else root
    request = _placed(origin, root.start, root.end)
    request.trace = Trace(tree.trace_id, tree.spans, origin.source, request.file, request.line)
    request.trace_id, request.operation = tree.trace_id, handler.name
    request.error = root.error or handler.error
    request.is_stream = "kapi2otel.stream" in root.attributes
    if joined.main and tree.main:
        request.work = _work_of(joined.main, tree.main)
        for part in (joined.main, *joined.inner):
            request.incomplete_blocks += not part.block.complete
    is_the_servers = request.work is not Work.CLIENT_SIDE and not _is_a_caches_list(request, tree)
    request.is_slow = is_the_servers and not request.is_stream and joined.is_slow
    _add_the_rest(request, joined, tree)
    return request


def trace_of_a_row(request: Request, salt: str) -> Trace:
    """Make a span of a quick request after all, from what the store kept of it."""
    attributes = {
        "impersonatedUser": request.impersonated_user,
        "client.address": request.address,
        "name": request.name,
    }
    logged = LoggedRequest(
        **msgspec.structs.asdict(request),
        identity=f"{request.audit_id} {request.start}",
        logged_verb=request.verb.upper(),
        agent=request.client,
        attributes={key: value for key, value in attributes.items() if value},
        timings={},
    )
    source = Source(input_name=request.instance, component=request.service)
    origin = Origin(request.end, source, File(request.file, 0), 0)
    tree = build_tree(Joined(requests=[request_part(logged, origin)]), salt)
    return Trace(tree.trace_id, tree.spans, source, request.file, request.line)


def _describe_etcd(part: Part, salt: str) -> Request:
    request = _placed(part.origin, part.start, part.end)
    spans, source = etcd_spans(part, None, 0, salt), part.origin.source
    request.work, request.operation = Work.ETCD, part.name
    request.trace_id = ids.trace_id("", identity_of(part), salt)
    request.trace = Trace(request.trace_id, spans, source, request.file, request.line)
    request.client, request.error = _CLIENTS[Work.ETCD], spans[0].error
    request.cause = "etcd"
    return request


def _placed(origin: Origin, start: int, end: int) -> Request:
    return Request(
        start=start,
        end=end,
        service=origin.source.service,
        instance=origin.source.instance,
        file=origin.file.name,
        line=line_of(origin.position),
        column=column_of(origin.position),
        is_audited=False,
        is_logged_whole=False,
    )


def _work_of(main: Part, root: Node) -> Work:
    if main.role is Role.HANDLER:
        return Work.API_REQUEST
    if root.name.startswith(vocabulary.CLIENT_SIDE):
        return Work.CLIENT_SIDE
    is_own_work = bool(root.fields.get("key")) and not main.audit_id
    return Work.UNPAIRED_CALL if root.meaning.role and not is_own_work else Work.OWN_WORK


def _is_a_caches_list(request: Request, tree: Tree) -> bool:
    """Tell whether this is the watch cache filling itself, which keeps no client waiting."""
    if request.work is not Work.OWN_WORK or tree.main is None:
        return False
    return tree.main.name.startswith("List") and tree.main.fields.get("audit-id") == ""


def _add_the_rest(request: Request, joined: Joined, tree: Tree) -> None:
    blame, agent, timeout = tree.blame, "", None
    request.span_id, request.timed_out = tree.spans[0].span_id, tree.timed_out
    request.cause, request.shares = blame.cause, blame.shares
    request.is_presumed = blame.is_presumed(request.cause)
    request.waits = tuple(Wait(*stretch) for stretch in blame.stretches)
    if joined.main and tree.main:
        _add_block(request, joined.main, tree.main)
        agent = tree.main.fields.get("user-agent", "")
    for part in joined.requests:
        _add_logged(request, part.request)
        agent, timeout = part.request.agent or agent, part.request.timeout
    if joined.main is None:
        parts = request.verb, request.resource, request.subresource, request.path
        request.operation = operation_of(*parts)
    request.client = _CLIENTS.get(request.work) or client_of(agent)
    _add_lease(request, agent, timeout)


def _add_block(request: Request, main: Part, root: Node) -> None:
    fields = root.fields
    request.has_block = True
    request.audit_id = main.audit_id
    request.path = clip(fields.get("url", ""))
    request.webhook_calls = tuple(_webhook_calls(root))
    if request.work is Work.CLIENT_SIDE:
        request.name = clip(fields.get("name", ""))
    elif root.name.startswith(vocabulary.TUNNEL_DIAL):
        request.address = fields.get("address", "")
    if request.work is not Work.API_REQUEST:
        return
    route, verb = route_of(request.path), fields.get("verb") or root.name.upper()
    request.address = fields.get("client", "")
    request.verb = api_verb(verb, route, "")
    # A block does not show the query, so a slow list is taken to have had no limit.
    request.is_unbounded = root.name in ("List", "WatchList")
    request.group = route.group
    request.resource = fields.get("resource") or route.resource
    request.subresource = fields.get("subresource") or route.subresource
    request.namespace = fields.get("namespace") or route.namespace
    request.name = fields.get("name") or route.name


def _add_logged(request: Request, logged: LoggedRequest) -> None:
    """Add what an access line or audit event says. The audit event comes last, and knows most."""
    status, error = request.status, request.error if request.has_message else None
    was_admitted, is_unbounded = request.was_admitted, request.is_unbounded
    for name in RequestFacts.__struct_fields__:
        if (value := getattr(logged, name)) != "":
            setattr(request, name, value)
    # Where they differ, the access line has what the client got, and a block says why.
    request.status = status or logged.status
    if error or (request.status or 0) < 400:
        request.error = error
    elif not logged.has_message:
        request.error = f"HTTP {request.status}"
    request.was_admitted |= was_admitted
    request.is_unbounded = logged.is_unbounded if logged.shows_query else is_unbounded
    request.is_timed |= request.has_block
    request.is_logged_whole = True


def _add_lease(request: Request, agent: str, timeout: int | None) -> None:
    if lease := elected_lease(request, agent):
        request.lease, request.lease_deadline = lease, renew_deadline(agent, timeout)


def _webhook_calls(node: Node) -> Iterator[WebhookCall]:
    if name := node.fields.get("webhook"):
        yield WebhookCall(name, node.end - node.start)
    for child in node.children:
        if child.kind != "step":
            yield from _webhook_calls(child)
