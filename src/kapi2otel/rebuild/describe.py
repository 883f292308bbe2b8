"""The request record of parts that were joined: who asked, for what, and how it went."""

from collections.abc import Iterator

from kapi2otel.model.facts import LoggedRequest, Target, Teller
from kapi2otel.model.places import line_of
from kapi2otel.model.records import Request, Trace, WebhookCall, Work
from kapi2otel.model.routes import api_verb, client_of, is_stream, route_of
from kapi2otel.model.text import clip
from kapi2otel.rebuild import vocabulary
from kapi2otel.rebuild.parts import Joined, Role
from kapi2otel.rebuild.spans import build_tree
from kapi2otel.rebuild.timing import Node

_CLIENTS = {
    Work.UNPAIRED_CALL: "(unpaired call)",
    Work.OWN_WORK: "(the server itself)",
    Work.CLIENT_SIDE: "(client-side)",
}


def describe(joined: Joined, salt: str) -> Request:
    tree = build_tree(joined, salt)
    root, origin = tree.spans[0], (joined.main or joined.requests[0]).origin
    handler = tree.spans[1] if joined.main and joined.requests else root
    file, line = origin.file.name, line_of(origin.position)
    request = Request(
        work=Work.API_REQUEST,
        operation=handler.name,
        start=root.start,
        end=root.end,
        source=origin.source,
        file=file,
        line=line,
        trace_id=tree.trace_id,
        error=root.error or handler.error,
        timed_out=tree.timed_out,
        cause=tree.blame.cause,
        shares=tree.blame.shares,
        trace=Trace(tree.trace_id, tree.spans, origin.source, file, line, tree.blame.stretches),
    )
    request.is_presumed = tree.blame.is_presumed(request.cause)
    if joined.main and tree.main:
        _add_block(request, joined, tree.main)
    for part in joined.requests:
        _add_logged(request, part.request)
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
    request.failed_open = logged.failed_open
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
    if request.error is None and (request.status or 0) >= 400:
        request.error = clip(logged.error) or f"HTTP {request.status}"


def _webhook_calls(node: Node) -> Iterator[WebhookCall]:
    if name := node.fields.get("webhook"):
        yield WebhookCall(name, node.end - node.start)
    for child in node.children:
        if child.kind != "step":
            yield from _webhook_calls(child)
