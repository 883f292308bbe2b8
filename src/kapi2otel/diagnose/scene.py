"""The scene in which detectors look for episodes: the evidence, and what it is measured against."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from kapi2otel.diagnose.coverage import OF_REQUESTS, Coverage, Covered
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.rules.queries import (
    FIELDS,
    FLAGS,
    RequestRule,
    add_evidence,
    create_evidence,
)
from kapi2otel.diagnose.surges import find_stream_shifts
from kapi2otel.diagnose.thresholds import FELT_SHARE, FLOOD, NOISE_SHARE, START_UP
from kapi2otel.diagnose.traffic import create_traffic
from kapi2otel.filters.select import Select
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ETCD, SERVES_THE_API
from kapi2otel.model.units import SECOND
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

_BY_SECOND = f"""
SELECT second_id, kind, {FIELDS}, {FLAGS}, first, last, number, time, longest, worst
FROM (
    SELECT second_id, min(start) AS first, max("end") AS last, count(*) AS number,
        sum(took) AS time, max(took) AS longest,
        arg_max(rowid, took::HUGEINT * 4294967296 - rowid) AS worst_row
    FROM evidence WHERE {{chosen}} GROUP BY ALL
)
JOIN (SELECT * EXCLUDE (second_id), rowid AS worst_row, row_id AS worst FROM evidence)
USING (worst_row)
ORDER BY first, worst_row
"""


class Scene:
    def __init__(self, store: Store, select: Select) -> None:
        create_evidence(store)
        self.store, self.coverage = store, Coverage(store)
        self.versions = select.versions
        by_kind: dict[Kind, list[Evidence]] = {kind: [] for kind in Kind}
        for each in self._load("true"):
            by_kind[each.kind].append(each)
        self._by_kind = {kind: EvidenceSet(items) for kind, items in by_kind.items()}
        self.starts = self.of(Kind.PREPARING, Kind.STARTED, Kind.STARTING_UP, Kind.MEMBER_ID)
        self.servers = [each for each in self.coverage.instances if each.service in SERVES_THE_API]
        self.etcd_members = [each for each in self.coverage.instances if each.service == ETCD]

        self.ticks = create_traffic(store)
        self.stream_shifts = find_stream_shifts(store, self.ticks, is_filtered=bool(select.where))

    def _load(self, chosen: str) -> Iterator[Evidence]:
        shared = cache(tuple[str, ...])  # a day has many seconds, and few names
        for second_id, kind, *rest in self.store.each(_BY_SECOND.format(chosen=chosen)):
            yield Evidence(second_id, Kind(kind), *shared(tuple(rest[:10])), *rest[10:])  # type: ignore[arg-type]

    def gather(self, rule: RequestRule) -> EvidenceSet:
        """Add evidence of a kind that would be too much if it were taken from all of the input."""
        add_evidence(self.store, rule)
        return EvidenceSet(self._load(f"kind = {literal(rule.evidence)}"))

    def of(self, *kinds: Kind) -> EvidenceSet:
        if len(kinds) == 1:
            return self._by_kind[kinds[0]]
        return EvidenceSet(each for kind in kinds for each in self._by_kind[kind].items)

    def above_noise(self, evidence: EvidenceSet) -> EvidenceSet:
        """Leave out the seconds in which hardly any of an instance's requests showed it."""
        counts: Counter[tuple[str, int]] = Counter()
        for each in evidence.items:
            counts[each.instance, each.start // SECOND] += each.count

        def stands_out(each: Evidence) -> bool:
            requests = self.coverage.requests(each.start, each.start, [each.instance])
            return counts[each.instance, each.start // SECOND] >= NOISE_SHARE * requests

        return evidence.where(stands_out)

    def share(self, evidence: EvidenceSet) -> float | None:
        """Return its share of the requests that its instances got meanwhile, if that is known."""
        requests = self.coverage.requests(evidence.start, evidence.end, evidence.instances)
        return evidence.failures / requests if requests else None

    def is_many(self, evidence: EvidenceSet, least: int) -> bool:
        """Tell whether these are requests in numbers, for a server that was as busy as this one."""
        if evidence.failures < least:
            return False
        share = self.share(evidence)
        return share is None or share >= FELT_SHARE or evidence.failures >= FLOOD

    def is_start_up(self, evidence: EvidenceSet) -> bool:
        """Tell whether all of it fell just after its instances had started."""
        if evidence.length > START_UP + SECOND:
            return False
        starts = self.starts.during(evidence.end - START_UP, evidence.start + SECOND)
        return set(evidence.instances) <= set(starts.instances)

    def period_of(self, evidence: EvidenceSet) -> Covered:
        """Return the time for which the input could have shown such evidence."""
        first = evidence.items[0]
        has_requests = self.coverage.requests(evidence.start, evidence.end) > 0
        service = OF_REQUESTS if has_requests and evidence.requests else first.service
        periods = self.coverage.periods(service).overlapping(evidence.start, evidence.end)
        if not periods:
            return Covered(evidence.start, evidence.end, evidence.count)
        return Covered(periods[0].start, periods[-1].end, sum(each.entries for each in periods))

    def replicas(self, start: int, end: int) -> list[str]:
        """Return the apiservers whose input covers some of this time."""
        return [each.name for each in self.servers if each.first <= end and each.last >= start]

    def on(self, instances: list[str]) -> str:
        """Return " on cp-a and cp-b", or nothing where there is only one apiserver to be on."""
        is_plain = len(self.servers) == 1 and instances == [self.servers[0].name]
        return "" if is_plain or not instances else f" on {words.some(instances)}"
