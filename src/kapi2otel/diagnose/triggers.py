"""The change behind an incident, and the one that ended it.

Clusters are changed all day, so to name a harmless change is worse than to name none.
"""

import re
from collections import Counter
from typing import NamedTuple

from kapi2otel.diagnose.changes import CHANGE, POLICIES, Change, with_what_followed
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.thresholds import BLIP, FEW
from kapi2otel.diagnose.victims import Served, failed_requests
from kapi2otel.model.units import HOUR, MINUTE, MS, SECOND
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

# The server applies a change within seconds. The first victim may come much later.
_APPLIED_WITHIN, _FELT_WITHIN = BLIP, 5 * MINUTE
_AT_ONCE = 1_500 * MS
# These are written all day, so it takes more than their time to blame one.
_ONLY_IF_NAMED = "namespaces", "serviceaccounts", "services", "resourcequotas", "limitranges"
# Their victims may be served for a while yet, as until a quota is used up.
_FELT_LATER = (*_ONLY_IF_NAMED, *POLICIES)
_NAMED = 3  # the score of a change that the failures name
_WRITES = f"""
SELECT {CHANGE} FROM writes
WHERE resource IN {{resources}} AND subresource = '' AND user <> 'system:apiserver'
    AND (resource <> 'configmaps' OR governs) AND verb <> 'deletecollection'
"""
_FAILURES = """
SELECT error, namespace, concat_ws('.', resource, nullif("group", '')) FROM ({failed})
ORDER BY hash(id) LIMIT 100
"""
# The garbage collector follows a deletion, and the aggregation of roles a write of another role.
_SET_OFF_BY = f"""
SELECT {CHANGE} FROM writes
WHERE start BETWEEN {{time}} - {BLIP} AND {{time}} AND NOT by_kubernetes AND {{fits}}
    AND EXISTS (FROM writes WHERE start = {{time}} AND by_kubernetes)
"""


class _Clues(NamedTuple):
    """What the failures, and the successes around them, say of a change."""

    served: Served
    names: set[str]
    homes: set[str]  # the namespaces of the victims, or of what they asked for
    home: str  # that of most of them


