"""The errors that no episode explains, ranked as someone on call would read them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from kapi2otel.diagnose.detectors.lives import as_their_own
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import (
    BLIP,
    FEW,
    FLOOD,
    LONG_INPUT,
    MANY,
    NOISE_SHARE,
    SEVERAL,
    START_UP,
    TRAIL,
)
from kapi2otel.filters.select import Select
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE, ETCD, SERVES_THE_API
from kapi2otel.model.records import ERROR, FATAL, WARN
from kapi2otel.model.units import SECOND
from kapi2otel.store.schema import literal
from kapi2otel.store.views import in_window

_MOST_GROUPS, _MOST_COMPARED = 2_000, 200
# A name in quotes or with a dot, or a number. Lines that differ in no more are one message.
_NAME = r'"[^" ]*"|[\w*-]+\.[\w.-]+|[\d*]+'
_WORD = re.compile(r"[\w.*%@+/-]+")
_EXITS = r"(?i)\b(exiting|giving up|aborting|terminating|fatal)\b"
_ENDING = 40  # characters. A Go error ends with its cause
_FAILS_REQUESTS = re.compile(
    r"apiserver received an error|apiserver was unable|Internal error occurred|etcdserver: "
)
_PANIC = re.compile(r"Observed a panic|panic'd|panic serving")

# A rule knows these, and has judged that they are no episode.
_EVERYDAY = (
    *(Kind.HARMLESS, Kind.CLIENT_LEFT, Kind.ETCD_CANCELLED, Kind.STOPPING),
    *(Kind.SLOW_READ, Kind.LARGE_READ, Kind.SLOW_APPLY, Kind.SLOW_RAFT, Kind.LATE_HEARTBEAT),
)
# Lines that an episode of a kind leaves, besides its evidence.
_TOLD_WITH = {
    "timeouts": (Kind.LEASE_TROUBLE,),
    "etcd": (Kind.LEASE_TROUBLE, Kind.PEER_UNREACHABLE),
    "leader_lost": (Kind.CRASHED, Kind.LEASE_TROUBLE),
    "restart": (Kind.UNREACHABLE, Kind.LEASE_TROUBLE, Kind.LEASE_LOST, Kind.WATCHES_ENDED),
}
# A line is explained if an episode of its time has evidence of its kind.
_CANDIDATES = f"""
CREATE TEMP TABLE candidates AS
WITH logs AS (
    SELECT service, instance, min(first) AS log_first, max(last) AS log_last,
        sum(lines) AS log_lines, count(*) OVER () AS log_count
    FROM activity GROUP BY service, instance
)
SELECT lines.id, hash(service, regexp_replace(pattern, {literal(_NAME)}, '', 'g')) AS message,
    time, service, instance, severity, log_first, log_lines, pattern[-{_ENDING}:] AS ending,
    coalesce(match.kind IN {literal(_EVERYDAY)}, false) AS is_harmless,
    -- Every process complains as a host starts and stops, and as it starts itself.
    coalesce(time <= turns."end", false)
        OR (log_first > {{input_start}} + {START_UP} AND time < log_first + {BLIP}) AS is_at_a_turn,
    -- The last line of one log among many, all cut off at once, is only the latest.
    (time >= log_last - {SECOND} AND regexp_matches(says, {literal(_EXITS)}))
        OR (time = log_last AND log_count = 1 AND NOT is_at_a_turn)
        OR (severity >= {ERROR} AND last_lines.id IS NOT NULL) AS is_last
FROM lines JOIN logs USING (service, instance) LEFT JOIN last_lines USING (service, instance, time)
    ASOF LEFT JOIN turns ON time >= turns.start
    ASOF LEFT JOIN explained ON explained.kind = match.kind AND time >= explained.start
WHERE (severity >= {WARN} OR match.kind = {literal(Kind.SAYS_IT_FAILED)}) AND {{window}}
    AND NOT coalesce(time <= explained."end", false)
