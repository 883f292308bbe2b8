"""Shifts: traffic that surged, turned to errors or stopped. Streams that did so at once are one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kapi2otel.diagnose.changes import OWNERS_OF_PODS, PAST_TENSE
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.surges import StreamShift
from kapi2otel.diagnose.thresholds import BLIP, FEW, OUTAGE, RETRY_GAP, START_UP
from kapi2otel.filters.select import Select
from kapi2otel.model import words
from kapi2otel.model.columns import KEYS
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.routes import WRITES
from kapi2otel.model.units import MINUTE
from kapi2otel.store.schema import literal

_MOST = 40  # streams, since each takes a query
_NEARLY_ALL = 0.9
_FACTS = f"""
WITH own AS MATERIALIZED (
    SELECT id, start, actor, instance, file, line, namespace, name, "group",
        {KEYS["api_version"].value.sql} AS api_version
    FROM traffic WHERE {{rows}}
), usual AS (SELECT mode(namespace) AS its_namespace, mode(name) AS its_name FROM own)
SELECT min(start), max(start), {{cited}}((file, line, instance), start),
    if(avg((namespace = its_namespace)::INT) >= {_NEARLY_ALL}, any_value(its_namespace), NULL),
    if(avg((name = its_name)::INT) >= {_NEARLY_ALL}, any_value(its_name), NULL),
    any_value("group"), CASE WHEN count(DISTINCT api_version) = 1 THEN any_value(api_version) END,
    list(DISTINCT actor ORDER BY actor)
FROM own, usual
"""
_PODS = """
SELECT count(*) FILTER (verb = 'create'), count(DISTINCT name) FILTER (verb = 'delete')
FROM writes WHERE start BETWEEN {start} AND {end} AND namespace = {namespace}
    AND resource = 'pods' AND subresource = '' AND by_kubernetes
"""
_EPISODE = """
SELECT episode FROM hit WHERE id IN (SELECT id FROM traffic WHERE {rows})
GROUP BY episode HAVING 2 * count(*) >= {requests} ORDER BY count(*) DESC, episode LIMIT 1
"""
_OTHER_WRITERS = f"""
SELECT actor FROM traffic
WHERE start BETWEEN {{start}} AND {{end}} AND verb IN {literal(WRITES)} AND outcome = 0
    AND resource = {{resource}} AND namespace = {{namespace}} AND name = {{name}}
    AND subresource <> 'status' AND NOT by_kubernetes AND actor <> {{user}}
GROUP BY actor ORDER BY count(*) DESC, actor
"""


_RENEWALS = f"""
SELECT list(DISTINCT actor ORDER BY actor), list(DISTINCT verb ORDER BY verb),
    if(count(DISTINCT namespace) = 1, any_value(namespace), NULL), sum({MINUTE} / usual)
FROM stops JOIN (SELECT id, actor, verb FROM versioned WHERE id IN {{rows}}) USING (id)
"""


class _Facts(NamedTuple):
    """What the requests of one stream's shift have in common."""

    first: int
    last: int
    cited: tuple[str, int, str]  # its file, its line and its replica
    namespace: str | None
    name: str | None
    group: str
    api_version: str | None
    users: list[str]


class _Part(NamedTuple):
    shift: StreamShift
    facts: _Facts


@dataclass
class Shift:
    kind: str
    start: int
    end: int
    users: list[str]  # each list begins with that of the stream that leads
    verbs: list[str]
    resources: list[str]
    namespace: str | None
    status: int | None
    requests: int  # of the stream that leads
    usual_per_minute: float
    episode: Episode | None
    text: str
    file: str
    line: int
    rows: str = ""  # selects from `traffic` the requests that it counts


def find_shifts(scene: Scene, episodes: list[Episode], select: Select) -> list[Shift]:
    """Return them with the weightiest first."""
    shown = [
        each
        for each in scene.stream_shifts
        if each.end >= select.since and each.start <= select.until
        if not _is_of_a_start(each, scene)
    ]
    parts = [_part(each, scene) for each in shown[:_MOST]]
    parts = [
        part
        for part in parts
        if part.shift.stream.user or len(part.facts.users) >= FEW  # or a pool has only one job's
        if not _is_an_edge_of_the_input(part, scene)
    ]
    groups = sorted(_together(parts), key=lambda group: -max(map(_weight, group)))
    stops = [each for each in episodes if each.kind == "lease_stopped"]
    leases = [_of_leases(each, scene) for each in stops[:_MOST]]
    return [*(_describe(group, scene, episodes) for group in groups), *leases]


