"""The columns of `requests`. Each is also a key of `--where` and of `--by`.

A column is read in two places: from a Request as it streams by, and from the store. One that is
more than a field so has two spellings, and a test holds them equal.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from kapi2otel.model.evidence import WEBHOOK_FAILURES
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import WRITES
from kapi2otel.model.units import HOUR, MINUTE, rfc3339

OR = "\x1f"  # stands between several values, of which a condition may match any


class Need(NamedTuple):
    """What the input must hold for a column to have values."""

    words: str
    sql: str


_AUDIT_LOG = Need("an audit log", "is_audited")
_WHOLE_REQUESTS = Need("an audit log or access lines", "is_logged_whole")


class Expression(NamedTuple):
    sql: str
    python: Callable[[Request], object]


def _field(name: str) -> Expression:
    return Expression(f'"{name}"', attrgetter(name))


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    value: Expression
    kind: Literal["text", "number", "boolean", "time"] = "text"
    needs: Need | None = None
    # How --where matches it
    matched: Expression | None = None  # if that is more than its value
    pattern: str = "{}"  # puts the user's value among what may stand around it
    synonyms: Mapping[str, str] = field(default_factory=dict)  # patterns, for whole values
    ignores_case: bool = False
    follows_latency: bool = False  # so a percentile of what it selects means nothing

    @property
    def sql(self) -> str:
        """An empty cell is null."""
        return f"nullif({self.value.sql}, '')" if self.kind == "text" else self.value.sql


def _plain(name: str, **more: Any) -> Column:
    return Column(name=name, value=_field(name), **more)


def _time(name: str, unit: int) -> Column:
    value = Expression(
        f"make_timestamp(start // {unit} * {unit // 1000})",
        lambda request: rfc3339(request.start // unit * unit),
    )
    return Column(name=name, value=value, kind="time", pattern="{}.*")


def _scope(request: Request) -> str:
    if not request.resource:
        return ""
    if request.name or request.verb == "create":
        return "resource"
    return "namespace" if request.namespace else "cluster"


def _api_version(request: Request) -> str:
    found = _API_VERSION.match(request.path)
    return found[1] if found else ""


_API_VERSION = re.compile("^/(?:api|apis/[^/]+)/([^/]+)")
_SCOPE = """CASE WHEN resource = '' THEN '' WHEN name <> '' OR verb = 'create' THEN 'resource'
    WHEN namespace <> '' THEN 'namespace' ELSE 'cluster' END"""
_FAILURES = ", ".join(f"'{kind}'" for kind in WEBHOOK_FAILURES)
_WEBHOOKS = f"""list_concat(
    CASE WHEN match.kind IN ({_FAILURES}) THEN [match.subject] END, failed_open,
    list_transform(webhook_calls, lambda call: call.name)
)"""
_ANY_OF = f"(?:.*{OR})?{{}}(?:{OR}.*)?"

# Their names and their order are part of the contract, so a new one goes at the end.
COLUMNS = [
    _time("time", 1000),
    Column(
        name="duration_ms",
        value=Expression(
            'CASE WHEN is_timed THEN ("end" - start + 500) // 1000 / 1000 END',
            lambda request: (request.duration + 500) // 1000 / 1000 if request.is_timed else None,
        ),
        kind="number",
        follows_latency=True,
    ),
    _plain(
        "audit_id",
        needs=Need("an audit log, or a log of 1.22 or later", "audit_id <> ''"),
        pattern="{}(?:-.*)?",  # a list prints only its first part
    ),
    _plain("trace_id", follows_latency=True),
    # One that is named for its file goes by any part of the path too.
    _plain("instance", pattern="(?:.*/)?{}(?:/.*)?"),
    _plain(
        "verb",
        synonyms={"delete": "delete|deletecollection", "write": "|".join(WRITES)},
        ignores_case=True,
    ),
    _plain(
        "resource",
        matched=Expression(
            "resource || '/' || subresource",
            lambda request: f"{request.resource}/{request.subresource}",
        ),
        pattern="{}(?:/.*)?",
        ignores_case=True,
    ),
    _plain("subresource", ignores_case=True),
    _plain("namespace"),
    _plain(
        "name",
        matched=Expression(
            f"if(about = '', name, name || '{OR}' || about)",
            lambda request: f"{request.name}{OR}{request.about}" if request.about else request.name,
        ),
        pattern=_ANY_OF,
    ),
    _plain("status", kind="number", needs=_WHOLE_REQUESTS),
    _plain("user", needs=_AUDIT_LOG),
    # `kubectl` stands for every version of it, and for whichever controller it names.
    _plain("client", pattern="{}(?:[/ ].*)?"),
    _plain("address"),
    Column(
        name="cause",
        value=Expression("CASE WHEN is_slow THEN cause END", attrgetter("stated_cause")),
        ignores_case=True,
        follows_latency=True,
    ),
    _plain("path"),
    Column(
        name="error",
        value=Expression(
            "nullif(error, 'HTTP ' || status)",
            lambda request: request.error if request.has_message else None,
        ),
    ),
    _plain("file"),
    _plain("line", kind="number"),
    Column(
        name="column",
        value=Expression('nullif("column", 0)', lambda request: request.column or None),
        kind="number",
    ),
    _plain("group"),
    Column(name="scope", value=Expression(_SCOPE, _scope), ignores_case=True),
    _plain("query"),
    Column(
        name="dry_run",
        value=_field("is_dry_run"),
        kind="boolean",
        needs=_WHOLE_REQUESTS,
        ignores_case=True,
    ),
    _plain("impersonated_user", needs=_AUDIT_LOG),
    _plain("deprecated", needs=_AUDIT_LOG, synonyms={"*": ".+"}),
    # No row holds it: it follows from the whole input. See Select.versions.
    _plain(
        "version",
        needs=Need("the start of an apiserver's log, or its own requests", "version <> ''"),
    ),
    Column(
        name="api_version",
        value=Expression(f"regexp_extract(path, '{_API_VERSION.pattern}', 1)", _api_version),
    ),
    _plain("detail", needs=Need("an audit log with bodies", "detail <> ''")),
]
_ONLY_KEYS = [
    Column(
        name="webhook",
        value=Expression(f"{_WEBHOOKS}[1]", lambda request: next(iter(request.webhooks), None)),
        matched=Expression(
            f"array_to_string({_WEBHOOKS}, '{OR}')", lambda request: OR.join(request.webhooks)
        ),
        pattern=_ANY_OF,
        follows_latency=True,
    ),
    _time("minute", MINUTE),
    _time("hour", HOUR),
]
KEYS = {column.name: column for column in (*COLUMNS, *_ONLY_KEYS)}


def time_as_text(sql: str) -> str:
    return f"strftime({sql}, '%Y-%m-%dT%H:%M:%S.%fZ')"
