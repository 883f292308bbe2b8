"""Priority and fairness turned requests away."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    after_a_restart,
    lies_within,
    within_a_major,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 30 * SECOND  # a client that is turned away backs off
_LEAST = 5


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    chronic, new = separate(scene.of(Kind.THROTTLED).grouped_by("subject"), scene)
    if chronic:
        yield describe(chronic, scene).as_chronic()
    for burst in scene.above_noise(new).bursts(_GAP):
        if burst.count >= _LEAST:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    who, number = next(iter(evidence.counted_by("subject").most_common(1)), (None, 0))
    what = f"priority and fairness turned away {counted(evidence.count, 'request')} with 429"
    what += scene.on(evidence.instances)
    if who:
        what += f", {'all' if number == evidence.count else f'{number:,}'} of them from {who}"
    return Episode(
        kind="throttled",
        evidence=evidence,
        is_major=scene.is_many(evidence, _LEAST),
        subject=who if 2 * number >= evidence.count else None,
        what=what,
        next="See which priority level was full (apiserver_flowcontrol_rejected_requests_total), "
        "and who filled it: kapi2otel requests --by user.",
    )


def _holds_seats(cause: Episode, effect: Episode) -> bool:
    """A webhook that refuses at once fills no queue."""
    return cause.reason in ("slow", "timeout") and lies_within(cause, effect)


DETECTOR = Detector(
    kind="throttled",
    find=find,
    describe=describe,
    caused_by={
        "heavy_client": lies_within,
        "etcd": lies_within,
        "storage": within_a_major,
        "webhook": _holds_seats,
        "restart": after_a_restart,
    },
    changed_by=("flowschemas", "prioritylevelconfigurations"),
    harmful_verbs=("create", "update", "patch", "delete"),
)
