"""etcd was slow or away, as the apiservers or its own members tell it."""

from collections.abc import Iterator

from kapi2otel.diagnose.detectors import etcd_reasons
from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.spells import Spell, Spells
from kapi2otel.diagnose.symptoms import LONG
from kapi2otel.model import words
from kapi2otel.model.places import ETCD
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND, SLOW
from kapi2otel.model.words import counted

_GAP = 3 * SECOND
# At the default verbosity only a call that runs out of time leaves a line.
_SPARSE_GAP = 30 * SECOND
_OF_SERVERS = (
    *(Sign.ETCD_ERROR, Sign.ETCD_UNREACHABLE, Sign.ETCD_DEADLINE),
    *(Sign.ETCD_CANCELLED, Sign.ETCD_UNHEALTHY),
)
_SLOW_CALLS = (Sign.SLOW_READ, Sign.LARGE_READ, Sign.SLOW_APPLY)


def detect(scene: Scene) -> Iterator[Episode]:
    members = etcd_reasons.Members(scene)
    waits = scene.above_noise(scene.of(Sign.ETCD_WAIT))
    slow_calls = scene.of(*_SLOW_CALLS).where(lambda spell: spell.longest >= SLOW)
    stated = scene.of(Sign.SLOW_SYNC) + members.elections + members.defragmentations
    sparse: list[Spell] = []
    for run in (scene.of(*_OF_SERVERS) + waits + slow_calls + stated).split(_GAP):
        if _is_trouble(run):
            yield _episode(run, scene, members)
        else:
            sparse += run.of(Sign.ETCD_DEADLINE, Sign.ETCD_UNREACHABLE).spells
    for run in Spells(sparse).split(_SPARSE_GAP):
        if run.count >= 3:
            yield _episode(run, scene, members)


def _is_trouble(run: Spells) -> bool:
    """A client's own short timeout can end one call to a healthy etcd, so one is not enough."""
    stated = (Sign.ETCD_ERROR, Sign.ETCD_UNHEALTHY, Sign.SLOW_SYNC, Sign.DEFRAGMENTING)
    deadlines = run.of(Sign.ETCD_DEADLINE, Sign.ETCD_UNREACHABLE).count
    return bool(
        run.of(*stated, Sign.LEADER_GONE, Sign.NEW_LEADER)
        or deadlines + run.of(Sign.ETCD_WAIT).count >= 2
        or (deadlines and run.of(Sign.ETCD_CANCELLED).count >= 2)
        or run.of(*_SLOW_CALLS).count >= 2
    )


def _episode(run: Spells, scene: Scene, members: etcd_reasons.Members) -> Episode:
    of_servers = run.where(lambda spell: spell.symptom.service != ETCD)
    # A cancelled call says nothing by itself, so it does not make a replica one of those hit.
    hit = of_servers.where(lambda spell: spell.symptom.sign is not Sign.ETCD_CANCELLED).instances
    finding = members.explain(run) or etcd_reasons.from_servers(of_servers, hit, scene, members)
    waits, long_waits = run.of(Sign.ETCD_WAIT), run.of(Sign.ETCD_WAIT, detail="long")
    is_start_up = scene.is_start_up(run) and not run.of(Sign.ETCD_ERROR, Sign.SLOW_SYNC)
    is_major = bool(
        run.of(Sign.ETCD_ERROR, Sign.ETCD_DEADLINE, Sign.ETCD_UNHEALTHY).count >= 2
        or run.of(Sign.ETCD_UNREACHABLE).count >= 3
        or run.of(Sign.ETCD_ERROR, detail="full")
        or scene.is_many(long_waits, 3)
        or run.of(Sign.SLOW_SYNC).longest >= LONG
        or run.of(*_SLOW_CALLS).where(lambda spell: spell.longest >= LONG).count >= 3
    )
    if is_start_up and not (long_waits or run.of(Sign.ETCD_DEADLINE)):
        is_major = False
    is_logged = bool(
        finding.evidence
        or waits.of(outcome="logged")
        or run.of(Sign.ETCD_ERROR, Sign.ETCD_UNREACHABLE, *_SLOW_CALLS)
        or run.of(Sign.ETCD_UNHEALTHY, detail="")
    )
    sentences = [_effect(run, hit, scene), finding.text]
    sentences.append("This was just after a start." if is_start_up and not is_major else "")
    return Episode(
        kind="etcd",
        run=run + finding.evidence.during(run.start - _GAP, run.end + _GAP),
        instances=hit,
        is_major=is_major,
        is_presumed=finding.is_presumed or not is_logged,
        reason=finding.reason,
        subject=finding.member,
        text=" ".join(filter(None, sentences)),
        next=etcd_reasons.NEXT_IF_MEMBERS_ARE_SILENT
        if members.count and not finding.reason
        else etcd_reasons.NEXT[finding.reason],
    )


def _effect(run: Spells, hit: list[str], scene: Scene) -> str:
    waits, slow_calls = run.of(Sign.ETCD_WAIT), run.of(*_SLOW_CALLS)
    effects = []
    if waits:
        longest = words.nanoseconds(waits.longest)
        effects.append(f"{counted(waits.count, 'request')} waited up to {longest} for etcd")
    for sign, noun, what in (
        (Sign.ETCD_ERROR, "error", "came from etcd"),
        (Sign.ETCD_DEADLINE, "call", "to etcd ran out of time"),
        (Sign.ETCD_UNREACHABLE, "attempt", "to connect to etcd failed"),
    ):
        if number := run.of(sign).count:
            effects.append(f"{counted(number, noun)} {what}")
    if run.of(Sign.ETCD_UNHEALTHY, detail=""):
        effects.append("the health check of etcd failed")
    elif run.of(Sign.ETCD_UNHEALTHY):
        effects.append("a health check hung for 2 s, as only etcd's does")
    if effects:
        return f"{f'On {scene.named(hit)}, ' if hit else ''}{words.listed(effects)}."
    if slow_calls:
        longest = words.nanoseconds(slow_calls.longest)
        return f"etcd logged {counted(slow_calls.count, 'slow call')}, of up to {longest}."
    return ""
