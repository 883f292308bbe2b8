"""The list of analyses, and the report that they make together."""

import json
from dataclasses import dataclass
from typing import Any

from kapi2otel import limits
from kapi2otel.diagnose.diagnosis import diagnose
from kapi2otel.filters.select import Select
from kapi2otel.model import words
from kapi2otel.report.analyses.episodes import episodes_section
from kapi2otel.report.analyses.leases import leases_section
from kapi2otel.report.analyses.load_tables import load_section
from kapi2otel.report.analyses.messages import messages_section
from kapi2otel.report.analyses.objectives import objectives_section
from kapi2otel.report.analyses.rankings import rankings_section, slowest_section
from kapi2otel.report.analyses.replicas import replicas_section
from kapi2otel.report.analyses.stalls import stalls_section
from kapi2otel.report.analyses.totals import totals_section
from kapi2otel.report.analyses.webhooks import webhooks_section
from kapi2otel.report.context import Context
from kapi2otel.report.model import InputFacts, Section, Table
from kapi2otel.report.screen import Screen, screen_of
from kapi2otel.store.database import Store

# To add a table, write an analysis and give it a row here. They are shown in this order.
_ANALYSES = (
    episodes_section,
    replicas_section,
    load_section,
    totals_section,
    stalls_section,
    rankings_section,
    leases_section,
    webhooks_section,
    objectives_section,
    messages_section,
    slowest_section,
)


@dataclass
class Report:
    heading: str
    screen: Screen
    sections: list[Section]
    context: Context

    def findings(self) -> list[str]:
        return [finding for section in self.sections for finding in section.findings]

    def caveats(self) -> list[str]:
        return [caveat for section in self.sections for caveat in section.caveats]

    def tables(self, size: int, *, every_one: bool) -> list[Table]:
        tables = (table for section in self.sections for table in section.tables if table.rows)
        return [table.cut_to(size) for table in tables if every_one or table.bears_on_the_verdict]

    def data(self) -> dict[str, Any]:
        return {key: value for section in self.sections for key, value in section.data.items()}

    def meets_objectives(self) -> bool | None:
        """Tell whether Kubernetes' latency objectives are met, if the input can show that."""
        rows = self.data()["slo"]
        return all(row["met"] for row in rows) if rows else None

    def as_json(self) -> str:
        """Its layout is part of the contract: keys may be added, but none removed or changed."""
        document: dict[str, object] = {
            "schema_version": 1,
            "finding": [" ".join([self.screen.headline, *self.screen.notes]), *self.findings()],
            "caveats": self.caveats(),
            "time": self.context.input.time._asdict(),
            "counts": {key: n for section in self.sections for key, n in section.counts.items()},
        }
        return json.dumps(document | self.data(), indent=2)


def build_report(
    store: Store, facts: InputFacts, select: Select, rows: int | None = None
) -> Report:
    rows = rows or limits.ROWS
    context = Context(store, diagnose(store, select, rows), facts, select, rows)
    sections = [analysis(context) for analysis in _ANALYSES]
    return Report(_heading(context), screen_of(context), sections, context)


def _heading(context: Context) -> str:
    name, time = context.input.name, context.input.time
    if not (time.first and time.last):
        return name
    first, last = (each[:19].replace("T", " ") for each in (time.first, time.last))
    servers = len(context.diagnosis.scene.servers)
    requests = context.store.value("SELECT coalesce(sum(number), 0) FROM load")
    sizes = [words.counted(servers, "apiserver")] if servers > 1 else []
    sizes += [words.counted(requests, "request")] if requests else []
    period = f"{first} to {last[11:] if time.is_one_day else last} UTC"
    return f"{name}: {period}; {', '.join(sizes)}".removesuffix("; ")
