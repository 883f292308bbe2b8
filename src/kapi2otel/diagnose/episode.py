"""An episode of trouble, and what a detector of one kind of them must offer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EpisodeKind
from kapi2otel.model.places import place_name
from kapi2otel.model.units import SECOND

# Calls that were caught in a stall end a little after it.
TRAIL = 3 * SECOND
_ARTICLES = ("the ", "a ", "an ", "calls ", "several ", "clients ", "its ", "one ", "all ")


class Citation(NamedTuple):
    """A line that the reader can look up."""

    time: int
    file: str
    line: int
    column: int
    text: str  # words that stand at that place
    says: str  # what they mean, in a line

    @property
    def place(self) -> str:
        return place_name(self.file, self.line, self.column)


class Impact(NamedTuple):
    requests: int  # its own, and those of the episodes that follow from it
    failed: int
    slow: int  # and did not fail
    of: int  # all requests meanwhile
    users: dict[str, int]  # those hit most


class Change(NamedTuple):
    """A write to an object that configures the control plane."""

    audit_id: str
    time: int
    user: str
    verb: str
    resource: str
    name: str
    file: str
    line: int


@dataclass(kw_only=True, eq=False)
class Episode:
    kind: EpisodeKind
    evidence: EvidenceSet
    is_major: bool
    what: str  # a clause that says what happened, and can follow "for 6 minutes, "
    more: str = ""  # further sentences
    next: str
    subject: str | None = None
    reason: str | None = None
    is_presumed: bool = False
    is_chronic: bool = False
    # These three are the evidence's, unless they are given.
    instances: list[str] = None  # type: ignore[assignment]
    start: int = 0
    end: int = 0
    occurrences: int = 1
    # What the later steps of the diagnosis add.
    id: int = 0
    follows: "Episode | None" = None
    is_ongoing: bool = False
    impact: Impact | None = None
    trigger: Change | None = None
    ended_by: Change | None = None
    citations: list[Citation] = field(default_factory=list)  # the most telling first

    def __post_init__(self) -> None:
        self.start, self.end = self.start or self.evidence.start, self.end or self.evidence.end
        if self.instances is None:
            self.instances = self.evidence.instances

    @property
    def text(self) -> str:
        # A name keeps its spelling.
        what = (
            self.what[0].upper() + self.what[1:] if self.what.startswith(_ARTICLES) else self.what
        )
        again = f"It happened {words.times(self.occurrences)}." * (self.occurrences > 1)
        return " ".join(filter(None, [f"{what}.", self.more, "" if self.is_chronic else again]))

    @property
    def is_incident(self) -> bool:
        return self.is_major and self.follows is None and not self.is_chronic

    @property
    def severity(self) -> str:
        return "major" if self.is_major else "minor"

    @property
    def basis(self) -> str:
        return "presumed" if self.is_presumed else "logged"

    @property
    def title(self) -> str:
        name = self.kind.replace("_", " ").replace("d api", "d API")
        details = ", ".join(filter(None, [(self.reason or "").replace("_", " "), self.subject]))
        return f"{name} ({details})" if details else name

    def root(self) -> "Episode":
        return self.follows.root() if self.follows else self

    def as_chronic(self) -> "Episode":
        self.is_chronic = True
        return self


Explains = Callable[[Episode, Episode], bool]  # given a possible cause, and the effect


@dataclass(frozen=True, kw_only=True)
class Detector:
    kind: EpisodeKind
    # It is given the episodes of the detectors before it.
    find: Callable[[Scene, list[Episode]], Iterable[Episode]]
    # Makes one episode of the evidence of several, where the same trouble came back.
    describe: Callable[[EvidenceSet, Scene], Episode] | None = None
    caused_by: Mapping[EpisodeKind, Explains] = field(default_factory=dict)  # the likeliest first
    changed_by: tuple[str, ...] = ()  # the resources whose change can bring it about
    harmful_verbs: tuple[str, ...] = ("create", "update", "patch")


def began_during(cause: Episode, effect: Episode) -> bool:
    return cause.start - SECOND <= effect.start <= cause.end + TRAIL


def lies_within(cause: Episode, effect: Episode) -> bool:
    """Tell whether the effect began during the cause, on one of its replicas, and ended with it."""
    slack = max(5 * TRAIL, (cause.end - cause.start) // 5)
    is_of_all = not cause.instances
    shares_a_replica = is_of_all or not set(cause.instances).isdisjoint(effect.instances)
    return shares_a_replica and began_during(cause, effect) and effect.end <= cause.end + slack


def within_a_major(cause: Episode, effect: Episode) -> bool:
    return cause.is_major and lies_within(cause, effect)


def after_a_restart(cause: Episode, effect: Episode) -> bool:
    """Tell whether the effect was confined to a replica's first minute."""
    is_on_it = set(effect.instances) <= set(cause.instances)
    return is_on_it and began_during(cause, effect) and effect.end <= cause.end + 60 * SECOND
