"""What a link can ask of the page's list: fields, kinds of request, and named sets of them."""

from collections.abc import Iterator
from typing import NamedTuple

from kapi2otel.diagnose.changes import Change
from kapi2otel.diagnose.impact import HAS_FAILED
from kapi2otel.diagnose.shifts import Shift
from kapi2otel.model.routes import WRITES
from kapi2otel.report.analyses.webhooks import WITH_WEBHOOK
from kapi2otel.report.assemble import Report
from kapi2otel.report.model import NONE, Filters
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal


class Kind(NamedTuple):
    """A value of the filters `only` and `among`."""

    words: str
    sql: str


KINDS = {
    "failed": Kind("failed (any error)", f"has_ended AND {HAS_FAILED}"),
    "5xx": Kind("5xx", "status >= 500"),
    "write": Kind("writes", f"verb IN {literal(WRITES)}"),
    "slow": Kind("slow", "is_slow"),
    "unended": Kind("never ended", "NOT has_ended"),
    "no-watch": Kind("not watches", "verb <> 'watch'"),
    "unbounded": Kind("lists with no limit", "is_unbounded"),
    "uncached": Kind("uncached lists", "is_uncached"),
    "logged": Kind("ended, in the audit log or access lines", "is_logged_whole AND has_ended"),
}
_OF_EACH_LINK, _BEFORE_A_SILENCE = 3, 5
_ON_PAGE = """
CREATE TEMP VIEW on_page AS
FROM listed UNION ALL FROM requests WHERE is_slow AND work <> 'api_request'
"""
_ITSELF = "SELECT id FROM all_requests WHERE audit_id = {audit_id} AND start = {time}"
_WITH_ITS_OTHERS = "SELECT id FROM rare_writes WHERE occasion = {occasion}"


def create_sets(report: Report, changes: list[Change], shifts: list[Shift]) -> None:
    """A set is whole, though some of it may lie outside the report's window."""
    queries = {name: query for each in report.sections for name, query in each.sets.items()}
    for number, change in enumerate(changes):
        query = _WITH_ITS_OTHERS if change.count > 1 else _ITSELF
        queries[f"change-{number}"] = query.format(
            audit_id=literal(change.audit_id), time=change.time, occasion=change.occasion
        )
    queries |= {f"shift-{number}": _of_shift(each) for number, each in enumerate(shifts)}
    store = report.context.store
    store.run(_ON_PAGE)
    store.run("""CREATE TEMP TABLE sets AS SELECT 'episode-' || episode AS "set", id FROM hit""")
    for name, query in queries.items():
        store.run(f"INSERT INTO sets SELECT {literal(name)}, id FROM ({query})")


def _of_shift(shift: Shift) -> str:
    """Those of the stream that leads, which its text counts; or the last before a silence."""
    if shift.kind == "silence":
        return f"""
            SELECT unnest(arg_max(id, start, {_BEFORE_A_SILENCE})) AS id FROM traffic
            WHERE actor IN {literal(shift.users)} AND verb IN {literal(shift.verbs)}
                AND resource = {literal(shift.resources[0])} AND start <= {shift.start}
            GROUP BY actor
        """
    return f"SELECT id FROM traffic WHERE {shift.rows}"


class CountedLink(NamedTuple):
    filters: Filters
    total: int
    slowest: list[int]  # a few ids


def look_up(store: Store, links: list[Filters]) -> Iterator[CountedLink]:
    """Count what each link leads to, if anything. Links with the same keys share a query."""
    alike: dict[tuple[tuple[str, str], ...], list[Filters]] = {}
    for link in links:
        shape = tuple((key, link[key] if key in ("only", "among") else "") for key in link)
        alike.setdefault(shape, []).append(link)
    for shape, some in alike.items():
        kinds = {key: kind for key, kind in shape if kind}
        keys = [key for key, kind in shape if not kind]
        source = "sets JOIN versioned USING (id)" if "set" in keys else "on_page"
        if "webhook" in keys:
            source = f"(SELECT {WITH_WEBHOOK} FROM on_page)"
        cells = [f"coalesce(nullif(\"{key}\"::VARCHAR, ''), '{NONE}')" for key in keys]
        tests = [KINDS[kind].sql for kind in kinds.values()] + ["is_slow"] * ("cause" in keys)
        if keys:
            wanted = literal([[link[key] for key in keys] for link in some])
            tests.append(f"({', '.join(cells)}) IN {wanted}")
        for values, total, ids in store.all(f"""
            SELECT [{", ".join(cells)}] AS cells, count(*), arg_max(id, duration, {_OF_EACH_LINK})
            FROM {source} WHERE {" AND ".join(tests) or "true"} GROUP BY cells ORDER BY cells
        """):
            yield CountedLink(dict(zip(keys, values, strict=True)) | kinds, total, ids)
