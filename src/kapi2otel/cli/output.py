"""Everything that goes to standard error: progress, warnings and the summary."""

import os
import shutil
import sys
import time
from typing import TYPE_CHECKING, TextIO

from kapi2otel.model.counts import Count
from kapi2otel.model.text import printable
from kapi2otel.model.words import counted, listed, period, shortened

if TYPE_CHECKING:
    from kapi2otel.pipeline.summary import Summary

_PROGRESS_AFTER_SECONDS = 1.0
_LONGEST_NAME = 100


class _StatusLine:
    is_drawn = False

    @classmethod
    def show(cls, text: str) -> None:
        if sys.stderr.isatty() and (text or cls.is_drawn):
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{text[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)
            cls.is_drawn = bool(text)


def say(text: str) -> None:
    try:
        _StatusLine.show("")
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:  # no one is listening, which is no reason to stop the work
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class ProgressLine:
    def __init__(self, summary: "Summary", *, quiet: bool) -> None:
        self._summary, self._began = summary, time.monotonic()
        self._next = float("inf") if quiet else time.monotonic() + _PROGRESS_AFTER_SECONDS

    def update(self, fraction: float | None) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + 0.25
            counts = self._summary.counts
            done = "" if fraction is None else f"{min(fraction, 1):.0%}, "
            entries, traces = (
                counted(counts[Count.ENTRIES], "entry"),
                counted(counts[Count.TRACES], "trace"),
            )
            left = ""
            if fraction and 0.02 < fraction < 1:
                seconds = (time.monotonic() - self._began) * (1 - fraction) / fraction
                left = (
                    f", about {seconds:.0f} s left"
                    if seconds < 100
                    else f", about {seconds / 60:.0f} min left"
                )
            _StatusLine.show(f"Reading: {done}{entries}, {traces}{left}")

    def announce(self, text: str) -> None:
        if self._next != float("inf"):
            _StatusLine.show(text)

    def clear(self) -> None:
        _StatusLine.show("")


def summary_lines(summary: "Summary", *, has_sent: bool) -> list[str]:
    counts = summary.counts

    def number_of(count: Count, noun: str) -> str:
        return counted(counts[count], noun)

    read = f"Read {number_of(Count.ENTRIES, 'entry')} from {number_of(Count.FILES, 'file')}"
    if summary.first and summary.last:
        read += f", {period(summary.first, summary.last)}"
    lines = [f"{read}."]
    if number := counts[Count.FILES_PASSED_OVER]:
        named = ", ".join(shortened(name, _LONGEST_NAME) for name in summary.passed_over[:3])
        named += ", … (see --summary)" if number > 3 else ""
        lines.append(f"Passed over {counted(number, 'file')} with no log of its own: {named}.")
    if number := counts[Count.FILES_ALREADY_SENT]:
        lines.append(f"Skipped {counted(number, 'file')} that the state file shows as sent.")
    kinds = [
        f"{counts[Count.REQUESTS]:,} request" if counts[Count.REQUESTS] else "",
        f"{counts[Count.BLOCKS]:,} block",
        f"{counts[Count.NESTED]:,} nested",
        f"{counts[Count.ETCD_SPANS]:,} etcd" if counts[Count.ETCD_SPANS] else "",
        f"{counts[Count.STEPS]:,} step",
    ]
    built = f"Built {number_of(Count.TRACES, 'trace')}"
    if counts[Count.SPANS]:
        built += f" of {number_of(Count.SPANS, 'span')} ({', '.join(filter(None, kinds))})"
    if counts[Count.LOG_RECORDS]:
        built += f" and {number_of(Count.LOG_RECORDS, 'log record')}"
    if counts[Count.METRIC_POINTS]:
        built += f" and {number_of(Count.METRIC_POINTS, 'metric point')}"
    lines.append(f"{built}.")
    if counts[Count.ETCD_TRACES_JOINED]:
        joined, logged = counts[Count.ETCD_TRACES_JOINED], counts[Count.ETCD_TRACES]
        lines.append(f"Joined {joined:,} of etcd's {counted(logged, 'trace')} to a request.")
    if counts[Count.UNPARSED] or counts[Count.INCOMPLETE]:
        incomplete = number_of(Count.INCOMPLETE, "block")
        unparsed = number_of(Count.UNPARSED, "entry")
        lines.append(f"Damaged: {incomplete} incomplete, {unparsed} unparsed.")
    if number := counts[Count.MASKED]:
        lines.append(f"Masked what may be a credential in {counted(number, 'item')}.")
    if (unshown := summary.unshown_warnings()) > 0:
        lines.append(f"{counted(unshown, 'more warning')} about damaged input or limits.")
    if filtered := summary.left_out():
        reasons = "; ".join(f"{number:,} ({reason})" for reason, number in filtered.items())
        lines.append(f"Filtered out: {reasons}.")
    if has_sent:
        sent = summary.signals()
        lines.append(f"Accepted: {listed([number_of(e.accepted, e.noun) for e in sent])}.")
        if any(counts[each.rejected] for each in sent):
            lines.append(f"Rejected: {listed([number_of(e.rejected, e.noun) for e in sent])}.")
    if summary.assumed_years:
        years = ", ".join(map(str, sorted(summary.assumed_years)))
        lines.append(f"The log names no year: assumed {years} (see --year).")
    if summary.zone_was_assumed:
        lines.append("The log names no time zone: assumed UTC (see --timezone).")
    return lines
