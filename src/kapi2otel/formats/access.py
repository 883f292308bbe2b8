"""Access lines (httplog, from -v=3) of every release. Each is a log record and a request."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from kapi2otel.formats import gotext, klog
from kapi2otel.model.counts import LeftOut
from kapi2otel.model.entries import Entry, Facts, Format, Wants
from kapi2otel.model.facts import LoggedRequest, Teller
from kapi2otel.model.records import INFO, Hit
from kapi2otel.model.routes import api_verb, client_of, is_stream, list_cost, route_of
from kapi2otel.model.signs import is_notable
from kapi2otel.model.text import Value
from kapi2otel.model.units import DAY, MS, SECOND, SLOW

_UP_TO_1_17 = re.compile(r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\w+)")
_USUAL = re.compile(
    r'\] "HTTP" verb="([A-Z]++)" URI="([^"\\?%]{1,500}+)(?:\?([^"\\]{0,500}+))?" '
    r'latency="([0-9]{1,3})(?:\.([0-9]{1,6}))?(µs|ms)" userAgent="([^"\\]{0,500}+)" '
    r'(?:(?:audit-ID|srcIP|contentType|apf_\w++|fl_\w++)=(?:"[^"\\]*+"|[0-9]++) )*+resp=([0-9]{3})'
)
_UNITS = {"µs": 1000, "ms": MS}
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
    wants = facts.wants
    is_only_counted = wants.lets_requests_be_counted and (
        not wants.logs or wants.least_severity > INFO
    )
    hits: list[Hit] = []
    for index, (time, line) in enumerate(klog.timed_lines(entry)):
        if is_only_counted and line[0] == "I" and (hit := _plain_hit(line, time, entry, wants)):
            hits.append(hit)
        else:
            facts.times.append(time)
            _read_one(entry.single(index, line, time), facts)
    if hits:
        facts.add_hits(entry.source, hits)
        facts.counts[LeftOut.LOGS_NOT_WANTED] += 0 if entry.already_sent else len(hits)
        facts.times += [time for time, _ in klog.timed_lines(entry)] if wants.every_time else [time]


def _plain_hit(line: str, time: int, entry: Entry, wants: Wants) -> Hit | None:
    """The fast path, for the usual line of a plain, fast request. A test holds it to the other."""
    found = _USUAL.fullmatch(line, line.find("]"))
    if found is None:
        return None
    method, path, query, whole, fraction, unit, agent, code = found.groups("")
    took, status = int(whole + fraction.ljust(9, "0")) * _UNITS[unit] // SECOND, int(code)
    route = route_of(path)
    verb = api_verb(method, route, query)
    if took >= min(SLOW, wants.slow_after) or is_notable(verb, route.resource, status, took):
        return None
    if status < 200 or is_stream(method, path, query):
        return None
    cost = list_cost(query, entry.source.version) if verb == "list" else 0
    return time - took, took, "", client_of(agent), verb, route.resource, status, cost


def _read_one(entry: Entry, facts: Facts) -> None:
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
    comes_in_runs=True,
)
