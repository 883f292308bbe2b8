"""A leader could not renew its lease in time, and stepped down."""

from collections.abc import Iterator

from kapi2otel.diagnose.elections import USUAL_DEADLINE
from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.model import words
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND

_RETRY = 3 * SECOND  # client-go tries every 2 s, with jitter
_OWN_LOCKS = ("kube-controller-manager", "kube-scheduler")
_NEXT = "Check what kept its requests from being answered, and that a new leader took over."


def detect(scene: Scene) -> Iterator[Episode]:
    logged = list(_logged(scene))
    yield from logged
    for calls in scene.of(Sign.LEASE_CALL).grouped_by("subject", "client", "detail"):
        symptom = calls.spells[0].symptom
        lease, deadline, client = symptom.subject, symptom.detail, symptom.client
        for run in calls.split(_RETRY):
            is_known = any(
                each.subject in (lease, None) and each.run.during(run.start, run.end + _RETRY)
                for each in logged
            )
            if run.end - run.start >= 0.99 * int(deadline) and not is_known:
                yield Episode(
                    kind="leader_lost",
                    run=run,
                    instances=[client.partition("/")[0]],
                    is_major=True,
                    is_presumed=True,
                    subject=lease,
                    text=f"Calls by {client} for the lease {lease} hung or failed for "
                    f"{words.nanoseconds(run.end - run.start)}. A leader steps down after "
                    f"{words.nanoseconds(int(deadline))}.",
                    next="That component's own log says whether it did. " + _NEXT,
                )


def _logged(scene: Scene) -> Iterator[Episode]:
    warnings = scene.of(Sign.LEASE_TROUBLE)
    for of_one in scene.of(Sign.LEASE_LOST).grouped_by("service", "instance"):
        service, name = of_one.commonest("service"), of_one.instances[0]
        for run in of_one.split(_RETRY):
            lease = run.commonest("subject")
            lease = lease or (f"kube-system/{service}" if service in _OWN_LOCKS else None)
            before = warnings.of(instance=name).during(run.start - USUAL_DEADLINE, run.end)
            yield Episode(
                kind="leader_lost",
                run=run + before,
                instances=[name],
                is_major=True,
                subject=lease,
                text=f"{service} on {scene.named([name])} lost its election: it could not renew "
                f"{lease or 'its lease'} in time.",
                next=_NEXT,
            )
