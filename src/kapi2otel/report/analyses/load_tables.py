"""Who loaded the server, from every audit event and access line."""

from dataclasses import dataclass

from kapi2otel.diagnose.load import DIMENSIONS, MEASURES, Breakdown, Load
from kapi2otel.model.units import SECOND, in_ms, rfc3339
from kapi2otel.report.model import Cell, Column, Coverage, Fit, Section, Table

_WITH_SERIES = 20  # keys of each dimension
_HEADINGS = ("Requests", "Time", "429", "5xx", "No limit", "Uncached")


@dataclass
class LoadRow:
    name: str
    requests: int
    total_ms: float
    throttled: int
    failed: int
    unbounded_lists: int
    uncached_lists: int
    series: list[int] | None


def load_section(load: Load, coverage: Coverage) -> Section:
    frame = load.by["verb"].series
    rows = {dimension: _rows(load.by[dimension], coverage.rows) for dimension in DIMENSIONS}
    data: dict[str, object] = {
        measure: load.total(measure) for measure in MEASURES if measure != "time"
    }
    data |= {
        "total_ms": in_ms(load.total("time")),
        "series_start": rfc3339(frame.first * frame.width * SECOND) if frame.cells else None,
        "series_step_s": frame.width,
        "series": frame.total_row(),
    }
    data |= {f"by_{dimension}": some for dimension, some in rows.items()}
    has_users = any(row.name for row in rows["user"])
    tables = [
        _table(dimension, some, len(load.by[dimension].totals["requests"]))
        for dimension, some in rows.items()
        if has_users or dimension != "user"
    ]
    for table in tables[:1]:
        table.is_in_terminal = True
        table.note = "Every request that ended, fast ones too. The last two columns count lists."
    return Section(data={"load": data}, tables=tables)


def _rows(breakdown: Breakdown, size: int) -> list[LoadRow]:
    totals = breakdown.totals
    return [
        LoadRow(
            name=str(key or ""),
            requests=totals["requests"][key],
            total_ms=in_ms(totals["time"][key]),
            throttled=totals["throttled"][key],
            failed=totals["failed"][key],
            unbounded_lists=totals["unbounded_lists"][key],
            uncached_lists=totals["uncached_lists"][key],
            series=breakdown.series.row(key) if rank < _WITH_SERIES else None,
        )
        for rank, key in enumerate(breakdown.heaviest()[:size])
    ]


def _table(dimension: str, rows: list[LoadRow], keys: int) -> Table:
    cells = [
        [
            Cell(row.name, leads_to={dimension: row.name}) if row.name else Cell("(none)"),
            Cell.number(row.requests),
            Cell.duration(row.total_ms),
            *map(Cell.number, (row.throttled, row.failed, row.unbounded_lists, row.uncached_lists)),
        ]
        for row in rows
    ]
    columns = [Column(dimension.title(), Fit.WIDE), *map(Column, _HEADINGS)]
    title, unlisted = f"Load by {dimension}", keys - len(rows)
    return Table(f"load-by-{dimension}", title, columns, cells, "", unlisted, is_in_terminal=False)
