"""A component stopped, or started again."""

from collections.abc import Iterator

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.observations import Instance
from kapi2otel.diagnose.spells import Spell, Spells
from kapi2otel.model import words
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND

# The kubelet waits up to five minutes before it starts a crashing container again.
_LONGEST_BACK_OFF = 330 * SECOND
_ONE_START = 10 * SECOND
_SIGNS = (Sign.STARTED, Sign.STARTING_UP, Sign.STOPPING, Sign.CRASHED)
_ALL_IN_ONE = ("k3s", "rke2")


def detect(scene: Scene) -> Iterator[Episode]:
    for run in scene.of(*_SIGNS).grouped_by("service", "instance"):
        service, name = run.commonest("service") or "", run.instances[0]
        if service in _ALL_IN_ONE:  # each component inside it announces itself too
            run = run.where(lambda s: s.symptom.sign is not Sign.STARTED or s.symptom.detail)
        first_line = scene.instances.get((service, name), Instance(service, name)).first
        for life in _interruptions(run):
            is_first_start = life.start - first_line <= _ONE_START
            if life.of(Sign.STOPPING, Sign.CRASHED) or not is_first_start:
                yield _episode(life, service, name, scene)


def _interruptions(run: Spells) -> Iterator[Spells]:
    """Yield each end of the process, with the start that followed it."""
    spells: list[Spell] = []
    for spell in run.spells:
        if spells:
            has_started = spells[-1].symptom.sign in (Sign.STARTED, Sign.STARTING_UP)
            is_an_end = spell.symptom.sign in (Sign.STOPPING, Sign.CRASHED)
            wait = _ONE_START if has_started else _LONGEST_BACK_OFF
            if spell.symptom.sign is Sign.STARTING_UP and spells[-1].symptom.sign is Sign.STARTED:
                wait = _LONGEST_BACK_OFF
            if (has_started and is_an_end) or spell.start - spells[-1].end > wait:
                yield Spells(spells)
                spells = []
        spells.append(spell)
    if spells:
        yield Spells(spells)


def _episode(run: Spells, service: str, name: str, scene: Scene) -> Episode:
    crash, stop = run.of(Sign.CRASHED), run.of(Sign.STOPPING)
    start = run.of(Sign.STARTED, Sign.STARTING_UP)
    who = f"{service} on {scene.named([name])}"
    reason: str | None
    if crash:
        reason = "crash"
        text = f"{who} died: {words.shortened(crash.spells[0].evidence.says, 200).rstrip('.')}."
        next_step = "Read the lines before that one."
        if crash.of(detail="etcd"):
            next_step = "It could not reach etcd as it started. Check etcd, and the path to it."
    elif stop:
        reason, text = "shutdown", f"{who} shut down in good order."
        next_step = "If no one meant it to, look for a failed liveness probe in the kubelet's log."
    elif run.of(Sign.STARTED):
        reason, text = "crash", f"{who} started again with no shutdown before it, as after a kill."
        next_step = "Look for an OOM kill in the kernel's log, and in the pod's last state."
    else:
        reason, text = None, f"{who} made the requests that it makes only as it starts."
        next_step = "Add that replica's own log, which shows how it ended."
    if (crash or stop) and start:
        text += f" It started again {words.nanoseconds(start.start - run.start)} later."
    return Episode(
        kind="restart",
        run=run,
        instances=[name],
        is_major=reason == "crash",
        is_presumed=not (crash or stop),
        subject=service,
        reason=reason,
        text=text,
        next=next_step,
    )
