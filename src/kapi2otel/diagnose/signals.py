"""Marking the records that match the signal table. It is done before anything is redacted."""

import re

from kapi2otel.diagnose import signal_table
from kapi2otel.formats import gotext
from kapi2otel.model.places import ETCD
from kapi2otel.model.records import FATAL, INFO, LogRecord, Request
from kapi2otel.model.routes import BUILT_IN_GROUPS
from kapi2otel.model.signs import Sign, Signal

_LOOKED_AT = 4_000  # characters of a message
# Of a line whose fields are not in its body.
_FIELDS = ("err", "error", "name", "newStatus", "lock", "took", "prefix", "response")
_FIELDS_OF_ETCD = (*_FIELDS, "local-member-id", "alarm")
_BEGINNINGS = tuple(row.text[1:] for row in signal_table.KUBERNETES if row.text[0] == "^")
_FATAL = signal_table.Row("restart", Sign.CRASHED, "")
_GROUP_AND_VERSION = re.compile(r"/apis/([^/]+)/(v\d\w*)")
_TOO_MANY, _UNAVAILABLE = 429, 503


class _Table:
    """Rows of the signal table."""

    def __init__(self, rows: list[signal_table.Row]) -> None:
        self._rows = rows
        self._patterns = [re.compile(row.pattern, re.DOTALL) for row in rows]

    def match(self, text: str) -> tuple[signal_table.Row, Signal] | None:
        for index, row in enumerate(self._rows):
            is_held = text.startswith(row.text[1:]) if row.text[:1] == "^" else row.text in text
            if is_held and (not row.any_of or any(map(text.__contains__, row.any_of))):
                if found := self._patterns[index].search(text):
                    return row, _signal(row, found.groupdict(""))
        return None


_KUBERNETES, _ETCD = _Table(signal_table.KUBERNETES), _Table(signal_table.ETCD)


def _signal(row: signal_table.Row, named: dict[str, str]) -> Signal:
    subject, took = named.get("subject", ""), gotext.duration(named.get("took", ""))
    if row.sign is Sign.API_LINE and "/" in subject:
        subject = ".".join(reversed(subject.split("/")))
    return Signal(row.sign, subject, row.detail, named.get("outcome", ""), took or 0)


def mark_logs(logs: list[LogRecord]) -> None:
    for index, log in enumerate(logs):
        if (
            log.severity == INFO
            and not log.body.startswith(_BEGINNINGS)
            and "v" not in log.attributes  # a warning in JSON looks like this
            and log.attributes.get("resp") != _TOO_MANY
            and log.source.component != ETCD
        ):
            continue
        if marked := _marked(log):
            logs[index] = marked


def _marked(log: LogRecord) -> LogRecord | None:
    is_etcd, text = log.source.component == ETCD, log.body[:_LOOKED_AT]
    if is_etcd or not text.startswith('"'):
        for key in _FIELDS_OF_ETCD if is_etcd else _FIELDS:
            if key in log.attributes:
                text += f' {key}="{log.attributes[key]}"'
    if log.attributes.get("resp") == _TOO_MANY:
        text = f" resp={_TOO_MANY}"
    found = (_ETCD if is_etcd else _KUBERNETES).match(text)
    if log.severity == FATAL and not is_etcd and not (found and found[0].kind == "leader_lost"):
        found = found if found and found[0].sign is Sign.CRASHED else (_FATAL, Signal(Sign.CRASHED))
    if found is None or found[0].sign is Sign.HARMLESS:
        return None
    row, signal = found
    attributes = dict(log.attributes)
    if row.kind:
        attributes["kapi2otel.signal"] = row.kind
        if signal.subject:
            attributes["kapi2otel.signal.subject"] = signal.subject
    return log._replace(attributes=attributes, signal=signal)


def mark_requests(requests: list[Request]) -> None:
    for request in requests:
        if request.error is None or 400 <= (request.status or 0) < 500:
            continue
        if found := _KUBERNETES.match(request.error[:_LOOKED_AT]):
            request.signal = found[1]
        elif request.status == _UNAVAILABLE and not request.has_message:
            named = _GROUP_AND_VERSION.match(request.path)
            if named and named[1] not in BUILT_IN_GROUPS:
                request.signal = Signal(Sign.API_REFUSED, f"{named[2]}.{named[1]}")
