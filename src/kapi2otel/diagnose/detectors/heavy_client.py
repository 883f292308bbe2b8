"""Someone listed a whole resource over and over, and that took much of the server's time."""

from collections.abc import Iterator

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.spells import Spells
from kapi2otel.diagnose.symptoms import LONG
from kapi2otel.model import words
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND, SLOW
from kapi2otel.model.words import counted

_GAP = 5 * SECOND
_LEAST = 5
_SURGE = 3  # times its usual rate


def detect(scene: Scene) -> Iterator[Episode]:
    lists = scene.of(Sign.COSTLY_LIST).where(lambda spell: spell.time >= SLOW)
    slow = scene.of(Sign.SLOW)
    for of_one_resource in lists.grouped_by("detail"):
        for run in of_one_resource.split(_GAP):
            meanwhile = slow.during(run.start, run.end) if run.count >= _LEAST else None
            if meanwhile is not None and _is_the_cause(run, meanwhile, scene):
                yield _episode(run, meanwhile, scene)


def _culprit(run: Spells) -> str | None:
    """Return the user who made most of the lists, or else the client, as of a herd of kubelets."""
    for name in ("subject", "client"):
        for who, number in run.counted_by(name).most_common(1):
            if 2 * number >= run.count:
                return who
    return None


def _is_the_cause(run: Spells, slow: Spells, scene: Scene) -> bool:
    """In a stall lists are slow too, but there are no more of them than usual."""
    at_once = run.time / max(run.end - run.start, 1)
    surge = _surge(run, scene)
    if surge is not None and surge >= _SURGE and at_once >= 2:
        return True
    waited_for_etcd = 2 * run.of(outcome="etcd").count > run.count
    is_steady = surge is not None and surge < 1.5
    return 2 * run.time >= slow.time and not (is_steady and (waited_for_etcd or at_once < 1))


def _surge(run: Spells, scene: Scene) -> float | None:
    """Return how many times more often than otherwise the culprit listed, if that is known."""
    who, series, every = _culprit(run), scene.load.unbounded_lists, scene.load.requests
    if who is None or not series.cells:
        return None
    inside, seconds = series.around(who, run.start, run.end)
    other_seconds = (every.last - every.first + 1) * every.width - seconds
    if not seconds or other_seconds < seconds:
        return None
    return (inside / seconds) / ((sum(series.row(who)) - inside + 1) / other_seconds)


def _episode(run: Spells, slow: Spells, scene: Scene) -> Episode:
    who, client = _culprit(run), run.commonest("client")
    by = f"{who} ({client})" if who and client != who else who or "Several clients"
    victims = max(0, slow.count - run.where(lambda spell: spell.longest >= SLOW).count)
    text = (
        f"{by} listed {run.commonest('detail')} {counted(run.count, 'time')} on "
        f"{scene.named(run.instances)}, for {words.nanoseconds(run.time)} in all and up to "
        f"{words.nanoseconds(run.longest)} each."
    )
    if victims:
        text += f" Meanwhile {counted(victims, 'other request')} took 500 ms or more."
    long_lists = run.where(lambda spell: spell.longest >= LONG)
    return Episode(
        kind="heavy_client",
        run=run,
        instances=run.instances,
        is_major=not scene.is_start_up(run) and (victims >= _LEAST or long_lists.count >= _LEAST),
        is_presumed=True,
        subject=who,
        text=text,
        next="Make it use an informer, or a limit and a selector. A FlowSchema of its own "
        "contains it meanwhile.",
    )
