"""The objects that a structured line names, under the names of the semantic conventions."""

from collections.abc import Mapping

from kapi2otel.formats import gotext
from kapi2otel.model.text import Value

# By the keys that Kubernetes' components use, which are also the kinds of an Event's object.
_KINDS = {
    "pod": "pod",
    "node": "node",
    "nodename": "node",
    "namespace": "namespace",
    "deployment": "deployment",
    "replicaset": "replicaset",
    "statefulset": "statefulset",
    "daemonset": "daemonset",
    "job": "job",
    "cronjob": "cronjob",
}
_KEYS = frozenset(
    [
        *(*_KINDS, "Pod", "Node", "nodeName", "replicaSet", "statefulSet", "daemonSet"),
        *("cronJob", "object"),
    ]
)


def add_objects(pairs: dict[str, Value]) -> dict[str, Value]:
    if _KEYS.isdisjoint(pairs):
        return pairs
    for key in [key for key in pairs if key in _KEYS]:
        kind = _KINDS.get(str(pairs.get("kind") if key == "object" else key).lower())
        namespace, name = _named(str(pairs[key]))
        if kind and name:
            pairs.setdefault(f"k8s.{kind}.name", name)
        if kind and namespace:
            pairs.setdefault("k8s.namespace.name", namespace)
    return pairs


def _named(text: str) -> tuple[str, str]:
    """klog writes an object as namespace/name, and in JSON as those two fields."""
    if text.startswith("{"):
        fields = gotext.json_value(text)
        named: Mapping[str, object] = fields if isinstance(fields, dict) else {}
        return str(named.get("namespace", "")), str(named.get("name", ""))
    namespace, _, name = text.rpartition("/")
    return ("", "") if " " in text or "<" in text or "/" in namespace else (namespace, name)
