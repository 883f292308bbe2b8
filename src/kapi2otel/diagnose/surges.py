"""Finding the streams that surged or fell silent, each against its own normal.

A cluster has very many streams. SQL narrows them down, and only the likeliest come here.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from kapi2otel.diagnose.thresholds import (
    BACK_OFF,
    BLIP,
    FEW,
    FLOOD,
    JOB,
    MANY,
    OUTAGE,
    RETRY_GAP,
    SEVERAL,
    SURGE,
)
from kapi2otel.diagnose.traffic import STREAM, Ticks
from kapi2otel.model.routes import WRITES
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.store.database import Store

# The logarithm of how much likelier the counts are with a surge than without. Chance gives this
# to about one steady stream in a hundred thousand.
_LEAST_SURPRISE = 12
_PARTS = 24
_MOST_ALIKE, _MOST_CANDIDATES = 12, 500

_COUNT = f"""
CREATE TEMP TABLE streams AS
WITH own AS MATERIALIZED (
    SELECT *, min(first) OVER (PARTITION BY actor) AS user_first,
        max(last) OVER (PARTITION BY actor) AS user_last
    FROM (
        SELECT any_value(stream) AS stream, any_value(pool) AS pool, actor, verb, resource,
            subresource, outcome, bool_and(by_kubernetes) AS by_kubernetes, count(*) AS total,
            min(start) AS first, max(start) AS last
        FROM traffic GROUP BY ALL
    )
)
SELECT * FROM own WHERE total >= {MANY} AND {{is_wanted}}
    AND (total >= {FLOOD} OR outcome > 0 OR user_last - user_first > {{long_life}})
UNION ALL BY NAME
SELECT pool AS stream, '' AS actor, verb, resource, subresource, outcome,
    bool_and(by_kubernetes) AS by_kubernetes, min(user_first) AS user_first,
    max(user_last) AS user_last
FROM own
WHERE outcome > 0 AND user_last - user_first > least({JOB}, {{long_life}}) AND {{is_wanted}}
GROUP BY ALL
HAVING count(*) >= {FEW} AND sum(total) >= greatest({MANY}, 2 * max(total));

