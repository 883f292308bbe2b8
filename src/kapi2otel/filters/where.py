"""The conditions of `--where`. Each is one regular expression, for Python and the store alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kapi2otel.model.columns import KEYS, OR
from kapi2otel.model.text import valid_unicode

_CONDITION = re.compile(r"\s*([\w.-]+)\s*(!=|==?)\s*(.*?)\s*", re.DOTALL)
_SPECIAL = re.compile(r"[\\.^$|?+()\[\]{}]")
_ANY = f"[^{OR}]*"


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
        return cls(key, valid_unicode(found[3]), found[2] == "!=")

    def __str__(self) -> str:
        return f"{self.key}{'!=' if self.is_negated else '='}{self.value}"

    def pattern(self, *, backtracks: bool) -> str:
        """An engine that `backtracks` would take exponential time over many plain wildcards."""
        column = KEYS[self.key]
        value = re.sub("[xX]+$", "*", self.value) if self.key == "status" else self.value
        value = value.replace(" ", "T") if column.kind == "time" else value
        first, *others = _SPECIAL.sub(r"\\\g<0>", value).split("*")
        step = f"(?>{_ANY}?{{}})" if backtracks else f"{_ANY}{{}}"
        wild = "".join(
            [first, *map(step.format, others[:-1]), *(_ANY + end for end in others[-1:])]
        )
        whole = column.pattern.format(f"(?:{column.synonyms.get(value.lower(), wild)})")
        return f"(?{'si' if column.ignores_case else 's'}:{whole})"

    def matches(self, text: str) -> bool:
        return _compiled(self).fullmatch(text) is not None


@lru_cache(maxsize=256)
def _compiled(condition: Condition) -> re.Pattern[str]:
    return re.compile(condition.pattern(backtracks=True))


class Alternatives(NamedTuple):
    """The conditions on one key. Any `=` may hold, but every `!=` must."""

    wanted: tuple[Condition, ...]
    unwanted: tuple[Condition, ...]


def by_key(conditions: Iterable[Condition]) -> dict[str, Alternatives]:
    return {
        key: Alternatives(
            tuple(each for each in alike if not each.is_negated),
            tuple(each for each in alike if each.is_negated),
        )
        for key, group in groupby(sorted(conditions), attrgetter("key"))
        if (alike := list(group))
    }


@lru_cache(maxsize=16_384)
def holds(conditions: Alternatives, value: object) -> bool:
    text = "" if value is None else str(value)
    is_wanted = not conditions.wanted or any(each.matches(text) for each in conditions.wanted)
    return is_wanted and not any(each.matches(text) for each in conditions.unwanted)
