"""Which episode explains which. Each detector says what can cause its kind."""

from collections.abc import Mapping

from kapi2otel.diagnose.episode import Detector, Episode
from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.model.evidence import EpisodeKind
from kapi2otel.model.units import MINUTE, SECOND

_LONGEST_DELAY = 6 * MINUTE  # as of a restart after the kubelet's back-off


def link(episodes: list[Episode], detectors: Mapping[EpisodeKind, Detector]) -> None:
    """Set `follows`. Chronic trouble neither explains anything nor is explained."""
    new = sorted((each for each in episodes if not each.is_chronic), key=lambda each: each.start)
    by_kind = {kind: Intervals(each for each in new if each.kind == kind) for kind in detectors}
    for effect in new:
        explaining = (
            cause
            for kind, explains in detectors[effect.kind].caused_by.items()
            # The latest that fits is the likeliest.
            for cause in reversed(
                by_kind[kind].overlapping(effect.start - _LONGEST_DELAY, effect.end + SECOND)
            )
            if explains(cause, effect) and cause.root() is not effect
        )
        effect.follows = next(explaining, None)
    for effect in new:
        if effect.is_major:  # a root is as severe as what follows it
            effect.root().is_major = True
