"""What a kind of episode must say of itself, and the one way in which its bursts are found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kapi2otel.diagnose.chronic import SHORT_INPUT, separate
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet, joined_if_simultaneous
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, RETRY_GAP
from kapi2otel.model.evidence import EvidenceKind as Kind


@dataclass(frozen=True, kw_only=True)
class Detector:
    kind: str
    rule: str  # a sentence for the manual
    # Makes an episode of a burst, or of several where the same trouble came back.
    describe: Callable[[EvidenceSet, Scene], Episode] | None = None
    changed_by: tuple[str, ...] = ()  # the resources whose change can bring it about
    harmful_verbs: tuple[str, ...] = ("create", "update", "patch")

    # A simple kind says which bursts are its episodes.
    evidence: tuple[Kind, ...] = ()
    counts: Callable[[Evidence], object] = bool  # which of that evidence
    least: int = FEW  # in a burst
    apart_by: tuple[str, ...] = ("subject",)  # the fields in which one episode's evidence agrees
    can_be_chronic: Callable[[Evidence], bool] = bool
    chronic_after: int = SHORT_INPUT  # of input
    # Any other kind finds them itself. It is given the episodes of the kinds before it.
    find: Callable[[Scene, list[Episode]], Iterable[Episode]] | None = None

    def episodes(self, scene: Scene, found: list[Episode]) -> Iterator[Episode]:
        if self.find:
            yield from self.find(scene, found)
            return
        assert self.describe
        evidence = scene.of(*self.evidence).where(self.counts)
        streams = evidence.where(self.can_be_chronic).grouped_by("subject", "address", "is_request")
        chronic, _ = separate(streams, scene, shortest=self.chronic_after)
        for stream in chronic.grouped_by(*self.apart_by):
            yield self.describe(stream, scene).as_chronic()
        new = evidence.without(chronic)
        # Where the victims are not told apart, a busy server's stray ones would join all bursts.
        for burst in bursts_of(
            new if self.apart_by else scene.above_noise(new), self.apart_by, self.least
        ):
            yield self.describe(burst, scene)


def bursts_of(evidence: EvidenceSet, apart_by: tuple[str, ...], least: int) -> list[EvidenceSet]:
    """Those that began together and ended together had one cause, and so are one."""
    bursts = [
        burst for alike in evidence.grouped_by(*apart_by) for burst in alike.bursts(RETRY_GAP)
    ]
    return joined_if_simultaneous([burst for burst in bursts if burst.count >= least])
