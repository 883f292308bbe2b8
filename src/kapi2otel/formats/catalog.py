"""The table of formats, and the patterns that framing makes of it.

To add a format, write its module and give it a row here. The first row that fits a line is taken.
"""

import re
from collections.abc import Iterable

from kapi2otel.formats import (
    access,
    audit,
    console,
    cut_klog,
    etcd,
    klog,
    plain,
    structured,
    timeouts,
    trace,
)
from kapi2otel.model.entries import Format

FORMATS = (
    trace.KLOG_BLOCK,
    access.ACCESS,
    timeouts.TIMEOUT,
    klog.KLOG,
    trace.BARE_BLOCK,
    trace.FRAGMENT,
    audit.AUDIT,
    structured.JSON,
    etcd.CAPNSLOG,
    console.ZAP,
    console.LOGRUS,
    console.GRPC,
    cut_klog.CUT_KLOG,
    structured.LOGFMT,
    plain.TEXT,
)

BY_NAME: dict[str | None, Format] = {format.name: format for format in FORMATS}
_WITH_HEADER = [format for format in FORMATS if format.has_klog_header]
_OTHERS = [format for format in FORMATS if not format.has_klog_header and not format.is_loose]


def _any_of(formats: Iterable[Format]) -> str:
    return "|".join(f"(?P<{format.name}>{format.begins})" for format in formats)


# In these two and in WHOLE_ENTRIES, the last group of a match is named for its format.
START = re.compile(rf"{klog.HEADER}(?:{_any_of(_WITH_HEADER)})|{_any_of(_OTHERS)}", re.ASCII)
LOOSE_START = re.compile(_any_of(format for format in FORMATS if format.is_loose), re.ASCII)


def _klog_run(format: Format) -> str:
    """Return a pattern for one-line entries of one minute, the last of which is surely whole."""
    earlier = [other.begins for other in _WITH_HEADER[: _WITH_HEADER.index(format)]]
    # A line that announces the version changes the source of those after it.
    rivals = "|".join([*earlier, "Version: "])
    rest = rf"{klog.SECONDS}{klog.PID_AND_CALLER} (?!{rivals})(?:{format.begins}).{{0,8000}}+"
    minute = f"{format.name}_minute"
    return (
        rf"(?P<{format.name}>[IWEF](?P<{minute}>{klog.MINUTE}){rest}"
        rf"(?:\n[IWEF](?P={minute}){rest})*(?=\n{klog.HEADER}))"
    )


# Nearly all of a plain log can be framed without a look at each line: runs, and whole blocks.
_RUNS = "|".join(
    f"(?P<{format.name}>{format.run})" if format.run else _klog_run(format)
    for format in FORMATS
    if format.comes_in_batches
)
WHOLE_ENTRIES = re.compile(
    rf"\n(?:{_RUNS}|(?P<{trace.KLOG_BLOCK.name}>{klog.HEADER}{trace.WHOLE_BLOCK}(?=\n)))", re.ASCII
)

# Where a log's own text begins, behind a prefix of any kind.
ANCHOR = re.compile(
    rf"{klog.HEADER}|{trace.HEADER_PATTERN}|{trace.LINE_PATTERN}|{etcd.CAPNSLOG_HEADER}"
    r'|\{"(?:level":"\w+","ts"|ts"|kind":"Event","apiVersion"):',
    re.ASCII,
)

SIGN_OF_A_LOG = re.compile("|".join(format.sign for format in FORMATS if format.sign), re.ASCII)
