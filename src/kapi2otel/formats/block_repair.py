"""Reading a block that may have been collapsed, quoted, or cut on its way here."""

import html
import re

from lark import LarkError

from kapi2otel.errors import BlockError
from kapi2otel.formats import clocks, gotext
from kapi2otel.formats.block_parser import FOLD, GRAMMAR, parse
from kapi2otel.model.facts import Block
from kapi2otel.model.units import DAY, MS, utc

_ID = re.compile(GRAMMAR.pattern("ID_PATTERN"))
_CUT_HEADER = re.compile(GRAMMAR.pattern("CUT_HEADER_PATTERN"))
_END = re.compile(GRAMMAR.pattern("END"))
_OLDEST_LINE = re.compile(rf" ({GRAMMAR.pattern('OLDEST_LINE_PATTERN')})")


def read_block(text: str, written_at: int | None = None) -> tuple[Block, list[str]]:
    """Parse text that starts at `Trace`. Return the block and any lines that had to be left out.

    `written_at` is the wall time of its klog header.
    """
    text = _one_line_each(text)
    try:
        return parse(text), []
    except LarkError:
        header, *body = _undo_pasting(text).split("\n")
    for repaired in (header, header.replace(FOLD, " ")):  # a mail program breaks lines at spaces
        if _is_block(repaired):
            return _read_damaged(repaired, body)
    return _read_with_cut_header(header, body, written_at)


def _read_with_cut_header(
    header: str, body: list[str], written_at: int | None
) -> tuple[Block, list[str]]:
    """A block is written as it ends, so its klog header and its END line give its times."""
    cut, end = _CUT_HEADER.fullmatch(header), _END.match(f"\n{body[-1]}") if body else None
    total = gotext.duration(end[1]) if end else None
    if not cut or total is None or written_at is None or not 0 <= total < DAY:
        raise BlockError("its header is cut short or changed")
    _, name, fields, lost = cut.groups("")
    start, is_legacy = utc(written_at - total), "LEGACY_STEP" in map(_terminal, body[:-1])
    times = (
        f"(started: {start:%Y-%m-%d %H:%M:%S.%f} +0000 UTC) (total time: {total // MS}ms)"
        if is_legacy
        else f"({start.day:02}-{list(clocks.MONTHS)[start.month - 1]}-{start:%Y %H:%M:%S}."
        f"{start.microsecond // 1000:03}) (total time: {total // MS}ms)"
    )
    whole = " ".join(filter(None, [header[: cut.start(2)] + name, fields, times]))
    block, left_out = _read_damaged(whole, body)
    return block._replace(
        fields=block.fields | {"kapi2otel.cut_field": lost.replace(FOLD, "\n")},
        identity=" ".join(header.split()),
        utc_offset=None,
        has_offsets=is_legacy,
        complete=False,
    ), left_out


def _one_line_each(text: str) -> str:
    """Restore line breaks that were collapsed, and fold those inside values."""
    if not _ID.match(text):
        return _OLDEST_LINE.sub(r"\n\1", " ".join(text.split()))
    # The number is drawn as the block is printed, so no client can put this prefix in a value.
    prefix = text[: text.find(":") + 1]
    lines = text.split(prefix)[1:] if prefix else [text]
    return "\n".join([prefix + line.rstrip().replace("\n", FOLD) for line in lines])


def _undo_pasting(text: str) -> str:
    if "&quot;" in text[:40]:
        text = html.unescape(text)
    if ' ""' in text[:40]:
        text = text.replace('""', '"')
    if ' \\"' in text[:40]:
        text = text.replace('\\"', '"').replace("\\\\", "\\")
    text = text.replace("**", "").replace("\xa0", " ")
    return re.sub(
        r'(?<=[:)\]D])(?:\\n)?(?:[ "`|,;]{0,8}|\t.{0,100})$', "", text, flags=re.MULTILINE
    )


def _read_damaged(header: str, body: list[str]) -> tuple[Block, list[str]]:
    kept, left_out = [header], []
    belongs = {"": False}  # by terminal: a changed line can pass for one of another dialect
    for line in body:
        if not _terminal(line) and _terminal(unbroken := line.replace(FOLD, " ")):
            line = unbroken
        if (terminal := _terminal(line)) not in belongs:
            belongs[terminal] = _is_block(f"{header}\n{line}")
        if belongs[terminal]:
            kept.append(line)
        else:
            left_out.append(line.replace(FOLD, "\n"))
    try:
        block = parse("\n".join(kept))
    except LarkError:
        raise BlockError("its lines are out of order") from None
    return block._replace(complete=block.complete and not left_out), left_out


def _terminal(line: str) -> str:
    """Return the terminal that a line begins with, or nothing if it cannot all be read."""
    try:
        first, *_ = GRAMMAR.scanner.tokens(f"\n{line}")
    except LarkError:
        return ""
    return first.type


def _is_block(text: str) -> bool:
    try:
        parse(text)
    except LarkError:
        return False
    return True
