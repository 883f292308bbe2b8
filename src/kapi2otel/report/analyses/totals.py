"""How many slow requests there were, and where their time went."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from kapi2otel.model.counts import Count
from kapi2otel.model.records import UNKNOWN, Cause, Records, Work
from kapi2otel.model.units import in_ms
from kapi2otel.report import words
from kapi2otel.report.model import Coverage, Section
from kapi2otel.report.words import (
    CAUSE_NAMES,
    CAUSE_WORDS,
    WHY_NO_BLOCKS,
    counted,
    percent,
)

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
            scope = " within the filters" if coverage.filtered else ""
            yield f"The input shows no slow request{scope}."
            return
        total = words.nanoseconds(self._time.total())
        took = f"{counted(counts.requests, 'slow request')} took {total}"
        unknown = next((row.share for row in causes if row.cause == UNKNOWN), 0)
        known = [row for row in causes if row.cause != UNKNOWN]
        if counts.without_block == counts.requests:
            yield (
                f"The cause of {percent(unknown)} of the time is unknown: the input has no Trace "
                "blocks, only the timings of whole requests."
            )
        elif causes[0].cause == UNKNOWN:
            yield (
                f"The cause of {percent(unknown)} of the time is unknown: the log is silent on it."
            )
        if not known:
            yield f"{took} in all."
            return
        notable = known[:1] + [row for row in known[1:3] if row.share >= _NOTABLE]
        shares = [f"{percent(row.share)} {CAUSE_WORDS[row.cause]}" for row in notable]
        shares[0] = shares[0].replace(" ", " of the time ", 1)
        if known[0] is causes[0] and counts.without_block < counts.requests:
            yield f"The main cause was {CAUSE_NAMES.get(known[0].cause, known[0].cause)}."
        yield f"{took} in all, {words.listed(shares)}."

    def _caveats(self, coverage: Coverage) -> list[str]:
        counts, filtered, presumed = self._counts, coverage.filtered, self._presumed.total()
        notes = [
            "The log holds only requests past the server's threshold (500 ms for most), so these "
            "are not the server's percentiles."
        ]
        if not (counts.requests or filtered or coverage.counts[Count.AUDIT_EVENTS]):
            notes.append(WHY_NO_BLOCKS)
        if filtered:
            notes.append(f"The filters left out {counted(filtered, 'entry')}.")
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
