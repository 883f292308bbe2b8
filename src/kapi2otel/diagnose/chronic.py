"""Telling trouble that goes on all the time from trouble that is new.

Trouble is chronic if it comes at about one rate, steadily or in regular bursts, from the start of
the input to its end, while most requests are served. Where it surges, the surge is new.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from statistics import median_low
from typing import NamedTuple

from kapi2otel.diagnose.coverage import Covered
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, LONG_INPUT, SEVERAL, SURGE
from kapi2otel.model.units import HOUR, MINUTE, SECOND

_UNBROKEN = 30 * SECOND  # the longest pause in trouble that has no bursts
_IRREGULAR_BURSTS = 8  # fewer must be regular, or they may be as many faults
# The shorter the input, the less it proves. These are the shares of requests that are large in it.
SHORT_INPUT = 2 * MINUTE
_LARGE_IN_MINUTES, _LARGE_IN_HOURS = 0.1, 0.33
# More often than one stray client retries.
_DENSE = 5 * SECOND


class Separated(NamedTuple):
    chronic: EvidenceSet
    new: EvidenceSet


def separate(
    streams: Iterable[EvidenceSet], scene: Scene, *, shortest: int = SHORT_INPUT
) -> Separated:
    """Divide each stream of like evidence. An input under `shortest` shows nothing chronic."""
    chronic, new = [], []
    for stream in streams:
        for part in stream.bursts(_longest_pause_in_one_input(stream, scene)):
            period = scene.period_of(part)
            usual = EvidenceSet([])
            if period.length >= shortest and _lasts_throughout(part, period):
                usual = part.without(_surges(part, period))
            if usual and _is_in_the_background(usual, period, scene):
                chronic.append(usual)
                part = part.without(usual)
            new.append(part)
    return Separated(EvidenceSet.union(chronic), EvidenceSet.union(new))


def is_steady(stream: EvidenceSet, scene: Scene) -> bool:
    """Tell whether it comes at one rate throughout, however much of the input it is."""
    period = scene.period_of(stream)
    return _lasts_throughout(stream, period) and not _surges(stream, period)


def _longest_pause_in_one_input(stream: EvidenceSet, scene: Scene) -> int:
    return max(HOUR, scene.period_of(EvidenceSet(stream.items[:1])).length)


def _lasts_throughout(stream: EvidenceSet, period: Covered) -> bool:
    bursts = stream.bursts(BLIP)
    pauses = [later.start - earlier.end for earlier, later in pairwise(bursts)]
    edge = max(stream.start - period.start, period.end - stream.end)
    longest = max(pauses, default=0)
    if max(edge, longest) <= _UNBROKEN:
        return True
    if len(pauses) < 2 or edge > 2 * longest or max(edge, longest) > period.length / 2.5:
        return False
    rhythm = [later.start - earlier.start for earlier, later in pairwise(bursts)]
    return len(bursts) >= _IRREGULAR_BURSTS or max(rhythm) <= 1.25 * min(rhythm)


def _is_in_the_background(usual: EvidenceSet, period: Covered, scene: Scene) -> bool:
    """Tell whether the rest went well meanwhile. People also paste the middle of an outage."""
    is_long = period.length >= LONG_INPUT
    if requests := scene.coverage.requests(period.start, period.end):
        return usual.count / requests < (_LARGE_IN_HOURS if is_long else _LARGE_IN_MINUTES)
    is_dense = usual.count * _DENSE > period.length
    return not (is_dense and 4 * usual.count > period.entries)


def _surges(stream: EvidenceSet, period: Covered) -> EvidenceSet:
    """Return what came at several times the rate at which the stream usually peaks."""
    starts = [each.start for each in stream.items]
    totals = [0, *accumulate(each.count for each in stream.items)]
    # Each stretch of this length holds some of the stream.
    stretch = max(MINUTE, *stream.pauses(), 0) + SECOND
    surging: dict[Evidence, None] = {}
    for window in (BLIP, MINUTE):
        ends = [bisect_left(starts, start + window) for start in starts]
        counts = [totals[end] - totals[index] for index, end in enumerate(ends)]
        peaks: dict[int, int] = {}
        for start, count in zip(starts, counts, strict=True):
            place = (start - period.start) // stretch
            peaks[place] = max(count, peaks.get(place, 0))
        usual = median_low(peaks.values())
        reached = 0
        for index, (count, end) in enumerate(zip(counts, ends, strict=True)):
            if count >= SURGE * usual + SEVERAL:
                surging |= dict.fromkeys(stream.items[max(index, reached) : end])
                reached = end
    surges = EvidenceSet(surging).bursts(MINUTE)
    if _are_its_larger_bursts(surges, stream, period):
        return EvidenceSet([])
    return EvidenceSet(each for surge in surges for each in _core(surge))


def _are_its_larger_bursts(surges: list[EvidenceSet], stream: EvidenceSet, period: Covered) -> bool:
    """Bursts of random size have large ones among them, from the start of the input to its end."""
    if len(surges) < 3 or not _IRREGULAR_BURSTS <= len(stream.bursts(MINUTE)) <= 4 * len(surges):
        return False
    times = [period.start, *(surge.start for surge in surges), period.end]
    return all(2 * (later - earlier) < period.length for earlier, later in pairwise(times))


def _core(surge: EvidenceSet) -> Iterator[Evidence]:
    """Leave out the usual trouble that a window took in at either end of a surge."""
    wide = max(2 * SECOND, 4 * surge.length // surge.count)
    parts = surge.bursts(wide)
    while len(parts) > 1 and parts[0].count <= 2:
        parts.pop(0)
    while len(parts) > 1 and parts[-1].count <= 2:
        parts.pop()
    return (each for part in parts for each in part.items)
