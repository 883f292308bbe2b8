"""Matching log records and requests with the rules. This is done before anything is redacted.

Rules go by text, not by severity: klog's JSON form writes warnings as info.
"""

import re

from kapi2otel.diagnose.rules import any_component, apiserver, etcd_members, routine, storage_errors
from kapi2otel.diagnose.rules.rule import Rule
from kapi2otel.formats import gotext
from kapi2otel.model.evidence import EvidenceKind, Match
from kapi2otel.model.places import ETCD
from kapi2otel.model.records import FATAL, INFO, LogRecord, Request
from kapi2otel.model.routes import BUILT_IN_GROUPS

_LOOKED_AT = 4_000  # characters of a message
# Of a line whose fields are not in its body.
_FIELDS = (
    *("err", "error", "name", "newStatus", "lock", "took", "prefix", "response", "version"),
    *("duration", "local-member-id", "alarm"),
)
_ENDS_A_LIFE = (EvidenceKind.CRASHED, EvidenceKind.EXHAUSTED, EvidenceKind.LEASE_LOST)
_FATAL = Rule(text="", evidence=EvidenceKind.CRASHED, signal="restart", example="")
_GROUP_AND_VERSION = re.compile(r"/apis/([^/]+)/(v\d\w*)")
_SIGNAL = "kapi2otel.signal"
_TOO_MANY, _UNAVAILABLE = 429, 503
_EVERYDAY_STATUSES = (401, 404, 409, 410, 429)
_SPACES = bytes(byte if chr(byte).isalnum() else 32 for byte in range(128)).ljust(256)


def _words_in(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SPACES).split()


class Table:
    """Rules, of which the first that fits is taken. Each is filed under one word of its text."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self.beginnings = tuple(
            quote + rule.text for rule in rules if rule.begins for quote in ("", '"')
        )
        self._by_word: dict[bytes, list[int]] = {}
        for index, rule in enumerate(rules):
            self._by_word.setdefault(max(_words_in(rule.text), key=len), []).append(index)
        self._words = frozenset(self._by_word)
        self._patterns: dict[str, re.Pattern[str]] = {}

    def match(self, text: str) -> tuple[Rule, Match] | None:
        held = self._words.intersection(_words_in(text))
        for index in sorted([index for word in held for index in self._by_word[word]]):
            rule = self.rules[index]
            if rule.text in text and (not rule.begins or text.lstrip('"').startswith(rule.text)):
                if match := self._match(rule, text):
                    return rule, match
        return None

    def _match(self, rule: Rule, text: str) -> Match | None:
        if rule.pattern not in self._patterns:
            self._patterns[rule.pattern] = re.compile(rule.pattern, re.DOTALL)
        found = self._patterns[rule.pattern].search(text)
        reason = _reason(rule, text) if found else None
        if found is None or reason is None:
            return None
        named = found.groupdict("")
        subject, took = named.get("subject", ""), named.get("took")
        if rule.evidence is EvidenceKind.API_UNAVAILABLE and "/" in subject:
            subject = ".".join(reversed(subject.split("/")))
        policy, address = named.get("policy", ""), named.get("address", "")
        length = gotext.duration(took) if took else 0
        return Match(rule.evidence, subject, reason, policy, address, length or 0)


def _reason(rule: Rule, text: str) -> str | None:
    for reason, texts in rule.reasons.items():
        if not texts or any(map(text.__contains__, texts)):
            return reason
    return None if rule.reasons else rule.reason


KUBERNETES = Table(
    [
        *routine.ROUTINE,
        *any_component.LEASES,  # their errors quote the apiserver's
        *any_component.ENDS,
        *any_component.STARTS,
        *apiserver.REFUSALS,
        *apiserver.NODES,
        *apiserver.OTHER_SERVERS,
        *storage_errors.STORAGE,
        *storage_errors.ETCD_AS_CALLED,
        *apiserver.OWN_TROUBLE,
        *any_component.OF_CLIENTS,
    ]
)
ETCD_MEMBERS = Table([*etcd_members.MEMBERS, *any_component.ENDS])


def match_logs(logs: list[LogRecord]) -> None:
    beginnings = KUBERNETES.beginnings
    for index, log in enumerate(logs):
        if (
            log.severity == INFO
            and not log.body.startswith(beginnings)
            and "v" not in log.attributes  # a warning in JSON looks like this
            and log.source.component != ETCD
        ):
            if (
                log.attributes.get("resp") == _TOO_MANY
                and "apf_execution_time" not in log.attributes
            ):
                logs[index] = log._replace(attributes={**log.attributes, _SIGNAL: "throttled"})
        elif matched := _matched(log):
            logs[index] = matched


def _matched(log: LogRecord) -> LogRecord | None:
    text, attributes = log.body[:_LOOKED_AT], log.attributes
    if not text.startswith('"') and not attributes.keys().isdisjoint(_FIELDS):
        text += "".join(f' {key}="{attributes[key]}"' for key in _FIELDS if key in attributes)
    found = (ETCD_MEMBERS if log.source.component == ETCD else KUBERNETES).match(text)
    if log.severity == FATAL and not (found and found[0].evidence in _ENDS_A_LIFE):
        found = _FATAL, Match(EvidenceKind.CRASHED)
    if found is None:
        return None
    rule, match = found
    if rule.signal:
        attributes = {**attributes, _SIGNAL: rule.signal}
        if match.subject:
            attributes[f"{_SIGNAL}.subject"] = match.subject
    return log._replace(attributes=attributes, match=match)


def match_requests(requests: list[Request]) -> None:
    for request in requests:
        if request.error is None or request.status in _EVERYDAY_STATUSES:
            continue
        if found := KUBERNETES.match(request.error[:_LOOKED_AT]):
            request.match = found[1]
        elif request.status == _UNAVAILABLE:
            named = _GROUP_AND_VERSION.match(request.path)
            if named and named[1] not in BUILT_IN_GROUPS:
                request.match = Match(EvidenceKind.API_UNAVAILABLE, f"{named[2]}.{named[1]}")