def _of_leases(episode: Episode, scene: Scene) -> Shift:
    """A lease is judged by its own time to live, and not by the ticks."""
    rows = [each.row_id for each in episode.evidence.of(Kind.LAST_RENEWAL).items]
    ((users, verbs, namespace, per_minute),) = scene.store.all(_RENEWALS.format(rows=literal(rows)))
    return Shift(
        kind="silence",
        start=episode.start,
        end=episode.end,
        users=users,
        verbs=verbs,
        resources=["leases"],
        namespace=namespace,
        status=None,
        requests=0,
        usual_per_minute=round(per_minute, 2),
        episode=episode,
        text=episode.what,
        file=episode.citations[0].file,
        line=episode.citations[0].line,
    )


def _weight(part: _Part) -> float:
    """Errors and writes matter more than reads do, and what only reacts matters least."""
    stream = part.shift.stream
    if stream.by_kubernetes and not stream.status:
        return part.shift.weight / 4
    return part.shift.weight * (2 if stream.status or stream.verb in WRITES else 1)


def _is_of_a_start(shift: StreamShift, scene: Scene) -> bool:
    """Every client lists again when an apiserver starts, and every controller when it does."""
    is_brief = shift.end - shift.start <= 2 * START_UP + scene.ticks.width
    since, until = shift.start - START_UP, shift.start + scene.ticks.width + BLIP
    return bool(scene.starts.overlapping(since, until)) and (is_brief or shift.is_of_a_newcomer)


def _is_an_edge_of_the_input(part: _Part, scene: Scene) -> bool:
    """The client may only have come from, or gone to, a replica whose log is missing."""
    shift, replica = part.shift, part.facts.cited[2]
    if shift.kind == "silence":
        return not scene.coverage.goes_on(replica, shift.start, shift.end, OUTAGE - BLIP)
    return not scene.coverage.requests(0, shift.start - BLIP, [replica])


def _part(shift: StreamShift, scene: Scene) -> _Part:
    """Fetch its facts, and with them its exact times."""

    def facts_of(start: int, end: int, cited: str) -> _Facts:
        query = _FACTS.format(rows=replace(shift, start=start, end=end).rows, cited=cited)
        return scene.store.typed(_Facts, query)[0]

    if shift.kind != "silence":
        facts = facts_of(shift.start, shift.end, "arg_min")
        return _Part(replace(shift, start=facts.first, end=facts.last), facts)
    middle = (shift.start + shift.end) // 2
    facts = facts_of(shift.start - RETRY_GAP, middle, "arg_max")
    resumed = facts_of(middle, shift.end, "arg_min").first
    return _Part(replace(shift, start=facts.last, end=resumed or shift.end), facts)


def _together(parts: list[_Part]) -> list[list[_Part]]:
    groups: list[list[_Part]] = []
    for part in sorted(parts, key=lambda part: part.shift.start):
        group = next((each for each in groups if _goes_with(part.shift, each[0].shift)), None)
        if group:
            group.append(part)
        else:
            groups.append([part])
    return groups


