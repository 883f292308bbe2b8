"""Requests that had been served began to fail, and no other kind says why."""

from collections.abc import Iterator
from http import HTTPStatus

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector, bursts_of
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.rules.queries import RequestRule
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, MANY
from kapi2otel.diagnose.traffic import POOL, STREAM
from kapi2otel.diagnose.victims import Served, is_shut_out, served, was_steady
from kapi2otel.model import words
from kapi2otel.model.columns import KEYS
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.store.schema import literal

_MOST = 30  # surges, and bursts, since each takes a query
_SAYS_NO_CAUSE = Kind.SLOW, Kind.FAILED, Kind.COSTLY_LIST, Kind.LEASE_CALL
# That one object is gone, or that a budget holds back a drain, is an ordinary answer.
_UNEXPLAINED = f"""
id NOT IN (SELECT row_id FROM evidence WHERE is_request AND kind NOT IN {literal(_SAYS_NO_CAUSE)})
AND NOT (status = 404 AND name <> '' AND (contains(error, '"' || name || '" not found')
    OR error = 'not found' OR NOT is_audited))
AND subresource <> 'eviction' AND NOT is_dry_run
"""
_API = (
    f"""concat_ws('/', concat_ws('.', resource, nullif("group", '')), {KEYS["api_version"].sql})"""
)


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    surges = [each for each in scene.stream_shifts if each.kind == "errors"][:_MOST]
    if not surges:
        return
    # A surge only points to the trouble. All of it is counted, however often it came.
    ids = literal([each.stream.id for each in surges])
    rule = RequestRule(
        evidence=Kind.NOW_FAILING,
        where=f"status >= 400 AND ({STREAM} IN {ids} OR {POOL} IN {ids}) AND {_UNEXPLAINED}",
        subject="actor",
        reason="status::VARCHAR",
        resource=_API,
    )
    new = separate(scene.gather(rule).grouped_by("subject", "reason", "resource"), scene).new
    bursts = [
        burst
        for of_one_status in new.grouped_by("reason")
        for burst in bursts_of(of_one_status, ("resource",), MANY)
    ]
    for burst in sorted(bursts, key=lambda each: -each.count)[:_MOST]:
        record = served(burst, scene)
        # A conflict is settled by the next try.
        most = 0 if burst.items[0].reason == str(HTTPStatus.CONFLICT) else burst.count // 2
        if record.before >= FEW and (record.meanwhile <= most or is_shut_out(burst, record)):
            yield _episode(burst, record, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    return _episode(evidence, served(evidence, scene), scene)


def _episode(evidence: EvidenceSet, record: Served, scene: Scene) -> Episode:
    users, status = evidence.names("subject"), words.listed(evidence.names("reason"))
    who = words.some(list(map(words.user, users)))
    return Episode(
        kind="errors",
        evidence=evidence,
        is_major=is_shut_out(evidence, record) and was_steady(evidence, record, scene),
        subject=evidence.only("subject"),
        what=f"{who} got {status} for {words.some(evidence.names('resource'))}, "
        f"which {'it' if len(users) == 1 else 'they'} had been served before",
        next="See the server's answers, and what was served before them (kapi2otel requests "
        f"--where resource={evidence.names('resource')[0].partition('/')[0].partition('.')[0]}).",
    )


ERRORS = Detector(
    kind="errors",
    rule="Requests that were served before now fail, and no other kind explains it. It is major if "
    "they were served steadily, and then many failed and none was served",
    find=find,
    describe=describe,
    changed_by=("customresourcedefinitions", "apiservices", "namespaces", "limitranges"),
    harmful_verbs=("create", "update", "patch", "delete"),
)
