"""Access lines (httplog, from -v=3) of every release. Each is a log record and a request."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import unquote

from kapi2otel.formats import gotext, klog
from kapi2otel.model.counts import LeftOut
from kapi2otel.model.entries import Entry, Facts, Format
from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.places import column_of, line_of
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import Route, api_verb, client_of, is_stream, query_facts, route_of
from kapi2otel.model.text import Value, clip
from kapi2otel.model.units import DAY, MS, SLOW

_UP_TO_1_17 = re.compile(r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\w+)")
# A request for a health check, an object, its status or a list, or a watch of them.
_USUAL = re.compile(
    r'\] "HTTP" verb="(GET|LIST|WATCH|POST|PUT|PATCH|APPLY|DELETE)" '
    r'URI="(/(?:ready|live|health)z|/api(?:s/([\w.-]++))?/\w++'
    r"(?:/namespaces/([\w.-]++)(?=/(?!status\b|finalize\b))|(?!/namespaces/))"
    r"/(?!watch\b)(\w++)(?:/([\w.:-]{1,253}+)(?:/(status))?)?)"
    r'(?:\?([^"]{0,500}+))?" '
    r'latency="(?:(\d{1,3}(?:\.\d{1,3}(?=µ)|\.\d{1,6}(?=m))?)(µs|ms)|([\w.]{1,20}))" '
    r'userAgent="([^"]{0,500}+)" audit-ID="([^"]{0,64}+)" srcIP="([\d.]*+):\d++".* resp=(\d{3})',
    re.ASCII,
)
_UNITS = {"µs": 1000, "ms": MS}
_OLD_CLIENT = re.compile(r" \[\[?(?P<userAgent>.{0,1100}?)\]? (?P<srcIP>\S{1,60})\]\Z")


def _read_request(entry: Entry, body: str, attributes: Mapping[str, Value]) -> LoggedRequest | None:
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
    path, status = unquote(path), gotext.small_number(pairs.get("resp"))
    route, agent = route_of(path), str(pairs.get("userAgent") or pairs.get("UserAgent") or "")
    asked = query_facts(api_verb(verb, route, query), query)
    return LoggedRequest(
        start=entry.time - latency,
        end=entry.time,
        instance=entry.source.instance,
        file=entry.file.name,
        line=line_of(entry.position),
        is_audited=False,
        identity=f"{audit_id} {verb} {uri} {latency} {port}",
        audit_id=audit_id,
        agent=agent,
        client=client_of(agent),
        address=address.strip("[]"),
        logged_verb=verb,
        verb=api_verb(verb, route, query),
        path=clip(path),
        query=clip(query),
        group=route.group,
        resource=route.resource,
        subresource=route.subresource,
        namespace=route.namespace,
        name=route.name,
        is_stream=is_stream(verb, path, query, status),
        is_unbounded=asked.is_unbounded,
        reads=asked.reads,
        is_dry_run=asked.is_dry_run,
        status=status,
        error=f"HTTP {status}" if (status or 0) >= 400 else None,
        # Priority and fairness times only what it lets in.
        was_admitted="apf_execution_time" in pairs and pairs.get("resp") == 429,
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
    wants, first = facts.wants, line_of(entry.position)
    needs_no_record = wants.traces and not wants.every_log and not column_of(entry.position)
    log = entry.source.service, entry.source.instance, entry.file.name
    usual, slow = 0, min(SLOW, wants.slow_after)
    timed = klog.timed_lines(entry)
    for index, (time, line) in enumerate(timed):
        if needs_no_record and (request := _usual_request(line, time, log, first + index, slow)):
            usual += 1
            if wants.fast_requests:
                facts.fast_requests.append(request)
        else:
            _read_one(entry.single(index, line, time), facts)
    facts.times += [time for time, _ in timed]
    facts.counts[LeftOut.LOGS_NOT_WANTED] += 0 if entry.already_sent else usual


def _usual_request(
    line: str, time: int, log: tuple[str, str, str], number: int, slow: int
) -> Request | None:
    """The fast path, for the usual line of a fast request. A test holds it to the other."""
    found = _USUAL.fullmatch(line, line.find("]"))
    if found is None or line[0] != "I" or "\\" in line or "\n" in line:
        return None
    (
        method, path, group, namespace, resource, name, subresource, query,
        amount, unit, latency, agent, audit_id, address, code,
    ) = found.groups("")  # fmt: skip
    service, instance, file = log
    took = round(float(amount) * _UNITS[unit]) if amount else gotext.duration(latency)
    status, verb = int(code), _verb(method, bool(resource), bool(name))
    if took is None or not 200 <= status < 429 or took >= DAY:
        return None
    if verb != "watch" and (took >= slow or "watch" in query):
        return None
    request = Request(
        start=time - took,
        end=time,
        service=service,
        instance=instance,
        file=file,
        line=number,
        audit_id=audit_id,
        client=client_of(agent),
        address=address,
        verb=verb,
        path=path,
        query=query,
        group=group,
        resource=resource,
        subresource=subresource,
        namespace=namespace,
        name=name,
        is_stream=verb == "watch",
        status=status,
        error=f"HTTP {status}" if status >= 400 else None,
        is_audited=False,
    )
    if query or verb == "list":
        request.is_unbounded, request.reads, request.is_dry_run = query_facts(verb, query)
    return request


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
    if facts.wants.traces and (request := _read_request(entry, body, attributes)):
        facts.requests.append((request, entry.origin()))


ACCESS = Format(
    name="access",
    begins=r'"HTTP" verb=|verb="[A-Z]+" URI=|(?:GET|PUT|POST|PATCH|DELETE|HEAD) /\S*: \(',
    read=_read,
    continues=klog.takes_any_line,
    has_klog_header=True,
    comes_in_batches=True,
)
