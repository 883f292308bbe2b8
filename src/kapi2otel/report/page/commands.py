"""What the page must know to offer a command that gives the same requests as its list."""

from collections import Counter
from typing import Any

from kapi2otel.filters.where import Condition
from kapi2otel.model.units import LATEST, MS
from kapi2otel.report.context import Context
from kapi2otel.store.database import Store

_FACTS = """
SELECT bool_and(is_logged_whole), bool_and(is_logged_whole = (status IS NOT NULL)),
    bool_or(is_audited) AND min(duration) > 0
FROM requests WHERE work = 'api_request'
"""
_OPERATIONS = """
SELECT DISTINCT operation, verb, resource || '/' || subresource FROM requests
WHERE is_slow AND work = 'api_request'
"""


def command_facts(context: Context, arguments: list[str]) -> dict[str, Any]:
    store, select = context.store, context.select
    ((all_are_logged, logged_have_a_status, can_leave_out_unended),) = store.all(_FACTS)
    flags = [word for condition in select.where for word in ("--where", str(condition))]
    if select.min_duration or can_leave_out_unended:
        flags += ["--min-duration", f"{select.min_duration or 1}ns"]
    # A second value of a key would widen the filter, not narrow it.
    taken = {each.key for each in select.where if not each.is_negated}
    logged = [] if all_are_logged else ["status!="] if logged_have_a_status else None
    return {
        "inputs": arguments,
        "flags": flags,
        "since": select.since / MS or None,
        "until": select.until / MS if select.until < LATEST else None,
        "taken": sorted(taken | ({"verb"} if "name" in taken else set())),
        "only": {"slow": ["cause!="], "logged": logged},
        "operations": _operations(store),
        "lookalikes": {key: _lookalikes(store, key) for key in ("client", "instance")},
    }


def _operations(store: Store) -> list[tuple[str, list[str]]]:
    """Return the conditions for each operation that a verb and a resource pick out."""
    rows = store.all(_OPERATIONS)
    by_name, by_route = Counter(row[0] for row in rows), Counter(row[1:] for row in rows)
    return [
        (operation, [f"verb={verb}", f"resource={resource}"])
        for operation, verb, resource in sorted(rows)
        if by_name[operation] == by_route[verb, resource] == 1
    ]


def _lookalikes(store: Store, key: str) -> list[tuple[str, str]]:
    """Return each value with another that it matches in --where, as `kubectl` does `kubectl/v1`."""
    values = {value for (value,) in store.all(f"SELECT DISTINCT {key} FROM requests")}
    return [
        (name, other)
        for name in sorted(values)
        for other in sorted(values)
        if name != other and name in other and Condition(key, name).matches(other)
    ]
