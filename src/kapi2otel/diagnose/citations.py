"""Choosing the lines that show an episode best, and fetching them."""

from kapi2otel.diagnose.episode import Citation, Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.routes import operation_of
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal
from kapi2otel.store.tables import QUOTED

_MOST = 5
# These only go with trouble, and do not say what it is.
_CIRCUMSTANTIAL = (
    *(Kind.PREPARING, Kind.STARTED, Kind.STARTING_UP, Kind.NODE_MARKED),
    *(Kind.LEASE_TROUBLE, Kind.ETCD_CANCELLED, Kind.SLOW),
    *(Kind.WEBHOOK_ECHO, Kind.SLOW_READ, Kind.SLOW_RAFT, Kind.SLOW_APPLY, Kind.LEASE_GIVEN_UP),
)
_LINES = 'SELECT id, time, file, line, "column", text, says FROM lines WHERE id IN '
_REQUESTS = """
SELECT id, "end", file, line, "column", audit_id, operation, verb, resource, subresource, path,
    who, duration, error
FROM versioned WHERE id IN """


def add_citations(episodes: list[Episode], store: Store) -> None:
    chosen = {episode: _chosen(episode.evidence) for episode in episodes}
    found = cite([each for some in chosen.values() for each in some], store)
    for episode, some in chosen.items():
        episode.citations = list(dict.fromkeys(found[each] for each in some))


def _chosen(evidence: EvidenceSet) -> list[Evidence]:
    """Return the worst of each kind, then of each instance, and then the first and the last."""
    # A line says why, and a request only shows it.
    best_first = sorted(
        evidence.items,
        key=lambda each: (
            each.kind in _CIRCUMSTANTIAL,
            each.is_request,
            each.is_by_the_host,
            -each.longest,
        ),
    )
    kinds: dict[object, Evidence] = {}
    instances: dict[object, Evidence] = {}
    for each in best_first:
        kinds.setdefault((each.kind, each.is_request), each)
        instances.setdefault(each.instance, each)
    chosen = [*kinds.values(), *instances.values(), evidence.items[0], evidence.items[-1]]
    return list(dict.fromkeys(chosen))[:_MOST]


def cite(evidence: list[Evidence], store: Store) -> dict[Evidence, Citation]:
    line_ids = {each.row_id for each in evidence if not each.is_request}
    request_ids = {each.row_id for each in evidence if each.is_request}
    lines = {id_: Citation(*rest) for id_, *rest in store.all(_LINES + literal(line_ids))}
    requests = {}
    for id_, end, file, line, column, *rest in store.all(_REQUESTS + literal(request_ids)):
        audit_id, operation, verb, resource, subresource, path, who, duration, error = rest
        operation = operation or operation_of(verb, resource, subresource, path)
        says = f"{operation}, by {who}, took {words.format_duration(duration)}"
        if error:
            says += f" and failed: {words.shortened(error, QUOTED)}"
        text = audit_id or path or operation.partition(" ")[0]
        requests[id_] = Citation(end, file, line, column, text, says)
    return {each: (requests if each.is_request else lines)[each.row_id] for each in evidence}
