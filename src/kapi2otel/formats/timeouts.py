"""The lines in which the server says that it gave up on a request."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from kapi2otel.formats import klog
from kapi2otel.model.entries import Entry, Facts, Format
from kapi2otel.model.facts import Timeout
from kapi2otel.model.text import Value

_BEGINS = r'"?(?:[Tt]imeout or abort while handling|[Pp]ost-timeout activity)'
_MESSAGE = re.compile(_BEGINS)
_UP_TO_1_30 = re.compile(r'(?:, |method=|handling: )([A-Z]+) (?:URI=)?"([^"?]*)')
_AUDIT_ID = re.compile(r'audit-ID="([^"]{1,64})')


def add_timeout(entry: Entry, body: str, attributes: Mapping[str, Value], facts: Facts) -> None:
    """Note the request that a line names, if it is one of these."""
    if not facts.wants.traces or not _MESSAGE.match(body):
        return
    if "method" in attributes:
        method, audit_id = str(attributes["method"]), str(attributes.get("auditID", ""))
        path = str(attributes.get("path") or attributes.get("URI", "")).partition("?")[0]
    elif found := _UP_TO_1_30.search(body):
        method, path = found.groups()
        audit_id = named[1] if (named := _AUDIT_ID.search(body)) else ""
    else:
        return
    facts.timeouts.append((Timeout(method, unquote(path), audit_id), entry.origin()))


def _read(entry: Entry, facts: Facts) -> None:
    caller, body = klog.split_header(entry.text)
    attributes = klog.attributes_of(caller, body)
    facts.add_log(entry, klog.SEVERITIES[entry.text[0]], body, attributes)
    add_timeout(entry, body, attributes, facts)


TIMEOUT = Format(
    name="timeout", begins=_BEGINS, read=_read, continues=klog.takes_any_line, has_klog_header=True
)
