"""Which episode explains which."""

from kapi2otel.diagnose.elections import USUAL_DEADLINE
from kapi2otel.diagnose.episode import Episode
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.signs import Kind
from kapi2otel.model.units import MINUTE, SECOND

# For each kind, the kinds that can bring it about, the likeliest first.
EXPLAINED_BY: dict[Kind, tuple[Kind, ...]] = {
    "heavy_client": ("etcd", "restart"),
    "etcd": ("heavy_client",),
    "restart": ("leader_lost", "etcd", "heavy_client"),
    "webhook": ("etcd", "heavy_client"),
    "aggregated_api": ("etcd", "restart"),
    "throttled": ("heavy_client", "etcd", "webhook", "restart"),
    "leader_lost": ("etcd", "heavy_client", "webhook", "throttled", "restart", "timeouts"),
    "timeouts": ("etcd", "heavy_client", "webhook", "throttled", "aggregated_api", "restart"),
}
# Calls that were caught in a stall end a little after it.
_TRAIL = 3 * SECOND
_RESTARTS_WITHIN = 5 * MINUTE
_OF_A_MEMBER = ("disk", "election", "peer", "defragmentation", "full")


def link_episodes(episodes: list[Episode]) -> None:
    by_kind: dict[Kind, list[Episode]] = {}
    for episode in reversed(episodes):  # the latest that fits is the likeliest
        by_kind.setdefault(episode.kind, []).append(episode)
    for effect in episodes:
        causes = (cause for kind in EXPLAINED_BY[effect.kind] for cause in by_kind.get(kind, ()))
        explaining = (cause for cause in causes if _explains(cause, effect))
        effect.follows = next((cause for cause in explaining if cause.root() is not effect), None)
    for effect in episodes:
        if effect.is_major:
            effect.root().is_major = True


def _explains(cause: Episode, effect: Episode) -> bool:
    share_an_instance = not set(cause.instances).isdisjoint(effect.instances)
    if (cause.kind, effect.kind) == ("leader_lost", "restart"):  # a leader that loses exits
        is_soon = 0 <= effect.start - cause.start <= _RESTARTS_WITHIN
        return is_soon and share_an_instance and effect.reason == "crash" and effect.is_presumed
    # A lease is lost at the end of its deadline, and a timeout is logged at the end of the wait.
    lead = USUAL_DEADLINE if effect.kind == "leader_lost" else 0
    began = effect.end if effect.kind in ("leader_lost", "timeouts") else effect.start
    if began < cause.start - SECOND or effect.start - lead > cause.end + _TRAIL:
        return False
    if effect.kind == "leader_lost":
        if cause.kind == "timeouts" and not cause.run.during(effect.start - lead, began + _TRAIL):
            return False  # they came in bursts, and it fell between them
        is_about_it = cause.kind != "restart" or cause.subject in SERVES_THE_API
        return is_about_it and (cause.is_major or cause.kind in ("etcd", "restart"))
    if "heavy_client" in (cause.kind, effect.kind) and "etcd" in (cause.kind, effect.kind):
        # Lists do not slow a disk or move a leader, but those slow the lists.
        etcd = cause if cause.kind == "etcd" else effect
        is_stated = etcd.reason in _OF_A_MEMBER and not etcd.is_presumed
        began_first = (
            etcd.is_major and etcd.start < (effect if etcd is cause else cause).start - _TRAIL
        )
        return (etcd is cause) == (is_stated or began_first)
    if effect.kind == "webhook":
        # Its deadline may have been the request's, and a server that is busy reads replies late.
        fits = effect.reason == ("timeout" if cause.kind == "etcd" else "slow")
        return fits and effect.end <= cause.end + _TRAIL and cause.is_major
    if effect.kind in ("restart", "aggregated_api") and cause.kind != "restart":
        return cause.is_major and share_an_instance
    if cause.kind == "restart":
        return set(effect.instances) <= set(cause.instances) and effect.end <= cause.end + MINUTE
    return share_an_instance
