"""The change behind an incident, and the one that ended it, from the audit log.

Clusters are changed all day, so to name a harmless change is worse than to name none.
"""

import re
from typing import NamedTuple

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Change, Episode
from kapi2otel.model.units import HOUR, MINUTE, MS, SECOND
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

# The server applies a change within seconds. The first victim may come much later.
_APPLIED_WITHIN, _FELT_WITHIN = 10 * SECOND, 5 * MINUTE
_AT_ONCE = 1_500 * MS
_ROUTINE = 3  # writes of one object by one user at other times
_WRITES = """
SELECT audit_id, start, user, verb, resource, name, file, line FROM ended
WHERE resource IN {resources} AND verb IN ('create', 'update', 'patch', 'delete')
    AND status BETWEEN 200 AND 299 AND is_audited AND NOT is_dry_run AND subresource = ''
    AND user <> 'system:apiserver' AND (resource <> 'configmaps' OR name = 'aws-auth')
"""
_OWN = "SELECT * FROM versioned WHERE id IN (SELECT id FROM hit WHERE episode = {id})"
# The same callers' requests for the same things, when they went well.
_SERVED = f"""
SELECT max(start) FILTER (start < {{start}}), min(start) FILTER (start > {{end}}),
    list(DISTINCT granted_by) FILTER (start < {{start}})
FROM ended
WHERE status < 400 AND start BETWEEN {{start}} - {HOUR} AND {{end}} + {_FELT_WITHIN}
    AND hash(who, verb, resource, namespace) IN (
        SELECT hash(who, verb, resource, namespace) FROM ({_OWN})
    )
"""
_SAID = f"SELECT error, namespace FROM ({_OWN}) WHERE error IS NOT NULL ORDER BY id LIMIT 100"


class _Context(NamedTuple):
    """What the failures, and the successes around them, say of a change."""

    last_served: int | None
    first_served_again: int | None
    names: set[str]


def add_changes(episode: Episode, detector: Detector, store: Store) -> None:
    writes = _WRITES.format(resources=literal(detector.changed_by))
    before = _changes(store, writes, episode.start - _FELT_WITHIN, episode.start + SECOND // 2)
    around_the_end = _changes(store, writes, episode.end - MINUTE, episode.end + _FELT_WITHIN)
    if not (before or around_the_end):
        return
    context = _context(episode, store)
    latest = (context.first_served_again or episode.end + _APPLIED_WITHIN) + SECOND
    # Requests that were under way, or queued, still fail for a moment after the remedy.
    earliest = max(episode.end - _APPLIED_WITHIN, episode.start + SECOND)
    remedies = [each for each in around_the_end if earliest <= each.time <= latest]
    if episode.is_ongoing:
        remedies = []
    routine = _routine(store, writes, [*before, *remedies], episode)
    scores = {
        change: _score(change, episode, context, remedies, change in routine)
        for change in before
        if change.verb in detector.harmful_verbs
    }
    episode.trigger = _clear_best(scores)
    scores = {
        change: 2 * _is_same_object(change, episode.trigger)
        + (change.name in context.names and change not in routine)
        for change in remedies
    }
    episode.ended_by = _clear_best(scores, prefer_first=True)


def _changes(store: Store, writes: str, start: int, end: int) -> list[Change]:
    return store.typed(Change, f"{writes} AND start BETWEEN {start} AND {end} ORDER BY start")


def _context(episode: Episode, store: Store) -> _Context:
    query = _SERVED.format(id=episode.id, start=episode.start, end=episode.end)
    ((last, first_again, grants),) = store.all(query)
    texts = [episode.subject or "", *(each.says for each in episode.citations)]
    for error, namespace in store.all(_SAID.format(id=episode.id)):
        # An error names the object that was refused too, which is no more than a victim.
        texts += [error.partition(" is forbidden: ")[2] or error]
        texts += [namespace] if episode.subject == "PodSecurity" else []
    if episode.kind == "authorization":  # only the successes before it name the binding
        texts = [*(grants or ()), "aws-auth"]
    names = {name for text in texts for name in re.findall(r"[\w:.-]*\w", text)}
    if episode.kind == "webhook":  # a configuration is often named as a part of its webhook is
        names |= set((episode.subject or "").split(".")[:-1])
    return _Context(last, first_again, names)


def _routine(store: Store, writes: str, changes: list[Change], episode: Episode) -> set[Change]:
    """Return the changes whose makers write those objects all the time."""
    names = literal({change.name for change in changes})
    habits = store.all(f"""
        SELECT user, resource, name FROM ({writes}) WHERE name IN {names}
            AND start NOT BETWEEN {episode.start - _FELT_WITHIN} AND {episode.end + _FELT_WITHIN}
        GROUP BY ALL HAVING count(*) >= {_ROUTINE}
    """)
    return {each for each in changes if (each.user, each.resource, each.name) in habits}


def _score(
    change: Change, episode: Episode, context: _Context, remedies: list[Change], is_routine: bool
) -> int:
    """Weigh the signs that a change began an episode. At zero or less it is not named."""
    lead = episode.start - change.time
    # How long its victims were still served after it.
    survived = (context.last_served or 0) - change.time
    is_close = lead <= _APPLIED_WITHIN
    if not is_close and survived > _APPLIED_WITHIN:
        return 0
    is_named = change.name in context.names
    is_undone = not is_routine and any(_is_same_object(change, each) for each in remedies)
    is_sudden = is_close and (lead <= _AT_ONCE or (context.last_served and survived <= SECOND))
    if not (is_named or is_undone):
        # Trouble that ended though the change stayed was probably not the change's.
        still_fits = episode.is_ongoing or lead <= _AT_ONCE
        return int(bool(is_sudden) and still_fits and not is_routine and episode.occurrences == 1)
    return 3 * is_named + 3 * is_undone + bool(is_sudden) - 3 * is_routine


def _is_same_object(one: Change, other: Change | None) -> bool:
    return other is not None and (one.resource, one.name) == (other.resource, other.name)


def _clear_best(scores: dict[Change, int], *, prefer_first: bool = False) -> Change | None:
    """Return the best change, unless one to another object fits as well."""
    most = max(scores.values(), default=0)
    best = [change for change, score in scores.items() if score == most > 0]
    # One hand may change a policy and its binding together.
    if not best or any(
        not _is_same_object(each, best[0]) and (most < 3 or each.user != best[0].user)
        for each in best
    ):
        return None
    return best[0] if prefer_first else best[-1]
