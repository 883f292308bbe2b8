"""The rows of `requests`: one for each request, or one for each group of them."""

from typing import NamedTuple

from kapi2otel.model.columns import COLUMNS, KEYS, time_as_text
from kapi2otel.store.percentiles import by_group


class Heading(NamedTuple):
    name: str
    sql: str
    kind: str


_MEASURES = [
    *(Heading(name, name, "number") for name in ("requests", "failed", "throttled")),
    *(
        Heading(f"{name}_ms", f"round({name} / 1e6, 3)", "number")
        for name in ("p50", "p99", "max", "total")
    ),
]


class Listing(NamedTuple):
    columns: list[Heading]
    source: str  # what follows FROM

    def query(self, *, times_as_text: bool = True) -> str:
        def cell(column: Heading) -> str:
            if column.kind != "time":
                return column.sql
            return time_as_text(column.sql) if times_as_text else f"timezone('UTC', {column.sql})"

        cells = ", ".join(f'{cell(column)} AS "{column.name}"' for column in self.columns)
        return f"SELECT {cells} FROM {self.source}"


def each_request() -> Listing:
    columns = [Heading(column.name, column.sql, column.kind) for column in COLUMNS]
    return Listing(columns, "listed ORDER BY NOT has_ended, start, id")


def groups(keys: list[str]) -> Listing:
    """Count the requests that ended: in order of time if that is a key, and else the most first."""
    chosen = [KEYS[key] for key in keys]
    cells = [f'{each.sql} AS "{each.name}"' for each in chosen if each.name != "status"]
    rows = f"SELECT {', '.join([*cells, 'status', 'latency'])} FROM listed WHERE has_ended"
    order = [each.name for each in chosen if each.kind == "time"]
    order += ["requests DESC", *(f'"{key}"' for key in keys)]
    columns = [Heading(each.name, f'"{each.name}"', each.kind) for each in chosen]
    return Listing(columns + _MEASURES, f"({by_group(rows, keys)}) ORDER BY {', '.join(order)}")
