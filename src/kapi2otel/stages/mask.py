"""Masking credentials. This stage is always on. docs/privacy.md says what it covers."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from kapi2otel.model.counts import Count
from kapi2otel.model.records import LogRecord, Records, Request, Span
from kapi2otel.model.routes import QUERY_KEYS
from kapi2otel.model.text import MASK, Value

MARK = "kapi2otel.masked"


class _Rule(NamedTuple):
    hints: tuple[str, ...]  # a text that has none of these is not searched
    pattern: re.Pattern[str]  # its first group stays, and the rest of the match is masked


_NAME = (
    r"(?:[Pp]ass(?:word|wd|phrase)|PASSWORD|[Tt]oken|TOKEN|[Aa]pi[-_]?[Kk]ey|API_KEY"
    r"|(?:[Cc]lient|CLIENT)[-_]?(?:[Ss]ecret|SECRET)|(?:[Ss]ecret|[Aa]ccess|[Pp]rivate)[-_]?[Kk]ey)"
)
_NAME_HINTS: tuple[str, ...] = ("assw", "assph", "oken", "TOKEN", "PASSW", "SECRET", "_KEY")
_NAME_HINTS += ("ecret", "ey=", 'ey"', "ey:")
_HEADER = r"(?i:(?:proxy-)?authorization|(?:set-)?cookie|x-[\w-]{0,40}(?:token|key|secret))"
_BODY = r"(?:Request|Response) Body"
_IS_STATUS = r'\{\\*"kind\\*":\\*"Status\\*"'

_RULES = [
    _Rule(hints, re.compile(pattern))
    for hints, pattern in (
        # client-go prints bodies from -v=8. One that is cut or in hex does not show its kind.
        ((" Body",), rf'(?s)({_BODY}(?::[ \n]|" (?:\w+="[^"]*" )*body=))(?!"?{_IS_STATUS}).+'),
        # A query holds whatever the client put there, so only Kubernetes' own keys are spared.
        (
            ("?", "&"),
            rf"((?:\?|&|\\u0026)(?!(?:{'|'.join(QUERY_KEYS)})=)[\w.%\[\]-]{{1,100}}=)"
            r"""(?:(?!: \(|: )[^\s&"\\])+""",
        ),
        (("@",), r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)"),
        (
            ("uthorization", "ookie", "X-"),
            rf"""(\b{_HEADER}\\*"?[:=] ?+\[?\\*+"?+(?:(?i:bearer|basic|negotiate) )?+)"""
            r"""(?!<masked>|\[masked)[^\n"'\\\]]{4,}""",
        ),
        (("earer ",), r"(\b[Bb]earer )(?=[A-Za-z]*[\d._=-][\w.=-])[\w.~+/=-]{8,}"),
        (("eyJ",), r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
        (
            _NAME_HINTS,
            rf"""({_NAME}(?:=|\\*": ?(?=\\*"))\\*"?+)(?!true|false|\[masked)[^\s&"\\]+""",
        ),
        # After "token: " there is usually an error, so a plain word stays.
        (
            _NAME_HINTS,
            rf"""({_NAME}:(?:| \\*"| (?=[A-Za-z]*+[\d_+/=.-])(?=[\w+/=.-]{{8}})))"""
            r"""(?!true|false|<nil>|\[masked)[^\s,"\\\]}]+""",
        ),
        (("PRIVATE KEY-",), r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).+?(?=-----END|\Z)"),
    )
]
_RULE_OF_EACH_HINT = [index for index, rule in enumerate(_RULES) for _ in rule.hints]
_HINTS = BytesAhoCorasick([hint.encode() for rule in _RULES for hint in rule.hints])
_SECRET_KEY = re.compile(rf"[\w.-]*{_NAME}|{_HEADER}")


def _hints_in(text: str) -> list[tuple[int, int, int]]:
    """Return the number, start and end of each. As bytes, the search takes far less memory."""
    return _HINTS.find_matches_as_indexes(text.encode("latin-1", "replace"), overlapping=True)


def masked(text: str) -> str:
    hinted = {_RULE_OF_EACH_HINT[hint] for hint, _, _ in _hints_in(text)}
    for index in sorted(hinted):
        text = _RULES[index].pattern.sub(_masked_match, text)
    return text


def _masked_match(match: re.Match[str]) -> str:
    return match[1] + MASK


def mask(records: Records) -> Records:
    logs = records.logs
    # Nearly all have no hint, and one search of them all is the quickest way to learn that.
    texts = [log.body if _is_bare(log) else f"{log.body} {log.attributes}" for log in logs]
    ends = list(accumulate(map(len, texts)))
    for index in {bisect_right(ends, start) for _, start, _ in _hints_in("".join(texts))}:
        log = _masked_log(logs[index])
        records.counts[Count.MASKED] += log is not logs[index]
        logs[index] = log
    for request in records.requests:
        records.counts[Count.MASKED] += _mask_request(request)
    return records


def _is_bare(log: LogRecord) -> bool:
    return len(log.attributes) == 2 and "code.file.path" in log.attributes


def _masked_log(log: LogRecord) -> LogRecord:
    body, attributes = masked(log.body), _masked_values(log.attributes)
    if "body" in attributes and re.search(_BODY, log.body):
        if not re.match(_IS_STATUS, str(attributes["body"])):
            attributes["body"] = MASK
    if body == log.body and attributes == log.attributes:
        return log
    return log._replace(body=body, attributes=attributes | {MARK: True})


def _masked_values(attributes: Mapping[str, Value]) -> dict[str, Value]:
    return {key: _masked_value(key, value) for key, value in attributes.items()}


def _masked_value(key: str, value: Value) -> Value:
    if not isinstance(value, str) or not value or key == "code.file.path":
        return value
    if key == "url.query":
        return _masked_query(value)
    return MASK if _SECRET_KEY.fullmatch(key) else masked(value)


def _masked_query(query: str) -> str:
    return masked(f"?{query}")[1:] if query else query


def _mask_request(request: Request) -> bool:
    """Only a query, an error or a path through a proxy brings a credential into a request."""
    spans = request.trace.spans if request.trace else []
    errors = [span.error for span in spans if span.error]
    if not (request.query or request.error or errors or request.subresource == "proxy"):
        return False
    before = (request.path, request.query, request.error)
    request.path, request.query = masked(request.path), _masked_query(request.query)
    request.error = request.error and masked(request.error)
    if before == (request.path, request.query, request.error):
        if errors == list(map(masked, errors)):
            return False
    spans[:] = map(_masked_span, spans)
    return True


def _masked_span(span: Span) -> Span:
    attributes, error = _masked_values(span.attributes), span.error and masked(span.error)
    if attributes == span.attributes and error == span.error:
        return span
    return span._replace(attributes=attributes | {MARK: True}, error=error)
