"""The rest of an audit event that a file begins in the middle of.

It may be of a body, which can hold a secret and can quote anything, even a log.
"""

import re
from collections.abc import Iterable, Iterator

from kapi2otel import limits
from kapi2otel.formats import gotext, klog
from kapi2otel.formats.catalog import START
from kapi2otel.framing.documents import DOCUMENT_START
from kapi2otel.framing.prefixes import listed_prefix

_EVENT_START = re.compile(r'(?m)^[ \t]*\{\s*"(?:kind": ?"Event"|annotations"|apiVersion": ?"audit)')
_A_LOGS_LINE = re.compile(rf"\n{klog.HEADER}", re.ASCII)


def count_lines(texts: Iterable[str]) -> int:
    """Count the first lines of a text, if they are the rest of an audit event."""
    texts = iter(texts)
    head = next(texts, "")
    if _begins_whole(head):
        return 0
    while not (event := _EVENT_START.search(head)) and _is_all_json(head):
        if len(head) > limits.ENTRY_CHARACTERS or not (text := next(texts, "")):
            break
        head += text
    before = head[: event.start()] if event else head
    up_to_its_time, has_its_time, _ = before.partition('"stageTimestamp"')
    if "auditID" in up_to_its_time or _A_LOGS_LINE.search(before):
        return 0
    ends_as_one = event and before.rstrip(", \t\r\n").endswith("}")
    return before.count("\n") + (event is None) if has_its_time or ends_as_one else 0


def _begins_whole(head: str) -> bool:
    first_line = head.partition("\n")[0]
    is_a_document = head.lstrip().startswith(("{", "[")) and DOCUMENT_START.match(head)
    is_a_record = isinstance(gotext.json_value(first_line), dict)
    return bool(START.match(head) or listed_prefix(first_line) or is_a_document or is_a_record)


def _is_all_json(head: str) -> bool:
    return head.count('":') > head.count("\n") // 2 and not _A_LOGS_LINE.search(head)


def blanked(texts: Iterable[str], lines: int) -> Iterator[str]:
    """Yield a text with its first lines emptied."""
    for text in texts:
        if lines and text:
            *whole, rest = text.split("\n", lines)
            lines -= len(whole)
            if not whole:
                continue
            text = "\n" * len(whole) + ("" if lines else rest)
        yield text
