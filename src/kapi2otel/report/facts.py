"""What a trace says of its request: who asked, for what, and how it went."""

import heapq
from typing import NamedTuple

from kapi2otel.model import Span, Trace, Value
from kapi2otel.rebuild.vocabulary import NO_MEANING, TRACES

UNPAIRED = "(unpaired call)"
_ITSELF = "(the server itself)"


class Facts(NamedTuple):
    operation: str
    client: str
    error: str | None
    attributes: dict[str, Value]  # of the root and its handler together


def facts_of(trace: Trace) -> Facts:
    root = trace.root
    has_handler = root.attributes["kapi2otel.kind"] == "request" and len(trace.spans) > 1
    handler = trace.spans[1] if has_handler else root
    attributes = {**handler.attributes, **root.attributes}
    status = attributes.get("http.response.status_code")
    error = root.error or handler.error
    if error is None and isinstance(status, int) and status >= 400:
        error = f"HTTP {status}"
    return Facts(handler.name, _client(root, attributes), error, attributes)


def _client(root: Span, attributes: dict[str, Value]) -> str:
    agent = str(attributes.get("user_agent.original", ""))
    if TRACES.get(root.name, NO_MEANING).role:  # a call that a handler could have made
        is_own_work = "key" in attributes and "audit-id" not in attributes
        return _ITSELF if is_own_work else UNPAIRED
    if not agent:
        return "unknown" if "url.path" in attributes else _ITSELF
    # The controller manager names each of its controllers at the end.
    _, is_controller, account = agent.rpartition("/system:serviceaccount:")
    program = agent.partition(" ")[0]
    return f"{program} ({account.rpartition(':')[2]})" if is_controller else program


def cause_of(span: Span) -> str:
    return str(span.attributes["kapi2otel.cause"])


def is_presumed(span: Span) -> bool:
    return span.attributes.get("kapi2otel.cause_basis") == "presumed"


def is_stream(trace: Trace) -> bool:
    return "kapi2otel.stream" in trace.root.attributes


class Slowest:
    """Keeps the slowest few of any number of traces."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._heap: list[tuple[int, int, Trace]] = []
        self._seen = 0

    def add(self, trace: Trace) -> None:
        self._seen += 1
        keep = heapq.heappush if len(self._heap) < self._size else heapq.heappushpop
        keep(self._heap, (trace.duration, -self._seen, trace))

    def traces(self) -> list[Trace]:
        return [trace for _, _, trace in sorted(self._heap, reverse=True)]
