"""Audit events that GKE or AKS has rewritten, put back into Kubernetes' form, less any bodies."""

from collections.abc import Mapping
from typing import Any

from kapi2otel.formats import audit_events, clocks, gotext
from kapi2otel.model.routes import route_of
from kapi2otel.model.units import rfc3339

# Cloud Audit Logs has gRPC's codes.
_HTTP_STATUSES = {0: 200, 1: 499, 3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400}
_HTTP_STATUSES |= {10: 409, 11: 400, 12: 501, 14: 503, 16: 401}
_AKS_COLUMNS = {
    "auditID": "AuditId",
    "stage": "Stage",
    "requestURI": "RequestUri",
    "verb": "Verb",
    "user": "User",
    "sourceIPs": "SourceIps",
    "userAgent": "UserAgent",
    "objectRef": "ObjectRef",
    "responseStatus": "ResponseStatus",
    "requestReceivedTimestamp": "RequestReceivedTime",
    "stageTimestamp": "StageReceivedTime",
    "annotations": "Annotations",
}
_AKS_OBJECTS = ("user", "sourceIPs", "objectRef", "responseStatus", "annotations")
_HEAD = {"kind": "Event", "apiVersion": "audit.k8s.io/v1"}


def is_column(name: str) -> bool:
    """Tell whether a table with this column holds such events."""
    return name in ("AuditId", "protoPayload.methodName")


def as_event(record: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]] | None:
    """Return the event in a vendor's record, and what the record says of its server."""
    if "AuditId" in record:
        return _from_aks(record), {"pod": str(record.get("PodName") or "")}
    if _at(record, "protoPayload.serviceName") == "k8s.io":
        return _from_gke(record), {"cluster": str(_at(record, "resource.labels.cluster_name"))}
    return None


def _from_aks(record: Mapping[str, Any]) -> dict[str, Any]:
    event: dict[str, Any] = dict(_HEAD)
    for key, column in _AKS_COLUMNS.items():
        value = record.get(column, record.get(f"{column} [UTC]"))
        if isinstance(value, str) and key in _AKS_OBJECTS:
            value = gotext.json_value(value)
        elif isinstance(value, str) and key.endswith("Timestamp"):
            moment = clocks.timestamp(value)  # Azure's tables are in UTC
            value = rfc3339(moment.instant or moment.wall) if moment else value
        event[key] = value
    return event


def _from_gke(record: Mapping[str, Any]) -> dict[str, Any]:
    def payload(path: str) -> str:
        return str(_at(record, f"protoPayload.{path}"))

    labels = _at(record, "labels") or {
        key.removeprefix("labels."): value
        for key, value in record.items()
        if key.startswith("labels.")
    }
    kept = (
        audit_events.LATENCY_ANNOTATION,
        audit_events.FAILED_OPEN_ANNOTATION,
        "k8s.io/",
        "authorization.",
    )
    pairs = labels.items() if isinstance(labels, dict) else ()
    annotations = {key: value for key, value in pairs if key.startswith(kept)}
    annotations[audit_events.NO_QUERY_ANNOTATION] = "true"
    total = gotext.duration(str(annotations.get(f"{audit_events.LATENCY_ANNOTATION}total")))
    if total is None:
        annotations[audit_events.UNTIMED_ANNOTATION] = "true"
    moment = clocks.timestamp(_at(record, "timestamp") or None)
    end = moment.instant if moment else None
    name, code = payload("resourceName"), payload("status.code") or "0"
    path = f"/api/{name[5:]}" if name.startswith("core/") else f"/apis/{name}"
    verb = payload("methodName").rpartition(".")[2]
    is_first, is_last = (str(_at(record, f"operation.{end}")).lower() for end in ("first", "last"))
    is_open = is_first == "true" and is_last != "true"
    status = _HTTP_STATUSES.get(int(code), 500) if code.isdecimal() else None
    return _HEAD | {
        "auditID": str(_at(record, "operation.id") or _at(record, "insertId")),
        "stage": "ResponseStarted" if is_open else "ResponseComplete",
        "requestURI": path if route_of(path).resource else f"/{name.lstrip('/')}",
        "verb": verb,
        "user": {"username": payload("authenticationInfo.principalEmail")},
        "sourceIPs": [payload("requestMetadata.callerIp")],
        "userAgent": payload("requestMetadata.callerSuppliedUserAgent"),
        "responseStatus": {"code": status, "message": payload("status.message")},
        "requestReceivedTimestamp": end and rfc3339(max(0, end - (total or 0))),
        "stageTimestamp": end and rfc3339(end),
        "annotations": annotations,
    }


def _at(record: Mapping[str, Any], path: str) -> Any:
    """Return a nested field, or the column that a table made of it, or else an empty string."""
    if path in record:
        return record[path]
    value: Any = record
    for key in path.split("."):
        value = value.get(key, "") if isinstance(value, dict) else ""
    return "" if value is None else value
