"""Someone listed a whole resource over and over, and that took much of the server's time."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import LONG, SEVERAL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import HOUR, MINUTE, SECOND, SLOW
from kapi2otel.model.words import counted
from kapi2otel.store.schema import literal

_GAP = 5 * SECOND  # a client that lists in a loop pauses for less
_SURGE = 3  # times its usual rate
_COMPARED_WITH = HOUR  # on either side
_LISTS = """
SELECT count(*) FILTER (start BETWEEN {start} AND {end}), count(*) FROM ended
WHERE is_unbounded AND {who} IN (user, client) AND start BETWEEN {first} AND {last}
"""


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    lists = scene.of(Kind.COSTLY_LIST).where(lambda each: each.time >= SLOW)
    chronic, new = separate(lists.grouped_by("subject", "resource"), scene)
    for stream in chronic.grouped_by("subject"):
        if any(burst.count >= SEVERAL for burst in stream.bursts(_GAP)) or stream.longest >= LONG:
            yield _usual(stream, scene)
    for burst in new.bursts_of_each("resource", _GAP):
        if burst.count >= SEVERAL and _is_the_cause(burst, scene):
            yield describe(burst, scene)


def _culprit(lists: EvidenceSet) -> str | None:
    """Return the user who made most of the lists, or else the client, as of a herd of kubelets."""
    for name in ("subject", "client"):
        for who, number in lists.counted_by(name).most_common(1):
            if 2 * number >= lists.count:
                return who
    return None


def _is_the_cause(lists: EvidenceSet, scene: Scene) -> bool:
    """In a stall lists are slow too, but there are no more of them than usual."""
    at_once = lists.time / max(lists.length, 1)
    slow = scene.of(Kind.SLOW).during(lists.start, lists.end)
    takes_most_time = 2 * lists.time >= slow.time
    if at_once < 2 and not takes_most_time:
        return False
    surge = _surge(lists, scene)
    if surge is not None and surge >= _SURGE and at_once >= 2:
        return True
    waited_for_etcd = 2 * lists.of(reason="etcd").count > lists.count
    is_steady = surge is not None and surge < 1.5
    return takes_most_time and not (is_steady and (waited_for_etcd or at_once < 1))


def _surge(lists: EvidenceSet, scene: Scene) -> float | None:
    """Return how many times more often than otherwise the culprit listed, if that is known."""
    who, period = _culprit(lists), scene.period_of(lists)
    first = max(period.start, lists.start - _COMPARED_WITH)
    last = min(period.end, lists.end + _COMPARED_WITH)
    inside = lists.length + SECOND
    outside = last - first - inside
    if who is None or not scene.coverage.requests(first, last) or outside < min(inside, MINUTE):
        return None
    times = {"start": lists.start, "end": lists.end, "first": first, "last": last}
    ((during, in_all),) = scene.store.all(_LISTS.format(who=literal(who), **times))
    return float((during or 0) / inside / ((in_all - (during or 0) + 1) / outside))


def _name(lists: EvidenceSet) -> str:
    return _culprit(lists) or "several clients"


def _usual(lists: EvidenceSet, scene: Scene) -> Episode:
    episode, bursts = describe(lists, scene).as_chronic(), lists.bursts(_GAP)
    episode.evidence, episode.more = lists, ""
    pace = "all the time"
    if len(bursts) > 2:
        interval = (bursts[-1].start - lists.start) // (len(bursts) - 1)
        pace = f"about every {words.format_length(interval)}"
    episode.what = (
        f"{_name(lists)} listed all {words.some(lists.names('resource'))} {pace}: "
        f"{counted(lists.count, 'list')} of up to {words.format_duration(lists.longest)}"
    )
    return episode


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    lists = evidence.of(Kind.COSTLY_LIST)
    slow = EvidenceSet.union(
        scene.of(Kind.SLOW).during(burst.start, burst.end) for burst in lists.bursts(_GAP)
    ).where(lambda each: each.start >= lists.start)
    victims = max(0, slow.count - lists.where(lambda each: each.longest >= SLOW).count)
    long_lists = lists.where(lambda each: each.longest >= LONG)
    return Episode(
        kind="heavy_client",
        evidence=lists + slow,
        instances=lists.instances,
        start=lists.start,
        end=lists.end,
        is_major=not scene.is_start_up(lists) and max(victims, long_lists.count) >= SEVERAL,
        is_presumed=True,
        subject=_culprit(lists),
        what=f"{_name(lists)} listed all {lists.commonest('resource')} {words.times(lists.count)}"
        f"{scene.on(lists.instances)}, for up to {words.format_duration(lists.longest)} each",
        more=f"Meanwhile {counted(victims, 'other request')} took 500 ms or more."
        if victims
        else "",
        next="Make it use an informer, or a limit and a selector. A FlowSchema of its own "
        "contains it meanwhile.",
    )


HEAVY_CLIENT = Detector(
    kind="heavy_client",
    rule="Several costly lists of one resource had no limit, and came far more often than their "
    "maker's usually do, or took half of all slow time. This is always presumed",
    find=find,
    describe=describe,
)