CREATE TEMP TABLE counts AS
SELECT stream, tick, number FROM (
    SELECT stream, start // {{width}} AS bin, count(*) AS number
    FROM (
        SELECT stream, start FROM traffic
        UNION ALL SELECT pool, start FROM traffic WHERE status >= 400
    ) SEMI JOIN streams USING (stream) GROUP BY ALL
) JOIN ticks USING (bin)
"""
# The input is cut into parts. How far does a stream's busiest part exceed its middling one, in its
# requests or in its busiest tick?
_UNEVEN = f"""
SELECT stream, ln(sum(requests)) * ln(greatest(
    max(requests) / (1 + coalesce(max(requests, {_PARTS // 2})[{_PARTS // 2}], 0)),
    max(peak) / (1 + coalesce(max(peak, {_PARTS // 2})[{_PARTS // 2}], 0))
)) AS promise
FROM (
    SELECT stream, sum(number) AS requests, max(number) AS peak FROM counts
    GROUP BY stream, tick * {_PARTS} // {{ticks}}
) GROUP BY stream
"""
# Leases have a kind of episode. A watch that is still open is in no log yet.
_PAUSING = f"""
SELECT stream, pauses[1] AS promise FROM (
    SELECT stream, max(pause, 2) AS pauses FROM (
        SELECT stream,
            lead(tick, 1, {{ticks}}) OVER (PARTITION BY stream ORDER BY tick) - tick AS pause
        FROM counts SEMI JOIN (
            FROM streams
            WHERE outcome = 0 AND NOT by_kubernetes AND verb <> 'watch' AND resource <> 'leases'
        ) USING (stream)
    ) GROUP BY stream
) WHERE pauses[1] >= {SURGE} * pauses[2]
"""
# Thousands of jobs that do the same must not crowd out the rest.
_CANDIDATES = f"""
SELECT stream, actor, verb, resource, subresource, outcome, by_kubernetes, user_first, user_last,
    list((tick, number) ORDER BY tick)
FROM (
    FROM streams JOIN ({{promising}}) USING (stream)
    QUALIFY row_number() OVER (
        PARTITION BY verb, resource, outcome, user_last - user_first > {{long_life}}
        ORDER BY promise DESC, stream
    ) <= {_MOST_ALIKE}
    ORDER BY promise DESC, stream LIMIT {_MOST_CANDIDATES}
) JOIN counts USING (stream) GROUP BY ALL ORDER BY stream
"""


class RequestStream(NamedTuple):
    id: int
    user: str  # empty for a pool of several users' failures
    verb: str
    resource: str
    subresource: str
    status: int  # 0 if they were served
    by_kubernetes: bool
    user_first: int  # of all that user's requests
    user_last: int
    counts: list[tuple[int, int]]  # each tick that has requests, and how many

    @property
    def operation(self) -> tuple[str, str, str, int]:
        return self.verb, self.resource, self.subresource, self.status


@dataclass(eq=False)
class StreamShift:
    stream: RequestStream
    kind: Literal["surge", "errors", "silence"]
    start: int
    end: int
    requests: int  # that came, or in a silence that did not
    usual_per_minute: float
    weight: float
    is_of_a_newcomer: bool = False

    @property
    def rows(self) -> str:
        """Return what selects its requests from `traffic`."""
        key = "stream" if self.stream.user else "pool"
        return f"{key} = {self.stream.id} AND start BETWEEN {self.start} AND {self.end}"


class _Stretch(NamedTuple):
    excess: float
    first: int
    last: int


def find_stream_shifts(store: Store, ticks: Ticks, *, is_filtered: bool) -> list[StreamShift]:
    """Return them with the weightiest first."""
    if ticks.total < MANY:
        return []
    is_wanted = f"stream IN (SELECT {STREAM} FROM selected)" if is_filtered else "true"
    store.run(_COUNT.format(is_wanted=is_wanted, width=ticks.width, long_life=_long_life(ticks)))
    found = []
    for promising, find in ((_UNEVEN, _surge), (_PAUSING, _silence)):
        query = _CANDIDATES.format(
            promising=promising.format(ticks=ticks.total), long_life=_long_life(ticks)
        )
        found += [
            shift for each in store.typed(RequestStream, query) if (shift := find(each, ticks))
        ]
    return sorted(_uncommon(_without_repeats(found)), key=lambda each: -each.weight)


def _long_life(ticks: Ticks) -> int:
    """A user who is there for less has no normal that the input shows."""
    return ticks.total * ticks.width // FEW


def _surge(stream: RequestStream, ticks: Ticks) -> StreamShift | None:
    # A low level takes in the retries of a client that backs off. A high one sees past a busy hour.
    levels = (1 / SURGE, 1.05, SURGE) if stream.status else (1.05, SURGE)
    found = (_surge_above(level, stream, ticks) for level in levels)
    return max(filter(None, found), key=lambda each: each.weight, default=None)


def _surge_above(means: float, stream: RequestStream, ticks: Ticks) -> StreamShift | None:
    level = means * sum(number for _, number in stream.counts) / ticks.total
    best = _busiest(stream.counts, level, ticks)
    if best.excess <= 0:
        return None
    inside = sum(number for tick, number in stream.counts if best.first <= tick <= best.last)
    # The ticks on either side may hold its edges.
    outside = sum(n for tick, n in stream.counts if not best.first - 1 <= tick <= best.last + 1)
    during = best.last - best.first + 1
    rest = ticks.total - during
    if not rest or _surprise(inside, outside, during / ticks.total) < _LEAST_SURPRISE:
        return None
    rise = inside / during / ((outside + 1) / rest)
    shift = StreamShift(
        stream,
        kind="errors" if stream.status else "surge",
        start=ticks.starts[best.first],
        end=ticks.end_of(best.last),
        requests=inside,
        usual_per_minute=outside * MINUTE / (rest * ticks.width),
        weight=math.log(rise) * math.log(inside),
    )
    shift.is_of_a_newcomer = _is_a_newcomer(stream, shift.start, ticks)
    if rise < SURGE or not _is_large(shift, during * ticks.width):
        return None
    return None if _comes_all_along(best, stream.counts, level, ticks) else shift


def _is_a_newcomer(stream: RequestStream, moment: int, ticks: Ticks) -> bool:
    age = moment - stream.user_first
    if age < BLIP:
        return True
    if stream.status:  # to have been served at all is a normal, unless it is one job's
        return age < JOB and stream.user_first > ticks.starts[0] + RETRY_GAP
    return stream.user_last - stream.user_first <= _long_life(ticks)


def _is_large(shift: StreamShift, length: int) -> bool:
    is_lasting = length >= OUTAGE
    # Jobs come and go, people poll, and Kubernetes' own controllers are busy in every rollout.
    is_reading = shift.stream.verb not in WRITES
    is_everyday = shift.kind == "surge" and (shift.stream.by_kubernetes or is_reading)
    if shift.is_of_a_newcomer or is_everyday:
        return is_lasting and shift.requests >= max(FLOOD, length // SECOND)
    least = MANY if shift.kind == "errors" else 2 * MANY  # a client that fails backs off
    return shift.requests >= (least if is_lasting else FLOOD)


def _busiest(counts: list[tuple[int, int]], level: float, ticks: Ticks) -> _Stretch:
    """Return the stretch of ticks whose requests most exceed a level, with no long pause in it."""
    longest_pause = BACK_OFF // ticks.width + 1
    best, excess, first, previous = _Stretch(0, 0, 0), 0.0, 0, 0
    for tick, number in counts:
        excess -= level * (tick - previous - 1)
        if excess <= 0 or tick - previous > longest_pause:
            excess, first = 0, tick
        excess += number - level
        if excess > best.excess:
            best = _Stretch(excess, first, tick)
        previous = tick
    return best


def _comes_all_along(
    best: _Stretch, counts: list[tuple[int, int]], level: float, ticks: Ticks
) -> bool:
    """Tell whether the stream has a few such bursts, as a job that is run again and again has."""
    other = best
    for _ in range(FEW - 1):
        counts = [each for each in counts if not other.first <= each[0] <= other.last]
        other = _busiest(counts, level, ticks)
    return SURGE * other.excess >= best.excess


def _surprise(inside: int, outside: int, share_of_time: float) -> float:
    total = inside + outside
    parts = (inside, share_of_time), (outside, 1 - share_of_time)
    return sum(number * math.log(number / (total * share)) for number, share in parts if number)


def _silence(stream: RequestStream, ticks: Ticks) -> StreamShift | None:
    active = [tick for tick, _ in stream.counts]
    pauses = sorted((later - tick, tick) for tick, later in pairwise([*active, ticks.total]))
    (longest, last), (usual, _) = pauses[-1], pauses[-2]
    heard_for = ticks.total - active[0] - longest
    if longest * ticks.width < OUTAGE or last - active[0] < SEVERAL * usual:
        return None
    # A job that ends is no news, unless it had been there from the start and for long.
    if last == active[-1] and (active[0] > usual or heard_for * ticks.width < _long_life(ticks)):
        return None
    per_tick = sum(number for _, number in stream.counts) / (heard_for + 1)
    missed = round(per_tick * (longest - 1))
    if missed < MANY:
        return None
    return StreamShift(
        stream,
        kind="silence",
        start=ticks.starts[last],
        end=ticks.end_of(min(last + longest, ticks.total - 1)),
        requests=missed,
        usual_per_minute=per_tick * MINUTE / ticks.width,
        weight=math.log(longest / usual) * math.log(missed),
    )


def _without_repeats(shifts: list[StreamShift]) -> list[StreamShift]:
    """A pool stands for its users, unless one of them has most of it."""
    repeats = []
    for pool in (each for each in shifts if not each.stream.user):
        own = [
            each
            for each in shifts
            if each.stream.user and each.stream.operation == pool.stream.operation
            if each.start <= pool.end and each.end >= pool.start
        ]
        repeats += [pool] if any(2 * each.requests > pool.requests for each in own) else own
    return [each for each in shifts if each not in repeats]


def _uncommon(shifts: list[StreamShift]) -> Iterator[StreamShift]:
    """What several users do at different times is a habit of the cluster."""
    alike: dict[object, list[StreamShift]] = {}
    for each in shifts:
        alike.setdefault((each.kind, each.stream.operation, each.is_of_a_newcomer), []).append(each)
    for group in alike.values():
        for each in group:
            comparable = (other for other in group if SURGE * other.requests >= each.requests)
            if len({other.start // MINUTE for other in comparable}) < SEVERAL:
                yield each
