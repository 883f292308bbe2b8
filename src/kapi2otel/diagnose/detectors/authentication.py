"""Credentials were refused. A 401 says whose they were, and a line of the apiserver says why."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import is_steady, separate
from kapi2otel.diagnose.detector import Detector, bursts_of
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, FLOOD, LASTING, MANY, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE, CONTROLLERS
from kapi2otel.model.units import MS, SECOND
from kapi2otel.model.words import counted

_FASTER_THAN_ONE_CLIENT = 5 * SECOND  # between refusals; a forgotten client backs off further
_REASONS = {
    "certificate_expired": ("an expired certificate", "Renew those certificates."),
    "certificate_untrusted": (
        "a certificate from an unknown authority",
        "Check which CA signed them, against the one that is trusted.",
    ),
    "token_invalid": (
        "an invalid token",
        "The log does not say why. Find where those clients get their tokens.",
    ),
    "token_expired": (
        "an expired token",
        "Make those clients read their token again as it rotates.",
    ),
    "clock_skew": ("a credential that is not valid yet", "Check the clocks of these machines."),
    None: ("no valid credential", "The apiserver's own log says why, at the same time."),
}
# Kinds of invalid token that have a remedy of their own.
_NEXT_FOR_A_TOKEN = {
    "token_invalidated": "The pod, Secret or account of that token is gone. Restore it, or stop "
    "whatever still uses it.",
    "token_signature": "Check that every replica has the same service account keys, and whether "
    "they changed.",
    "oidc": "Check that the apiserver can reach the OIDC issuer, and its settings for that issuer.",
}


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    refused = scene.of(Kind.UNAUTHENTICATED)
    usual_401s, new_401s = separate(refused.requests.grouped_by("client"), scene)
    usual_lines, new_lines = separate(refused.lines.grouped_by("reason"), scene)
    if not scene.coverage.shows_requests:  # one forgotten client may be all that a thin log shows
        bare = new_lines.of(reason="token_invalid")
        if bare.count >= MANY and is_steady(bare, scene):
            usual_lines, new_lines = usual_lines + bare, new_lines.without(bare)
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
    for burst in bursts_of(new_401s + new_lines, (), FEW):
        if burst.failures >= FEW:
            yield describe(burst, scene)
    for burst in bursts_of(scene.of(Kind.BAD_CERTIFICATE), ("reason",), FEW):
        yield describe(burst, scene)


def _logged_with(requests: EvidenceSet, lines: EvidenceSet) -> EvidenceSet:
    return lines.where(lambda line: requests.overlapping(line.start - 50 * MS, line.end + 50 * MS))


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    said = evidence.commonest("reason")
    reason = "token_invalid" if said in _NEXT_FOR_A_TOKEN else said
    credential, next_step = _REASONS[reason]
    if evidence.of(Kind.BAD_CERTIFICATE):
        return _of_a_server(evidence, credential, next_step, scene)
    if evidence.lines and reason is None:
        next_step = "Mend what the apiserver's error names."
    least = FLOOD if said == "token_invalidated" else MANY  # each pod makes a few as it is deleted
    programs = list(dict.fromkeys(name.partition("/")[0] for name in evidence.names("client")))
    who = f" from {words.some(programs)}" if programs else ""
    is_frequent = evidence.failures * _FASTER_THAN_ONE_CLIENT >= evidence.length
    is_of_kubernetes = not set(programs).isdisjoint(("kubelet", *CONTROLLERS))
    is_widespread = scene.is_many(evidence, MANY) and (is_frequent or bool(evidence.requests))
    return Episode(
        kind="authentication",
        evidence=evidence,
        is_major=evidence.failures >= least
        and evidence.length >= LASTING
        and (is_widespread or is_of_kubernetes),
        subject=programs[0] if len(programs) == 1 else None,
        reason=reason,
        what=f"{counted(evidence.failures, 'request')}{who} got 401 for {credential}",
        next=_NEXT_FOR_A_TOKEN.get(said or "", next_step),
    )


def _of_a_server(evidence: EvidenceSet, credential: str, next_step: str, scene: Scene) -> Episode:
    first, addresses = evidence.items[0], evidence.names("address")
    peer = words.some(addresses) or "its peers or clients"
    return Episode(
        kind="authentication",
        evidence=evidence,
        is_major=evidence.length > TRAIL and (first.service in CONTROL_PLANE or not scene.servers),
        reason=evidence.commonest("reason"),
        what=f"{counted(evidence.count, 'connection')} between {first.service} and {peer} failed "
        f"on {credential}",
        next=next_step,
    )


AUTHENTICATION = Detector(
    kind="authentication",
    rule="Requests got 401, or the control plane refused one of its own certificates. It is major "
    "if many did so lastingly, and were widespread or hit a part of Kubernetes",
    find=find,
    describe=describe,
    changed_by=("serviceaccounts", "namespaces"),
    harmful_verbs=("delete",),
)
