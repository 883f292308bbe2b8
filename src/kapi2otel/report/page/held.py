"""Choosing the requests that the page holds, where it has no room for all of them."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import msgspec

from kapi2otel.diagnose.impact import HAS_FAILED
from kapi2otel.display.waterfall import shown
from kapi2otel.model.requests import Request, Work
from kapi2otel.model.routes import operation_of
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS, in_ms
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import Link
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

# With the chart's data and the tables, the page then stays under 5 MB.
_MOST_BYTES, _MOST_ROWS = 3_200_000, 20_000
_OF_EACH_LINK, _OF_INCIDENTS, _SLOWEST, _FAILED = 3, 5_000, 1_000, 2_000
LISTED = "(work = 'api_request' OR is_slow)"
_ONLY = {"": "true", "slow": "is_slow", "logged": "is_logged_whole"}
# The page's filters, and its search, are exact only on text that is whole.
_LONGEST_NAME = 2_000


def set_of(episode_id: int) -> str:
    return f"episode-{episode_id}"


def held_requests(report: Report, links: list[Link]) -> dict[str, Any]:
    """Return rows for the page. A text that is in `texts` is given by its place there."""
    context, store = report.context, report.context.store
    sets = {name: query for each in report.sections for name, query in each.sets.items()}
    members = [f"SELECT {literal(name)}, id FROM ({query})" for name, query in sets.items()]
    members.insert(0, "SELECT 'episode-' || episode AS name, id FROM hit")
    store.run(f"CREATE TEMP TABLE sets AS {' UNION ALL '.join(members)}")
    ids = list(dict.fromkeys(_most_wanted_first(report, links)))[:_MOST_ROWS]
    sets_of = dict(
        store.all(f"SELECT id, list(name) FROM sets WHERE id IN {literal(ids)} GROUP BY id")
    )
    since, until = context.select.since, context.select.until
    texts: dict[str, int] = {}
    rows, size = [], 0
    for id_, request in store.requests(ids):
        row: list[object] = []
        for text in _texts(request).values():
            size += 0 if text in texts else _size(text)
            row.append(texts.setdefault(text, len(texts)))
        # An episode that touches the window may have requests outside it.
        is_listed = request.end >= since and request.start <= until
        flags = request.is_logged_whole, request.work is Work.API_REQUEST, is_listed
        row += [id_, request.start // 1000 * 1000 / MS, in_ms(request.duration), request.line]
        row += [request.column, *map(int, flags), sets_of.get(id_, [])]
        row += [list(map(shown, request.webhooks))]
        if (size := size + _size(row)) > _MOST_BYTES:
            break
        rows.append(row)
    return {
        "fields": list(_texts(Request(start=0, end=0, instance="", file="", line=0))),
        "texts": list(texts),
        "rows": rows,
        "total": store.value(f"SELECT count(*) FROM requests WHERE {LISTED}"),
    }


def _size(value: object) -> int:
    written = msgspec.json.encode(value)
    return len(written) + 5 * written.count(b"<") + 1


def _most_wanted_first(report: Report, links: list[Link]) -> Iterator[int]:
    store, incidents = report.context.store, report.context.diagnosis.incidents

    def drawn(source: str, order: str, most: int) -> list[int]:
        return [
            id_ for (id_,) in store.all(f"SELECT id FROM {source} ORDER BY {order} LIMIT {most}")
        ]

    listed = f"requests WHERE {LISTED}"
    changes = [change for each in incidents for change in (each.trigger, each.ended_by) if change]
    audit_ids = literal([change.audit_id for change in changes])
    yield from drawn(f"{listed} AND audit_id IN {audit_ids}", "id", len(changes))
    # One of each link comes before the second of any, so that none leads to an empty list.
    for ids in zip_longest(*_slowest_of_each(store, links)):
        yield from (id_ for id_ in ids if id_ is not None)
    yield from drawn(f"{listed} AND is_slow", "duration DESC, id", 10)
    hit = f"hit WHERE episode IN {literal([each.id for each in incidents])}"
    yield from drawn(hit, "hash(id)", _OF_INCIDENTS)
    yield from drawn(f"{listed} AND is_slow", "duration DESC, id", _SLOWEST)
    yield from drawn(f"{listed} AND (status = 429 OR status >= 500)", "hash(id)", _FAILED)
    yield from drawn(listed, f"NOT (is_slow OR {HAS_FAILED}), hash(id)", _MOST_ROWS // 2)
    yield from drawn(listed, "hash(id)", _MOST_ROWS)


def _slowest_of_each(store: Store, links: list[Link]) -> Iterator[list[int]]:
    """Yield a few ids for each link. Links with the same keys share a query."""
    values: dict[tuple[str, tuple[str, ...]], list[list[str]]] = {}
    for filters, _ in links:
        keys = tuple(key for key in filters if key != "only")
        only = "slow" if "cause" in keys else filters.get("only", "")
        values.setdefault((only, keys), []).append([filters[key] for key in keys])
    for (only, keys), wanted in values.items():
        source, columns = "requests", ", ".join(f'"{key}"::VARCHAR' for key in keys)
        if keys == ("set",):
            source, columns = "sets JOIN versioned USING (id)", "sets.name"
        query = f"""
            SELECT arg_max(id, duration, {_OF_EACH_LINK}) FROM {source}
            WHERE {_ONLY[only]} AND ({columns}) IN {literal(wanted)} GROUP BY {columns} ORDER BY 1
        """
        yield from (ids for (ids,) in store.all(query))


def _texts(request: Request) -> dict[str, str]:
    operation = operation_of(request.verb, request.resource, request.subresource, request.path)
    names = {
        "operation": request.operation or operation,
        "verb": request.verb,
        "resource": request.resource,
        "status": str(request.status or ""),
        "user": request.user,
        "client": request.client,
        "instance": request.instance,
        "cause": request.stated_cause,
        "lease": request.lease,
        "audit": request.audit_id,
        "trace": request.trace_id,
        "file": request.file,
    }
    return {key: printable(name[:_LONGEST_NAME]) for key, name in names.items()} | {
        "path": shown(request.path + (f"?{request.query}" if request.query else "")),
        "error": shown(request.error or "") if request.has_message else "",
        "address": shown(request.address),
        "bars": request.waterfall,
    }