def add_triggers(episode: Episode, detector: Detector, served: Served, store: Store) -> None:
    writes = _WRITES.format(resources=literal(detector.changed_by))
    clues = _clues(episode, served, store)
    is_named = (
        f"resource IN {literal(_FELT_LATER)} AND name IN {literal({*clues.names, clues.home})}"
    )
    since = f"{episode.start} - CASE WHEN {is_named} THEN {HOUR} ELSE {_FELT_WITHIN} END"
    before = _changes(store, writes, since, episode.start + SECOND // 2)
    # Requests that were under way, or queued, still fail for a moment after the remedy.
    earliest = max(episode.end - _APPLIED_WITHIN, episode.start + SECOND)
    latest = (served.first_after or episode.end + _FELT_WITHIN) + SECOND
    remedies = _changes(store, writes, earliest, latest)
    routine = _routine(store, writes, [*before, *remedies], episode)
    scores = {
        change: _score(change, episode, clues, remedies, change in routine)
        for change in before
        if change.verb in detector.harmful_verbs
    }
    trigger = _clear_best(scores)
    if episode.is_ongoing or not served.first_after:  # only to undo the trigger is then sure enough
        is_undone = [each for each in remedies if each.is_to_the_object_of(trigger)]
        soon = [each for each in remedies if each.time <= episode.end + _APPLIED_WITHIN + SECOND]
        remedies = [each for each in is_undone if each.time > episode.end]
        remedies += [] if episode.is_ongoing else soon
    scores = {
        change: 2 * change.is_to_the_object_of(trigger)
        + (_is_named(change, clues) and change not in routine)
        for change in sorted(remedies, key=lambda each: each.time)
    }
    episode.trigger = trigger and with_what_followed(_traced_back(trigger, store), store)
    episode.ended_by = _clear_best(scores, prefer_first=True)
    episode.is_ongoing = episode.is_ongoing and not episode.ended_by


def _changes(store: Store, writes: str, start: int | str, end: int) -> list[Change]:
    return store.typed(Change, f"{writes} AND start BETWEEN {start} AND {end} ORDER BY start")


def _clues(episode: Episode, served: Served, store: Store) -> _Clues:
    failures = store.all(_FAILURES.format(failed=failed_requests(episode.evidence)))
    texts = [episode.subject or "", *(each.says for each in episode.citations)]
    for error, _, api in failures:
        # An error names the object that was refused too, which is no more than a victim.
        texts += [api, error.partition(" is forbidden: ")[2] or error]
    homes = Counter(namespace for _, namespace, _ in failures)
    if episode.kind == "authorization":  # only the successes before it name the binding
        texts = [*served.grants, "aws-auth"]
    if episode.kind == "authentication":  # and the account
        accounts = [user.split(":")[2:] for user in served.users if ":serviceaccount:" in user]
        texts, homes = [each[-1] for each in accounts], Counter(each[0] for each in accounts)
    names = {name for text in texts for name in re.findall(r"[\w:.-]*\w", text)}
    if episode.kind == "webhook":  # a configuration is often named as a part of its webhook is
        names |= set((episode.subject or "").split(".")[:-1])
        service, _, rest = (episode.evidence.commonest("address") or "").partition(".")
        names, homes = names | {service}, Counter([rest.partition(".")[0]])
    home = next((name for name, number in homes.items() if 2 * number > homes.total()), "")
    return _Clues(served, names, set(homes), home)


def _routine(store: Store, writes: str, changes: list[Change], episode: Episode) -> set[Change]:
    """Return the changes whose makers write those objects all the time."""
    names = literal({change.name for change in changes})
    habits = store.all(f"""
        SELECT user, resource, name FROM ({writes}) WHERE name IN {names}
            AND start NOT BETWEEN {episode.start - _FELT_WITHIN} AND {episode.end + _FELT_WITHIN}
        GROUP BY ALL HAVING count(*) >= {FEW}
    """)
    return {each for each in changes if (each.user, each.resource, each.name) in habits}


def _is_named(change: Change, clues: _Clues) -> bool:
    if change.resource == "namespaces":  # its labels choose the rules of Pod Security
        is_fatal = change.verb == "delete" or "PodSecurity" in clues.names
        return is_fatal and change.name == clues.home
    is_near = change.resource not in _ONLY_IF_NAMED or change.namespace in clues.homes
    is_fatal = change.verb == "delete" or change.resource not in ("serviceaccounts", "services")
    return change.name in clues.names and is_near and is_fatal


def _score(
    change: Change, episode: Episode, clues: _Clues, remedies: list[Change], is_routine: bool
) -> int:
    """Weigh the signs that a change began an episode. At zero or less it is not named."""
    lead, is_named = episode.start - change.time, _is_named(change, clues)
    # How long its victims were still served after it.
    survived = (clues.served.last_before or 0) - change.time
    is_close = lead <= _APPLIED_WITHIN
    if is_named and change.resource in _FELT_LATER:
        is_close = is_close or not is_routine
    elif change.resource in _ONLY_IF_NAMED or (episode.kind == "errors" and not is_named):
        return 0
    if not is_close and survived > _APPLIED_WITHIN:
        return 0
    is_undone = not is_routine and any(change.is_to_the_object_of(each) for each in remedies)
    is_at_once = lead <= _AT_ONCE or (clues.served.last_before and survived <= SECOND)
    is_sudden = bool(lead <= _APPLIED_WITHIN and is_at_once)
    if not (is_named or is_undone):
        # Trouble that ended though the change stayed was probably not the change's.
        still_fits = episode.is_ongoing or lead <= _AT_ONCE
        return int(is_sudden and still_fits and not is_routine and episode.occurrences == 1)
    return _NAMED * (is_named + is_undone - is_routine) + is_sudden


def _clear_best(scores: dict[Change, int], *, prefer_first: bool = False) -> Change | None:
    """Return the best change, unless one to another object fits as well."""
    most = max(scores.values(), default=0)
    best = [change for change, score in scores.items() if score == most > 0]
    # One hand may change a policy and its binding together.
    if not best or any(
        not each.is_to_the_object_of(best[0]) and (most < _NAMED or each.user != best[0].user)
        for each in best
    ):
        return None
    return best[0] if prefer_first else best[-1]


def _traced_back(change: Change, store: Store) -> Change:
    """A controller of Kubernetes only reacts. Return the one write that can have set it off."""
    fits = f"resource = {literal(change.resource)}"
    if change.verb == "delete":
        fits = f"is_deletion AND namespace IN ('', {literal(change.namespace)})"
    causes = store.typed(Change, _SET_OFF_BY.format(time=change.time, fits=fits))
    return causes[0] if len(causes) == 1 else change
