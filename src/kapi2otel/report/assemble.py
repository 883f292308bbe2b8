"""The list of analyses, and the report that they make together."""

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

from kapi2otel.diagnose.diagnosis import Diagnosis, diagnose
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.observations import Observations, observe
from kapi2otel.model.records import Records, Request
from kapi2otel.model.words import moment
from kapi2otel.report.analyses.client_side import ClientSide
from kapi2otel.report.analyses.episodes import episodes_section
from kapi2otel.report.analyses.leases import Leases
from kapi2otel.report.analyses.load_tables import load_section
from kapi2otel.report.analyses.messages import Messages
from kapi2otel.report.analyses.rankings import Rankings
from kapi2otel.report.analyses.replicas import replicas_section
from kapi2otel.report.analyses.slowest import Slowest
from kapi2otel.report.analyses.stalls import Stalls
from kapi2otel.report.analyses.timeline import Timeline
from kapi2otel.report.analyses.totals import CauseRow, Totals
from kapi2otel.report.analyses.webhooks import Webhooks
from kapi2otel.report.model import ROWS, Analysis, Coverage, Section, Table


@dataclass
class Report:
    heading: str
    coverage: Coverage
    sections: list[Section]
    # What is drawn, rather than listed.
    diagnosis: Diagnosis
    causes: list[CauseRow]
    slowest: list[Request]
    timeline: Timeline

    def findings(self) -> list[str]:
        """The first is the verdict."""
        return [finding for section in self.sections for finding in section.findings]

    def caveats(self) -> list[str]:
        return [caveat for section in self.sections for caveat in section.caveats]

    def tables(self, size: int) -> list[Table]:
        tables = (table for section in self.sections for table in section.tables)
        return [table.cut_to(size) for table in tables if table.rows]

    def when(self, episode: Episode) -> str:
        start, end = (moment(time)[:19] for time in (episode.start, episode.end))
        first = start[11:] if self.coverage.time.is_one_day else start
        return first if start == end else f"{first}–{end[11:] if start[:10] == end[:10] else end}"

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


class Digest(NamedTuple):
    """What the report needs of one batch."""

    records: Records
    seen: Observations


def digest(records: Records) -> Digest:
    """This runs in the workers, so the many requests that are only counted go no further."""
    listed = [each for each in records.requests if each.trace or (each.status or 0) >= 429]
    return Digest(Records(listed, records.logs), observe(records))


class Reporter:
    def __init__(self, rows: int = ROWS, *, for_a_page: bool = False) -> None:
        self._rows = rows
        self._seen = Observations()
        self._totals, self._slowest = Totals(), Slowest(rows)
        self._timeline = Timeline(keeps_requests=for_a_page)
        # To add a table, write an analysis and give it a row here. They are shown in this order.
        self._analyses: list[Analysis] = [
            self._totals,
            Stalls(),
            Rankings(),
            Leases(),
            Webhooks(self._seen),
            ClientSide(),
            Messages(),
            self._slowest,
            self._timeline,
        ]

    def add(self, batch: Digest) -> None:
        self._seen.absorb(batch.seen)
        for analysis in self._analyses:
            analysis.add(batch.records)

    def report(self, heading: str, coverage: Coverage) -> Report:
        coverage = coverage._replace(rows=self._rows)
        diagnosis = diagnose(self._seen, is_filtered=bool(coverage.filtered))
        sections = [
            episodes_section(diagnosis),
            replicas_section(diagnosis.scene),
            load_section(self._seen.load, coverage),
            *(analysis.section(coverage) for analysis in self._analyses),
        ]
        causes, slowest = self._totals.causes(), self._slowest.requests()
        return Report(heading, coverage, sections, diagnosis, causes, slowest, self._timeline)
