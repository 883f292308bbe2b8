"""A stretch of trouble, and the scene in which detectors look for one."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePath

from kapi2otel.diagnose.observations import Observations
from kapi2otel.diagnose.spells import Spell, Spells
from kapi2otel.model import words
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.signs import Kind, Sign
from kapi2otel.model.units import SECOND

# Shares of the requests that an instance got meanwhile. A busy server always has a few bad ones.
_NOISE, _MANY = 0.01, 0.05
# Informers fill, and post-start hooks run, within this time of a start.
_START_UP = 30 * SECOND


@dataclass(kw_only=True, eq=False)
class Episode:
    kind: Kind
    run: Spells  # its evidence
    instances: list[str]
    is_major: bool
    is_presumed: bool = False
    subject: str | None = None
    reason: str | None = None
    text: str
    next: str
    id: int = 0
    follows: "Episode | None" = None
    start: int = field(init=False)
    end: int = field(init=False)

    def __post_init__(self) -> None:
        self.start, self.end = self.run.start, self.run.end

    @property
    def severity(self) -> str:
        return "major" if self.is_major else "minor"

    @property
    def basis(self) -> str:
        return "presumed" if self.is_presumed else "logged"

    @property
    def name(self) -> str:
        return self.kind.replace("_", " ").replace("api", "API")

    @property
    def title(self) -> str:
        details = ", ".join(
            filter(None, [self.reason and self.reason.replace("_", " "), self.subject])
        )
        return f"{self.name} ({details})" if details else self.name

    def root(self) -> "Episode":
        return self.follows.root() if self.follows else self


class Scene:
    def __init__(self, seen: Observations) -> None:
        self.load, self.instances = seen.load, seen.instances
        self._by_sign: dict[Sign, list[Spell]] = {}
        for spell in seen.spells:
            self._by_sign.setdefault(spell.symptom.sign, []).append(spell)
        self._starts = self.of(Sign.STARTED, Sign.STARTING_UP, Sign.MEMBER_STARTED)
        self._short_names: dict[str, str] = {}
        for service in {service for service, _ in self.instances}:
            self._short_names |= _shortened(
                [name for own, name in self.instances if own == service]
            )

    def of(self, *signs: Sign) -> Spells:
        return Spells(spell for sign in signs for spell in self._by_sign.get(sign, ()))

    def above_noise(self, run: Spells) -> Spells:
        """Leave out the seconds in which hardly any of an instance's requests showed it."""
        width = self.load.requests.width * SECOND
        counts: Counter[tuple[str, int]] = Counter()
        for spell in run.spells:
            counts[spell.symptom.instance, spell.start // width] += spell.count

        def stands_out(spell: Spell) -> bool:
            cell = spell.symptom.instance, spell.start // width
            return counts[cell] >= _NOISE * self.load.requests.cells[cell]

        return run.where(stands_out)

    def is_many(self, run: Spells, least: int) -> bool:
        """Tell whether these are requests in numbers, for a server that was as busy as this one."""
        if run.count < least:
            return False
        requests = sum(
            self.load.requests.around(each, run.start, run.end)[0] for each in run.instances
        )
        return run.count >= min(_MANY * requests, 100)

    def is_start_up(self, run: Spells) -> bool:
        """Tell whether all of a run fell just after its instances had started."""
        starts = self._starts.during(run.end - _START_UP, run.start + SECOND)
        return set(run.instances) <= set(starts.instances)

    def replicas(self, start: int, end: int) -> list[str]:
        """Return the apiservers whose input covers some of this time."""
        return sorted(
            each.name
            for each in self.instances.values()
            if each.service in SERVES_THE_API and each.first <= end and each.last >= start
        )

    def named(self, instances: list[str]) -> str:
        """Return instances for a sentence, less what all their paths have in common."""
        short = [self._short_names.get(name, name) for name in instances]
        return f"{short[0]} and {len(short) - 1} others" if len(short) > 3 else words.listed(short)


def _shortened(names: list[str]) -> dict[str, str]:
    paths = {name: PurePath(name).parts for name in names if len(PurePath(name).parts) > 1}
    if len(paths) < 2:
        return {}
    shared = len(
        [*takewhile(lambda level: len(set(level)) == 1, zip(*paths.values(), strict=False))]
    )
    has_one_file_name = len({parts[-1] for parts in paths.values()}) == 1
    end = -1 if has_one_file_name else None
    return {name: "/".join(parts[shared:end]) or name for name, parts in paths.items()}
