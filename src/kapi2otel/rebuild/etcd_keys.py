"""Storage keys in one form, whether etcd, a block or a URL names them."""

from kapi2otel.model.facts import Block, EtcdTrace
from kapi2otel.model.routes import BUILT_IN_GROUPS, route_of

# Where the name in storage is not the resource's.
_STORED_AS = {
    "nodes": "minions",
    "services": "services/specs",
    "endpoints": "services/endpoints",
    "ingresses": "ingress",
    "replicationcontrollers": "controllers",
}
_KEPT_UNDER_THEIR_GROUP = ("apiextensions.k8s.io", "apiregistration.k8s.io")


def key_in_etcd(trace: EtcdTrace) -> str:
    """Drop the prefix, such as /registry. A later page of a list has the same end as the first."""
    end = trace.fields.get("range_end", "")
    key = end[:-1] if end.endswith("0") else trace.key
    return "/" + key.strip("/").partition("/")[2] if key else ""


def keys_in_block(block: Block) -> tuple[str, ...]:
    keys = [block.fields.get("key"), *(item.fields.get("key") for item in block.items)]
    return tuple(key.rstrip("/") for key in keys if key)


def keys_of_path(path: str) -> list[str]:
    route = route_of(path)
    if not route.resource:
        return []
    group = path.split("/")[2] if path.startswith("/apis/") else ""
    is_grouped = group and (group not in BUILT_IN_GROUPS or group in _KEPT_UNDER_THEIR_GROUP)
    base = (
        f"/{group}/{route.resource}"
        if is_grouped
        else f"/{_STORED_AS.get(route.resource, route.resource)}"
    )
    key = "/".join(filter(None, (base, route.namespace, route.name)))
    # A list from the cache asks etcd only for the revision, at the resource's own key.
    return [key] if route.name else [key, base]
