"""Access lines (httplog, from -v=3) of every release. Each is a log record and a request."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from kapi2otel.formats import gotext, klog
from kapi2otel.model.entries import Entry, Facts, Format
from kapi2otel.model.facts import LoggedRequest, Teller
from kapi2otel.model.text import Value
from kapi2otel.model.units import DAY

_UP_TO_1_17 = re.compile(r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\w+)")
_OLD_CLIENT = re.compile(r" \[\[?(?P<userAgent>.{0,1100}?)\]? (?P<srcIP>\S{1,60})\]\Z")


def read_request(body: str, attributes: Mapping[str, Value], time: int) -> LoggedRequest | None:
    """Read the message of an access line that was written at `time`."""
    pairs = attributes if "latency" in attributes else _unstructured_pairs(body)
    latency = gotext.duration(str(pairs.get("latency")))
    if latency is None or not 0 <= latency < 365 * DAY or "URI" not in pairs:
        return None
    verb, uri = str(pairs.get("verb", "")), str(pairs["URI"])
    audit_id = str(pairs.get("audit-ID", ""))
    address, _, port = str(pairs.get("srcIP", "")).rpartition(":")
    own_attributes = {
        "network.peer.address": address.strip("[]"),
        "network.peer.port": gotext.small_number(port),
        "apf_pl": pairs.get("apf_pl"),
        "apf_fs": pairs.get("apf_fs"),
    }
    path, _, query = uri.partition("?")
    return LoggedRequest(
        told_by=Teller.ACCESS_LINE,
        identity=f"{audit_id} {verb} {uri} {latency} {port}",
        audit_id=audit_id,
        verb=verb,
        path=unquote(path),
        query=query,
        start=time - latency,
        end=time,
        status=gotext.small_number(pairs.get("resp")),
        agent=str(pairs.get("userAgent") or pairs.get("UserAgent") or ""),
        address=address.strip("[]"),
        timeout=gotext.asked_timeout(query),
        attributes={key: value for key, value in own_attributes.items() if value},
        timings=gotext.durations(pairs, "fl_"),
    )


def _unstructured_pairs(body: str) -> Mapping[str, Value]:
    if old := _UP_TO_1_17.match(body):
        client = _OLD_CLIENT.search(body, max(old.end(), len(body) - 1200))
        return old.groupdict() | (client.groupdict() if client else {})
    return gotext.pairs(body.partition("\n")[0]) or {}


def _read(entry: Entry, facts: Facts) -> None:
    caller, body = klog.split_header(entry.text)
    attributes = klog.attributes_of(caller, body)
    facts.add_log(entry, klog.SEVERITIES[entry.text[0]], body, attributes)
    _add_request(entry, body, attributes, facts)


def add_request(entry: Entry, body: str, attributes: Mapping[str, Value], facts: Facts) -> None:
    """Add the request of a structured line in another format, if it is an access line."""
    if "URI" in attributes:
        _add_request(entry, body, attributes, facts)


def _add_request(entry: Entry, body: str, attributes: Mapping[str, Value], facts: Facts) -> None:
    if facts.wants.traces and (request := read_request(body, attributes, entry.time)):
        facts.requests.append((request, entry.origin()))


ACCESS = Format(
    name="access",
    begins=r'"HTTP" verb=|verb="[A-Z]+" URI=|(?:GET|PUT|POST|PATCH|DELETE|HEAD) /\S*: \(',
    read=_read,
    continues=klog.takes_any_line,
    has_klog_header=True,
)
