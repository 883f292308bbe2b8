"""The steps of a diagnosis, from the store to the episodes and the verdict."""

from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.diagnose import follows
from kapi2otel.diagnose.changes import add_changes
from kapi2otel.diagnose.citations import add_citations
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.impact import add_impacts, harm
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.diagnose.recurrence import merge_recurrences
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW
from kapi2otel.diagnose.verdict import Verdict, verdict_on
from kapi2otel.filters.select import Select
from kapi2otel.model.units import HOUR, SECOND
from kapi2otel.store.database import Store

_MOST_WITH_CHANGES = 20  # incidents, since each takes queries of its own
_JUST_ENDED = 5 * SECOND


@dataclass
class Diagnosis:
    verdict: Verdict
    episodes: list[Episode]  # in order of time, each after the one that it follows
    incidents: list[Episode]  # the most harmful first
    unlisted: int
    scene: Scene


def diagnose(store: Store, select: Select) -> Diagnosis:
    """Learn from the whole input, and show what touches the window of `select`."""
    scene = Scene(store, select)
    found: list[Episode] = []
    for detector in DETECTORS.values():
        found += list(detector.episodes(scene, found))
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
    incidents = sorted((each for each in episodes if each.is_incident), key=harm, reverse=True)
    for incident in incidents[:_MOST_WITH_CHANGES]:
        if (detector := DETECTORS[incident.kind]).changed_by:
            add_changes(incident, detector, store)
    verdict = verdict_on(shown, scene, select)
    return Diagnosis(verdict, episodes, incidents, len(shown) - len(episodes), scene)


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
    if episode.kind in ("restart", "leader_lost") or episode.evidence.count < FEW:
        return False
    pauses = sorted(episode.evidence.pauses())
    usual = pauses[len(pauses) * 19 // 20] if pauses else 0
    ends = scene.period_of(episode.evidence).end
    for server in scene.servers:  # one log may have nothing to say for long
        if server.last - ends < HOUR:
            ends = max(ends, server.last)
    return ends - episode.end <= max(_JUST_ENDED, 2 * usual)
