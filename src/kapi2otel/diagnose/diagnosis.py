"""The steps of a diagnosis, from the store to the episodes and the verdict."""

from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.diagnose import follows
from kapi2otel.diagnose.changes import Change, create_writes, find_changes
from kapi2otel.diagnose.citations import add_citations
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.impact import add_impacts, harm
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.diagnose.recurrence import merge_recurrences
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.shifts import Shift, find_shifts
from kapi2otel.diagnose.thresholds import BACK_OFF, FEW, MANY, OUTAGE
from kapi2otel.diagnose.triggers import add_triggers
from kapi2otel.diagnose.unexplained import Unexplained, find_unexplained
from kapi2otel.diagnose.verdict import Verdict, verdict_on
from kapi2otel.diagnose.victims import is_an_outage, is_shut_out, served, was_steady
from kapi2otel.filters.select import Select
from kapi2otel.model.routes import WRITES
from kapi2otel.model.units import HOUR, SECOND
from kapi2otel.store.database import Store

_MOST_WEIGHED = 20  # episodes, since each takes queries of its own
_JUST_ENDED = 5 * SECOND


@dataclass
class Diagnosis:
    verdict: Verdict
    episodes: list[Episode]  # in order of time, each after the one that it follows
    incidents: list[Episode]  # the most harmful first
    unlisted: int
    # What happened, whatever the rules make of it. Each has the weightiest first.
    changes: list[Change]
    shifts: list[Shift]
    unexplained: list[Unexplained]
    scene: Scene


def diagnose(store: Store, select: Select, most: int = limits.ROWS) -> Diagnosis:
    """Learn from the whole input, and show what touches the window of `select`."""
    scene = Scene(store, select)
    create_writes(store)
    found: list[Episode] = []
    for detector in DETECTORS.values():
        found += list(detector.episodes(scene, found))
    for episode in _largest([each for each in found if each.is_chronic]):
        if is_an_outage(episode.evidence, scene):
            episode.is_chronic, episode.is_major, episode.is_ongoing = False, True, True
    follows.link(found)
    found = merge_recurrences(found, scene)
    shown = _in_window(found, select)
    # A root ranks before what follows it, so it is never the one left out.
    shown.sort(key=lambda each: (not _matters(each), _depth(each), -each.root().evidence.count))
    episodes = shown[: limits.EPISODES]
    episodes.sort(key=lambda each: (max(each.start, each.root().start), _depth(each), each.title))
    for number, episode in enumerate(episodes, 1):
        episode.id, episode.is_ongoing = number, _is_ongoing(episode, scene)
    add_impacts(episodes, scene)
    add_citations(episodes, store)
    roots = [each for each in episodes if each.follows is None and not each.is_chronic]
    for episode in _largest([each for each in roots if each.is_major or _is_sustained(each)]):
        is_a_habit = sum(_are_alike(episode, each) for each in roots) >= FEW
        _weigh(episode, scene, is_a_habit=is_a_habit)
    incidents = sorted((each for each in roots if each.is_major), key=harm, reverse=True)

    shifts = find_shifts(scene, episodes, select)
    told = [change for each in roots for change in (each.trigger, each.ended_by) if change]
    # No change makes someone read more.
    telling = [each for each in shifts if each.kind != "surge" or each.verbs[0] in WRITES]
    onsets = [each.start for each in incidents[:FEW]] + [each.start for each in telling[:FEW]]
    changes = find_changes(store, scene.ticks, list(dict.fromkeys(told)), onsets, most)
    unexplained = find_unexplained(scene, found, select, most)
    verdict = verdict_on(shown, unexplained, scene, select)
    unlisted = len(shown) - len(episodes)
    return Diagnosis(verdict, episodes, incidents, unlisted, changes, shifts, unexplained, scene)


def _largest(episodes: list[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda each: (not each.is_major, -harm(each)))[:_MOST_WEIGHED]


def _is_sustained(episode: Episode) -> bool:
    """What comes back again and again without being major is a habit."""
    failed = episode.impact.failed if episode.impact else 0
    return failed >= MANY and episode.end - episode.start >= OUTAGE and episode.occurrences < FEW


def _are_alike(one: Episode, other: Episode) -> bool:
    return one.kind == other.kind and other.evidence.requests.count >= MANY


def _weigh(episode: Episode, scene: Scene, *, is_a_habit: bool) -> None:
    """Look for the changes around it. It is major if its victims lost what they had."""
    detector = DETECTORS[episode.kind]
    if detector.changed_by:
        add_triggers(episode, detector, served(episode.evidence, scene), scene.store)
    if episode.is_major or (is_a_habit and not episode.trigger):
        return
    worst = max(episode.evidence.bursts(BACK_OFF), key=lambda each: each.count)
    record = served(worst, scene)
    if is_shut_out(worst, record):
        episode.is_major = bool(episode.trigger) or was_steady(worst, record, scene)


def _in_window(episodes: list[Episode], select: Select) -> list[Episode]:
    """Return the episodes that touch the window, with those that they follow from."""
    shown = set()
    for episode in episodes:
        came_back = episode.occurrences > 1 and not episode.is_chronic
        is_inside = episode.end >= select.since and episode.start <= select.until
        if is_inside and (not came_back or episode.evidence.during(select.since, select.until)):
            cause: Episode | None = episode
            while cause:
                shown.add(cause)
                cause = cause.follows
    return [episode for episode in episodes if episode in shown]


def _matters(episode: Episode) -> bool:
    return episode.root().is_major or episode.is_chronic


def _depth(episode: Episode) -> int:
    return 1 + _depth(episode.follows) if episode.follows else 0


def _is_ongoing(episode: Episode, scene: Scene) -> bool:
    """Tell whether the input ends sooner after it than its own pauses were long."""
    if episode.is_chronic or episode.is_ongoing:
        return True
    if episode.kind in ("restart", "leader_lost", "lease_stopped") or episode.evidence.count < FEW:
        return False
    pauses = sorted(episode.evidence.pauses())
    usual = pauses[len(pauses) * 19 // 20] if pauses else 0
    ends = scene.period_of(episode.evidence).end
    for server in scene.servers:  # one log may have nothing to say for long
        if server.last - ends < HOUR:
            ends = max(ends, server.last)
    return ends - episode.end <= max(_JUST_ENDED, 2 * usual)
