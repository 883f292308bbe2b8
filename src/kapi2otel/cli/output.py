"""Everything that goes to standard error: progress, warnings and the summary."""

import os
import shutil
import sys
import time
from typing import TYPE_CHECKING, TextIO

from kapi2otel.report.words import counted, period
from kapi2otel.text import printable

if TYPE_CHECKING:
    from kapi2otel.pipeline.summary import Summary

_PROGRESS_AFTER_SECONDS = 1.0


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


class Progress:
    def __init__(self, summary: "Summary", *, quiet: bool) -> None:
        self._summary = summary
        self._next = float("inf") if quiet else time.monotonic() + _PROGRESS_AFTER_SECONDS

    def update(self, fraction: float | None) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + 0.25
            counts = self._summary.counts
            done = "" if fraction is None else f"{min(fraction, 1):.0%}, "
            entries, traces = (
                counted(counts["entries"], "entry"),
                counted(counts["traces"], "trace"),
            )
            _StatusLine.show(f"Reading: {done}{entries}, {traces}")

    def announce(self, text: str) -> None:
        if self._next != float("inf"):
            _StatusLine.show(text)

    def clear(self) -> None:
        _StatusLine.show("")


def summary_lines(summary: "Summary", *, has_sent: bool) -> list[str]:
    counts = summary.counts
    read = f"Read {counted(counts['entries'], 'entry')} from {counted(counts['files'], 'file')}"
    if summary.first and summary.last:
        read += f", {period(summary.first, summary.last)}"
    lines = [f"{read}."]
    if number := counts["files_passed_over"]:
        lines.append(f"Passed over {counted(number, 'file')} with no log of its own.")
    if number := counts["files_already_sent"]:
        lines.append(f"Skipped {counted(number, 'file')} that the state file shows as sent.")
    kinds = [
        f"{counts['requests']:,} request" if counts["requests"] else "",
        f"{counts['blocks']:,} block, {counts['nested']:,} nested, {counts['steps']:,} step",
    ]
    built = f"Built {counted(counts['traces'], 'trace')}"
    if counts["spans"]:
        built += f" of {counted(counts['spans'], 'span')} ({', '.join(filter(None, kinds))})"
    if counts["log_records"]:
        built += f" and {counted(counts['log_records'], 'log record')}"
    lines.append(f"{built}.")
    if counts["unparsed"] or counts["incomplete"]:
        incomplete = counted(counts["incomplete"], "block")
        lines.append(
            f"Damaged: {incomplete} incomplete, {counted(counts['unparsed'], 'entry')} unparsed."
        )
    if (unshown := summary.notices["partial"] - 20) > 0:
        lines.append(f"{counted(unshown, 'more warning')} about damaged input or limits.")
    if filtered := summary.filtered():
        reasons = "; ".join(f"{number:,} ({reason})" for reason, number in filtered.items())
        lines.append(f"Filtered out: {reasons}.")
    if has_sent:
        lines.append(f"Accepted: {_items(summary, 'accepted')}.")
        if counts["rejected_spans"] or counts["rejected_log_records"]:
            lines.append(f"Rejected: {_items(summary, 'rejected')}.")
    if summary.assumed_years:
        years = ", ".join(map(str, sorted(summary.assumed_years)))
        lines.append(f"The log names no year: assumed {years} (see --year).")
    if summary.zone_was_assumed:
        lines.append("The log names no time zone: assumed UTC (see --timezone).")
    return lines


def _items(summary: "Summary", outcome: str) -> str:
    spans = counted(summary.counts[f"{outcome}_spans"], "span")
    return f"{spans} and {counted(summary.counts[f'{outcome}_log_records'], 'log record')}"
