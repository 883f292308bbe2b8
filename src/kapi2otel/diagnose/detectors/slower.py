"""The usual latency of an operation rose severalfold, and stayed there."""

import math
from collections.abc import Iterator
from itertools import accumulate, groupby
from statistics import median
from typing import NamedTuple

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import MINUTE, MS, SECOND
from kapi2otel.store.schema import literal

_STEP = 5 * MINUTE
_LEAST_STEPS, _LEAST_REQUESTS = 2, 30  # on either side of the rise
_SEVERALFOLD = 3
_NOTICEABLE = 20 * MS
OBJECTIVE = SECOND  # of Kubernetes, for a call about one object
# The mean of logarithms is close to the median, and takes no memory.
_USUAL = f"""
SELECT verb, resource, subresource, start // {_STEP} AS step, avg(ln(latency + 1)), count(*)
FROM selected WHERE latency IS NOT NULL AND is_logged_whole AND status < 400 AND resource <> ''
GROUP BY ALL HAVING count(*) >= 3 ORDER BY ALL
"""
# The rise is where the running total of how much slower than `between` they were is lowest.
_RISE = f"""
WITH its AS (
    SELECT * FROM selected WHERE (verb, resource, subresource) = {{operation}} AND status < 400
        AND latency IS NOT NULL AND start >= {{near}} - {_STEP}
), rise AS (
    SELECT arg_min(start, total) AS time FROM (
        SELECT start, sum(ln(latency + 1) - {{between}}) OVER (ORDER BY start, id) AS total FROM its
        WHERE start < {{near}} + {_STEP}
    )
)
SELECT any_value(time), max("end"), arg_min(id, start), list(DISTINCT instance),
    count(*) FILTER (latency > {OBJECTIVE}) / count(*)
FROM its, rise WHERE start > time
"""


class _Step(NamedTuple):
    number: int
    log_latency: float
    requests: int


class _Rise(NamedTuple):
    operation: str
    before: float
    after: float
    evidence: Evidence
    instances: list[str]
    misses_the_objective: bool


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    rises = []
    for operation, rows in groupby(scene.store.each(_USUAL), lambda row: row[:3]):
        steps = [_Step(*row[3:]) for row in rows]
        if (place := _lasting_rise(steps)) is not None:
            rises.append(_rise(operation, steps, place, scene))
    together: list[list[_Rise]] = []
    for rise in sorted(rises, key=lambda each: each.evidence.start):
        if not together or rise.evidence.start - together[-1][0].evidence.start > 2 * _STEP:
            together.append([])
        together[-1].append(rise)
    return map(_describe, together)


def _lasting_rise(steps: list[_Step]) -> int | None:
    """Return the first step of a higher level that lasts to the end, if there is one."""
    levels = [step.log_latency for step in steps]
    totals = [0.0, *accumulate(levels)]

    def contrast(place: int) -> float:
        rest = len(levels) - place
        rise = (totals[-1] - totals[place]) / rest - totals[place] / place
        return rise * math.sqrt(place * rest)

    place = max(range(_LEAST_STEPS, len(levels) - _LEAST_STEPS + 1), key=contrast, default=None)
    if place is None:
        return None
    before, after = sorted(levels[:place]), sorted(levels[place:])
    low, high = median(before), median(after)
    is_clear = (
        after[len(after) // 4] - before[(3 * len(before) - 1) // 4] >= math.log(_SEVERALFOLD) / 2
    )
    has_enough = min(sum(s.requests for s in part) for part in (steps[:place], steps[place:]))
    is_large = (
        high - low >= math.log(_SEVERALFOLD) and math.exp(high) - math.exp(low) >= _NOTICEABLE
    )
    stays = min(levels[-_LEAST_STEPS:]) > (low + high) / 2
    return place if is_large and is_clear and stays and has_enough >= _LEAST_REQUESTS else None


def _rise(operation: tuple[str, ...], steps: list[_Step], place: int, scene: Scene) -> _Rise:
    low, high = (median(s.log_latency for s in part) for part in (steps[:place], steps[place:]))
    near = steps[place].number * _STEP
    query = _RISE.format(operation=literal(operation), near=near, between=(low + high) / 2)
    ((start, end, first_id, instances, late),) = scene.store.all(query)
    verb, resource, subresource = operation
    name = f"{verb} {resource}/{subresource}".rstrip("/")
    evidence = Evidence.of_request(Kind.SLOW, first_id, instances[0], start, end)
    misses = verb != "list" and late > 0.01 and math.exp(high) > OBJECTIVE / 10
    return _Rise(name, math.exp(low), math.exp(high), evidence, sorted(instances), misses)


def _describe(rises: list[_Rise]) -> Episode:
    worst = max(rises, key=lambda each: each.after / each.before)
    others = [each.operation for each in rises if each is not worst]
    before, after = map(words.format_duration, (worst.before, worst.after))
    return Episode(
        kind="slower",
        evidence=EvidenceSet(each.evidence for each in rises),
        instances=sorted({name for each in rises for name in each.instances}),
        is_major=any(each.misses_the_objective for each in rises),
        is_ongoing=True,
        subject=None if others else worst.operation,
        what=f"the usual time to {worst.operation} rose from {before} to {after}, and stayed there",
        more=f"So did that to {words.some(others)}." if others else "",
        next="Compare the calls before and after (kapi2otel requests --by version,verb,resource).",
    )


SLOWER = Detector(
    kind="slower",
    rule="An operation's usual latency rose severalfold, and stayed there. It is major only if it "
    "then misses the latency objective",
    find=find,
)
