"""The views that the diagnosis and the report ask, and so the user's filters as SQL.

`versioned`  every request, with `version`, `duration` and the other columns that follow from a row
`matched`    those of them that match --where
`ended`      those that had ended: what is normal is learnt from these
`selected`   those that also pass --where and --min-duration, at any time
`requests`   those that also lie in the window, and so are shown
`listed`     the rows of the command `requests`: the same, and those that had not ended
`lines`, `activity`  those of the instances that --where selects
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from kapi2otel.filters.select import COLLECTION_DELETE, Select, Version
from kapi2otel.filters.where import Alternatives, Condition
from kapi2otel.model.columns import KEYS, time_as_text
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.routes import HEALTH_CHECKS, minor_version
from kapi2otel.model.units import LATEST
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

# From 1.31 the watch cache serves a list of the newest version, and from 1.34 of an exact one.
_CACHES_NEWEST, _CACHES_EXACT = 31, 34
# The server's own log announces it, and its requests to itself name it.
_VERSIONS = f"""
SELECT instance, version, min(first) AS since, true AS is_announced FROM (
    SELECT *, sum(is_new) OVER (PARTITION BY instance ORDER BY first, last) AS life FROM (
        SELECT instance, version, first, last, (
            version IS DISTINCT FROM lag(version) OVER (PARTITION BY instance ORDER BY first, last)
        )::INT AS is_new
        FROM all_activity WHERE version <> '' AND service IN {literal(SERVES_THE_API)}
    )
) GROUP BY instance, version, life
UNION ALL
SELECT instance, split_part(client, '/', 2), min(start), false FROM all_requests
WHERE user = 'system:apiserver' AND client LIKE 'kube-apiserver/v1.%' GROUP BY ALL
ORDER BY instance, since
"""
# All that the input holds. A watch began long before the log tells of it.
ENTRIES = """(
    SELECT service, instance, file, first, last, lines AS entries, false AS is_request FROM activity
    UNION ALL
    SELECT service, instance, file, CASE WHEN is_stream THEN "end" ELSE start END, "end", 1,
        is_logged_whole
    FROM all_requests WHERE has_ended
)"""
_COLLECTION_DELETES = f"""
SELECT DISTINCT resource, namespace, query, {COLLECTION_DELETE.sql} FROM all_requests
WHERE verb = 'deletecollection' AND coalesce(status, 0) NOT BETWEEN 400 AND 499
"""


def completed(select: Select, store: Store) -> Select:
    """Add to the filters what only the whole input shows."""
    deletes = frozenset(_collection_deletes(select, store)) if select.names_an_object else None
    return replace(select, versions=tuple(_versions(store)), collection_deletes=deletes)


def _versions(store: Store) -> Iterator[Version]:
    for instance, rows in groupby(store.all(_VERSIONS), lambda row: row[0]):
        current = None
        for _, version, since, is_announced in rows:
            # A user agent leaves out a release's suffix.
            if current is None or not f"{current}-".startswith((f"{version}-", f"{version}+")):
                is_from_the_start = current is None and not is_announced
                yield Version(instance, version, 0 if is_from_the_start else since)
                current = version


def _collection_deletes(select: Select, store: Store) -> Iterator[str]:
    """Such a request names no object, but may have removed the one that --where names."""
    is_named = _holds("name", select.by_key["name"])
    homes = set(
        store.all(f"SELECT DISTINCT resource, namespace FROM all_requests WHERE {is_named}")
    )
    homes |= {(resource, "") for resource, _ in homes}
    for resource, namespace, query, key in store.all(_COLLECTION_DELETES):
        if (not homes or (resource, namespace) in homes) and select.selector_fits(query):
            yield key


def create_views(store: Store, select: Select) -> None:
    """`select` is a completed one. Rows that were marked on their way in need no --where."""
    rows = _rows(select.versions)
    matches = "is_selected"
    if select.where:
        # Judged once, since every query would otherwise match the patterns again.
        store.run(f"CREATE TEMP TABLE matching AS SELECT id FROM ({rows}) WHERE {_where(select)}")
        matches = "id IN (FROM matching)"
    passes = matches
    if select.min_duration:
        passes += f' AND has_ended AND "end" - start >= {select.min_duration}'
    # None is built on another, since each layer adds to the planning of every query.
    conditions = {
        "versioned": "true",
        "matched": matches,
        "ended": "has_ended",
        "selected": f"has_ended AND {passes}",
        "requests": f"has_ended AND {passes} AND {in_window(select)}",
        "listed": f"work = 'api_request' AND {passes} AND {in_window(select)}",
    }
    for name, condition in conditions.items():
        store.run(f"CREATE TEMP VIEW {name} AS {rows} WHERE {condition}")
    instances = select.by_key.get("instance")
    for name in ("lines", "activity"):
        is_wanted = _holds("instance", instances) if instances else "true"
        store.run(f"CREATE TEMP VIEW {name} AS FROM all_{name} WHERE {is_wanted}")


def _rows(versions: tuple[Version, ...]) -> str:
    minor = {each.version: minor_version(each.version) for each in versions}
    old = [name for name, number in minor.items() if 0 < number < _CACHES_NEWEST]
    new = [name for name, number in minor.items() if number >= _CACHES_EXACT]
    cases = "".join(
        f"WHEN instance = {literal(instance)} AND start >= {since} THEN {literal(version)} "
        for instance, version, since in reversed(versions)
    )
    version = f"CASE {cases}ELSE '' END" if cases else "''"
    is_a_check = " OR ".join(f"starts_with(path, {literal(path)})" for path in HEALTH_CHECKS)
    return f"""
        SELECT {version} AS version, *, "end" - start AS duration,
            CASE WHEN is_timed AND NOT is_stream THEN "end" - start END AS latency,
            CASE WHEN user <> '' THEN user ELSE client END AS who,
            CASE WHEN impersonated_user <> '' THEN impersonated_user ELSE who END AS actor,
            CASE reads WHEN 'newest' THEN coalesce(version IN {literal(old)}, false)
                WHEN 'exact' THEN NOT coalesce(version IN {literal(new)}, false)
                ELSE false END AS is_uncached,
            {is_a_check} AS is_health_check
        FROM all_requests
    """


def in_window(select: Select, start: str = "start", end: str = '"end"') -> str:
    if not select.has_window:
        return "true"
    return f"{end} >= {select.since} AND {start} <= {min(select.until, LATEST)}"


def _where(select: Select) -> str:
    tests = {key: _holds(key, conditions) for key, conditions in select.by_key.items()}
    if select.names_an_object:
        deletes = literal(select.collection_deletes or ())
        tests["name"] = f"""CASE WHEN verb = 'deletecollection'
            THEN NOT is_dry_run AND {COLLECTION_DELETE.sql} IN {deletes} ELSE {tests["name"]} END"""
    return " AND ".join(tests.values())


def _holds(key: str, conditions: Alternatives) -> str:
    column = KEYS[key]
    value = (column.matched or column.value).sql
    text = time_as_text(value) if column.kind == "time" else f"({value})::VARCHAR"

    def any_of(some: tuple[Condition, ...]) -> str:
        pattern = "|".join(each.pattern(backtracks=False) for each in some)
        return f"regexp_full_match(coalesce({text}, ''), {literal(pattern)})"

    tests = [any_of(conditions.wanted)] if conditions.wanted else []
    tests += [f"NOT {any_of(conditions.unwanted)}"] if conditions.unwanted else []
    return " AND ".join(tests)
