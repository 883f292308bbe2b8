"""The little that joining needs to know of a block, an access line or an audit event."""

import pickle
from dataclasses import dataclass, field
from enum import IntEnum, auto

from kapi2otel.model.facts import Block, EtcdTrace, LoggedRequest, Timeout
from kapi2otel.model.failures import failure_of
from kapi2otel.model.places import Origin
from kapi2otel.model.routes import METHODS
from kapi2otel.model.units import SLOW
from kapi2otel.rebuild import vocabulary
from kapi2otel.rebuild.deadlines import ran_out_of_time
from kapi2otel.rebuild.etcd_keys import key_in_etcd, keys_in_block

_SUBJECTS = ("url", "key", "type", "resource", "custom-resource-definition")


class Role(IntEnum):
    HANDLER = auto()
    INNER = auto()  # a block that a handler may have started
    ALONE = auto()  # any other block
    ACCESS = auto()
    AUDIT = auto()
    TIMEOUT = auto()  # a line that says so; it marks a request, and is no part of its trace
    ETCD = auto()
    ETCD_KEY = auto()  # a line that names the key of one of etcd's traces


@dataclass(slots=True, eq=False)
class Part:
    role: Role
    name: str  # a block's plain name, or a request's HTTP method
    audit_id: str
    subject: str  # a URL path, a storage key, a Go type or a webhook's resource
    detail: str  # a user agent, or a webhook call's operation
    start: int
    end: int
    origin: Origin
    _fact: Block | LoggedRequest | EtcdTrace | bytes
    is_slow: bool = True  # and so worth a trace even if nothing joins it
    failed: bool = False  # the request may have ended before its handler did
    inferred: bool = False  # joined by time and type, for want of an audit id
    keys: tuple[str, ...] = ()  # in storage; see etcd_keys.py
    clock_offset: int = 0  # of the member of etcd that logged it
    failure: str = ""  # its operation and status, if that is a 5xx or a 429

    @property
    def block(self) -> Block:
        fact = self._unpacked()
        assert isinstance(fact, Block)
        return fact

    @property
    def request(self) -> LoggedRequest:
        fact = self._unpacked()
        assert isinstance(fact, LoggedRequest)
        return fact

    @property
    def etcd_trace(self) -> EtcdTrace:
        fact = self._unpacked()
        assert isinstance(fact, EtcdTrace)
        return fact

    def _unpacked(self) -> object:
        if isinstance(self._fact, bytes):
            self._fact = pickle.loads(self._fact)
        return self._fact

    def __reduce__(self) -> tuple[object, ...]:
        # The process that joins never looks at the fact, so it passes through there as bytes.
        fact = self._fact if isinstance(self._fact, bytes) else pickle.dumps(self._fact)
        keys = (self.role, self.name, self.audit_id, self.subject, self.detail)
        flags = (self.is_slow, self.failed, self.inferred, self.keys, self.clock_offset)
        return Part, (*keys, self.start, self.end, self.origin, fact, *flags, self.failure)


@dataclass(slots=True, eq=False)
class Joined:
    """All that the inputs say of one request. There is a main block, or a request, or both."""

    main: Part | None = None
    inner: list[Part] = field(default_factory=list)
    requests: list[Part] = field(default_factory=list)  # an access line comes first
    timed_out: bool = False  # as a line says
    etcd: list[Part] = field(default_factory=list)  # the traces of its calls
    is_traced: bool = True  # false for a fast request, unless it is among the failures kept

    @property
    def is_slow(self) -> bool:
        return self.main is not None or any(part.is_slow for part in self.requests)

    def parts(self) -> list[Part]:
        own = [self.main, *self.inner] if self.main else []
        return own + self.requests + self.etcd


def block_part(block: Block, start: int, origin: Origin) -> Part:
    name, fields = vocabulary.plain_name(block.name)
    fields = fields | block.fields if fields else block.fields
    audit_id = fields.get("audit-id")
    role = Role.ALONE
    if name in vocabulary.HANDLERS and "url" in fields:
        role = Role.HANDLER
    # An audit id that is printed but empty marks the server's own work.
    elif audit_id or (audit_id is None and vocabulary.trace_meaning(name, fields).role):
        role = Role.INNER
    subject = next(filter(None, map(fields.get, _SUBJECTS)), "")
    detail = fields.get("user-agent") or fields.get("operation", "")
    end = start + block.total
    keys = keys_in_block(block)
    return Part(role, name, audit_id or "", subject, detail, start, end, origin, block, keys=keys)


def etcd_part(trace: EtcdTrace, origin: Origin) -> Part:
    role, key = Role.ETCD_KEY if trace.is_key_only else Role.ETCD, key_in_etcd(trace)
    times, keys = (trace.start, trace.end), (key,) if key else ()
    return Part(role, trace.operation, "", trace.key, "", *times, origin, trace, keys=keys)


def may_have_a_trace(request: LoggedRequest, slow_after: int) -> bool:
    """Tell whether a request is slow, or timed out so that its handler may have been."""
    is_slow = request.end - request.start >= min(SLOW, slow_after)
    return (
        request.logged_verb != "WATCH" and request.has_ended and (is_slow or request.status == 504)
    )


def request_part(request: LoggedRequest, origin: Origin, slow_after: int = SLOW) -> Part:
    is_slow = request.end - request.start >= slow_after
    return Part(
        Role.AUDIT if request.is_audited else Role.ACCESS,
        METHODS.get(request.logged_verb, ""),
        request.audit_id,
        request.path,
        request.agent or "unknown",  # as a block has it
        request.start,
        request.end,
        origin,
        request,
        is_slow=is_slow and not request.is_stream,
        failure=failure_of(request),
        failed=request.status == 504
        or (is_slow and (request.status or 0) >= 500)
        or ran_out_of_time([request], None),
    )


def timeout_part(timeout: Timeout, origin: Origin) -> Part:
    method, path, audit_id = timeout
    time = origin.logged_at
    return Part(Role.TIMEOUT, method, audit_id, path, "", time, time, origin, b"")