def _goes_with(one: StreamShift, first: StreamShift) -> bool:
    """In a busy cluster two things may begin together by chance, so they must share more."""
    slack = max(BLIP, (first.end - first.start) // 10)
    is_alike = one.stream.user == first.stream.user or one.stream.resource == first.stream.resource
    ends_with_it = abs(one.end - first.end) <= slack
    if one.stream.by_kubernetes:  # it reacts, and may take a while to
        return one.start <= first.start + RETRY_GAP and (is_alike or ends_with_it)
    return one.start <= first.start + slack and (is_alike or ends_with_it)


def _lead(group: list[_Part]) -> _Part:
    """What began it leads, by the most telling stream of that user or to that resource."""
    causes = [each for each in group if not each.shift.stream.by_kubernetes] or group
    earliest = causes[0].shift.stream

    def is_the_same_matter(shift: StreamShift) -> bool:
        return shift.stream.user == earliest.user or shift.stream.resource == earliest.resource

    def tells(part: _Part) -> tuple[bool, bool, float]:
        """An error that replaced a success says more than the silence does."""
        return part.shift.kind != "silence", part.shift.stream.verb in WRITES, _weight(part)

    return max((each for each in causes if is_the_same_matter(each.shift)), key=tells)


def _describe(group: list[_Part], scene: Scene, episodes: list[Episode]) -> Shift:
    lead = _lead(group)
    shift, facts = lead
    streams = [each.shift.stream for each in (lead, *group)]
    writers = _other_writers(lead, scene)
    users = [*facts.users, *writers, *(user for each in group for user in each.facts.users)]
    users = list(dict.fromkeys(users))
    # What Kubernetes did in consequence is told by its outcome.
    reacting = {
        user for each in group if each.shift.stream.by_kubernetes for user in each.facts.users
    }
    named = {*facts.users, *writers, *([] if shift.stream.by_kubernetes else reacting)}
    others = [words.user(user) for user in users if user not in named]
    clauses = [_sentence(lead)]
    if writers:
        clauses.append(f"{words.some(list(map(words.user, writers)))} wrote it too")
    if others:
        clauses.append(f"the traffic of {words.some(others)} changed with it")
    if shift.kind == "surge" and shift.stream.resource in OWNERS_OF_PODS and facts.namespace:
        clauses.append(_pods_meanwhile(shift, facts.namespace, scene))
    return Shift(
        kind=shift.kind,
        start=min(each.shift.start for each in group if each.shift.kind == shift.kind),
        end=shift.end,
        users=users,
        verbs=list(dict.fromkeys(each.verb for each in streams)),
        resources=list(dict.fromkeys(each.resource for each in streams)),
        namespace=facts.namespace or None,
        status=shift.stream.status or None,
        requests=0 if shift.kind == "silence" else shift.requests,
        usual_per_minute=round(shift.usual_per_minute, 2),
        episode=next(_episodes_of(shift, scene, episodes), None),
        text="; ".join(filter(None, clauses)),
        file=facts.cited[0],
        line=facts.cited[1],
        rows=shift.rows,
    )


def _pods_meanwhile(shift: StreamShift, namespace: str, scene: Scene) -> str:
    query = _PODS.format(start=shift.start, end=shift.end, namespace=literal(namespace))
    numbers = zip(("created", "deleted"), scene.store.all(query)[0], strict=True)
    done = [f"{verb} {words.counted(number, 'pod')}" for verb, number in numbers if number]
    return f"meanwhile Kubernetes {words.listed(done)} there" if done else ""


def _other_writers(lead: _Part, scene: Scene) -> list[str]:
    shift, facts = lead
    if not (facts.name and shift.stream.user):
        return []
    names = {"resource": shift.stream.resource, "user": shift.stream.user}
    names |= {"namespace": facts.namespace or "", "name": facts.name}
    literals = {key: literal(value) for key, value in names.items()}
    query = _OTHER_WRITERS.format(start=shift.start, end=shift.end, **literals)
    return [user for (user,) in scene.store.all(query)]


def _sentence(part: _Part) -> str:
    shift, facts = part
    stream, who = shift.stream, words.some(list(map(words.user, facts.users)))
    target = stream.resource
    if shift.kind == "errors":  # it may be one version of an API that fails
        target = "/".join(filter(None, [f"{target}.{facts.group}".rstrip("."), facts.api_version]))
    target = "/".join(filter(None, [target, facts.name, stream.subresource]))
    where = f" in {facts.namespace}" if facts.namespace else ""
    usual = f"usually {words.rate(shift.usual_per_minute)}"
    if not shift.usual_per_minute:
        usual = "never otherwise"
    if shift.kind == "silence":
        return f"{who} no longer asked to {stream.verb} {target}{where}; {usual}"
    times = words.times(shift.requests)
    if shift.kind == "errors":
        asked = f"{stream.verb} {target}{where}"
        return f"{who} got {stream.status} {times} on trying to {asked}; {usual}"
    if stream.verb in ("create", "delete") and not (facts.name or stream.subresource):
        return f"{who} {PAST_TENSE[stream.verb]} {shift.requests:,} {target}{where}; {usual}"
    return f"{who} {PAST_TENSE.get(stream.verb, stream.verb)} {target}{where} {times}; {usual}"


def _episodes_of(shift: StreamShift, scene: Scene, episodes: list[Episode]) -> Iterator[Episode]:
    """Yield the episodes that hit most of its requests, or during which it was silent."""
    if shift.kind == "silence":
        slack = RETRY_GAP + scene.ticks.width
        for each in episodes:
            if (
                each.is_incident
                and each.start - slack <= shift.start < shift.end <= each.end + slack
            ):
                yield each
        return
    query = _EPISODE.format(rows=shift.rows, requests=shift.requests)
    hit = {id_ for (id_,) in scene.store.all(query)}
    for each in episodes:
        # A surge that slows itself down may be the cause, which the episode does not name.
        if each.id in hit and (shift.kind == "errors" or each.subject == shift.stream.user):
            yield each
