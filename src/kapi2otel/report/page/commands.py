"""What the page must know to offer a command that gives all of the requests of its list."""

from typing import Any

from kapi2otel.filters.where import Condition
from kapi2otel.model.columns import KEYS
from kapi2otel.model.text import printable
from kapi2otel.model.units import LATEST, MS
from kapi2otel.report.context import Context
from kapi2otel.report.page.links import KINDS
from kapi2otel.store.database import Store

# Conditions of --where for a kind, each with what it really selects. The input decides if one fits.
_SPELLINGS = [
    ("failed", ["status=4xx", "status=5xx"], "status >= 400"),
    ("failed", ["error!="], f"{KEYS['error'].sql} IS NOT NULL"),
    ("5xx", ["status=5xx"], "status >= 500"),
    ("write", ["verb=write"], KINDS["write"].sql),
    ("slow", ["cause!="], "is_slow"),
    ("unended", ["duration_ms="], "NOT is_timed"),
    ("no-watch", ["verb!=watch"], "verb <> 'watch'"),
    ("logged", [], "true"),
    ("logged", ["duration_ms!="], "is_timed"),
    ("logged", ["duration_ms!=", "status!="], "is_timed AND status IS NOT NULL"),
]
_DESCRIBING = "status", "user", "verb", "resource", "namespace", "cause"
_MOST_VALUES = 4


def command_facts(context: Context, arguments: list[str]) -> dict[str, Any]:
    store, select = context.store, context.select
    flags = [word for condition in select.where for word in ("--where", str(condition))]
    if select.min_duration:
        flags += ["--min-duration", f"{select.min_duration}ns"]
    tests = [
        f"bool_and((({KINDS[kind].sql}) IS TRUE) = (({sql}) IS TRUE))"
        for kind, _, sql in _SPELLINGS
    ]
    kinds: dict[str, list[str]] = {}
    fits = store.value(f"SELECT [{', '.join(tests)}] FROM listed")
    for (kind, conditions, _), does_fit in zip(_SPELLINGS, fits, strict=True):
        if does_fit:
            kinds.setdefault(kind, conditions)
    return {
        "inputs": arguments,
        "flags": flags,
        "since": select.since / MS or None,
        "until": select.until / MS if select.until < LATEST else None,
        # A second value of a key would widen the filter, not narrow it.
        "taken": sorted({each.key for each in select.where if not each.is_negated}),
        "kinds": kinds,
        "sets": _sets(store),
        "lookalikes": {key: _lookalikes(store, key) for key in ("client", "instance", "verb")},
    }


def _sets(store: Store) -> dict[str, Any]:
    """No filter gives just a set. Return the narrowest plain ones that miss none of it."""
    lists = [f"list(DISTINCT coalesce({KEYS[key].sql}::VARCHAR, ''))" for key in _DESCRIBING]
    rows = store.all(f"""
        SELECT "set", least(min("end"), max(start)), max(start), {", ".join(lists)}
        FROM sets JOIN versioned USING (id) WHERE work = 'api_request' GROUP BY ALL ORDER BY 1
    """)
    return {
        printable(name): {
            "since": since // MS,
            "until": until // MS + 1,
            "values": {
                key: sorted(map(printable, values))
                for key, values in zip(_DESCRIBING, columns, strict=True)
                if len(values) <= _MOST_VALUES and all(values)
            },
        }
        for name, since, until, *columns in rows
    }


def _lookalikes(store: Store, key: str) -> list[tuple[str, str]]:
    """Return each value with another that it matches in --where, as `kubectl` does `kubectl/v1`."""
    values = sorted(value for (value,) in store.all(f"SELECT DISTINCT {key} FROM listed"))
    return [
        (name, other)
        for name in values
        for other in values
        if name != other and name in other and Condition(key, name).matches(other)
    ]
