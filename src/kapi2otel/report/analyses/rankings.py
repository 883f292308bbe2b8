"""Operations and clients, by the total time of their slow requests."""

from kapi2otel.model.records import Records
from kapi2otel.report.model import ROWS, Coverage, Section
from kapi2otel.report.ranking import Ranking


class Rankings:
    def __init__(self) -> None:
        self._operations, self._clients = Ranking(), Ranking()

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            took, cause, failed = request.duration, request.cause, request.error is not None
            self._operations.add(request.operation, took, cause, failed=failed)
            self._clients.add(request.client, took, cause, failed=failed)

    def section(self, coverage: Coverage) -> Section:
        operations, clients = self._operations, self._clients
        return Section(
            data={"operations": operations.worst(ROWS), "clients": clients.worst(ROWS)},
            tables=[
                operations.table("operations", "Operations by total time", "Operation"),
                clients.table("clients", "Clients by total time", "Client"),
            ],
        )
