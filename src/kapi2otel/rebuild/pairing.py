"""Whether two parts can belong to one request, going by time and type alone."""

from kapi2otel.model.routes import METHODS, route_of
from kapi2otel.model.units import MS
from kapi2otel.rebuild.parts import Part, Role
from kapi2otel.rebuild.timing import SLACK
from kapi2otel.rebuild.vocabulary import CONVERSION_WEBHOOK, GUARANTEED_UPDATE, TRACES

# The handler's own work on either side of its storage call, on a busy server.
_TIGHT = 25 * MS
# An access line and an audit event time one request at different depths of the filter chain.
_REQUEST_SLACK = 25 * MS

_WEBHOOK_CALLERS = {
    "CREATE": ("Create", "Update", "Patch"),  # an update or apply can create
    "UPDATE": ("Update", "Patch"),
    "DELETE": ("Delete",),
}
_STORAGE_CALLERS = {
    GUARANTEED_UPDATE: ("Update", "Patch", "Delete", "Create"),
    "Create etcd3": ("Create", "Update", "Patch"),
}
_READERS = ("List", "Get", "Delete")
_STORED_AS = {"nodes": "minions", "services": "specs", "ingresses": "ingress"}


def could_be_inside(inner: Part, handler: Part) -> bool:
    """Tell whether a storage, webhook or response block could be part of a handler."""
    if inner.start < handler.start - SLACK or inner.end > handler.end + SLACK:
        return False
    role = TRACES[inner.name].role
    if role == "response":
        return inner.subject == handler.subject
    route = route_of(handler.subject)
    if inner.name == CONVERSION_WEBHOOK:  # its subject is a definition's name
        resource, _, api_group = inner.subject.partition(".")
        return resource == route.resource and handler.subject.startswith(f"/apis/{api_group}/")
    if role == "webhook":
        same_resource = inner.subject.endswith(f"Resource={route.resource}")
        return same_resource and handler.name in _WEBHOOK_CALLERS.get(inner.detail, ())
    if handler.name not in _STORAGE_CALLERS.get(inner.name, _READERS):
        return False
    if inner.name == GUARANTEED_UPDATE and handler.name == "Create" and not route.subresource:
        return False  # only a binding or an eviction updates its object
    if not inner.subject.startswith("/"):
        return _is_type_of(inner.subject, route.resource, handler.subject)
    key = inner.subject.split("/")
    names_resource = route.resource in key or _STORED_AS.get(route.resource) in key
    return names_resource and (not route.namespace or route.namespace in key)


def _is_type_of(go_type: str, resource: str, path: str) -> bool:
    kind = go_type.rpartition(".")[2].lower()
    if kind == "unstructured":  # any custom resource, and their candidates have a dot
        return path.startswith("/apis/") and "." in path.split("/")[2]
    return resource in (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")


def fits_tightly(inner: Part, handler: Part) -> bool:
    """Tell whether the handler did next to nothing but this call."""
    return inner.start - handler.start <= _TIGHT and handler.end - inner.end <= _TIGHT


def is_exclusive(inner: Part, handler: Part) -> bool:
    """Tell whether a handler makes only one call like this. A delete may make many."""
    return TRACES[inner.name].role != "webhook" and handler.name != "Delete"


def same_request(one: Part, other: Part) -> bool:
    """Tell whether an access line or audit event can be about `other`: a handler, or the like."""
    if one.audit_id and other.audit_id:
        if one.audit_id != other.audit_id:
            return False
    elif not _look_alike(one, other):
        return False
    if other.role is not Role.HANDLER:
        return abs(one.start - other.start) <= _REQUEST_SLACK
    if not one.start - _REQUEST_SLACK <= other.start <= one.end:
        return False
    # A handler outlives a response that was aborted, whatever its status.
    is_named = bool(one.audit_id and other.audit_id)
    return one.failed or is_named or other.end <= one.end + _REQUEST_SLACK


def _look_alike(one: Part, other: Part) -> bool:
    return (
        (one.subject, one.name) == (other.subject, METHODS.get(other.name.upper()))
        and other.detail in ("", one.detail)
        and min(abs(one.start - other.start), abs(one.end - other.end)) <= _REQUEST_SLACK
    )


def distance(one: Part, other: Part) -> int:
    return abs(one.start - other.start) + abs(one.end - other.end)
