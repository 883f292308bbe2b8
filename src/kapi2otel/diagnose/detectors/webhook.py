"""A webhook failed, or was slow."""

from collections.abc import Iterator
from typing import NamedTuple

from kapi2otel.diagnose.changes import WEBHOOKS
from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet, joined_if_simultaneous
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, FEW
from kapi2otel.model import words
from kapi2otel.model.evidence import WEBHOOK_FAILURES
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 30 * SECOND  # its longest timeout
KINDS = (Kind.WEBHOOK_FAILED, Kind.WEBHOOK_ECHO, Kind.WEBHOOK_SLOW)
_HOW = {"timeout": "timed out", "unreachable": "could not be reached"}


class Failures(NamedTuple):
    total: int
    open: int
    closed: int


def failures_in(evidence: EvidenceSet) -> Failures:
    failed = evidence.of(Kind.WEBHOOK_FAILED)
    skipped, refused, others = (failed.of(policy=each).failures for each in ("open", "closed", ""))
    # An error is repeated by whoever gets it, so it counts only where nothing states the policy.
    total = skipped + refused or others or evidence.of(Kind.WEBHOOK_ECHO).count
    return Failures(total, skipped, refused)


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    streams = scene.of(*KINDS).grouped_by("subject", "kind", "policy", "is_request")
    chronic, new = separate(streams, scene)
    for stream in chronic.grouped_by("subject"):
        yield describe(stream, scene).as_chronic()
    servers: dict[str, list[Evidence]] = {}
    for of_one in new.grouped_by("subject"):
        # Several webhooks, or kinds to convert, may be behind one Service.
        key = of_one.commonest("address") or of_one.items[0].subject
        servers.setdefault(key, []).extend(of_one.items)
    by_reason: dict[str | None, list[EvidenceSet]] = {}
    for items in servers.values():
        for burst in EvidenceSet(items).bursts(_GAP):
            if failures_in(burst).total or burst.of(Kind.WEBHOOK_SLOW).count >= 2:
                by_reason.setdefault(burst.commonest("reason"), []).append(burst)
    for alike in by_reason.values():
        yield from (describe(burst, scene) for burst in joined_if_simultaneous(alike))


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    failures, slow = failures_in(evidence), evidence.of(Kind.WEBHOOK_SLOW)
    failed = evidence.of(*WEBHOOK_FAILURES)
    reason = failed.commonest("reason") if failures.total else "slow"
    names = evidence.names("subject")
    short = [name.rpartition("Kind=")[2] for name in names]
    what = f"the webhook {words.some(short)}" if names else "a webhook"
    next_step = (
        "Check the webhook's pods, their Service and the path to them, and then its "
        "timeoutSeconds and failurePolicy."
    )
    if not names:
        next_step = "Audit events do not name a slow webhook. The apiserver's log at -v=2 does."
    elif names[0].startswith("webhook auth"):  # the authenticator or the authorizer
        what, next_step = f"the {names[0]}", "Check the server that its kubeconfig file names."
    elif all("Kind=" in name for name in names):
        what = f"the conversion webhook for {words.some(short)}"
    if failures.total:
        what += f" {_HOW.get(reason or '', 'failed')}{_outcome(failures, failed)}"
    else:
        what += f" held up {counted(slow.count, 'request')}, "
        what += f"of which the slowest took {words.format_duration(slow.longest)}"
    refusals = failed.without(failed.of(policy="open"))
    # Its calls are refused for a moment whenever its pod is replaced.
    is_refusing = failures.total - failures.open >= FEW and (
        refusals.length > BLIP or scene.is_many(refusals, FEW)
    )
    timeouts = evidence.of(Kind.WEBHOOK_FAILED, reason="timeout").lines
    return Episode(
        kind="webhook",
        evidence=evidence,
        is_major=is_refusing or timeouts.count >= FEW or scene.is_many(slow.of(is_long=True), FEW),
        subject=evidence.only("subject"),
        reason=reason,
        what=what,
        next=next_step,
    )


def _outcome(failures: Failures, failed: EvidenceSet) -> str:
    resource = failed.only("resource")
    refused = counted(failures.closed, "request") + (f" for {resource}" if resource else "")
    outcomes = [
        f"{refused} {'was' if failures.closed == 1 else 'were'} refused" if failures.closed else "",
        f"it was skipped {words.times(failures.open)}" if failures.open else "",
    ]
    if not any(outcomes):
        return f" in {counted(failures.total, 'call')}"
    return f", so {words.listed(outcomes)}"


WEBHOOK = Detector(
    kind="webhook",
    rule="A call failed, or two were slow. It is major if a few were refused or waited long",
    find=find,
    describe=describe,
    changed_by=(*WEBHOOKS, "customresourcedefinitions", "namespaces", "services"),
    harmful_verbs=("create", "update", "patch", "delete"),
)
