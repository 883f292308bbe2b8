"""One request's blocks, access line and audit event as spans."""

from typing import NamedTuple

from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.records import STATUS_MESSAGE, Span, SpanKind
from kapi2otel.model.routes import METHODS, Route, is_stream, route_of
from kapi2otel.model.text import SURELY_SHORT, Value, clip, clip_values
from kapi2otel.rebuild import cause, ids, timing
from kapi2otel.rebuild.cause import Blame, milliseconds
from kapi2otel.rebuild.deadlines import ran_out_of_time
from kapi2otel.rebuild.etcd_spans import attach
from kapi2otel.rebuild.parts import Joined, Part, Role
from kapi2otel.rebuild.timing import Node
from kapi2otel.rebuild.vocabulary import HANDLERS

_LONGEST_NAME = 250


_CONVENTIONS = {
    "url": "url.path",
    "user-agent": "user_agent.original",
    "client": "client.address",
    "method": "http.request.method",
    "protocol": "network.protocol.version",
}
_COUNTS = frozenset({"count", "len", "size", "limit", "Depth", "object-count", "event-count"})
_CONVERTED = _COUNTS | {"protocol", "firstWrite", "err", "error"}


class Tree(NamedTuple):
    """A request's spans, and what was learnt in making them."""

    trace_id: str
    spans: list[Span]
    blame: Blame
    main: Node | None  # the main block, with those that were joined to it
    timed_out: bool


def build_tree(joined: Joined, salt: str) -> Tree:
    spans: list[Span] = []
    requests = [part.request for part in joined.requests]
    blame = root = None
    if joined.main is None:
        audit_id = next((request.audit_id for request in requests if request.audit_id), "")
        identity = requests[0].identity
        request_id = ids.root_span_id(identity, salt)
    else:
        block = joined.main.block
        audit_id, identity = joined.main.audit_id, block.identity
        span_id = ids.root_span_id(identity, salt)
        request_id = ids.related_span_id(span_id, "request") if requests else ""
        root = timing.place(block, joined.main.start)
        blame = _add_main_block(root, joined, span_id, request_id or None, salt, spans)
    if requests:
        blame = _add_request(requests, request_id, blame, spans)
    assert blame
    timed_out = _mark_timeout(joined, requests, spans)
    if joined.etcd:
        blame = attach(spans, blame, joined.etcd, salt)
    return Tree(ids.trace_id(audit_id, identity, salt), spans, blame, root, timed_out)


def _mark_timeout(joined: Joined, requests: list[LoggedRequest], spans: list[Span]) -> bool:
    root, main = spans[0], joined.main
    if (main and main.role is not Role.HANDLER) or "kapi2otel.stream" in root.attributes:
        return False
    if joined.timed_out or any(request.status == 504 for request in requests):
        basis, error = "logged", "the server gave up on it: it timed out, or its client left"
    elif ran_out_of_time(requests, (main.name, main.end - main.start) if main else None):
        basis, error = "presumed", "it timed out, presumably: it ended at its time limit"
    else:
        return False
    attributes = {"error.type": "timeout", **root.attributes, "kapi2otel.timed_out": basis}
    spans[0] = root._replace(attributes=attributes, error=root.error or error)
    return True


def _add_main_block(
    root: Node,
    parts: Joined,
    span_id: str,
    parent_id: str | None,
    salt: str,
    spans: list[Span],
) -> Blame:
    main = parts.main
    assert main
    attributes = _block_attributes(root, main)
    name = root.name
    kind: SpanKind = "internal"
    own_children = root.children
    joined = [(part, timing.place(part.block, part.start)) for part in parts.inner]
    if joined:
        root.children = own_children + [node for _, node in joined]
        # Storage can outlive a handler that timed out, and a block is never clipped.
        root.start = min(root.start, *(node.start for _, node in joined))
        root.end = max(root.end, *(node.end for _, node in joined))
        if root.end - root.start != root.logged_duration:
            attributes["kapi2otel.logged_duration_ms"] = milliseconds(root.logged_duration)
    if name in HANDLERS and "url" in root.fields:
        name = _describe_handler(root, attributes, complete=main.block.complete)
        kind = "internal" if parent_id else "server"

    blame = cause.blame(root)
    attributes |= blame.attributes()
    below: list[Span] = []
    error = _add_children(root, own_children, span_id, blame, below)
    for part, node in joined:
        joined_id = ids.root_span_id(part.block.identity, salt)
        own = _block_attributes(node, part) | cause.blame(node).attributes()
        inside: list[Span] = []
        failure = _add_children(node, node.children, joined_id, blame, inside)
        below += [_span(joined_id, span_id, node.name, "internal", node, own, failure), *inside]
        if error is None and not any(step.end >= node.end for step in own_children):
            error = failure
    spans.append(_span(span_id, parent_id, name, kind, root, attributes, error))
    spans += below
    return blame


