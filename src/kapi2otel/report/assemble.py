"""The list of analyses, and the report that they make together."""

import json
from dataclasses import asdict, dataclass

from kapi2otel.model.records import Records, Request
from kapi2otel.report.analyses.client_side import ClientSide
from kapi2otel.report.analyses.leases import Leases
from kapi2otel.report.analyses.messages import Messages
from kapi2otel.report.analyses.rankings import Rankings
from kapi2otel.report.analyses.slowest import Slowest
from kapi2otel.report.analyses.stalls import StallRow, Stalls
from kapi2otel.report.analyses.timeline import Timeline
from kapi2otel.report.analyses.totals import CauseRow, Totals
from kapi2otel.report.analyses.webhooks import Webhooks
from kapi2otel.report.model import Analysis, Coverage, Section, Table


@dataclass
class Report:
    heading: str
    coverage: Coverage
    sections: list[Section]
    # What is drawn, rather than listed.
    causes: list[CauseRow]
    stalls: list[StallRow]
    slowest: list[Request]
    timeline: Timeline

    def findings(self) -> list[str]:
        return [finding for section in self.sections for finding in section.findings]

    def caveats(self) -> list[str]:
        return [caveat for section in self.sections for caveat in section.caveats]

    def tables(self, size: int) -> list[Table]:
        tables = (table for section in self.sections for table in section.tables)
        return [table.cut_to(size) for table in tables if table.rows]

    def as_json(self) -> str:
        """Its layout is part of the contract: keys may be added, but none removed or changed."""
        document: dict[str, object] = {
            "schema_version": 1,
            "finding": self.findings(),
            "caveats": self.caveats(),
            "time": self.coverage.time._asdict(),
            "counts": {key: n for section in self.sections for key, n in section.counts.items()},
        }
        for section in self.sections:
            document |= section.data
        return json.dumps(document, indent=2, default=asdict)


class Reporter:
    def __init__(self) -> None:
        self._totals, self._stalls = Totals(), Stalls()
        self._slowest, self._timeline = Slowest(), Timeline()
        # To add a table, write an analysis and give it a row here. They are shown in this order.
        self._analyses: list[Analysis] = [
            self._totals,
            self._stalls,
            Rankings(),
            Leases(),
            Webhooks(),
            ClientSide(),
            Messages(),
            self._slowest,
            self._timeline,
        ]

    def add(self, records: Records) -> None:
        for analysis in self._analyses:
            analysis.add(records)

    def report(self, heading: str, coverage: Coverage) -> Report:
        return Report(
            heading,
            coverage,
            [analysis.section(coverage) for analysis in self._analyses],
            self._totals.causes(),
            self._stalls.rows(),
            self._slowest.requests(),
            self._timeline,
        )
