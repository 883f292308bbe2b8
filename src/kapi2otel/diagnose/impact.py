"""Which requests each episode hit. The table `hit` holds them, for every view of the report."""

from collections.abc import Iterator

import msgspec

from kapi2otel.diagnose.episode import Episode, Impact
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model.units import SLOW

_MOST_USERS = 5
HAS_FAILED = "(error IS NOT NULL OR timed_out)"
_CREATE = """
CREATE TEMP TABLE hit AS
SELECT DISTINCT episode, row_id AS id
FROM members JOIN evidence ON members.second_id::UBIGINT = evidence.second_id
"""
_BY_USER = f"""
SELECT episode, who, count(*), count(*) FILTER ({HAS_FAILED}) AS failed,
    count(*) FILTER (NOT {HAS_FAILED} AND latency >= {SLOW}) AS slow
FROM hit JOIN versioned USING (id) GROUP BY episode, who ORDER BY episode, failed + slow DESC, who
"""


class _Member(msgspec.Struct, gc=False):
    episode: int
    second_id: str


def add_impacts(episodes: list[Episode], scene: Scene) -> None:
    """An episode's requests are those that are its evidence, or that of one that follows it."""
    scene.store.add_table("members", _Member, _members(episodes))
    scene.store.run(_CREATE)
    impacts = {episode.id: Impact(0, 0, 0, 0, {}) for episode in episodes}
    for number, who, requests, failed, slow in scene.store.each(_BY_USER):
        so_far = impacts[number]
        if len(so_far.users) < _MOST_USERS and failed + slow:
            so_far.users[who] = failed + slow
        impacts[number] = so_far._replace(
            requests=so_far.requests + requests,
            failed=so_far.failed + failed,
            slow=so_far.slow + slow,
        )
    for episode in episodes:
        impact, meanwhile = impacts[episode.id], scene.coverage.requests(episode.start, episode.end)
        if impact.requests or meanwhile:
            episode.impact = impact._replace(of=max(meanwhile, impact.requests))


def _members(episodes: list[Episode]) -> Iterator[_Member]:
    for episode in episodes:
        seconds = [str(each.second_id) for each in episode.evidence.requests.items]
        owner: Episode | None = episode
        while owner:
            yield from (_Member(owner.id, second) for second in seconds)
            owner = owner.follows


def harm(episode: Episode) -> float:
    """Weigh a failed request as four slow ones. Where none shows, each line counts as one."""
    impact = episode.impact
    hit = impact.failed + impact.slow / 4 if impact else 0
    return hit or episode.evidence.count
