"""A server behind an APIService did not answer."""

from collections.abc import Iterator

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 65 * SECOND  # its OpenAPI document is fetched once a minute


def detect(scene: Scene) -> Iterator[Episode]:
    for of_one in scene.of(Sign.API_LINE, Sign.API_REFUSED).grouped_by("subject"):
        for run in of_one.split(_GAP):
            refused, lines = run.of(Sign.API_REFUSED), run.of(Sign.API_LINE)
            if not lines and refused.count < 3:
                continue
            name = run.commonest("subject")
            effect = f"{counted(refused.count, 'request')} got 503" if refused else ""
            effect = effect or f"{counted(lines.count, 'call')} to it failed"
            is_felt = refused.count >= 5 or lines.of(detail="check").count >= 3
            yield Episode(
                kind="aggregated_api",
                run=run,
                instances=run.instances,
                is_major=is_felt and not scene.is_start_up(run),
                is_presumed=not lines,
                subject=name,
                text=f"The aggregated API {name} did not answer "
                f"{scene.named(run.instances)}: {effect}.",
                next=f"Run kubectl describe apiservice {name}, and check the pods behind its "
                "Service. While it is down, discovery and namespace deletion are held up too.",
            )