"""
_GROUPS = f"""
SELECT message, any_value(service), list(DISTINCT instance ORDER BY instance), count(*) AS number,
    count(*) FILTER (NOT is_at_a_turn) AS settled,
    count(DISTINCT time // {BLIP}) FILTER (NOT is_at_a_turn), min(time), max(time),
    max(severity) AS level, bool_and(is_harmless), min(log_first), max(log_lines), min(ending),
    bool_or(is_last) AS is_last, {{input_end}}
FROM candidates GROUP BY message
ORDER BY is_last DESC, settled > 0 DESC, level DESC, number DESC, min(id) LIMIT {_MOST_GROUPS}
"""
_FIRST = """
SELECT message, arg_min((says, file, line), (is_at_a_turn, candidates.time, id))
FROM candidates JOIN lines USING (id) WHERE message IN {messages} GROUP BY message
"""
_SOME = f"""
SELECT message, list(says) FROM (
    FROM (
        SELECT DISTINCT message, says FROM candidates JOIN lines USING (id)
        WHERE message IN {{messages}}
    )
    QUALIFY row_number() OVER (PARTITION BY message ORDER BY hash(says)) <= {_MOST_COMPARED}
) GROUP BY message
"""


class _Explained(msgspec.Struct, gc=False):
    kind: str
    start: int
    end: int


class _Turn(msgspec.Struct, gc=False):
    """A time in which the control plane was starting or stopping."""

    start: int
    end: int


class _LastLine(msgspec.Struct, gc=False):
    """When a process was last heard of, before it started again with no shutdown."""

    service: str
    instance: str
    time: int


class _Group(NamedTuple):
    message: int
    service: str
    instances: list[str]
    number: int
    settled: int  # those that came at no start or stop
    occasions: int  # on which those came
    first: int
    last: int
    severity: int
    is_harmless: bool
    log_first: int
    log_lines: int
    ending: str
    ends_its_log: bool
    input_end: int

    @property
    def is_a_last_word(self) -> bool:
        return self.severity >= FATAL or (self.ends_its_log and self.occasions <= 1)

    @property
    def is_new(self) -> bool:
        length = self.input_end - self.log_first
        return self.first - self.log_first > max(2 * START_UP, length // 10, FEW * self.pause)

    @property
    def lasts_to_the_end(self) -> bool:
        is_repeated = self.settled >= FEW and self.last - self.first >= BLIP
        patience = min(FEW * self.pause, (self.input_end - self.log_first) // 3)
        return is_repeated and self.input_end - self.last <= max(BLIP, min(patience, LONG_INPUT))

    @property
    def pause(self) -> int:
        return (self.last - self.first) // max(1, self.occasions)

    @property
    def fills_its_log(self) -> bool:
        return self.number >= FLOOD and 2 * self.number > self.log_lines

    @property
    def is_notable(self) -> bool:
        """Every cluster has stray errors, and warns as it starts."""
        if self.is_harmless:
            return self.fills_its_log
        is_repeated = self.occasions >= (FEW if self.severity >= WARN else SEVERAL)
        return self.is_a_last_word or is_repeated or self.settled >= MANY

    @property
    def weight(self) -> float:
        signs = (
            (20, self.is_notable),
            (10, self.settled > 0 or self.is_a_last_word),
            (8, self.is_a_last_word),
            (3, self.is_new and self.occasions >= SEVERAL),
            (3, self.lasts_to_the_end),
            (2, self.severity >= ERROR),
            (1, self.severity >= WARN),
            (1, self.service in CONTROL_PLANE),
        )
        often = math.log10(self.number) / 2 + 2 * math.log10(1 + self.occasions)
        return often + sum(points for points, holds in signs if holds)


@dataclass
class Unexplained:
    service: str
    instances: list[str]
    count: int
    first: int
    last: int
    text: str
    file: str
    line: int
    is_notable: bool  # it is worth a line whatever the verdict
    can_lead: bool  # a report that has nothing else to say
    lasts_to_the_end: bool
    is_a_doubt: bool  # with it, the input does not clear the API server


def find_unexplained(
    scene: Scene, episodes: list[Episode], select: Select, most: int
) -> list[Unexplained]:
    store = scene.store
    if not store.value("SELECT count(*) FROM lines"):
        return []
    store.add_table("explained", _Explained, _explained(episodes))
    logs = scene.coverage.instances
    start, end = (min((e.first for e in logs), default=0), max((e.last for e in logs), default=0))
    window = in_window(select, "time", "time")
    store.add_table("turns", _Turn, _turns(scene, end))
    store.add_table("last_lines", _LastLine, _last_lines(episodes))
    store.run(_CANDIDATES.format(window=window, input_start=start, input_end=end))
    groups = store.typed(_Group, _GROUPS.format(input_end=min(end, select.until)))
    groups = _ranked(list(filter(_is_worth_a_row, groups)))[:most]
    if not groups:
        return []
    messages = literal([each.message for each in groups])
    firsts = dict(store.all(_FIRST.format(messages=messages)))
    texts = dict(store.all(_SOME.format(messages=messages)))
    return [_describe(each, firsts[each.message], texts[each.message], scene) for each in groups]


def _ranked(groups: list[_Group]) -> list[_Group]:
    """One cause shows in many messages. The best of them is enough at first."""
    groups.sort(key=lambda each: -each.weight)
    best = {each.ending: each for each in reversed(groups)}
    return sorted(groups, key=lambda each: (not each.is_notable, best[each.ending] is not each))


def _is_worth_a_row(group: _Group) -> bool:
    return group.is_notable or (group.severity >= WARN and not group.is_harmless)


def _explained(episodes: list[Episode]) -> Iterator[_Explained]:
    """Those of one kind do not overlap."""
    by_kind: dict[Kind, list[Episode]] = {}
    for episode in episodes:
        own = {each.kind for each in episode.evidence.items}
        for kind in own.union(_TOLD_WITH.get(episode.kind, ())):
            by_kind.setdefault(kind, []).append(episode)
    for kind, some in by_kind.items():
        for chain in Intervals(some).chains(2 * TRAIL):
            yield _Explained(kind, chain[0].start - TRAIL, max(each.end for each in chain) + TRAIL)


def _last_lines(episodes: list[Episode]) -> list[_LastLine]:
    kills = [each for each in episodes if each.reason == "crash" and each.is_presumed]
    return [_LastLine(each.services[0], each.instances[0], each.start) for each in kills]


def _turns(scene: Scene, input_end: int) -> list[_Turn]:
    """A start that the input does not outlast may have failed, and have said why."""
    starts = scene.starts.where(lambda each: each.end + START_UP < input_end)
    stops = as_their_own(scene.of(Kind.STOPPING, Kind.UNIT_STOPPED))
    turns = (starts + stops).where(lambda each: each.service in CONTROL_PLANE)
    return [_Turn(each.start - BLIP, each.end + START_UP) for each in turns.bursts(START_UP + BLIP)]


def _describe(
    group: _Group, first: tuple[str, str, int], texts: list[str], scene: Scene
) -> Unexplained:
    says, file, line = first
    shared = set.intersection(*(set(_WORD.findall(text)) for text in [says, *texts]))
    return Unexplained(
        service=group.service,
        instances=group.instances,
        count=group.number,
        first=group.first,
        last=group.last,
        text=_WORD.sub(lambda word: word[0] if word[0] in shared else "*", says),
        file=file,
        line=line,
        is_notable=group.is_notable or bool(group.settled and _PANIC.search(says)),
        can_lead=group.is_notable or (group.settled > 0 and group.severity >= ERROR),
        lasts_to_the_end=group.lasts_to_the_end,
        is_a_doubt=_is_a_doubt(group, says, scene),
    )


def _is_a_doubt(group: _Group, says: str, scene: Scene) -> bool:
    if group.service not in (*SERVES_THE_API, ETCD) or group.severity < ERROR or group.is_harmless:
        return False
    if _PANIC.search(says):
        return group.settled > 0
    # A busy server always fails a few.
    requests = scene.coverage.requests(group.first, group.last)
    if group.settled < max(MANY, NOISE_SHARE * requests):
        return False
    is_a_flood = group.settled >= FLOOD and (group.is_new or group.fills_its_log)
    return is_a_flood or bool(_FAILS_REQUESTS.search(says))
