"""Choosing the requests that the page holds, where it has no room for all of them."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import msgspec

from kapi2otel.display.waterfall import shown
from kapi2otel.model.columns import COLUMNS
from kapi2otel.model.requests import Request, Work
from kapi2otel.model.routes import operation_of
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS, in_ms
from kapi2otel.report.context import Context
from kapi2otel.report.page.links import KINDS, CountedLink
from kapi2otel.store.schema import literal

# With the chart's data and the tables, the page then stays under 5 MB.
_MOST_BYTES, _MOST_ROWS = 3_200_000, 20_000
_OF_EACH_SORT = 500
# The page's filters, and its search, are exact only on text that is whole.
_LONGEST_NAME = 2_000
_LEFT_OUT = "query", "group", "scope", "deprecated", "version", "api_version"
_PROSE = "error", "address", "detail"
_TEXTS = [each for each in COLUMNS if each.kind == "text" and each.name not in _LEFT_OUT]
_IN_A_SET = 'SELECT id FROM sets WHERE "set" ^@ {}'
_CHANGES, _SHIFTS = _IN_A_SET.format("'change-'"), _IN_A_SET.format("'shift-'")
_TO_WHAT_WAS_CHANGED = f"""{KINDS["write"].sql} AND name <> '' AND (resource, namespace, name) IN (
    SELECT (resource, namespace, name) FROM all_requests WHERE id IN ({_CHANGES})
)"""
# It must stay true of _most_wanted_first.
SAMPLE = (
    f"It has a few for each count, and up to {_OF_EACH_SORT} each of the changes, the writes to "
    "what was changed, the slowest and those that hung. Then, while there is room, come the "
    "incidents' requests, those that failed or were slow, the unusual traffic, the writes and the "
    "rest."
)


def held_requests(context: Context, links: list[CountedLink]) -> dict[str, Any]:
    """Return rows for the page. A text that is in `texts` is given by its place there."""
    store = context.store
    ids = list(dict.fromkeys(_most_wanted_first(context, links)))[:_MOST_ROWS]
    is_held = f"id IN {literal(ids)}"
    sets = dict(store.all(f'SELECT id, list("set") FROM sets WHERE {is_held} GROUP BY id'))
    tests = ", ".join(f"if({kind.sql}, '{name}', NULL)" for name, kind in KINDS.items())
    kinds = dict(store.all(f"SELECT id, concat_ws(' ', {tests}) FROM versioned WHERE {is_held}"))
    # A set may have requests outside the report's window.
    listed = {id_ for (id_,) in store.all(f"SELECT id FROM on_page WHERE {is_held}")}
    texts: dict[str, int] = {}
    rows, size = [], 0
    for id_, request in store.requests(ids):
        row: list[object] = []
        for text in (*_texts(request).values(), kinds[id_]):
            size += 0 if text in texts else _size(text)
            row.append(texts.setdefault(text, len(texts)))
        flags = request.is_stream, request.work is Work.API_REQUEST, id_ in listed
        row += [id_, request.start // 1000 * 1000 / MS, in_ms(request.duration), request.line]
        row += [request.column, *map(int, flags), list(map(as_held, sets.get(id_, [])))]
        row += [list(map(as_held, dict.fromkeys(request.webhooks)))]
        if (size := size + _size(row)) > _MOST_BYTES:
            break
        rows.append(row)
    fields = [*_texts(Request(start=0, end=0, instance="", file="", line=0)), "kinds"]
    return {"fields": fields, "texts": list(texts), "rows": rows}


def as_held(name: str) -> str:
    return printable(name[:_LONGEST_NAME])


def _size(value: object) -> int:
    written = msgspec.json.encode(value)
    return len(written) + 5 * written.count(b"<") + 1


def _most_wanted_first(context: Context, links: list[CountedLink]) -> Iterator[int]:
    def drawn(source: str, order: str, most: int = _MOST_ROWS) -> list[int]:
        query = f"SELECT id FROM {source} ORDER BY {order}, hash(id) LIMIT {most}"
        return [id_ for (id_,) in context.store.all(query)]

    # One of each link comes before the second of any, so that none leads to an empty list.
    for ids in zip_longest(*(link.slowest for link in links)):
        yield from (id_ for id_ in ids if id_ is not None)
    yield from drawn(f"({_CHANGES})", "id", _OF_EACH_SORT)
    yield from drawn("on_page WHERE is_slow", "duration DESC", _OF_EACH_SORT)
    yield from drawn("on_page WHERE NOT (has_ended OR is_stream)", "start", _OF_EACH_SORT)
    yield from drawn(
        f"on_page WHERE {_TO_WHAT_WAS_CHANGED}", "subresource = 'status'", _OF_EACH_SORT
    )
    incidents = literal([each.id for each in context.diagnosis.incidents])
    yield from drawn(f"(SELECT DISTINCT id FROM hit WHERE episode IN {incidents})", "hash(id)")
    rank = f"""CASE WHEN {KINDS["failed"].sql} OR is_slow THEN 0 WHEN id IN ({_SHIFTS}) THEN 1
        WHEN {KINDS["write"].sql} THEN 2 + (resource = 'leases')::INT ELSE 4 END"""
    yield from drawn("on_page", rank)


def _texts(request: Request) -> dict[str, str]:
    operation = operation_of(request.verb, request.resource, request.subresource, request.path)
    texts = {each.name: str(each.value.python(request) or "") for each in _TEXTS} | {
        "operation": request.operation or operation,
        "status": str(request.status or ""),
        "lease": request.lease,
    }
    return {key: (shown if key in _PROSE else as_held)(text) for key, text in texts.items()} | {
        "path": shown(request.path + (f"?{request.query}" if request.query else "")),
        "bars": request.waterfall,
    }
