"""The conditions of `--where`. To add a key, add a row to KEYS."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import unquote

from kapi2otel.model.records import Request
from kapi2otel.model.routes import query_value, scope_of


def _client_names(client: str) -> list[str]:
    """`kubectl` stands for every version of it, and so does a controller's name."""
    word = client.partition(" ")[0]
    return [client, word, word.partition("/")[0]]


def _instance_names(instance: str) -> list[str]:
    """One that is named for its file goes by any part of the path too."""
    parts = instance.split("/")
    names = ["/".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2)]
    return [name for name in names if name] or [""]


def _version(request: Request) -> str:
    return request.trace.source.version if request.trace else ""


class Key(NamedTuple):
    value: Callable[[Request], Any]
    names: Callable[[Any], Iterable[str]] = lambda value: [value]  # a request matches if any does


KEYS: dict[str, Key] = {
    "user": Key(attrgetter("user")),
    "client": Key(attrgetter("client"), _client_names),
    "verb": Key(attrgetter("verb")),
    "resource": Key(attrgetter("resource", "subresource"), lambda both: [both[0], "/".join(both)]),
    "namespace": Key(attrgetter("namespace")),
    "name": Key(attrgetter("name")),
    "status": Key(attrgetter("status"), lambda status: [str(status or "")]),
    "cause": Key(attrgetter("stated_cause")),
    "webhook": Key(lambda request: tuple(request.webhooks), lambda names: names or [""]),
    "instance": Key(attrgetter("instance"), _instance_names),
    "audit_id": Key(attrgetter("audit_id")),
    "group": Key(attrgetter("group")),
    "scope": Key(attrgetter("verb", "resource", "namespace", "name"), lambda of: [scope_of(*of)]),
    "dry_run": Key(attrgetter("is_dry_run"), lambda is_one: ["true" if is_one else "false"]),
    "deprecated": Key(attrgetter("deprecated")),
    # The store knows the version at any moment, and judges this key itself.
    "version": Key(_version),
}
_IN_ANY_CASE = ("verb", "cause", "status", "resource", "scope", "dry_run")
_CONDITION = re.compile(r"\s*([\w.-]+)\s*(!=|==?)\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True, order=True)
class Condition:
    key: str
    value: str
    is_negated: bool = False

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Raises ValueError with a remedy."""
        found = _CONDITION.fullmatch(text)
        if found is None:
            raise ValueError(f"write {text!r} as KEY=VALUE or KEY!=VALUE.")
        key = found[1].lower()
        if key not in KEYS:
            raise ValueError(f"{found[1]!r} is not a key. The keys are {', '.join(KEYS)}.")
        return cls(key, found[3], found[2] == "!=")

    def __str__(self) -> str:
        return f"{self.key}{'!=' if self.is_negated else '='}{self.value}"

    def matches(self, values: Iterable[str]) -> bool:
        return any(map(_pattern(self.key, self.value).fullmatch, values))


@lru_cache(maxsize=256)
def _pattern(key: str, value: str) -> re.Pattern[str]:
    if key == "status":
        value = re.sub("[xX]+$", "*", value)
    if key == "deprecated" and value == "*":
        return re.compile(".+")
    # Atomic groups keep many wildcards from taking exponential time.
    first, *others = map(re.escape, value.split("*"))
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    pattern = f"{first}{middle}.*{others[-1]}" if others else first
    return re.compile(pattern, re.DOTALL | (re.IGNORECASE if key in _IN_ANY_CASE else 0))


@lru_cache(maxsize=64)
def value_test(conditions: tuple[Condition, ...]) -> Callable[[Any], bool]:
    """Return a test of one key's value. Any `=` may hold, but every `!=` must."""
    wanted = [each for each in conditions if not each.is_negated]
    unwanted = [each for each in conditions if each.is_negated]

    @lru_cache(maxsize=16_384)
    def holds(value: Any) -> bool:
        names = list(KEYS[conditions[0].key].names(value))
        is_wanted = not wanted or any(each.matches(names) for each in wanted)
        return is_wanted and not any(each.matches(names) for each in unwanted)

    return holds


def request_test(conditions: tuple[Condition, ...]) -> Callable[[Request], bool]:
    """Return a test of a request, in which every key must hold."""
    keys = dict.fromkeys(condition.key for condition in conditions)
    tests = {key: value_test(tuple(c for c in conditions if c.key == key)) for key in keys}
    checks = [(KEYS[key].value, test) for key, test in tests.items()]
    names_an_object = any(each.key == "name" and not each.is_negated for each in conditions)

    def selects(request: Request) -> bool:
        if names_an_object and request.verb == "deletecollection":
            return _may_have_deleted_it(request, tests)
        for value_of, holds in checks:  # noqa: SIM110 - a loop is quicker
            if not holds(value_of(request)):
                return False
        return True

    return selects


def _may_have_deleted_it(request: Request, tests: dict[str, Callable[[Any], bool]]) -> bool:
    """A delete of a whole collection names no object, and may have removed the one asked for."""
    selector = unquote(query_value(request.query, "fieldSelector") or "")
    named = re.search(r"metadata\.name==?([^,]*)", selector)
    if named and not tests["name"](named[1]):
        return False
    return all(
        holds(KEYS[key].value(request)) or (key == "verb" and holds("delete"))
        for key, holds in tests.items()
        if key != "name"
    )
