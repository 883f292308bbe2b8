"""Blocks that informers, the scheduler and kubelets print. They are no requests to this server."""

from kapi2otel.model.records import Records, Work
from kapi2otel.report.model import Coverage, Section
from kapi2otel.report.ranking import Ranking


class ClientSide:
    def __init__(self) -> None:
        self._blocks = Ranking()
        self._count = 0

    def add(self, records: Records) -> None:
        for block in records.requests:
            if block.work is Work.CLIENT_SIDE:
                self._count += 1
                name = f"{block.operation} ({block.source.service})"
                self._blocks.add(name, block.duration, block.cause, failed=block.error is not None)

    def section(self, coverage: Coverage) -> Section:
        table = self._blocks.table(
            "client-side", "Client-side blocks", "Block", coverage.rows, with_cause=False
        )
        table.rows = [[row[0]._replace(leads_to=None), *row[1:]] for row in table.rows]
        table.note = "The own work of informers, the scheduler or a kubelet, and not slow requests."
        return Section(
            data={"client_side": self._blocks.worst(coverage.rows)},
            counts={"client_side": self._count},
            tables=[table],
        )
