"""Finding the entries in a line that has lost its breaks."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from kapi2otel.formats import audit, klog, trace
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.model.places import LINE

_AFTER_LEVEL = klog.HEADER.removeprefix("[IWEF]")
# Where an entry begins in a line that has lost its breaks, each with a quick sign of its presence.
_BEGINNINGS = [
    (sign, re.compile(pattern, re.ASCII))
    for sign, pattern in (
        ("] ", rf'[IWEF](?<!std(?:out|err) [FP] .)(?<!\dZ .)(?<!".)(?<!\\n.){_AFTER_LEVEL}'),
        ('"ts":', r'\{(?<= .)(?<!std(?:out|err) [FP] .)(?<!\dZ .)"(?:level":"\w+","ts|ts)":'),
        (" std", rf"(?<= ){ISO_TIME} std(?:out|err) [FP] "),
    )
]
_BLOCK_END = re.compile(rf"s{trace.END_PATTERN} ")
_HEADER = re.compile(rf"(?<![^ ]){klog.HEADER}", re.ASCII)
_CRI = re.compile(rf"{ISO_TIME} std(?:out|err) [FP] ")
_AUDIT_EVENT = re.compile(r'auditID\\*": ?\\*"[^"]{0,200}", ?\\*"stage')
_decode = json.JSONDecoder(strict=False).raw_decode


def restore_breaks(position: int, line: str) -> list[tuple[int, str]]:
    # A header inside an envelope or an audit event is part of a string, not a new entry.
    if line.startswith(('{"', 'time="')) and not line.startswith(('{"level":', '{"ts":')):
        return [(position, line)]
    is_the_start = position % LINE == 0 and not _CRI.match(line)
    if is_the_start and audit.is_the_rest_of_one(line) and not _HEADER.match(line):
        return [(position, line)]
    if _CRI.match(line):  # it may hold any part of a longer line
        cuts = {found.start() for found in _CRI.finditer(line)}
    else:
        cuts = {end.end() for end in _BLOCK_END.finditer(line)}
        for sign, beginning in _BEGINNINGS:
            if sign in line:
                cuts.update(found.start() for found in beginning.finditer(line))
        cuts = set(_outside_audit_events(sorted(cuts), line))
    bounds = sorted({0, *cuts, len(line)})
    return [(position + a, line[a:b]) for a, b in pairwise(bounds)] or [(position, line)]


def _outside_audit_events(cuts: list[int], line: str) -> Iterator[int]:
    end, event = 0, _AUDIT_EVENT.search(line) if "auditID" in line else None
    for cut in cuts:
        while event and event.start() < cut:
            try:
                end = _decode(line, line.rindex("{", end, event.start()))[1]
            except (ValueError, RecursionError):  # it is cut short or quoted, so its end is unknown
                return
            event = _AUDIT_EVENT.search(line, max(end, event.end()))
        if cut >= end:
            yield cut


def is_collapsed(lines: list[str]) -> bool:
    """Tell whether most of the klog headers in a sample share their line with others."""
    sample = (line for line in lines if " stdout P " not in line[:50])
    headers = [len(_HEADER.findall(_AUDIT_EVENT.split(line, 1)[0])) for line in sample]
    return 2 * sum(number for number in headers if number > 1) > sum(headers)
