"""A component ran out of file descriptors, memory or disk space."""

from collections.abc import Iterator

from kapi2otel.diagnose.detectors.lives import OF_THE_HOST, as_their_own, named
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    within_a_major,
)
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE
from kapi2otel.model.units import MINUTE

_GAP = 5 * MINUTE
_WHAT = {"open_files": "file descriptors", "memory": "memory", "disk_space": "disk space"}
_NEXT = {
    "open_files": "Raise its limit of open files, and find who holds so many connections.",
    "memory": "Give it more memory, and look for large lists just before: "
    "kapi2otel requests --where verb=list --by user,resource.",
    "disk_space": "Free space on that disk, and find what filled it.",
}


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    evidence = scene.of(Kind.EXHAUSTED)
    kills = {each.second_id for each in evidence.items if each.service in OF_THE_HOST}
    for alike in as_their_own(evidence).grouped_by("service", "instance", "reason"):
        for burst in alike.bursts(_GAP):
            first = burst.items[0]
            was_killed = first.reason == "memory" and first.second_id in kills
            verb = "was killed for want of" if was_killed else "ran out of"
            yield Episode(
                kind="exhausted",
                evidence=burst,
                is_major=first.service in CONTROL_PLANE,
                subject=first.service,
                reason=first.reason,
                what=f"{named(first.service, first.instance)} {verb} {_WHAT[first.reason]}",
                next=_NEXT[first.reason],
            )


DETECTOR = Detector(
    kind="exhausted",
    find=find,
    caused_by={
        "heavy_client": lambda cause, effect: (
            effect.reason == "memory" and within_a_major(cause, effect)
        )
    },
)
