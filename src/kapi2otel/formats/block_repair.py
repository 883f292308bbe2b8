"""Reading a block that may have been collapsed, quoted, or cut on its way here."""

import html
import re

from lark import LarkError

from kapi2otel.errors import BlockError
from kapi2otel.formats.block_parser import FOLD, GRAMMAR, parse
from kapi2otel.model.facts import Block

_ID = re.compile(GRAMMAR.pattern("ID_MARK"))
_OLDEST_LINE = re.compile(rf" ({GRAMMAR.pattern('OLDEST_LINE_MARK')})")


def read_block(text: str) -> tuple[Block, list[str]]:
    """Parse text that starts at `Trace`. Return the block and any lines that had to be left out."""
    text = _one_line_each(text)
    try:
        return parse(text), []
    except LarkError:
        return _read_damaged(_undo_pasting(text).split("\n"))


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
    text = text.replace("**", "").replace("Âµ", "µ").replace("\xa0", " ")
    return re.sub(
        r'(?<=[:)\]D])(?:\\n)?(?:[ "`|,;]{0,8}|\t.{0,100})$', "", text, flags=re.MULTILINE
    )


def _read_damaged(lines: list[str]) -> tuple[Block, list[str]]:
    header, *body = lines
    if not _is_block(header):
        raise BlockError("its header is cut short or changed")
    kept, left_out = [header], []
    belongs = {"": False}  # by terminal: a changed line can pass for one of another dialect
    for line in body:
        if (terminal := _terminal(f"\n{line}")) not in belongs:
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
        first, *_ = GRAMMAR.scanner.tokens(line)
    except LarkError:
        return ""
    return first.type


def _is_block(text: str) -> bool:
    try:
        parse(text)
    except LarkError:
        return False
    return True
