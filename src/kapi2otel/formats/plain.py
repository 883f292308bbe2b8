"""Text in no other format: a panic, a file's header, CoreDNS's lines, or an export's message."""

import re

from kapi2otel.formats import access, clocks, etcd, klog, timeouts, trace
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.places import ETCD
from kapi2otel.model.records import DEBUG, ERROR, FATAL, INFO
from kapi2otel.model.text import Value, valid_unicode

FILE_HEADER = "Log file created at: "
_LEVEL_TAG = r"\[(?:DEBUG|INFO|WARNING|ERROR|FATAL)\] "
_TAGGED = re.compile(_LEVEL_TAG)
_FATAL_SIGNALS = ("SIGABRT: ", "SIGBUS: ", "SIGILL: ", "SIGQUIT: ", "SIGSEGV: ")
_CRASH = ("panic: ", "fatal error: ", *_FATAL_SIGNALS)  # as Go's runtime ends a process
_HTTP_ERROR = "http: Accept error: "  # Go's server prints it with no header
LAST_WORDS = (*_CRASH, _HTTP_ERROR, "Error: ")
_SPANS_LINES = (FILE_HEADER, *_CRASH, "goroutine ", "SIG")
_OWN_TIME = re.compile(f"(?:{FILE_HEADER})?{clocks.DATED_LINE}", re.ASCII)
# The first line of what journalctl prints. Its other lines may have neither year nor zone.
JOURNAL_HEADER = re.compile(r"-- (?:Logs|Journal) begins? at .*ends? at \w+ (\S+ \S+) ?([^ .]*)")
# By first letter: debug, trace, info, notice, warning, error, fatal, panic, critical.
_SEVERITIES = {**klog.SEVERITIES, "D": DEBUG, "T": DEBUG, "N": INFO, "P": FATAL, "C": FATAL}


def severity_of(level: str) -> int:
    return 0 if level == "DEFAULT" else _SEVERITIES.get(level.lstrip()[:1].upper(), 0)


def add_text(
    entry: Entry, severity: int, body: str, attributes: dict[str, Value], facts: Facts
) -> None:
    if trace.LINE.search(body):
        facts.add_unparsed(entry, body, "this text holds a block, in a form that is not known")
    else:
        add_line(entry, severity, body, attributes, facts)


def add_line(
    entry: Entry, severity: int, body: str, attributes: dict[str, Value], facts: Facts
) -> None:
    """Add a message that comes without klog's header."""
    if etcd.wrote(entry, attributes):
        etcd.add_line(entry, severity, body, attributes, facts)
        return
    facts.add_log(entry, severity, body, attributes)
    access.add_request(entry, body, attributes, facts)
    timeouts.add_timeout(entry, body, attributes, facts)


def _read(entry: Entry, facts: Facts) -> None:
    text = entry.text
    if entry.header:
        level, path, number = entry.header
        attributes = klog.attributes_of(valid_unicode(f"{path}:{number}"), text)
        add_text(entry, severity_of(level), text, attributes, facts)
    elif text.startswith(_HTTP_ERROR):
        add_text(entry, ERROR, text, {}, facts)
    elif entry.source.component == ETCD and not text.startswith(_CRASH):
        etcd.add_text_line(entry, 0, text, {}, facts)
    elif _TAGGED.match(text):
        add_text(entry, severity_of(text[1]), text, {}, facts)
    else:
        add_text(entry, FATAL if text.startswith(_CRASH) else 0, text, {}, facts)


def _clock(text: str) -> Clue:
    if own := _OWN_TIME.match(text):
        return clocks.own_time(own[1])
    return trace.clock(text) if trace.HEADER.search(text) else NO_CLUE


def continues(entry: Entry, previous: str, line: str) -> bool:
    return entry.header is not None or line[0] in " \t" or entry.text.startswith(_SPANS_LINES)


TEXT = Format(
    name="text",
    begins=rf"{_LEVEL_TAG}|\d{{4}}/\d\d/\d\d \d\d:|{FILE_HEADER}|{'|'.join(_CRASH)}"
    "|http: (?:Accept error|TLS handshake error|superfluous|panic serving)",
    read=_read,
    clock=_clock,
    continues=continues,
    sign=rf"{_LEVEL_TAG}plugin/|{FILE_HEADER}|k8s_control_plane_component|{_HTTP_ERROR}",
    is_loose=True,
)
