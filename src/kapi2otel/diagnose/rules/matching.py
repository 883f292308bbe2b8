"""Matching log records and requests with the rules. This is done before anything is redacted.

Rules go by text, not by severity: klog's JSON form writes warnings as info.
"""

import re
from functools import lru_cache

from kapi2otel.diagnose.rules import any_component, apiserver, etcd_members, routine, storage_errors
from kapi2otel.diagnose.rules.rule import SIGNALS, Rule
from kapi2otel.formats import gotext
from kapi2otel.model.evidence import EvidenceKind, Match
from kapi2otel.model.places import ETCD
from kapi2otel.model.records import FATAL, INFO, WARN, CodePlace, LogRecord
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import BUILT_IN_GROUPS
from kapi2otel.model.text import holding

_FIRST_LETTERS = 4  # by which most lines are passed over. No rule's beginning is shorter
_LOOKED_AT = 4_000  # characters of a message
# Of a line whose fields are not in its body.
_FIELDS = dict.fromkeys(
    (
        *("err", "error", "name", "newStatus", "lock", "took", "prefix", "response", "version"),
        *("duration", "local-member-id", "alarm", "URI"),
    )
)
_ENDS_A_LIFE = (EvidenceKind.CRASHED, EvidenceKind.EXHAUSTED, EvidenceKind.LEASE_LOST)
_GROUP_AND_VERSION = re.compile(r"/apis/([^/]+)/(v\d\w*)")
_FAILING = (
    *("failed", "failure", "unable to", "error", "cannot", "could not"),
    *("refused", "denied", "mismatch", "timed out"),
)
_FAILURE = re.compile(rf"""(?<![\w=/:.-])(?:{"|".join(_FAILING)})(?:[ :"]|$)""", re.IGNORECASE)
_BEGINNING = 120  # characters, after which a line has only its details
_SIGNAL = "kapi2otel.signal"
_TOO_MANY, _UNAVAILABLE = 429, 503
_EVERYDAY_STATUSES = (401, 404, 409, 410, 429)
_SPACES = bytes(byte if chr(byte).isalnum() else 32 for byte in range(128)).ljust(256)


def _words_in(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SPACES).split()


def _word_of(rule: Rule) -> bytes:
    return max(_words_in(rule.text), key=len)


class RuleSet:
    """Rules, of which the first that fits is taken. Each is filed under one word of its text."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self._by_word: dict[bytes, list[int]] = {}
        for index, rule in enumerate(rules):
            self._by_word.setdefault(_word_of(rule), []).append(index)
        self._words = frozenset(self._by_word)
        self._patterns: dict[str, re.Pattern[str]] = {}
        self.match = lru_cache(maxsize=1024)(self._first_match)  # a log repeats its errors

    def may_fit(self, texts: list[str]) -> set[int]:
        """Return the indexes of the texts that are worth matching one by one."""
        return holding(texts, {rule.text for rule in self._filed_under_a_word_of(" ".join(texts))})

    def _first_match(self, text: str) -> tuple[Rule, Match] | None:
        for rule in self._filed_under_a_word_of(text):
            if rule.text in text and (not rule.begins or text.lstrip('"').startswith(rule.text)):
                if match := self._match(rule, text):
                    return rule, match
        return None

    def _filed_under_a_word_of(self, text: str) -> list[Rule]:
        held = self._words.intersection(_words_in(text))
        indexes = [index for word in held for index in self._by_word[word]]
        return [self.rules[index] for index in sorted(indexes)]

    def _match(self, rule: Rule, text: str) -> Match | None:
        if rule.pattern not in self._patterns:
            self._patterns[rule.pattern] = re.compile(rule.pattern, re.DOTALL)
        found = self._patterns[rule.pattern].search(text)
        reason = _reason(rule, text) if found else None
        if found is None or reason is None:
            return None
        named = found.groupdict("")
        subject, took = named.get("subject", rule.subject), named.get("took")
        if rule.evidence is EvidenceKind.API_UNAVAILABLE and "/" in subject:
            subject = ".".join(reversed(subject.split("/")))
        return Match(
            kind=rule.evidence,
            subject=subject,
            reason=reason,
            policy=named.get("policy", ""),
            address=named.get("address", ""),
            version=named.get("version", ""),
            took=(gotext.duration(took) or 0) if took else 0,
            is_presumed=rule.is_presumed,
        )


def _reason(rule: Rule, text: str) -> str | None:
    for reason, texts in rule.reasons.items():
        if not texts or any(map(text.__contains__, texts)):
            return reason
    return None if rule.reasons else rule.reason


KUBERNETES = RuleSet(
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
ETCD_MEMBERS = RuleSet([*etcd_members.MEMBERS, *any_component.ENDS])
_ALL = RuleSet([*KUBERNETES.rules, *etcd_members.MEMBERS])
_BEGINNINGS = tuple(
    quote + rule.text for rule in KUBERNETES.rules if rule.begins for quote in ("", '"')
)
_THEIR_FIRST_LETTERS = frozenset(text[:_FIRST_LETTERS] for text in _BEGINNINGS)


def match_logs(logs: list[LogRecord]) -> None:
    indexes, texts = [], []
    for index, log in enumerate(logs):
        body, attributes = log.body, log.attributes
        if (
            log.severity != INFO
            or (body[:_FIRST_LETTERS] in _THEIR_FIRST_LETTERS and body.startswith(_BEGINNINGS))
            or "v" in attributes  # a warning in JSON looks like this
            or log.source.component == ETCD
        ):
            text = body[:_LOOKED_AT] if type(attributes) is CodePlace else _with_fields(log)
            if log.severity == FATAL:
                logs[index] = _matched(log, text)
            else:
                indexes.append(index)
                texts.append(text)
        elif "resp" in attributes and attributes["resp"] == _TOO_MANY:
            if "apf_execution_time" not in attributes:
                logs[index] = log._replace(attributes={**attributes, _SIGNAL: "throttled"})
    for place in _ALL.may_fit(texts):
        logs[indexes[place]] = _matched(logs[indexes[place]], texts[place])


def match_failures_at_info(logs: list[LogRecord]) -> None:
    """Mark the lines that tell of a failure without a warning's level, as k3s' own lines do."""
    for index in holding([log.body[:_BEGINNING] for log in logs], _FAILING, str.lower):
        log = logs[index]
        if log.severity < WARN and log.match is None and _FAILURE.search(log.body, 0, _BEGINNING):
            if KUBERNETES.match(log.body[:_LOOKED_AT]) is None:
                logs[index] = log._replace(match=Match(EvidenceKind.SAYS_IT_FAILED))


def _with_fields(log: LogRecord) -> str:
    text, attributes = log.body[:_LOOKED_AT], log.attributes
    if not text.startswith('"') and not _FIELDS.keys().isdisjoint(attributes):
        text += "".join(f' {key}="{attributes[key]}"' for key in _FIELDS if key in attributes)
    return text


def _matched(log: LogRecord, text: str) -> LogRecord:
    found = (ETCD_MEMBERS if log.source.component == ETCD else KUBERNETES).match(text)
    match = found[1] if found else None
    if log.severity == FATAL and not (match and match.kind in _ENDS_A_LIFE):
        match = Match(EvidenceKind.CRASHED)
    if match is None:
        return log
    attributes = log.attributes
    if signal := SIGNALS.get(match.kind):
        attributes = {**attributes, _SIGNAL: signal}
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
