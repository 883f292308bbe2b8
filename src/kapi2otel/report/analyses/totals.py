"""How many slow requests there were, and where their time went."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from kapi2otel.model import words
from kapi2otel.model.counts import Count
from kapi2otel.model.records import UNKNOWN, Cause, Records, Work
from kapi2otel.model.units import in_ms
from kapi2otel.model.words import CAUSE_WORDS, WHY_NO_BLOCKS, counted, percent
from kapi2otel.report.model import Coverage, Section

# A cause below this share is not worth a place in a sentence.
_NOTABLE = 0.1


@dataclass
class CauseRow:
    cause: Cause
    total_ms: float
    share: float
    presumed_ms: float
    requests: int


@dataclass
class _Counts:
    requests: int = 0
    failed: int = 0
    streams: int = 0
    with_status: int = 0
    without_block: int = 0
    outside_a_request: int = 0
    unpaired: int = 0


class Totals:
    def __init__(self) -> None:
        self._counts = _Counts()
        self._time: Counter[Cause] = Counter()
        self._presumed: Counter[Cause] = Counter()
        self._requests: Counter[Cause] = Counter()

    def add(self, records: Records) -> None:
        counts = self._counts
        counts.streams += sum(bool(each.trace and each.is_stream) for each in records.requests)
        for request in records.slow_requests():
            counts.requests += 1
            counts.failed += request.error is not None
            counts.with_status += request.is_logged_whole
            counts.without_block += not request.has_block
            counts.outside_a_request += request.work is not Work.API_REQUEST
            counts.unpaired += request.work is Work.UNPAIRED_CALL
            self._requests[request.cause] += 1
            for cause, share in request.shares.items():
                share -= share % 1000  # as in the span's attribute
                self._time[cause] += share
                if request.is_presumed and cause == request.cause:
                    self._presumed[cause] += share

    def causes(self) -> list[CauseRow]:
        total = self._time.total()
        return [
            CauseRow(
                cause,
                in_ms(share),
                round(share / total, 4),
                in_ms(self._presumed[cause]),
                self._requests[cause],
            )
            for cause, share in self._time.most_common()
            if share
        ]

    def section(self, coverage: Coverage) -> Section:
        return Section(
            data={"total_ms": in_ms(self._time.total()), "causes": self.causes()},
            counts=asdict(self._counts) | {"filtered": coverage.filtered},
            findings=list(self._findings(coverage)),
            caveats=self._caveats(coverage),
        )

    def _findings(self, coverage: Coverage) -> Iterator[str]:
        counts, causes = self._counts, self.causes()
        if not causes:
            if coverage.filtered:
                yield "The input shows no slow request within the filters."
            return
        total = words.nanoseconds(self._time.total())
        took = f"{counted(counts.requests, 'slow request')} took {total} in all"
        known = [row for row in causes if row.cause != UNKNOWN]
        notable = known[:1] + [row for row in known[1:3] if row.share >= _NOTABLE]
        shares = [f"{percent(row.share)} {CAUSE_WORDS[row.cause]}" for row in notable]
        shares[:1] = [share.replace(" ", " of the time ", 1) for share in shares[:1]]
        yield f"{took}, {words.listed(shares)}." if shares else f"{took}."
        unknown = next((row.share for row in causes if row.cause == UNKNOWN), 0)
        if unknown >= _NOTABLE:
            why = "the input does not break it down"
            if counts.without_block == counts.requests:
                why = "the input has no Trace blocks, only the timings of whole requests"
            yield f"The cause of {percent(unknown)} of the time is unknown: {why}."

    def _caveats(self, coverage: Coverage) -> list[str]:
        counts, filtered, presumed = self._counts, coverage.filtered, self._presumed.total()
        notes = []
        if counts.requests:
            notes.append(
                "Times by cause, operation and client are of slow requests alone, so they are not "
                "the server's percentiles."
            )
        if not (counts.requests or filtered or coverage.counts[Count.AUDIT_EVENTS]):
            notes.append(WHY_NO_BLOCKS)
        if filtered:
            notes.append(
                f"The filters left out {counted(filtered, 'entry')}; the verdict is on the rest."
            )
        if presumed:
            notes.append(
                f"{words.nanoseconds(presumed)} of the etcd time is presumed: the log does not "
                "time some reads and deletes by themselves."
            )
        if counts.with_status < counts.requests - counts.outside_a_request:
            notes.append(
                "Blocks carry no status code, so more requests may have failed than are shown. "
                "Add the audit log to see them."
            )
        if counts.unpaired:
            notes.append(
                f"{counted(counts.unpaired, 'storage or webhook block')} could not be paired with "
                "a request. Each counts as one here, so its time may be counted twice."
            )
        if counts.streams:
            notes.append(f"Left out: {counted(counts.streams, 'long-running stream')}.")
        if coverage.time.zone_assumed:
            notes.append("The input names no time zone, so its clocks were read as UTC.")
        if coverage.time.year_assumed:
            notes.append("A log names no year, so one was assumed.")
        return notes
