"""An episode of trouble."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.diagnose.changes import Change
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.model import words
from kapi2otel.model.places import place_name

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


@dataclass(kw_only=True, eq=False)
class Episode:
    kind: str  # of a row in kinds.py
    evidence: EvidenceSet
    is_major: bool
    what: str  # a clause that says what happened, and can follow "for 6 minutes, "
    more: str = ""  # further sentences
    next: str  # what to check, if anything fits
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
        came_back = self.occurrences > 1 and not self.is_chronic
        again = f"It happened {words.times(self.occurrences)}." if came_back else ""
        return " ".join(filter(None, [f"{what}.", self.more, again]))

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

    @property
    def services(self) -> list[str]:
        return self.evidence.names("service")

    def root(self) -> "Episode":
        return self.follows.root() if self.follows else self

    def as_chronic(self) -> "Episode":
        self.is_chronic = True
        return self
