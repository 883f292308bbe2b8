"""What a request line says: its verb, resource, object and low-cardinality route."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from kapi2otel.model.text import clip

_RESOURCE_PATH = re.compile(
    r"(?P<prefix>/api/[^/]+|/apis/[^/]+/[^/]+)(?P<watch>/watch)?"
    # /namespaces/x/status and /finalize belong to the namespace itself.
    r"(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!(?:status|finalize)/?\Z)[^/]))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+)(?P<rest>/.+)?)?)?/?",
    re.DOTALL,
)
_TUNNELS = frozenset({"exec", "attach", "portforward", "proxy"})
# The server takes every value but these two for true.
_FOLLOWS = re.compile(r"(?:^|&)follow(?:$|&|=(?!(?i:0|false)(?:&|$)))")
_WATCHES = re.compile(r"(?:^|&)watch(?:$|&|=(?!(?i:0|false)(?:&|$)))")
_PROFILES = "/debug/pprof/"
_UPGRADED = 101

# The parameters that Kubernetes itself defines, less exec's `command`.
QUERY_KEYS = (
    *("timeout", "timeoutSeconds", "limit", "continue", "watch", "allowWatchBookmarks"),
    *("resourceVersion", "resourceVersionMatch", "sendInitialEvents", "labelSelector"),
    *("fieldSelector", "fieldManager", "fieldValidation", "force", "dryRun", "pretty"),
    *("includeObject", "includeUninitialized", "export", "exact", "propagationPolicy"),
    *("gracePeriodSeconds", "orphanDependents", "container", "follow", "previous", "timestamps"),
    *("sinceSeconds", "sinceTime", "tailLines", "limitBytes", "stream", "stdin", "stdout"),
    *("stderr", "tty", "ports", "verbose", "exclude", "hash", "seconds", "metricLabelSelector"),
)

_HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE")
METHODS = {method: method for method in _HTTP_METHODS} | {
    "LIST": "GET",
    "WATCH": "GET",
    "WATCHLIST": "GET",
    "CREATE": "POST",
    "UPDATE": "PUT",
    "APPLY": "PATCH",
    "DELETECOLLECTION": "DELETE",
}
_API_VERBS = {"POST": "create", "PUT": "update", "APPLY": "patch", "WATCHLIST": "watch"}


# The groups that the apiserver serves itself. Any other may be another server's.
BUILT_IN_GROUPS = frozenset(
    ["apps", "autoscaling", "batch", "extensions", "policy"]
    + [
        f"{name}.k8s.io"
        for name in (
            *("admissionregistration", "apiextensions", "apiregistration", "authentication"),
            *("authorization", "certificates", "coordination", "discovery", "events"),
            *("flowcontrol.apiserver", "internal.apiserver", "networking", "node"),
            *("rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
        )
    ]
)
WRITES = ("create", "update", "patch", "delete", "deletecollection")
LOCKS = ("leases", "endpoints", "configmaps")  # in which a leader may hold its office
HEALTH_CHECKS = ("/readyz", "/livez", "/healthz")


class Route(NamedTuple):
    template: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    group: str = ""


@lru_cache(maxsize=256)
def route_of(path: str) -> Route:
    match = _RESOURCE_PATH.fullmatch(path)
    if match is None:
        return Route()
    prefix, watch, namespace, resource, name, subresource, rest = match.groups("")
    template = f"{prefix}{watch}{'/namespaces/{:namespace}' if namespace else ''}/{resource}"
    if name:
        template += "/{:name}"
    if subresource:
        template += f"/{subresource}/{{:path}}" if rest else f"/{subresource}"
    group = prefix.split("/")[2] if prefix.startswith("/apis/") else ""
    return Route(template, resource, subresource, namespace, name, group)


def is_stream(verb: str, path: str, query: str | None, status: int | None = None) -> bool:
    """Tell whether a request lasts as long as its client likes. A block shows no query."""
    if status == _UPGRADED or path.startswith(_PROFILES):
        return True
    route = route_of(path)
    if route.subresource == "log":
        return query is None or bool(_FOLLOWS.search(query))
    if verb in ("WATCH", "CONNECT") or route.subresource in _TUNNELS:
        return True
    return bool(query and _WATCHES.search(query)) or "/watch/" in route.template


def api_verb(verb: str, route: Route, query: str) -> str:
    """Return the verb of an access line or a block as an audit event would give it."""
    if not route.resource:
        return verb.lower()
    if verb in ("GET", "LIST"):
        if (query and _WATCHES.search(query)) or "/watch/" in route.template:
            return "watch"
        return "get" if route.name else "list"
    if verb == "DELETE" and not route.name:
        return "deletecollection"
    return _API_VERBS.get(verb) or verb.lower()


@lru_cache(maxsize=4096)
def client_of(agent: str) -> str:
    """Return the first word of a user agent."""
    # The controller manager names each of its controllers at the end.
    agent = clip(agent)
    _, is_controller, account = agent.rpartition("/system:serviceaccount:")
    program = agent.partition(" ")[0] or "unknown"
    return f"{program} ({account.rpartition(':')[2]})" if is_controller else program


def operation_of(verb: str, resource: str, subresource: str, path: str) -> str:
    """Name a request as its handler's block would be named."""
    if not resource:
        known = next((check for check in HEALTH_CHECKS if path.startswith(check)), "")
        return f"{verb.upper()} {known}".rstrip()
    handler = "Delete" if verb == "deletecollection" else verb.title()
    return f"{handler} {resource}/{subresource}".rstrip("/")


def query_value(query: str, key: str) -> str | None:
    _, found, rest = f"&{query}".partition(f"&{key}=")
    return rest.partition("&")[0] if found else None


# Which version a list asks for, where the watch cache of some releases cannot serve it.
Reads = Literal["", "newest", "exact"]


class QueryFacts(NamedTuple):
    is_unbounded: bool = False
    reads: Reads = ""
    is_dry_run: bool = False


@lru_cache(maxsize=4096)
def query_facts(verb: str, query: str) -> QueryFacts:
    # One name is one object.
    is_of_many = "fieldSelector=metadata.name" not in query
    if verb == "watch":  # it may begin by streaming a whole list
        return QueryFacts(is_unbounded=is_of_many and "sendInitialEvents=true" in query)
    if verb != "list":
        return QueryFacts(is_dry_run=bool(query_value(query, "dryRun")))
    version = query_value(query, "resourceVersion")
    has_limit = query_value(query, "limit") not in (None, "", "0")
    is_exact = (
        query_value(query, "continue")
        or query_value(query, "resourceVersionMatch") == "Exact"
        or (has_limit and version not in (None, "", "0"))
    )
    # At version 0 the cache answers, and ignores the limit.
    is_unbounded = is_of_many and (not has_limit or version == "0")
    return QueryFacts(is_unbounded, "exact" if is_exact else "" if version else "newest")


def minor_version(version: str) -> int:
    """Return the 30 of v1.30.3, or 0 if it is not known."""
    found = re.match(r"v?1\.(\d{1,3})\b", version)
    return int(found[1]) if found else 0
