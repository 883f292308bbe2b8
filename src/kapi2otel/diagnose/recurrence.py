"""Making one episode of trouble that came back, however often."""

from bisect import bisect_left
from collections.abc import Iterator
from statistics import median_low

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet, Intervals
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, FEW
from kapi2otel.model.units import MINUTE, SECOND

# A blip of less than this share of the worst is not the same fault, unless it lies close by.
_COMPARABLE = 0.1
_CLOSE, _FARTHEST = 30 * SECOND, 10 * MINUTE
_STALLS = "etcd", "heavy_client", "timeouts"  # these look alike, whatever is behind them


def merge_recurrences(episodes: list[Episode], scene: Scene) -> list[Episode]:
    """Merge root causes first, and then what follows from each."""
    merged: list[Episode] = []
    successors: dict[Episode, Episode] = {}
    level = [each for each in episodes if each.follows is None]
    while level:
        for episode in level:
            episode.follows = episode.follows and successors[episode.follows]
        for alike in _alike(level):
            merged.append(one := _as_one(alike, DETECTORS[alike[0].kind], scene))
            successors |= dict.fromkeys(alike, one)
        causes = set(level)
        level = [each for each in episodes if each.follows in causes and each not in successors]
    return merged


def _key(episode: Episode) -> tuple[object, ...]:
    instances = tuple(episode.instances) if episode.reason == "link" else ()
    namespace = episode.evidence.only("namespace")
    return episode.kind, episode.subject, episode.reason, instances, namespace, episode.follows


def _alike(episodes: list[Episode]) -> Iterator[list[Episode]]:
    groups: dict[tuple[object, ...], list[Episode]] = {}
    for episode in sorted(episodes, key=lambda each: each.start):
        if episode.is_chronic or DETECTORS[episode.kind].describe is None:
            yield [episode]
        else:
            groups.setdefault(_key(episode), []).append(episode)
    stalls = [each for each in episodes if each.kind in _STALLS and not each.is_chronic]
    for key, group in groups.items():
        # A stall with another cause in between shows that these need not be one fault either.
        others = [each for each in stalls if _key(each) != key and (each.is_major or each.reason)]
        is_a_stall = group[0].kind in _STALLS and group[0].follows is None
        between = sorted(each.start for each in others) if is_a_stall else []
        unbroken: dict[int, list[Episode]] = {}
        for episode in group:
            unbroken.setdefault(bisect_left(between, episode.start), []).append(episode)
        for run in unbroken.values():
            yield from _by_size(run)


def _by_size(episodes: list[Episode]) -> Iterator[list[Episode]]:
    """Put the worst with those that are comparable or close by, and so on with the rest."""
    while majors := [each for each in episodes if each.is_major]:
        least = _COMPARABLE * max(each.evidence.count for each in majors)
        worst = Intervals(each for each in majors if each.evidence.count >= least)
        longest = max(each.end - each.start for each in worst.items)
        reach = _FARTHEST if len(worst.items) >= FEW else min(max(_CLOSE, longest), _FARTHEST)
        near = {
            each for each in episodes if worst.overlapping(each.start - reach, each.end + reach)
        }
        yield [each for each in episodes if each in near]
        episodes = [each for each in episodes if each not in near]
    if episodes:
        yield episodes


def _as_one(alike: list[Episode], detector: Detector, scene: Scene) -> Episode:
    first = alike[0]
    if len(alike) == 1 or detector.describe is None:
        return first
    one = detector.describe(EvidenceSet.union(each.evidence for each in alike), scene)
    worst = max(alike, key=lambda each: (each.is_major, each.evidence.count))
    if (one.reason, one.subject) != (first.reason, first.subject):
        one.reason, one.subject, one.more, one.next = first.reason, first.subject, "", worst.next
    one.is_major, one.is_presumed, one.follows = worst.is_major, worst.is_presumed, first.follows
    # Where requests are few, one outage has pauses too.
    pauses = (one.evidence.requests or one.evidence).pauses()
    pause = max(BLIP, 15 * median_low(pauses or [0]))
    one.occurrences = len(Intervals(alike).chains(min(pause, 2 * MINUTE)))
    return one
