"""The episodes in what was observed, and the verdict."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from kapi2otel import limits
from kapi2otel.diagnose.detectors import (
    aggregated_api,
    etcd_trouble,
    failing_webhook,
    heavy_client,
    leader_lost,
    restart,
    throttled,
    timed_out,
)
from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.follows import link_episodes
from kapi2otel.diagnose.observations import Observations
from kapi2otel.diagnose.spells import Spells
from kapi2otel.model import words
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.routes import minor_version
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.model.words import counted

Verdict = Literal["incident", "quiet", "cannot_tell"]

# To add a kind, write its module, and give it a row here and in follows.py.
_DETECTORS = (
    etcd_trouble.detect,
    failing_webhook.detect,
    heavy_client.detect,
    throttled.detect,
    aggregated_api.detect,
    restart.detect,
    leader_lost.detect,
)
# A fault that comes back within this time, with nothing else between, is the same fault.
_RECURS_WITHIN = 2 * MINUTE
_MOST_NAMED = 3
_LAST_WITH_BLOCKS_BY_DEFAULT = 30
_FETCH = (
    "Give the audit log as well (--audit-log-path, or your provider's audit export), or run "
    "kube-apiserver with -v=2 so that it prints slow requests."
)


@dataclass
class Diagnosis:
    verdict: Verdict
    headline: str
    advice: str  # what to fetch
    episodes: list[Episode]  # in order of time
    unlisted: int
    scene: Scene


def diagnose(seen: Observations, *, is_filtered: bool = False) -> Diagnosis:
    scene = Scene(seen)
    found = [episode for detect in _DETECTORS for episode in detect(scene)]
    found += timed_out.detect(scene, found)
    found.sort(key=lambda episode: (episode.start, episode.kind, episode.subject or ""))
    link_episodes(found)
    found = _merged([episode for episode in found if not _is_a_leaders_exit(episode)])
    # A root is as severe as what follows it, and ranks before it, so it is never the one left out.
    ranked = sorted(
        found, key=lambda each: (not each.root().is_major, _depth(each), -each.run.count)
    )
    kept = set(ranked[: limits.EPISODES])
    episodes = [episode for episode in found if episode in kept]
    episodes.sort(key=lambda each: (max(each.start, each.root().start), _depth(each)))
    for number, episode in enumerate(episodes, 1):
        episode.id = number
    verdict, headline, advice = _verdict(found, scene)
    if is_filtered and verdict == "cannot_tell":
        advice = "The filters left part of the input out."
        if not scene.instances:
            headline, advice = "Cannot tell. The filters left all of the input out.", ""
    return Diagnosis(verdict, headline, advice, episodes, len(found) - len(episodes), scene)


def _is_a_leaders_exit(episode: Episode) -> bool:
    """To exit is how a controller steps down. Only an apiserver that goes with it is news."""
    follows_an_election = episode.follows is not None and episode.follows.kind == "leader_lost"
    return (
        follows_an_election and episode.kind == "restart" and episode.subject not in SERVES_THE_API
    )


def _depth(episode: Episode) -> int:
    return 1 + _depth(episode.follows) if episode.follows else 0


def _merged(episodes: list[Episode]) -> list[Episode]:
    """Make one episode of a root cause that keeps coming back. Its worst spell speaks for it."""
    merged: dict[Episode, list[Episode]] = {}
    first = None
    for episode in (each for each in episodes if each.follows is None):
        if first and _is_again(merged[first][-1], episode):
            merged[first].append(episode)
        else:
            first = episode
            merged[first] = [episode]
    taken_into = {each: first for first, alike in merged.items() for each in alike}
    for first, alike in merged.items():
        if len(alike) > 1:
            worst = max(alike, key=lambda each: (each.is_major, each.run.count))
            first.text = f"It came {len(alike)} times. At its worst: {worst.text}"
            first.is_major, first.is_presumed = worst.is_major, worst.is_presumed
            first.run = Spells(spell for each in alike for spell in each.run.spells)
            first.end = first.run.end
    for episode in episodes:
        episode.follows = episode.follows and taken_into.get(episode.follows, episode.follows)
    return [episode for episode in episodes if episode.follows or episode in merged]


def _is_again(earlier: Episode, later: Episode) -> bool:
    alike = [(e.kind, e.reason, e.subject, e.instances, e.is_major) for e in (earlier, later)]
    return alike[0] == alike[1] and later.start - earlier.end <= _RECURS_WITHIN


def _verdict(episodes: list[Episode], scene: Scene) -> tuple[Verdict, str, str]:
    roots = [each for each in episodes if each.is_major and each.follows is None]
    if roots:
        counts = Counter(each.title for each in roots)
        if len(counts) > _MOST_NAMED:
            counts = Counter(each.name for each in roots)
        titles = [title if n == 1 else f"{title} ×{n:,}" for title, n in counts.items()]
        causes = "The root cause" if len(roots) == 1 else f"{len(roots):,} root causes"
        return "incident", f"Incident. {causes}: {words.listed(titles)}.", ""
    minor = f"{counted(len(episodes), 'minor episode')}" if episodes else ""
    if doubt := _doubt(episodes, scene):
        text = f"Cannot tell. {doubt[0]}" + (f" It shows {minor}." if minor else "")
        return "cannot_tell", text, doubt[1]
    return (
        "quiet",
        "Quiet: the input shows no incident" + (f", only {minor}." if minor else "."),
        "",
    )


def _doubt(episodes: list[Episode], scene: Scene) -> tuple[str, str] | None:
    """Return why the input does not clear the cluster, and what to fetch."""
    servers = [each for each in scene.instances.values() if each.service in SERVES_THE_API]
    seen = "No major failure was logged" if episodes else "No failure was logged"
    if not servers:
        text = f"{seen}, but there is no apiserver's log or audit log here."
        return text, "Give those as well: a component that is frozen logs nothing."
    long_waits = scene.above_noise(scene.of(Sign.SLOW)).of(detail="long")
    failures = scene.above_noise(scene.of(Sign.FAILED))
    for symptoms, least, what in ((long_waits, 3, "took 2 s or more"), (failures, 5, "failed")):
        for run in symptoms.split(10 * SECOND):
            is_explained = any(e.start <= run.end and e.end >= run.start for e in episodes)
            if scene.is_many(run, least) and not is_explained and not scene.is_start_up(run):
                text = f"From {words.moment(run.start)[:19]} UTC, {counted(run.count, 'request')} "
                advice = "Give the apiserver's log at -v=2, the audit log and etcd's log together."
                return f"{text}{what}, and the input does not say why.", advice
    if scene.load.total():
        return None
    blocks = sum(each.blocks for each in servers)
    if 2 * sum(each.incomplete_blocks for each in servers) > blocks:
        return "This is an excerpt: most of its blocks are cut short.", "Give the whole log."
    versions = [minor_version(version) for each in servers for version in each.versions]
    if blocks or (versions and all(0 < v <= _LAST_WITH_BLOCKS_BY_DEFAULT for v in versions)):
        return None
    return f"{seen}, but this input does not show requests, slow or fast.", _FETCH