def _block_attributes(node: Node, part: Part) -> dict[str, Value]:
    attributes = _node_attributes(node)
    attributes["kapi2otel.logged_name"] = clip(node.logged_name)
    if part.block.number is not None:
        attributes["kapi2otel.trace_number"] = part.block.number % 2**63
    if not part.block.complete:
        attributes["kapi2otel.incomplete"] = True
    if part.inferred:
        attributes["kapi2otel.joined"] = "inferred"
    return attributes


def _node_attributes(node: Node) -> dict[str, Value]:
    attributes = field_attributes(node.fields) if node.fields else {}
    attributes["kapi2otel.kind"] = node.kind
    if node.meaning.calls == "etcd":
        attributes["db.system.name"] = "etcd"
        attributes["db.operation.name"] = node.meaning.operation
    return attributes


def _describe_handler(root: Node, attributes: dict[str, Value], *, complete: bool) -> str:
    """Add what marks a block as a request's handler, and return its name."""
    route = route_of(root.fields["url"])
    verb = root.fields.get("verb") or root.name.upper()
    add_request_attributes(attributes, verb, route)
    stream = root.name != "WatchList" and is_stream(verb, root.fields["url"], None)
    if stream:
        attributes["kapi2otel.stream"] = True
    cause.presume_untraced_calls(root, complete=complete, stream=stream)
    name = f"{root.name} {attributes['resource']}" if "resource" in attributes else root.name
    return f"{name}/{attributes['subresource']}" if "subresource" in attributes else name


def _add_children(
    parent: Node, children: list[Node], parent_id: str, blame: Blame, spans: list[Span]
) -> str | None:
    """Add the spans below `parent`, and return the error that it ended with."""
    error, failed_at = None, 0
    for place, node in enumerate(children):
        attributes = _node_attributes(node)
        if node.name != node.logged_name:
            attributes["kapi2otel.logged_name"] = clip(node.logged_name)
        attributes["kapi2otel.cause"], presumed = cause.own_cause(node, blame)
        if presumed:
            attributes["kapi2otel.cause_basis"] = "presumed"
        if node.kind == "nested":
            attributes["kapi2otel.end"] = "exact" if node.exact else "upper_bound"
        if node.kind == "nested" or node.logged_duration < 0:
            attributes["kapi2otel.logged_duration_ms"] = milliseconds(node.logged_duration)

        span_id = ids.related_span_id(parent_id, place)
        below: list[Span] = []
        if node.children:
            failure = _add_children(node, node.children, span_id, blame, below)
        else:
            failure = _own_error(node)
        kind: SpanKind = "client" if node.meaning.calls else "internal"
        spans.append(_span(span_id, parent_id, node.name, kind, node, attributes, failure))
        spans += below
        if failure is not None:
            error, failed_at = failure, node.end
        elif node.kind == "step" and node.end >= failed_at:
            error = None  # the parent went on, so that failure was not its own
    return _own_error(parent) or error


def _own_error(node: Node) -> str | None:
    text = node.fields.get("err") or node.fields.get("error")
    if text and text != "<nil>":
        return clip(text)
    return node.name if node.kind == "step" and node.name.endswith(" failed") else None


