"""How those whom an episode failed had fared before it, and how they fared meanwhile and after."""

import re
from itertools import pairwise
from typing import NamedTuple

from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BACK_OFF, FEW, JOB, MANY, OUTAGE, SEVERAL, TRAIL
from kapi2otel.diagnose.traffic import PROGRAM, SUCCEEDED
from kapi2otel.model.places import CONTROLLERS
from kapi2otel.model.units import HOUR, SECOND
from kapi2otel.store.schema import literal

_FAILED = """
SELECT * FROM versioned WHERE status >= 400 AND id IN (
    SELECT row_id FROM evidence
    WHERE is_request AND start BETWEEN {start} AND {end}
        AND kind IN {kinds} AND subject IN {subjects} AND client IN {clients}
)
"""
# An informer lists only when its watch fails. A 401 names no user, so the client stands in.
_ASKED = "CASE verb WHEN 'watch' THEN 'list' ELSE verb END, resource, subresource, namespace"
_SERVED = f"""
WITH failed AS MATERIALIZED (
    SELECT hash(actor, {_ASKED}) AS what, min(start) AS first, max(start) AS last,
        count(*) AS failures
    FROM ({{failed}}) GROUP BY what
), well AS MATERIALIZED (
    SELECT *, start < first AS is_before,
        start BETWEEN first + {TRAIL} AND last - {TRAIL} AS is_amid
    FROM (
        SELECT start, actor, granted_by,
            if(hash(actor, {_ASKED}) IN (SELECT what FROM failed), hash(actor, {_ASKED}),
                hash(client, {_ASKED})) AS what
        FROM ended
        WHERE {SUCCEEDED} AND start BETWEEN {{start}} - {HOUR} AND {{end}} + {BACK_OFF}
    ) JOIN failed USING (what)
)
SELECT count(*) FILTER (is_before),
    coalesce(list(DISTINCT start // {SECOND} * {SECOND}) FILTER (start < {{start}}), []),
    max(start) FILTER (start < {{start}}),
    count(*) FILTER (is_amid),
    (
        SELECT coalesce(sum(failures), 0) FROM failed
        WHERE failures > 1 AND what NOT IN (SELECT what FROM well WHERE is_amid)
    ),
    min(start) FILTER (start > {{end}}),
    coalesce(list(DISTINCT granted_by) FILTER (is_before), []),
    coalesce(list(DISTINCT actor) FILTER (is_before), [])
FROM well
"""

_CREATES_A_POD = "verb = 'create' AND resource = 'pods' AND subresource = ''"
# The kubelets count by their addresses, since a 401 names no user.
_VITAL = f"""
SELECT count(*) FILTER ({_CREATES_A_POD}),
    count(DISTINCT (actor, namespace)) FILTER ({_CREATES_A_POD}),
    coalesce(list(DISTINCT address) FILTER ({PROGRAM} = 'kubelet'), []),
    coalesce(list(DISTINCT {PROGRAM}) FILTER ({PROGRAM} IN {literal(CONTROLLERS)}), [])
FROM ({{rows}})
"""
_SERVED_MEANWHILE = f"""
SELECT * FROM traffic WHERE {SUCCEEDED} AND start BETWEEN {{start}} AND {{end}}
"""


class Served(NamedTuple):
    """The same users' requests for the same things, when they went well."""

    before: int  # in the last hour
    seconds_before: list[int]
    last_before: int | None
    meanwhile: int
    shut_out: int  # the failures of those who were served nothing meanwhile
    first_after: int | None
    grants: list[str]  # the bindings and roles that had allowed them
    users: list[str]


class _Vital(NamedTuple):
    """The requests without which a cluster does not work."""

    pods: int
    makers_of_pods: int
    kubelets: list[str]
    controllers: list[str]


def failed_requests(evidence: EvidenceSet) -> str:
    """Return a query for those of the evidence that failed."""
    items = evidence.requests.items
    return _FAILED.format(
        start=evidence.start,
        end=evidence.end,
        kinds=literal({each.kind for each in items}),
        subjects=literal({each.subject for each in items}),
        clients=literal({each.client for each in items}),
    )


def served(evidence: EvidenceSet, scene: Scene) -> Served:
    query = _SERVED.format(failed=failed_requests(evidence), start=evidence.start, end=evidence.end)
    return scene.store.typed(Served, query)[0]


def is_shut_out(evidence: EvidenceSet, record: Served) -> bool:
    """Tell whether none of it was served, for more than one bad moment."""
    return record.shut_out >= max(MANY, evidence.requests.count / 2) and evidence.length >= OUTAGE


def was_steady(evidence: EvidenceSet, record: Served, scene: Scene) -> bool:
    """Tell whether it had been served so regularly that the same silence would stand out."""
    since = max(scene.period_of(evidence).start, evidence.start - JOB)
    times = sorted([since, *record.seconds_before, evidence.start])
    longest = max(later - time for time, later in pairwise(times) if later >= since)
    return len(record.seconds_before) >= SEVERAL and 2 * longest <= evidence.length


def is_an_outage(evidence: EvidenceSet, scene: Scene) -> bool:
    """Tell whether trouble stops the cluster, however small a share of the requests it hits."""
    requests = evidence.requests
    victims = " ".join(
        name for key in ("resource", "subject", "client") for name in requests.names(key)
    )
    if requests.count < MANY or not re.search("pods|kube", victims):
        return False
    (refused,) = scene.store.typed(_Vital, _VITAL.format(rows=failed_requests(evidence)))
    if not (refused.pods or refused.kubelets or refused.controllers):
        return False
    meanwhile = _SERVED_MEANWHILE.format(start=evidence.start, end=evidence.end)
    (well,) = scene.store.typed(_Vital, _VITAL.format(rows=meanwhile))
    # One maker's pods may be all that anyone asked for.
    has_no_pods = refused.pods >= MANY and refused.makers_of_pods >= FEW and not well.pods
    locked_out = set(refused.kubelets) - set(well.kubelets)
    has_no_nodes = len(locked_out) > max(1, len(well.kubelets))
    return has_no_pods or has_no_nodes or not set(refused.controllers) <= set(well.controllers)
