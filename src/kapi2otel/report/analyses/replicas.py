"""The replicas side by side."""

from dataclasses import dataclass

from kapi2otel.diagnose.episode import Scene
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.records import Cause
from kapi2otel.model.units import in_ms, rfc3339
from kapi2otel.report.model import Cell, Column, Fit, Section, Table


@dataclass
class InstanceRow:
    instance: str
    service: str
    inputs: list[str]
    first: str | None
    last: str | None
    version: str | None
    requests: int | None  # if the input tells of fast ones
    failed: int
    slow_requests: int
    slow_ms_by_cause: dict[Cause, float]


def instance_rows(scene: Scene, *, of_the_api: bool) -> list[InstanceRow]:
    requests = scene.load.requests.totals()
    return [
        InstanceRow(
            instance=each.name,
            service=each.service,
            inputs=sorted(each.files),
            first=rfc3339(each.first) if each.last else None,
            last=rfc3339(each.last) if each.last else None,
            version=", ".join(sorted(each.versions)) or None,
            requests=requests.get(each.name) if of_the_api else None,
            failed=each.failed_blocks + (scene.load.failures[each.name] if of_the_api else 0),
            slow_requests=each.slow_requests,
            slow_ms_by_cause={cause: in_ms(time) for cause, time in each.slow_time.most_common()},
        )
        for _, each in sorted(scene.instances.items())
        if (each.service in SERVES_THE_API) == of_the_api
    ]


def replicas_section(scene: Scene) -> Section:
    rows = instance_rows(scene, of_the_api=True)
    columns = [Column("Replica", Fit.WIDE), Column("Version", Fit.TEXT)]
    columns += [
        *map(Column, ("Requests", "Failed", "Slow", "Slow time")),
        Column("Mostly", Fit.TEXT),
    ]
    table = Table("replicas", "Replicas", columns, list(map(_cells, rows)))
    table.rows.sort(key=lambda row: -float(row[-2].order or 0))
    table.is_in_terminal = len(rows) > 1
    others = instance_rows(scene, of_the_api=False)
    return Section(data={"instances": rows, "other_components": others}, tables=[table])


def _cells(row: InstanceRow) -> list[Cell]:
    cause = next(iter(row.slow_ms_by_cause), None)
    return [
        Cell(row.instance, leads_to={"instance": row.instance}),
        Cell(row.version or "–"),
        *map(Cell.number, (row.requests or 0, row.failed, row.slow_requests)),
        Cell.duration(sum(row.slow_ms_by_cause.values())) if cause else Cell.number(0),
        Cell(cause or "–", cause=cause),
    ]
