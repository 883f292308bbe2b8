"""Priority and fairness turned requests away."""

from collections.abc import Iterator

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 10 * SECOND
_LEAST = 5


def detect(scene: Scene) -> Iterator[Episode]:
    for run in scene.above_noise(scene.of(Sign.THROTTLED)).split(_GAP):
        if run.count < _LEAST:
            continue
        refused = run.counted_by("subject")
        who, number = next(iter(refused.most_common(1)), (None, 0))
        text = f"{scene.named(run.instances)} turned away {counted(run.count, 'request')} with 429"
        if who:
            text += f", {'all' if number == run.count else f'{number:,}'} of them from {who}"
        yield Episode(
            kind="throttled",
            run=run,
            instances=run.instances,
            is_major=scene.is_many(run, _LEAST),
            subject=who,
            text=f"{text}.",
            next="See which level was full (apiserver_flowcontrol_rejected_requests_total), "
            "and who filled it: the load by user shows that.",
        )
