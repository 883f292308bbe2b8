"""Access lines (httplog, from -v=3) of every release. Each is a log record and a request."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import unquote

from kapi2otel.formats import gotext, klog
from kapi2otel.model.counts import LeftOut
from kapi2otel.model.entries import Entry, Facts, Format, Wants
from kapi2otel.model.facts import LoggedRequest, Teller
from kapi2otel.model.records import Hit
from kapi2otel.model.routes import Route, api_verb, client_of, list_cost
from kapi2otel.model.signs import is_notable
from kapi2otel.model.text import Value
from kapi2otel.model.units import DAY, MS, SLOW

_UP_TO_1_17 = re.compile(r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\w+)")
# A request for a health check, an object, its status or a list, or a watch of them.
_USUAL = re.compile(
    r'\] "HTTP" verb="(GET|LIST|WATCH|POST|PUT|PATCH|APPLY|DELETE)" '
    r'URI="(?:/(?:ready|live|health)z|'
    r"/api(?:s/[\w.-]++)?/\w++"
    r"(?:/namespaces/[\w.-]++(?=/(?!status\b|finalize\b))|(?!/namespaces/))"
    r"/(?!watch\b)(\w++)(/[\w.:-]++(?:/status)?)?)"
    r'(?:\?([^"]{0,500}+))?" '
    r'latency="(?:(\d{1,3}(?:\.\d{1,3}(?=µ)|\.\d{1,6}(?=m))?)(µs|ms)|([\w.]{1,20}))" '
    r'userAgent="([^"]{0,500}+)" audit-ID=".* resp=(\d{3})',
    re.ASCII,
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
    is_only_counted = wants.lets_most_lines_be_counted
    version = entry.source.version
    hits: list[Hit] = []
    timed = klog.timed_lines(entry)
    for index, (time, line) in enumerate(timed):
        if is_only_counted and (hit := _plain_hit(line, time, wants, version)):
            hits.append(hit)
        else:
            _read_one(entry.single(index, line, time), facts)
    facts.times += [time for time, _ in (timed if wants.every_time else timed[-1:])]
    if hits:
        facts.add_hits(entry.source, hits)
        facts.counts[LeftOut.LOGS_NOT_WANTED] += 0 if entry.already_sent else len(hits)


def _plain_hit(line: str, time: int, wants: Wants, version: str) -> Hit | None:
    """The fast path, for the usual line of a plain, fast request. A test holds it to the other."""
    found = _USUAL.fullmatch(line, line.find("]"))
    if found is None or line[0] != "I" or "\\" in line or "\n" in line:
        return None
    method, resource, name, query, number, unit, latency, agent, code = found.groups("")
    took = round(float(number) * _UNITS[unit]) if number else gotext.duration(latency)
    status = int(code)
    verb = _verb(method, bool(resource), bool(name))
    if took is None or status < 200 or is_notable(verb, resource, status, took):
        return None
    if verb == "watch":  # a hit does not tell whether it reaches into a window
        is_plain = took < DAY and not wants.every_time
        return (
            (time - took, 0, "", client_of(agent), verb, resource, status, 0) if is_plain else None
        )
    if took >= SLOW or took >= wants.slow_after or "watch" in query:
        return None
    cost = list_cost(query, version) if verb == "list" else 0
    return time - took, took, "", client_of(agent), verb, resource, status, cost


@cache
def _verb(method: str, has_resource: bool, has_name: bool) -> str:
    return api_verb(method, Route(resource="any" * has_resource, name="any" * has_name), "")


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
