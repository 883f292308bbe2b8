"""The views that the diagnosis and the report ask.

`all_requests`  every row, also of a request that had not ended, or that the filters leave out
`versioned`     the same, with `version`, `duration` and the other columns that follow from a row
`ended`         those of them that had ended: what is normal is learnt from these
`selected`      those that pass --where and --min-duration, at any time
`requests`      those that also lie in the window, and so are shown
`listed`        the rows of the command `requests`: the same, and those that had not ended
"""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.routes import HEALTH_CHECKS, minor_version
from kapi2otel.model.units import LATEST
from kapi2otel.stages.select import Select
from kapi2otel.stages.where import value_test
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
        FROM activity WHERE version <> '' AND service IN {literal(SERVES_THE_API)}
    )
) GROUP BY instance, version, life
UNION ALL
SELECT instance, split_part(client, '/', 2), min(start), false FROM all_requests
WHERE user = 'system:apiserver' AND client LIKE 'kube-apiserver/v1.%' GROUP BY ALL
ORDER BY instance, since
"""


class Version(NamedTuple):
    """The version that an apiserver ran from some time on."""

    instance: str
    version: str
    since: int


def versions_of(store: Store) -> list[Version]:
    found: list[Version] = []
    for instance, rows in groupby(store.all(_VERSIONS), lambda row: row[0]):
        current = None
        for _, version, since, is_announced in rows:
            # A user agent leaves out a release's suffix.
            if current is None or not f"{current}-".startswith((f"{version}-", f"{version}+")):
                is_from_the_start = current is None and not is_announced
                found.append(Version(instance, version, 0 if is_from_the_start else since))
                current = version
    return found


def create_views(store: Store, select: Select, shown: Callable[[str], str]) -> None:
    """`shown` gives a name as the rows have it, which differs under --redact."""
    versions = versions_of(store)
    minor = {each.version: minor_version(each.version) for each in versions}
    old = [name for name, number in minor.items() if 0 < number < _CACHES_NEWEST]
    new = [name for name, number in minor.items() if number >= _CACHES_EXACT]
    cases = "".join(
        f"WHEN instance = {literal(instance)} AND start >= {since} THEN {literal(version)} "
        for instance, version, since in reversed(versions)
    )
    version = f"CASE {cases}ELSE '' END" if cases else "''"
    is_a_check = " OR ".join(f"starts_with(path, {literal(path)})" for path in HEALTH_CHECKS)
    wanted = _has_wanted_version(select, list(minor)), _is_of_the_object(store, select, shown)
    is_selected = " AND ".join(["is_selected", *wanted])
    rows = f"""
        SELECT {version} AS version, * REPLACE ({is_selected} AS is_selected),
            "end" - start AS duration,
            CASE WHEN is_timed AND NOT is_stream THEN "end" - start END AS latency,
            CASE WHEN user <> '' THEN user ELSE client END AS who,
            CASE WHEN resource = '' THEN '' WHEN name <> '' OR verb = 'create' THEN 'resource'
                WHEN namespace <> '' THEN 'namespace' ELSE 'cluster' END AS scope,
            CASE reads WHEN 'newest' THEN coalesce(version IN {literal(old)}, false)
                WHEN 'exact' THEN NOT coalesce(version IN {literal(new)}, false)
                ELSE false END AS is_uncached,
            {is_a_check} AS is_health_check
        FROM all_requests
    """
    # None is built on another, since each layer adds to the planning of every query.
    conditions = {
        "versioned": "true",
        "ended": "has_ended",
        "selected": f"has_ended AND {is_selected}",
        "requests": f"has_ended AND {is_selected} AND {in_window(select)}",
        "listed": f"work = 'api_request' AND {is_selected} AND {in_window(select)}",
    }
    for name, condition in conditions.items():
        store.run(f"CREATE VIEW {name} AS {rows} WHERE {condition}")


def in_window(select: Select, start: str = "start", end: str = '"end"') -> str:
    if not select.has_window:
        return "true"
    return f"{end} >= {select.since} AND {start} <= {min(select.until, LATEST)}"


def _has_wanted_version(select: Select, versions: list[str]) -> str:
    conditions = tuple(each for each in select.where if each.key == "version")
    if not conditions:
        return "true"
    wanted = list(filter(value_test(conditions), ["", *versions]))
    return f"coalesce(version IN {literal(wanted)}, false)"


def _is_of_the_object(store: Store, select: Select, shown: Callable[[str], str]) -> str:
    """Keep a collection's delete only if it can have removed the object that --where names."""
    names = [each.value for each in select.where if each.key == "name" and not each.is_negated]
    if not names:
        return "true"
    is_named = " OR ".join(f"name GLOB {literal(shown(name))}" for name in names)
    homes = store.all(f"SELECT DISTINCT resource, namespace FROM all_requests WHERE {is_named}")
    collections = [*homes, *((resource, "") for resource, _ in homes)]
    is_its_home = f"(resource, namespace) IN {literal(collections)}" if homes else "true"
    took_effect = "NOT is_dry_run AND coalesce(status, 0) NOT BETWEEN 400 AND 499"
    return f"(verb <> 'deletecollection' OR ({took_effect} AND {is_its_home}))"
