"""Operations and clients, by the total time of their slow requests."""

from kapi2otel.model.places import APISERVER
from kapi2otel.model.records import Records
from kapi2otel.report.model import Coverage, Section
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
        # The server's own work, and its requests to itself, are one client.
        versions = [key for key in clients.names() if key.startswith(f"{APISERVER}/")]
        if versions:
            clients.merge(APISERVER, max(versions))
        return Section(
            data={
                "operations": operations.worst(coverage.rows),
                "clients": clients.worst(coverage.rows),
            },
            tables=[
                operations.table(
                    "operations", "Operations by their slow time", "Operation", coverage.rows
                ),
                clients.table("clients", "Clients by their slow time", "Client", coverage.rows),
            ],
        )
