"""The conditions of `--where`. To add a key, add a row."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from kapi2otel.model.records import Request
from kapi2otel.model.signs import Sign


def _clients(request: Request) -> list[str]:
    """`kubectl` stands for every version of it, and so does a controller's name."""
    word = request.client.partition(" ")[0]
    return [request.client, word, word.partition("/")[0]]


def _resources(request: Request) -> list[str]:
    return [request.resource, f"{request.resource}/{request.subresource}"]


def _webhooks(request: Request) -> list[str]:
    names = [*(call.name for call in request.webhook_calls), *request.failed_open]
    if request.signal and request.signal.sign is Sign.WEBHOOK_FAILED:
        names.append(request.signal.subject)
    return names or [""]


@lru_cache(maxsize=256)
def names_of(instance: str) -> list[str]:
    """One that is named for its file goes by any part of the path too, as it does in the report."""
    parts = instance.split("/")
    names = ["/".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2)]
    return [name for name in names if name] or [""]


# A request matches if any of its values for the key does.
KEYS: dict[str, Callable[[Request], list[str]]] = {
    "user": lambda request: [request.user],
    "client": _clients,
    "verb": lambda request: [request.verb],
    "resource": _resources,
    "namespace": lambda request: [request.namespace],
    "name": lambda request: [request.name],
    "status": lambda request: [str(request.status or "")],
    "cause": lambda request: [request.cause if request.trace else ""],
    "webhook": _webhooks,
    "instance": lambda request: names_of(request.source.instance),
}
_IN_ANY_CASE = ("verb", "cause", "status", "resource")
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
    # Atomic groups keep many wildcards from taking exponential time.
    first, *others = map(re.escape, value.split("*"))
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    pattern = f"{first}{middle}.*{others[-1]}" if others else first
    return re.compile(pattern, re.DOTALL | (re.IGNORECASE if key in _IN_ANY_CASE else 0))


def holds(conditions: Iterable[Condition], values_of: Callable[[str], list[str]]) -> bool:
    """One key given twice means either value; different keys, and every `!=`, must all hold."""
    met: dict[str, bool] = {}
    for condition in conditions:
        matches = condition.matches(values_of(condition.key))
        if not condition.is_negated:
            met[condition.key] = matches or met.get(condition.key, False)
        elif matches:
            return False
    return all(met.values())
