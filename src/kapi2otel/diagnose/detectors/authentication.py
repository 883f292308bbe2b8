"""Credentials were refused. A 401 says whose they were, and a line of the apiserver says why."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    after_a_restart,
    lies_within,
    within_a_major,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE, CONTROLLERS
from kapi2otel.model.units import HOUR, MINUTE, MS, SECOND
from kapi2otel.model.words import counted

_GAP = MINUTE
_LEAST = 10
_LASTING = 15 * SECOND
_FASTER_THAN_ONE_CLIENT = 5 * SECOND  # between refusals; a forgotten client backs off further
_REASONS = {
    "certificate_expired": ("an expired certificate", "Renew those certificates."),
    "certificate_untrusted": (
        "a certificate from an unknown authority",
        "Check which CA signed them, against the one that is trusted.",
    ),
    "token_invalid": (
        "an invalid token",
        "Check that every replica has the same service account keys, and whether they changed.",
    ),
    "token_expired": (
        "an expired token",
        "Make those clients read their token again as it rotates.",
    ),
    "clock_skew": ("a credential that is not valid yet", "Check the clocks of these machines."),
    None: ("no valid credential", "The apiserver's own log says why, at the same time."),
}
# By a word of the server's error, where that says more than the reason does.
_NEXT = {
    "invalidated": "The pod or Secret of that token is gone. Restart whatever still uses it.",
    "oidc": "Check that the apiserver can reach the OIDC issuer, and its settings for that issuer.",
}
_LEAST_INVALIDATED = 100  # each pod that is deleted makes a few such calls as it ends


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    refused = scene.of(Kind.UNAUTHENTICATED)
    usual_401s, new_401s = separate(refused.requests.grouped_by("client"), scene)
    usual_lines, new_lines = separate(refused.lines.grouped_by("reason"), scene)
    if not refused.requests:  # one forgotten pod can fill a quiet log for days
        stale = new_lines.of(reason="token_expired")
        if stale and stale.length >= max(HOUR, 0.9 * scene.period_of(stale).length):
            usual_lines, new_lines = usual_lines + stale, new_lines.without(stale)
    for stream in usual_401s.grouped_by("client"):
        lines = _logged_with(stream, usual_lines)
        usual_lines = usual_lines.without(lines)
        yield describe(stream + lines, scene).as_chronic()
    for stream in usual_lines.grouped_by("reason"):
        if not usual_401s or 10 * stream.count > usual_401s.count:
            yield describe(stream, scene).as_chronic()
    if refused.requests:  # lines about the usual clients do not begin or prolong anything new
        new_lines = new_lines.without(
            _logged_with(usual_401s, new_lines).without(_logged_with(new_401s, new_lines))
        )
    for burst in (new_401s + new_lines).bursts(_GAP):
        if (core := _without_stragglers(burst)).failures >= 3:
            yield describe(core, scene)
    for burst in scene.of(Kind.BAD_CERTIFICATE).bursts_of_each("reason", _GAP):
        if burst.count >= 3:
            yield describe(burst, scene)


def _logged_with(requests: EvidenceSet, lines: EvidenceSet) -> EvidenceSet:
    return lines.where(lambda line: requests.overlapping(line.start - 50 * MS, line.end + 50 * MS))


def _without_stragglers(burst: EvidenceSet) -> EvidenceSet:
    """Leave out a client or a reason that came a few times beside a flood of another."""
    kept = []
    for some, name in ((burst.requests, "client"), (burst.lines, "reason")):
        streams = some.grouped_by(name)
        kept += [each for each in streams if 20 * each.count >= max(s.count for s in streams)]
    core = EvidenceSet.union(kept)
    return burst.during(core.start, core.end)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    reason = evidence.commonest("reason")
    credential, next_step = _REASONS[reason]
    if evidence.of(Kind.BAD_CERTIFICATE):
        return _of_a_server(evidence, credential, next_step, scene)
    word = _word_of_most(evidence.lines)
    if evidence.lines and reason is None:
        next_step = "Mend what the apiserver's error names."
    least = _LEAST_INVALIDATED if word == "invalidated" else _LEAST
    programs = list(dict.fromkeys(name.partition("/")[0] for name in evidence.names("client")))
    who = f" from {words.some(programs)}" if programs else ""
    is_frequent = evidence.failures * _FASTER_THAN_ONE_CLIENT >= evidence.length
    is_of_kubernetes = not set(programs).isdisjoint(("kubelet", *CONTROLLERS))
    is_widespread = scene.is_many(evidence, _LEAST) and (is_frequent or bool(evidence.requests))
    return Episode(
        kind="authentication",
        evidence=evidence,
        is_major=evidence.failures >= least
        and evidence.length >= _LASTING
        and (is_widespread or is_of_kubernetes),
        subject=programs[0] if len(programs) == 1 else None,
        reason=reason,
        what=f"{counted(evidence.failures, 'request')}{who} got 401 for {credential}",
        next=_NEXT.get(word, next_step),
    )


def _word_of_most(lines: EvidenceSet) -> str:
    counts = lines.counted_by("subject")
    return next((word for word, number in counts.items() if 2 * number > lines.count), "")


def _of_a_server(evidence: EvidenceSet, credential: str, next_step: str, scene: Scene) -> Episode:
    first, addresses = evidence.items[0], evidence.names("address")
    peer = words.some(addresses) or "its peers or clients"
    return Episode(
        kind="authentication",
        evidence=evidence,
        is_major=evidence.length >= 5 * SECOND
        and (first.service in CONTROL_PLANE or not scene.servers),
        reason=evidence.commonest("reason"),
        what=f"{counted(evidence.count, 'connection')} between {first.service} and {peer} failed "
        f"on {credential}",
        next=next_step,
    )


DETECTOR = Detector(
    kind="authentication",
    find=find,
    describe=describe,
    caused_by={
        # A token is checked against its pod and its account, or by a webhook.
        "etcd": lambda cause, effect: (
            effect.reason in ("token_invalid", None) and within_a_major(cause, effect)
        ),
        "webhook": lambda cause, effect: (
            "authenticator" in (cause.subject or "") and lies_within(cause, effect)
        ),
        "restart": after_a_restart,
    },
)