def _span(
    span_id: str,
    parent_id: str | None,
    name: str,
    kind: SpanKind,
    node: Node,
    attributes: dict[str, Value],
    error: str | None,
) -> Span:
    if node.fields and len("".join(node.fields.values())) > SURELY_SHORT:
        attributes = clip_values(attributes)
    if error is not None:
        attributes["error.type"] = "_OTHER"
    name = name[:_LONGEST_NAME]
    return Span(span_id, parent_id, name, kind, node.start, node.end, attributes, error)


def _add_request(
    requests: list[LoggedRequest], span_id: str, inner: Blame | None, spans: list[Span]
) -> Blame:
    """Put the span of the whole request in front of those of its handler."""
    first = requests[0]
    handler = spans[0] if spans else None
    start = min(first.start, handler.start) if handler else first.start
    end = max(first.end, handler.end) if handler else first.end
    route = route_of(first.path)
    attributes: dict[str, Value] = {"kapi2otel.kind": "request", "url.path": first.path}
    for request in reversed(requests):
        if request.user:
            attributes["user.name"] = request.user
        if request.agent:
            attributes["user_agent.original"] = request.agent
        attributes |= request.attributes
        if request.audit_id:
            attributes["audit-id"] = request.audit_id
    if first.query:
        attributes["url.query"] = first.query
    verb = str(handler.attributes.get("verb", first.logged_verb)) if handler else first.logged_verb
    add_request_attributes(attributes, verb, route)
    if first.is_stream:
        attributes["kapi2otel.stream"] = True
    attributes["kapi2otel.logged_duration_ms"] = milliseconds(first.end - first.start)
    if handler:
        attributes["kapi2otel.before_handler_ms"] = milliseconds(handler.start - start)
        if "audit-id" not in handler.attributes:
            attributes["kapi2otel.joined"] = "inferred"

    error = None
    status = next((request.status for request in requests if request.status), None)
    if status:
        attributes["http.response.status_code"] = status
        message = next((request.message for request in requests if request.message), "")
        if any(request.is_the_servers_failure for request in requests):
            attributes["error.type"] = str(status)
            error = clip(message or f"HTTP {status}")
        elif message and status >= 400:
            attributes[STATUS_MESSAGE] = message
    blame = cause.blame_request(start, end, inner, [request.timings for request in requests])
    if inner is None:
        cause.presume_refusal(blame, requests)
    attributes |= blame.attributes()
    name = f"{METHODS.get(verb, 'HTTP')} {route.template}".rstrip()[:_LONGEST_NAME]
    spans.insert(0, Span(span_id, None, name, "server", start, end, clip_values(attributes), error))
    return blame


def field_attributes(fields: dict[str, str]) -> dict[str, Value]:
    attributes: dict[str, Value] = {}
    for key, text in fields.items():
        value = _convert(key, text) if key in _CONVERTED else text
        if value != "":
            attributes[_CONVENTIONS.get(key, key)] = value
    return attributes


def _convert(key: str, text: str) -> Value:
    if key == "protocol":
        return "2" if text == "HTTP/2.0" else text.removeprefix("HTTP/")
    if key == "firstWrite":
        return text == "true"
    if key in _COUNTS:
        return int(text) if text.isdecimal() and len(text) < 19 else text
    return "" if text == "<nil>" and key in ("err", "error") else text


def add_request_attributes(attributes: dict[str, Value], verb: str, route: Route) -> None:
    """Add the method and route, and whatever an older release leaves to be read from the URL."""
    attributes["http.request.method"] = METHODS.get(verb, "_OTHER")
    attributes["url.scheme"] = "https"  # no log says so, but the plain port is gone since 1.20
    if verb not in METHODS:
        attributes["http.request.method_original"] = verb
    attributes.setdefault("verb", "LIST" if verb == "LIST" else METHODS.get(verb, verb))
    if route.template:
        attributes["http.route"] = route.template
        attributes.setdefault("resource", route.resource)
        if route.subresource:
            attributes.setdefault("subresource", route.subresource)
        if route.namespace:
            attributes.setdefault("namespace", route.namespace)
        if route.name:
            attributes.setdefault("name", route.name)
