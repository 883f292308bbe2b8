"""Symptoms, gathered by the second, and the runs that they make."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.places import place_name
from kapi2otel.model.records import SpanLink
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import NEVER, SECOND


class Evidence(NamedTuple):
    time: int
    file: str
    line: int
    column: int
    text: str  # words that stand at that place
    says: str  # what they mean, in a line
    request: SpanLink | None = None

    @property
    def place(self) -> str:
        return place_name(self.file, self.line, self.column)


class Symptom(NamedTuple):
    sign: Sign
    service: str
    instance: str
    subject: str = ""
    detail: str = ""
    outcome: str = ""
    client: str = ""


@dataclass(slots=True, eq=False)
class Spell:
    """One symptom, as often as it began within one bin of time."""

    symptom: Symptom
    start: int
    end: int
    count: int
    time: int  # that they took in all
    longest: int
    evidence: Evidence  # of the longest, and of those the first

    def absorb(self, other: "Spell") -> None:
        if (other.longest, -other.evidence.time) > (self.longest, -self.evidence.time):
            self.longest, self.evidence = other.longest, other.evidence
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.count += other.count
        self.time += other.time

    def reaching(self, duration: int) -> float:
        """Estimate how many took this long, as if they lay evenly around their mean."""
        if duration > self.longest:
            return 0
        spread = 2 * (self.longest - self.time / self.count)
        share = (self.longest - duration) / spread if spread else 1
        return min(self.count, 1 + self.count * share)


class SpellLog:
    def __init__(self) -> None:
        self._width = SECOND
        self._spells: dict[tuple[Symptom, int], Spell] = {}
        self._symptoms: set[Symptom] = set()

    def __iter__(self) -> Iterator[Spell]:
        return iter(self._spells.values())

    def note(
        self, symptom: Symptom, start: int, end: int, evidence: Callable[[], Evidence]
    ) -> None:
        known = self._spells.get((symptom, start // self._width))
        is_new = known is None or end - start > known.longest
        shown = known.evidence if known and not is_new else evidence()
        self.add(Spell(symptom, start, end, 1, end - start, end - start, shown))

    def add(self, spell: Spell) -> None:
        if spell.symptom not in self._symptoms:
            if len(self._symptoms) >= limits.SUBJECTS:
                spell.symptom = spell.symptom._replace(subject="", client="")
            self._symptoms.add(spell.symptom)
        self._place(spell)
        while len(self._spells) > max(limits.SPELLS, 2 * len(self._symptoms)):
            narrow, self._spells, self._width = self._spells, {}, 2 * self._width
            for each in narrow.values():
                self._place(each)

    def _place(self, spell: Spell) -> None:
        known = self._spells.setdefault((spell.symptom, spell.start // self._width), spell)
        if known is not spell:
            known.absorb(spell)


_IN_ORDER = attrgetter("start", "end", "evidence.file", "evidence.line", "symptom.sign.value")


class Spells:
    """Some spells, in order of time."""

    def __init__(self, spells: Iterable[Spell]) -> None:
        self.spells = sorted(spells, key=_IN_ORDER)

    def __bool__(self) -> bool:
        return bool(self.spells)

    def __add__(self, other: "Spells") -> "Spells":
        return Spells({*self.spells, *other.spells})

    def without(self, other: "Spells") -> "Spells":
        return Spells(set(self.spells).difference(other.spells))

    def on(self, instances: list[str]) -> "Spells":
        return self.where(lambda spell: spell.symptom.instance in instances)

    @property
    def start(self) -> int:
        return self.spells[0].start

    @property
    def end(self) -> int:
        return max(spell.end for spell in self.spells)

    @property
    def count(self) -> int:
        return sum(spell.count for spell in self.spells)

    @property
    def time(self) -> int:
        return sum(spell.time for spell in self.spells)

    @property
    def longest(self) -> int:
        return max((spell.longest for spell in self.spells), default=0)

    @property
    def instances(self) -> list[str]:
        return sorted({spell.symptom.instance for spell in self.spells})

    def where(self, test: Callable[[Spell], object]) -> "Spells":
        return Spells(filter(test, self.spells))

    def of(self, *signs: Sign, **equal: str) -> "Spells":
        """Return the spells that have one of these signs, if any is named, and these fields."""
        return self.where(
            lambda spell: (
                (not signs or spell.symptom.sign in signs)
                and all(getattr(spell.symptom, name) == value for name, value in equal.items())
            )
        )

    def during(self, start: int, end: int) -> "Spells":
        return self.where(lambda spell: spell.start <= end and spell.end >= start)

    def counted_by(self, name: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for spell in self.spells:
            if value := getattr(spell.symptom, name):
                counts[value] += spell.count
        return counts

    def commonest(self, name: str) -> str | None:
        return next((value for value, _ in self.counted_by(name).most_common(1)), None)

    def grouped_by(self, *names: str) -> list["Spells"]:
        groups: dict[object, list[Spell]] = {}
        for spell in self.spells:
            groups.setdefault(attrgetter(*names)(spell.symptom), []).append(spell)
        return list(map(Spells, groups.values()))

    def split(self, gap: int) -> list["Spells"]:
        """Return the runs that lie more than `gap` apart."""
        runs: list[list[Spell]] = []
        reached = -NEVER
        for spell in self.spells:
            if spell.start - reached > gap:
                runs.append([])
            runs[-1].append(spell)
            reached = max(reached, spell.end)
        return list(map(Spells, runs))

    def evidence(self, most: int = 5) -> list[Evidence]:
        """Return the worst of each sign, then of each instance, then the first and the last."""
        worst_first = sorted(self.spells, key=lambda spell: -spell.longest)
        chosen: list[Evidence] = []
        for name in ("sign", "instance"):
            one_each: dict[object, Evidence] = {}
            for spell in worst_first:
                one_each.setdefault(getattr(spell.symptom, name), spell.evidence)
            chosen += one_each.values()
        chosen += [spell.evidence for spell in self.spells[:1] + self.spells[-1:]]
        return sorted(
            list(dict.fromkeys(chosen))[:most], key=lambda each: (each.time, each.file, each.line)
        )
