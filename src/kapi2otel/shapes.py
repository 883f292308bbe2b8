"""How the lines of a log begin. Framing needs no more than this; the grammar reads blocks."""

import re

KLOG_CLOCK = r"[IWEF][01]\d[0-3]\d [0-2]\d:[0-5]\d:[0-6]\d\.\d{6}"
KLOG_HEADER = rf"{KLOG_CLOCK} +\d+ [^\s\]]{{1,200}}\] ?"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
LEVEL_TAG = r"\[(?:DEBUG|INFO|WARNING|ERROR|FATAL)\] "
FILE_HEADER = "Log file created at: "

BLOCK_HEADER = r'Trace(?:\[\d{1,19}\]:)? \\*"'
BLOCK_BODY = r"Trace\[\d{1,19}\]: "
ACCESS_LINE = r'"HTTP" verb=|verb="[A-Z]+" URI=|(?:GET|PUT|POST|PATCH|DELETE|HEAD) /\S*: \('

# The group that matches last names the kind of entry.
START = re.compile(
    rf"{KLOG_HEADER}(?:(?P<klog_block>{BLOCK_HEADER})|(?P<access>{ACCESS_LINE})|(?P<klog>))"
    rf"|(?:{LEVEL_TAG}\S+ )?(?P<block>{BLOCK_HEADER})"
    rf"|(?P<body>{BLOCK_BODY})"
    r'|(?P<audit>\{"kind": ?"Event", ?"apiVersion": ?"audit\.k8s\.io/)'
    r'|(?P<json>\{"(?:level":"\w+","ts":|ts":[\d.]+,"(?:caller|logger|msg)":))',
    re.ASCII,
)
KLOG_KINDS = frozenset({"klog", "klog_run", "klog_block", "access"})

# Nearly all of a plain log can be framed without looking at each line: whole blocks, and ordinary
# one-line entries. Those of one minute in a row travel as a single entry of the kind "klog_run".
_ORDINARY = (
    rf":[0-5]\d\.\d{{6}} ++\d++ [^\s\]]{{1,200}}+\] (?!Trace|Version: |{ACCESS_LINE}).{{0,8000}}+"
)
WHOLE_ENTRIES = re.compile(
    rf"\n(?:(?P<klog_run>[IWEF](?P<minute>[01]\d[0-3]\d [0-2]\d:[0-5]\d){_ORDINARY}"
    rf"(?:\n[IWEF](?P=minute){_ORDINARY})*(?=\n{KLOG_CLOCK} +\d+ [^\s\]]{{1,200}}\]))"
    rf'|(?P<klog_block>{KLOG_HEADER}(?P<id>Trace\[\d{{1,18}}\]: )".*+(?<=\):)'
    r"(?:\n(?P=id)(?!\[[\d.]).*+(?<=[)\]]))*+\n(?P=id)\[\S+\] \[\S+\] END(?=\n)))",
    re.ASCII,
)

# Where a log's own text begins, behind a prefix of any kind.
ANCHOR = re.compile(
    rf"{KLOG_HEADER}|{BLOCK_HEADER}|{BLOCK_BODY}"
    r'|\{"(?:level":"\w+","ts"|ts"|kind":"Event","apiVersion"):',
    re.ASCII,
)

# Signs of a log in raw text, whatever quoting an export has put around it.
SIGN_OF_A_LOG = re.compile(
    rf"{KLOG_HEADER}|{BLOCK_BODY}|Trace \\*\"+[A-Za-z][^\n]{{0,300}} \(started "
    r'|auditID\\*"+ ?:|\{\\*"+(?:ts|level)\\*"+ ?:[^\n]{0,300}msg\\*"+ ?:'
    rf"|k8s_control_plane_component|level=\w+ msg=|{LEVEL_TAG}plugin/|{FILE_HEADER}",
    re.ASCII,
)
