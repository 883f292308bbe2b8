"""Logged fields as span attributes, under their semantic-convention names where they have one."""

from kapi2otel.model.routes import METHODS, Route
from kapi2otel.model.text import Value

_CONVENTIONS = {
    "url": "url.path",
    "user-agent": "user_agent.original",
    "client": "client.address",
    "method": "http.request.method",
    "protocol": "network.protocol.version",
}
_COUNTS = frozenset({"count", "len", "size", "limit", "Depth", "object-count", "event-count"})
_CONVERTED = _COUNTS | {"protocol", "firstWrite", "err", "error"}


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
