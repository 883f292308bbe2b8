"""What each trace and step name means. To teach kapi2otel a new name, add a row here.

A step's duration is the time BEFORE its line, whatever the name suggests: "About to write a
response" in a Get is the storage read. A name that is not listed has the cause `unknown`.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from kapi2otel.model.records import UNKNOWN, Cause


@dataclass(frozen=True, slots=True)
class Meaning:
    cause: Cause = UNKNOWN  # of a step, or of the time in a trace that nothing inside explains
    presumed: bool = False
    role: Literal["", "storage", "webhook", "response"] = ""  # of a trace that a handler starts
    calls: str = ""  # the remote system that a trace talks to
    operation: str = ""  # of a call to etcd
    # A step that is the `last` of its trace, or marks the end of the handler's `storage` call, or
    # belongs to the `response` that follows it.
    closes: Literal["", "last", "storage", "response"] = ""


HANDLERS = frozenset({"Get", "List", "Create", "Update", "Patch", "Delete", "WatchList"})
GUARANTEED_UPDATE = "GuaranteedUpdate etcd3"
VALIDATING_WEBHOOK = "Call validating webhook"
CONVERSION_WEBHOOK = "Call conversion webhook"
# Any program that uses client-go prints some of these, the apiserver included.
CLIENT_SIDE = (
    "Reflector ",
    "DeltaFIFO ",
    "RealFIFO ",
    "ThreadSafeMap ",
    "processorListener ",
    "Scheduling",
    "Calculate volume",
    "iptables ",
)

TUNNEL_DIAL = "Proxy via "  # a slow dial through konnectivity

# A read is all one call to etcd. A write also encodes, encrypts and, in an update, runs admission,
# so only its transaction is the call.
_GET = Meaning("etcd", role="storage", calls="etcd", operation="Get")
_LIST = Meaning("etcd", role="storage", calls="etcd", operation="List")
_TRANSACTION = Meaning("etcd", calls="etcd", operation="Txn")
_CACHE_READ = Meaning("cache", role="storage")
_WEBHOOK_CALL = Meaning("webhook", role="webhook", calls="webhook")
PRESUMED_ETCD = Meaning("etcd", presumed=True)
_UNCACHED_GET = Meaning("etcd", presumed=True, role="storage")
NO_MEANING = Meaning()

TRACES = {
    # Admission runs inside an update, so only its steps can tell what it was doing.
    GUARANTEED_UPDATE: Meaning(role="storage"),
    "Create etcd3": Meaning("etcd", role="storage"),
    "Get etcd3": _GET,
    "List etcd3": _LIST,
    "GetToList etcd3": _LIST,
    "List(recursive=true) etcd3": _LIST,
    "List(recursive=false) etcd3": _LIST,
    "cacher list": _CACHE_READ,
    "cacher.GetList": _CACHE_READ,
    "cacher.Get": _CACHE_READ,
    "cacher.Watch": _CACHE_READ,
    "cacher.getKeys": _CACHE_READ,
    "Call mutating webhook": _WEBHOOK_CALL,
    VALIDATING_WEBHOOK: _WEBHOOK_CALL,
    CONVERSION_WEBHOOK: _WEBHOOK_CALL,
    "Call Audit Events webhook": Meaning("webhook", calls="webhook"),
    "SerializeObject": Meaning("serialize", role="response"),
    "TransformToStorage with envelopeTransformer": Meaning("encryption"),
    "TransformFromStorage with envelopeTransformer": Meaning("encryption"),
}

# "X failed" and "X finished" mean what "X succeeded" does.
STEPS = {
    # Handlers
    "limitedReadBody succeeded": Meaning("client"),
    "limitedReadBody done": Meaning("client"),
    "About to convert to expected version": Meaning("server"),
    "Conversion done": Meaning("server"),
    "Decoded delete options": Meaning("server"),
    "Recorded the audit event": Meaning("server"),
    "About to Get from storage": Meaning("server"),
    "About to List from storage": Meaning("server"),
    "About to process Get options": Meaning("server"),
    "About to delete object from database": Meaning("server"),
    "About to check admission control": Meaning("server"),
    "Object stored in database": Meaning(closes="storage"),
    "Write to database call succeeded": Meaning(closes="storage"),
    "Object deleted from database": Meaning("etcd", presumed=True, closes="storage"),
    "Listing from storage done": Meaning(closes="storage"),
    "Self-link added": Meaning("server", closes="response"),
    "Self-linking done": Meaning("server", closes="response"),
    "About to write a response": Meaning("server", closes="response"),
    "Writing http response done": Meaning("serialize", closes="response"),
    "Transformed response object": Meaning("serialize", closes="response"),
    "Writing response": Meaning("serialize"),
    "Writing raw JSON response": Meaning("serialize"),
    "Serializing response": Meaning("serialize"),
    # Storage
    "initial value restored": Meaning("etcd"),
    "Retry value restored": Meaning("etcd"),
    "Encode succeeded": Meaning("serialize"),
    "TransformToStorage succeeded": Meaning("encryption"),
    "TransformFromStorage succeeded": Meaning("encryption"),
    "Transaction prepared": Meaning("etcd"),
    "Txn call completed": _TRANSACTION,  # an update may yet retry
    "Txn call succeeded": replace(_TRANSACTION, closes="last"),
    "Transaction committed": _TRANSACTION,
    "Get call succeeded": Meaning("etcd"),
    "decode succeeded": Meaning("server", closes="last"),
    "Decode succeeded": Meaning("server", closes="last"),
    "Etcd node listed": Meaning("etcd"),
    "Etcd node read": Meaning("etcd"),
    "Object created": Meaning("etcd"),
    "Node list decoded": Meaning("server"),
    "DEK decryption succeeded": Meaning("encryption"),
    # Watch cache
    "Ready": Meaning("cache"),
    "getCurrentRV success": Meaning("etcd"),
    "GetCurrentResourceVersion succeed": Meaning("etcd"),
    "watchCache locked acquired": Meaning("cache"),
    "watchCache fresh enough": Meaning("cache"),
    "Listed items from cache": Meaning("cache"),
    "Resized result": Meaning("cache"),
    "Got from cache": Meaning("cache"),
    "Filtered items": Meaning("cache", closes="last"),
    # Webhooks
    "Request completed": Meaning("webhook", closes="last"),
    "Patch applied": Meaning("webhook", closes="last"),
    # The response
    "About to start writing response": Meaning("serialize"),
    "Write call succeeded": Meaning("serialize", closes="last"),
    "Writing initial events done": Meaning("serialize"),
}

# Where the trace around a step changes its meaning.
STEPS_INSIDE = {
    ("Get", "About to write a response"): Meaning("etcd", presumed=True, closes="storage"),
}

# Up to 1.24 these steps also held other work.
STEPS_UP_TO_1_24 = {
    "About to convert to expected version": Meaning("client", presumed=True),
    "Recorded the audit event": NO_MEANING,
    "Transaction prepared": NO_MEANING,
}

# Filter latencies on access lines, and latency annotations on audit events.
TIMINGS: dict[str, Cause] = {
    "priorityandfairness": "queue",
    "apf-queue-wait": "queue",
    "authentication": "auth",
    "authorization": "auth",
    "impersonation": "auth",
    "etcd": "etcd",
    "mutating-webhook": "webhook",
    "validating-webhook": "webhook",
    "transform-response-object": "serialize",
    "serialize-response-object": "serialize",
    "response-write": "serialize",
    "decode-response-object": "server",
}

# Names with a variable part, and what is left of them. Named groups become fields.
_VARIABLE_NAMES = [
    (re.compile(pattern, re.DOTALL), template)
    for pattern, template in [
        (r"(Get|List|Create|Update|Patch|Delete) (?P<url>/.*)", r"\1"),
        (r"(GuaranteedUpdate etcd3): (?P<type>.*)", r"\1"),
        (r"((?:GetTo)?List etcd3): key=(?P<key>[^,]*).*", r"\1"),
        (r"cacher (?P<type>\S+): List", "cacher list"),
        (r"(etcdHelper::\w+|List|GetToList|decodeNodeList) (?P<type>\*?[\w.]+)", r"\1"),
        (r"Reflector (?P<name>.+) ListAndWatch", "Reflector ListAndWatch"),
        (r"Scheduling (?P<namespace>[^/ ]*)/(?P<name>\S+)", "Scheduling"),
        (r"(Calculate volume metrics) of .*", r"\1"),
        (r"(Writing http response done) \((?P<count>\d+) items\)", r"\1"),
        (r"(Listed|Filtered) (?P<count>\d+) (items.*)", r"\1 \3"),
        (r"(Serializing response) as type (?P<mediaType>.*)", r"\1"),
    ]
]
_FIXED_NAMES = frozenset({*HANDLERS, *TRACES, *STEPS})
_LONGEST_NAME = 200


def plain_name(logged: str) -> tuple[str, dict[str, str]]:
    """Split a name into its fixed part and the fields that it held."""
    if logged in _FIXED_NAMES:
        return logged, {}
    for pattern, template in _VARIABLE_NAMES:
        if match := pattern.fullmatch(logged):
            return match.expand(template)[:_LONGEST_NAME], match.groupdict()
    return logged[:_LONGEST_NAME] or "unnamed", {}


@lru_cache(maxsize=1024)
def step_meaning(name: str, trace_name: str, up_to_1_24: bool) -> Meaning:
    if up_to_1_24 and name in STEPS_UP_TO_1_24:
        return STEPS_UP_TO_1_24[name]
    stem, _, outcome = name.rpartition(" ")
    if outcome in ("failed", "finished"):
        name = f"{stem} succeeded"
    return STEPS_INSIDE.get((trace_name, name)) or STEPS.get(name, NO_MEANING)


def trace_meaning(name: str, fields: dict[str, str]) -> Meaning:
    # A read that asks for no version goes past the cache, to an etcd call that prints no trace.
    if name == "cacher.Get" and not fields.get("resource-version"):
        return _UNCACHED_GET
    return TRACES.get(name, NO_MEANING)
