"""Counting each request once, however many rows tell of it.

Copies of an audit event have one audit id and one start, as do the events of its stages. A block or
an access line that was not joined to the event on the way has the same id and path.
"""

import msgspec

from kapi2otel.model.requests import RequestFacts
from kapi2otel.model.units import MS
from kapi2otel.store.database import Store

# An access line and an audit event time one request at different depths of the filter chain.
_SAME_START = 25 * MS
# A block's own error says more than the event's, and it timed only the list that began a watch.
_OF_THE_BLOCK = ("error", "has_ended", "is_timed", "is_stream")
_AS_AUDITED = [
    *(f'"{name}"' for name in RequestFacts.__struct_fields__ if name not in _OF_THE_BLOCK),
    *("is_logged_whole", "is_selected"),
]
# A client may give many requests one id. The n-th line with it then goes with the n-th event.
_MERGE = f"""
CREATE TEMP TABLE told_again AS
SELECT id, first_value(id) OVER best_first AS best, is_audited, has_ended
FROM (
    SELECT r.id, is_audited, has_ended, has_block, trace_id <> '' AS has_trace,
        coalesce(rank, 0) AS rank,
        hash(audit_id, path) AS request,
        dense_rank() OVER (
            PARTITION BY hash(audit_id, path), is_audited, is_audited OR is_logged_whole
            ORDER BY start
        ) AS nth
    FROM all_requests r LEFT JOIN files USING (file)
    WHERE work = 'api_request' AND hash(audit_id) IN (FROM repeated)
)
WINDOW best_first AS (
    PARTITION BY request, nth
    ORDER BY has_block DESC, has_trace DESC, has_ended DESC, is_audited DESC, rank, id
)
QUALIFY id <> best;

-- A block does not say who asked, nor how it went.
UPDATE all_requests kept
SET {", ".join(f"{name} = coalesce(other.{name}, kept.{name})" for name in _AS_AUDITED)},
    error = coalesce(kept.error, other.error), match = coalesce(kept.match, other.match)
FROM told_again JOIN all_requests other USING (id)
WHERE kept.id = best AND NOT kept.is_audited AND told_again.is_audited;

DELETE FROM all_requests WHERE id IN (SELECT id FROM told_again);
DROP TABLE told_again;
"""
# Up to 1.21 an access line has no audit id.
_MERGE_BY_TIME = f"""
DELETE FROM all_requests WHERE id IN (
    SELECT line.id
    FROM (
        SELECT id, hash(path, client, status) AS request, start FROM all_requests
        WHERE is_logged_whole AND NOT is_audited AND audit_id = '' AND trace_id = ''
    ) line
    ASOF JOIN (
        SELECT hash(path, client, status) AS request, start FROM all_requests WHERE is_audited
    ) event ON line.request = event.request AND line.start + {_SAME_START} >= event.start
    WHERE event.start >= line.start - {_SAME_START}
)
"""
_HAS_BOTH = """
SELECT bool_or(is_audited) AND bool_or(is_logged_whole AND audit_id = '') FROM all_requests
"""


class FileRank(msgspec.Struct):
    file: str
    rank: int


def merge_requests(store: Store, ranks: dict[str, int]) -> None:
    """Keep the row that says most of each request: of equal ones, that from the best file."""
    store.run(
        "CREATE TEMP TABLE repeated AS SELECT hash(audit_id) AS id_hash FROM all_requests "
        "WHERE audit_id <> '' AND work = 'api_request' GROUP BY ALL HAVING count(*) > 1"
    )
    if store.value("SELECT count(*) FROM repeated"):
        store.add_table("files", FileRank, [FileRank(*pair) for pair in ranks.items()])
        store.run(_MERGE)
    if store.value(_HAS_BOTH):
        store.run(_MERGE_BY_TIME)
