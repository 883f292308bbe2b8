"""What can cause what, and so which episode explains which."""

from collections.abc import Callable
from typing import NamedTuple

from kapi2otel.diagnose.detectors.etcd import is_stated_by_a_member
from kapi2otel.diagnose.detectors.timeouts import CAUSES_OF_TIMEOUTS, holds_up_requests
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.diagnose.thresholds import BACK_OFF, BLIP, LASTING, RETRY_GAP, START_UP, TRAIL
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ALL_IN_ONE, ETCD, SERVES_THE_API
from kapi2otel.model.units import SECOND

# Given a possible cause and an effect, tells whether the one explains the other.
Explains = Callable[[Episode, Episode], bool]


def _share_a_replica(cause: Episode, effect: Episode) -> bool:
    return not cause.instances or not set(cause.instances).isdisjoint(effect.instances)


def _began_during(cause: Episode, effect: Episode) -> bool:
    return cause.start - SECOND <= effect.start <= cause.end + TRAIL


def _within(cause: Episode, effect: Episode) -> bool:
    """The effect began during the cause, on one of its replicas, and ended with it."""
    slack = max(LASTING, (cause.end - cause.start) // 5)
    ended_with_it = effect.end <= cause.end + slack
    return _share_a_replica(cause, effect) and _began_during(cause, effect) and ended_with_it


def _within_a_major(cause: Episode, effect: Episode) -> bool:
    return cause.is_major and _within(cause, effect)


def _after_its_start(restart: Episode, effect: Episode) -> bool:
    """The effect was confined to a replica's first minute."""
    hosts = tuple(restart.instances)  # the name of a static pod ends with its node's
    # The calls of an apiserver under k3s or rke2 go through that program.
    is_on_it = restart.subject in ALL_IN_ONE or all(e.endswith(hosts) for e in effect.instances)
    return is_on_it and _began_during(restart, effect) and effect.end <= restart.end + RETRY_GAP


def _came_first(etcd: Episode, lists: Episode) -> bool:
    """Lists do not slow a disk or move a leader, but those slow the lists."""
    is_stated = is_stated_by_a_member(etcd) and not etcd.is_presumed
    return is_stated or (etcd.is_major and etcd.start < lists.start - TRAIL)


def _held_them_up(cause: Episode, timeouts: Episode) -> bool:
    """A timeout is logged at the end of its wait."""
    is_meanwhile = timeouts.end >= cause.start - SECOND and timeouts.start <= cause.end + TRAIL
    return is_meanwhile and not set(cause.instances).isdisjoint(timeouts.instances)


def _cut_it_off(cause: Episode, leader: Episode) -> bool:
    """A lease is lost at the end of its deadline, so its cause may be over by then."""
    since = leader.start - BLIP
    if leader.end < cause.start - SECOND or since > cause.end + TRAIL:
        return False
    if cause.kind == "timeouts":  # they come in bursts, and it may fall between them
        return bool(cause.evidence.during(since, leader.end + TRAIL))
    return cause.is_major or cause.kind in ("etcd", "apiserver_unreachable", "restart")


def _ended_it(cause: Episode, restart: Episode) -> bool:
    # One that was killed may have died at any time before it started again.
    seen = restart.evidence.start
    is_meanwhile = cause.start - SECOND <= seen and restart.start <= cause.end + TRAIL
    if cause.kind == "exhausted":
        is_its_own = (cause.subject, cause.instances) == (restart.subject, restart.instances)
        return is_its_own and is_meanwhile and seen <= cause.end + BACK_OFF
    if restart.evidence.of(reason="start_timed_out"):  # systemd gave up waiting for it
        is_meanwhile = cause.start <= restart.end and restart.start <= cause.end + BACK_OFF
        return cause.is_major and is_meanwhile
    if not _share_a_replica(cause, restart):
        return False
    if cause.kind == "leader_lost":  # an apiserver that shares a process with the leader
        return is_meanwhile and restart.reason == "crash" and restart.subject in ALL_IN_ONE
    if restart.evidence.of(reason="etcd"):  # it waits 20 s for etcd, and then gives up
        return cause.start <= restart.end and restart.start <= cause.end + RETRY_GAP
    is_soon = seen <= cause.end + (START_UP if restart.is_presumed else TRAIL)
    is_the_killer = cause.kind != "authentication" and restart.subject != ETCD
    return cause.is_major and is_meanwhile and is_soon and is_the_killer


def _rose_with(cause: Episode, slower: Episode) -> bool:
    is_as_long = abs(cause.start - slower.start) <= BACK_OFF and cause.end >= slower.end - BACK_OFF
    return cause.is_major and is_as_long


def _kept_it_from_renewing(cause: Episode, lease: Episode) -> bool:
    """A client backs off, so it may be a while before it renews again."""
    is_meanwhile = cause.start - BLIP <= lease.start <= cause.end + BLIP
    if cause.kind in ("restart", "leader_lost", "exhausted"):
        is_its_own = any(name in (lease.subject or "") for name in cause.services)
        if is_its_own or (cause.kind == "leader_lost" and cause.subject == lease.subject):
            return is_meanwhile
    if cause.evidence.requests and cause.kind not in (
        "etcd",
        "storage",
        "heavy_client",
        "timeouts",
    ):
        is_meanwhile = is_meanwhile and _hit_its_holder(cause, lease)
    return cause.is_major and is_meanwhile and lease.end <= cause.end + BACK_OFF


def _hit_its_holder(cause: Episode, lease: Episode) -> bool:
    holders = ["kubelet", "system:node:"]
    if lease.reason != "node":
        holders = [(lease.subject or "kube-").rpartition("/")[2]]
    hit = [name for key in ("resource", "subject", "client") for name in cause.evidence.names(key)]
    return any(word in name for name in hit for word in ("leases", *holders))


def _any(episode: Episode) -> bool:
    return True


def _of_the_tunnel(episode: Episode) -> bool:
    return bool(episode.evidence.of(reason="tunnel"))


def _of_an_apiserver(episode: Episode) -> bool:
    return not set(episode.services).isdisjoint(SERVES_THE_API)


def _takes_leases(webhook: Episode) -> bool:
    return "leases" in (webhook.evidence.names("resource") or ["leases"])


def _of_etcd(episode: Episode) -> bool:
    """A member logs so little that a kill which left no line cannot be dated."""
    if episode.reason == "reboot":
        return ETCD in episode.services
    is_ended_for_it = episode.evidence.of(reason="start_timed_out")
    return ETCD in episode.services and not episode.is_presumed and not is_ended_for_it


def _reason(*reasons: str | None) -> Callable[[Episode], bool]:
    return lambda episode: episode.reason in reasons


def _subject(word: str) -> Callable[[Episode], bool]:
    return lambda episode: word in (episode.subject or "")


class CausalLink(NamedTuple):
    causes: str  # kinds, the likeliest first
    explains: Explains
    if_cause: Callable[[Episode], bool] = _any
    if_effect: Callable[[Episode], bool] = _any


_AFTER_A_RESTART = CausalLink("restart", _after_its_start)
_THROUGH_THE_TUNNEL = CausalLink("node_connection", _within, if_cause=_of_the_tunnel)
# For each kind, what can bring it about. The first that fits is taken.
LINKS = {
    "restart": [
        CausalLink("exhausted leader_lost authentication etcd storage heavy_client", _ended_it)
    ],
    "etcd": [
        CausalLink("exhausted restart", _began_during, if_cause=_of_etcd),
        CausalLink(
            "authentication",
            _began_during,
            if_cause=lambda cause: bool(cause.evidence.of(Kind.BAD_CERTIFICATE)),
        ),
        # A SQL store stands in for etcd, and a slow KMS plugin holds up the calls around it.
        CausalLink(
            "storage",
            lambda storage, etcd: storage.start - LASTING <= etcd.start <= storage.end + TRAIL,
            if_effect=lambda etcd: not is_stated_by_a_member(etcd),
        ),
        CausalLink(
            "heavy_client",
            lambda lists, etcd: (
                lists.start - TRAIL <= etcd.start <= lists.end + TRAIL
                and not _came_first(etcd, lists)
            ),
        ),
    ],
    "webhook": [
        _THROUGH_THE_TUNNEL,
        # Its deadline may have been the request's, and a server that is busy reads replies late.
        CausalLink("etcd", _within_a_major, if_effect=_reason("timeout")),
        CausalLink("heavy_client", _within_a_major, if_effect=_reason("slow")),
        _AFTER_A_RESTART,
    ],
    "node_connection": [_AFTER_A_RESTART],
    "aggregated_api": [_THROUGH_THE_TUNNEL, CausalLink("etcd", _within_a_major), _AFTER_A_RESTART],
    "heavy_client": [
        CausalLink(
            "etcd", lambda etcd, lists: _began_during(etcd, lists) and _came_first(etcd, lists)
        ),
        CausalLink("watch_storm", _began_during),
        _AFTER_A_RESTART,
    ],
    "throttled": [
        CausalLink("heavy_client etcd storage", _within),
        CausalLink("webhook", _within, if_cause=holds_up_requests),
        _AFTER_A_RESTART,
    ],
    "authentication": [
        # A token is checked against its pod and its account, or by a webhook.
        CausalLink("etcd", _within_a_major, if_effect=_reason("token_invalid", None)),
        CausalLink("webhook", _within, if_cause=_subject("authenticator")),
        _AFTER_A_RESTART,
    ],
    "authorization": [
        CausalLink("webhook", _within, if_cause=_subject("authorizer")),
        _AFTER_A_RESTART,
    ],
    "watch_storm": [
        CausalLink("storage heavy_client", _within),
        CausalLink("etcd webhook", _within_a_major),
        _AFTER_A_RESTART,
    ],
    "exhausted": [CausalLink("heavy_client", _within_a_major, if_effect=_reason("memory"))],
    "slower": [CausalLink("heavy_client etcd storage webhook", _rose_with)],
    "apiserver_unreachable": [
        CausalLink("exhausted restart", _began_during, if_cause=_of_an_apiserver)
    ],
    "leader_lost": [
        CausalLink("etcd storage heavy_client", _cut_it_off),
        CausalLink("webhook", _cut_it_off, if_cause=_takes_leases),
        CausalLink("throttled authentication exhausted", _cut_it_off),
        CausalLink("restart", _cut_it_off, if_cause=_of_an_apiserver),
        CausalLink("apiserver_unreachable timeouts", _cut_it_off),
    ],
    "errors": [
        CausalLink("etcd storage webhook aggregated_api heavy_client", _within_a_major),
        _AFTER_A_RESTART,
    ],
    "lease_stopped": [
        CausalLink(
            "leader_lost exhausted restart authentication authorization etcd storage webhook "
            "throttled heavy_client errors timeouts",
            _kept_it_from_renewing,
        )
    ],
    "timeouts": [
        CausalLink(" ".join(CAUSES_OF_TIMEOUTS), _held_them_up, if_cause=holds_up_requests)
    ],
}


def link(episodes: list[Episode]) -> None:
    """Set `follows`. Chronic trouble neither explains anything nor is explained."""
    new = Intervals(each for each in episodes if not each.is_chronic)
    by_kind = {
        kind: Intervals(each for each in new.items if each.kind == kind) for kind in DETECTORS
    }
    for effect in new.items:
        # No cause ends earlier than this.
        since, until = effect.start - BACK_OFF - RETRY_GAP, effect.end + SECOND
        explaining = (
            cause
            for each in LINKS.get(effect.kind, ())
            if each.if_effect(effect)
            for kind in each.causes.split()
            for cause in _likeliest_first(by_kind[kind].overlapping(since, until), effect)
            if each.if_cause(cause) and each.explains(cause, effect) and cause.root() is not effect
            if cause.start <= effect.start + BLIP or _has_a_vague_start(effect)
        )
        effect.follows = next(explaining, None)
    for effect in new.items:
        _put_in_order(effect)
        # A root is as severe as what follows it.
        if effect.is_major and _is_part_of_a_stop(effect):
            effect.is_major = False
        elif effect.is_major or _shows_the_harm_of_a_kill(effect):
            effect.root().is_major = True


def _likeliest_first(causes: list[Episode], effect: Episode) -> list[Episode]:
    return sorted(causes, key=lambda each: abs(each.start - effect.start))


def _has_a_vague_start(episode: Episode) -> bool:
    """Its start is only the last time that all seemed well, or the first of many."""
    if episode.kind == "restart":
        return episode.is_presumed or episode.occurrences > 1
    return episode.kind in ("slower", "lease_stopped")


def _put_in_order(effect: Episode) -> None:
    """A cause never begins after its effect, though a line may be logged a moment late."""
    cause = effect.follows
    if cause and cause.start > effect.start:
        if _has_a_vague_start(effect):
            effect.start, effect.end = cause.start, max(cause.start, effect.end)
        else:
            cause.start = effect.start
            _put_in_order(cause)


def _is_part_of_a_stop(effect: Episode) -> bool:
    """As a host stops and starts, its components complain of each other for a moment."""
    root = effect.root()
    is_whole = len(root.services) > 1 or root.subject in ALL_IN_ONE
    is_of_a_host = root.reason in ("shutdown", "reboot") and is_whole
    is_brief = effect.end - effect.start <= RETRY_GAP
    return effect is not root and is_of_a_host and is_brief and not effect.evidence.requests


def _shows_the_harm_of_a_kill(effect: Episode) -> bool:
    root = effect.root()
    is_a_kill = root.reason == "crash" and root.subject in SERVES_THE_API
    return is_a_kill and effect.kind in ("apiserver_unreachable", "timeouts", "leader_lost")
