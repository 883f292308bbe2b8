"""Requests ran out of time. It is a root cause only where nothing else explains it."""

from collections.abc import Iterator

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.follows import EXPLAINED_BY
from kapi2otel.diagnose.spells import Spells
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 3 * SECOND
_BURST_GAP = 15 * SECOND
_SPARSE_GAP = 60 * SECOND  # the server's own limit for a request
_LINES = (Sign.POST_TIMEOUT, Sign.ABORTED, Sign.HANDLER_TIMEOUT)


def detect(scene: Scene, causes: list[Episode]) -> Iterator[Episode]:
    rest = scene.above_noise(scene.of(*_LINES, Sign.TIMED_OUT))
    runs = []
    for cause in causes:
        if cause.kind in EXPLAINED_BY["timeouts"]:
            during = rest.during(cause.start - SECOND, cause.end + _GAP)
            if explained := during.on(cause.instances):
                runs.append(explained)
                rest = rest.without(explained)
    for run in runs + rest.split(_SPARSE_GAP):
        # Each sign is left by some of the same requests, so the commonest counts them.
        told = max((run.of(sign) for sign in (*_LINES, Sign.TIMED_OUT)), key=lambda r: r.count)
        at_limit = run.of(Sign.TIMED_OUT, detail="limit").count
        if told.count >= 2 or at_limit:
            yield _episode(run, told, at_limit, scene)


def _episode(run: Spells, told: Spells, at_limit: int, scene: Scene) -> Episode:
    left = scene.of(Sign.CLIENT_LEFT, Sign.ETCD_CANCELLED).during(run.start - SECOND, run.end)
    clients_left = 2 * left.count > told.count
    text = f"On {scene.named(run.instances)}, {counted(told.count, 'request')} ran out of time"
    if 1 < (bursts := len(run.split(_BURST_GAP))) < told.count:
        text += f" in {bursts:,} bursts"
    if at_limit:
        text += f", {at_limit:,} of them at the server's own limit"
    elif clients_left:
        text += ", or their clients left"
    return Episode(
        kind="timeouts",
        run=run,
        instances=run.instances,
        is_major=at_limit >= 2 or (scene.is_many(told, 3) and not clients_left),
        text=f"{text}.",
        next="Add the audit log and etcd's log, to see what they waited for.",
    )
