"""A webhook failed, or was slow."""

from collections.abc import Iterator
from typing import NamedTuple

from kapi2otel.diagnose.episode import Episode, Scene
from kapi2otel.diagnose.spells import Spells
from kapi2otel.model import words
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 30 * SECOND  # its longest timeout
SIGNS = (Sign.WEBHOOK_LINE, Sign.WEBHOOK_FAILED, Sign.WEBHOOK_SLOW)
_HOW = {"timeout": "timed out", "unreachable": "could not be reached"}


class Failures(NamedTuple):
    total: int
    open: int
    closed: int

    def outcome(self) -> str:
        ways = [
            f"{number:,} failed {policy} ({effect})"
            for policy, number, effect in (
                ("open", self.open, "it was skipped"),
                ("closed", self.closed, "the request was refused"),
            )
            if number
        ]
        return " and ".join(ways)


def failures_in(run: Spells) -> Failures:
    """A line and a request may each tell of one failure, so the larger count holds."""
    by_policy = {
        policy: sum(
            max(each.of(sign, outcome=policy).count for sign in SIGNS[:2])
            for each in run.grouped_by("instance")
        )
        for policy in ("open", "closed", "")
    }
    # An error is repeated by whoever gets it, so it counts only where nothing states the policy.
    stated = by_policy["open"] + by_policy["closed"]
    return Failures(stated or by_policy[""], by_policy["open"], by_policy["closed"])


def detect(scene: Scene) -> Iterator[Episode]:
    for of_one in scene.of(*SIGNS).grouped_by("subject"):
        for run in of_one.split(_GAP):
            failures, slow = failures_in(run), run.of(Sign.WEBHOOK_SLOW)
            if failures.total or slow.count >= 2:
                yield _episode(run, failures, slow, scene)


def _episode(run: Spells, failures: Failures, slow: Spells, scene: Scene) -> Episode:
    name = run.commonest("subject")
    whose = f"The webhook {name}" if name else "A webhook"
    reason: str | None = "slow"
    if failures.total:
        reason = run.of(*SIGNS[:2]).commonest("detail")
        text = f"{whose} {_HOW.get(reason or '', 'failed')} in {counted(failures.total, 'call')}"
        text += f" from {scene.named(run.instances)}" + (
            f": {failures.outcome()}." if failures.outcome() else "."
        )
    else:
        text = f"{whose} held up {counted(slow.count, 'request')} on {scene.named(run.instances)}"
        text += f". The slowest of them took {words.nanoseconds(slow.longest)} in all."
    was_waited_for = run.of(Sign.WEBHOOK_LINE, detail="timeout").count >= 3
    return Episode(
        kind="webhook",
        run=run,
        instances=run.instances,
        is_major=failures.total - failures.open >= 3
        or was_waited_for
        or scene.is_many(slow.of(detail="long"), 3),
        subject=name,
        reason=reason,
        text=text,
        next="Check the webhook's pods, their Service and the path to them, and then its "
        "timeoutSeconds and failurePolicy."
        if name
        else "Audit events do not name a slow webhook. The apiserver's log at -v=2 does.",
    )
