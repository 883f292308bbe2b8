"""A Trace block's text to a Block, through the grammar in grammar/trace.lark."""

import html
import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, LarkError

from kapi2otel import gotext, limits
from kapi2otel.errors import BlockError, LimitError
from kapi2otel.model import MS, Block, Item
from kapi2otel.parse import clocks
from kapi2otel.parse.fields import split_fields
from kapi2otel.parse.lexer import Feed, Lexer, Token

_FOLD = "\u2028"
# A legacy block omits END only if its tail is below the threshold of the usual traces.
_LEGACY_THRESHOLD = 500 * MS
_LONGEST = 10 * 365 * 24 * 3600 * 1000 * MS
_OLDEST_LINE = re.compile(r' ((?:"[^"]{1,500}" )?\[[\d.]\S{1,30}\] \[[\d.]\S{1,30}\] )')


def grammar_text() -> str:
    """Return the grammar: from inside an installed wheel, or else from the source tree."""
    package = Path(__file__).parents[1]
    folder = package / "grammar"
    if not folder.is_dir():
        folder = package.parents[1] / "grammar"
    return (folder / "trace.lark").read_text(encoding="utf-8")


def read_block(text: str) -> tuple[Block, list[str]]:
    """Parse text that starts at `Trace`. Return the block and any lines that had to be left out."""
    text = _one_line_each(text)
    try:
        return _parse(text), []
    except LarkError:
        return _read_damaged(_undo_pasting(text).split("\n"))


def _one_line_each(text: str) -> str:
    """Restore line breaks that were collapsed, and fold those inside values."""
    if text.startswith("Trace "):
        return _OLDEST_LINE.sub(r"\n\1", " ".join(text.split()))
    # The number is drawn as the block is printed, so no client can put this prefix in a value.
    prefix = text[: text.find(":") + 1]
    lines = text.split(prefix)[1:] if prefix else [text]
    return "\n".join([prefix + line.rstrip().replace("\n", _FOLD) for line in lines])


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
            left_out.append(line.replace(_FOLD, "\n"))
    try:
        block = _parse("\n".join(kept))
    except LarkError:
        raise BlockError("its lines are out of order") from None
    return block._replace(complete=block.complete and not left_out), left_out


def _terminal(line: str) -> str:
    """Return the terminal that a line begins with, or nothing if it cannot all be read."""
    try:
        first, *_ = _lexer().tokens(line)
    except LarkError:
        return ""
    return first.type


def _is_block(text: str) -> bool:
    try:
        _parse(text)
    except LarkError:
        return False
    return True


def _parse(text: str) -> Block:
    # Lark.parse would set up a lexer for each block, at a tenth of the cost of parsing it.
    block: Block = _grammar().parser.parser.parse(Feed(_lexer().tokens(text)), "start")
    return block


@cache
def _grammar() -> Lark:
    # FIELD_START is in no rule, and Lark would otherwise drop it.
    text, builder = grammar_text() + "\nfields: FIELD_START", _Builder()
    grammar = Lark(
        text, parser="lalr", lexer="basic", start=["start", "fields"], transformer=builder
    )
    builder.field_start = re.compile(grammar.get_terminal("FIELD_START").pattern.to_regexp())
    return grammar


@cache
def _lexer() -> Lexer:
    return Lexer(_grammar().terminals)


class _Builder:
    """Builds the model as the parser goes, so that no tree is made.

    A method in capitals is given a terminal as it is read, and the others the parts of a rule.
    """

    field_start: re.Pattern[str]

    def block(self, parts: list[Any]) -> Block:
        header, number, name, fields, date, second, fraction, printed_total = parts[0].parts
        day = clocks.block_date(date)
        has_end = type(parts[-1]) is int
        body = parts[1:-1] if has_end else parts[1:]
        items = [item for item in body if item is not None] if None in body else body
        return _checked(
            Block(
                int(number),
                gotext.unquote(name),
                self._fields(fields),
                _identity(header),
                day and day + clocks.time_of_day(second) + int(fraction) * MS,
                None,
                parts[-1] if has_end else int(printed_total) * MS,
                items,
                has_end and len(items) == len(body),
            )
        )

    def STEP(self, token: Token) -> Item:
        return self._item(token, None, 0)

    def nested(self, parts: list[Any]) -> Item:
        return self._trace(parts[0], parts[1:-1])

    def unclosed(self, parts: list[Any]) -> Item:
        return self._trace(parts[0], parts[1:])

    def unopened(self, parts: list[Any]) -> None:
        return None

    def END(self, token: Token) -> int:
        return gotext.duration(token.parts[1]) or 0

    def legacy_block(self, parts: list[Any]) -> Block:
        header, number, name, fields, started, printed_total = parts[0].parts
        total = gotext.duration(printed_total) or 0
        steps = [part for part in parts if isinstance(part, Item)]
        tail = total - steps[-1].clock if steps else total
        is_tail_short = bool(steps) and tail <= max(_LEGACY_THRESHOLD, total // 2)
        block = _legacy(
            header, name, started, total, steps, type(parts[-1]) is int or is_tail_short
        )
        return block._replace(number=int(number), fields=self._fields(fields))

    def LEGACY_STEP(self, token: Token) -> Item:
        _, end, duration, text, *fields = token.parts
        return Item(
            text, self._fields(*fields), gotext.duration(duration) or 0, gotext.duration(end) or 0
        )

    def oldest_block(self, parts: list[Any]) -> Block:
        header, name, started = parts[0].parts
        steps = [part for part in parts if isinstance(part, Item)]
        has_end = type(parts[-1]) is int
        total = parts[-1] if has_end else max((step.clock for step in steps), default=0)
        return _legacy(header, name, started, total, steps, has_end)

    OLDEST_STEP = LEGACY_STEP
    OLDEST_END = END

    def _trace(self, opening: Token, items: list[Item]) -> Item:
        depth = 1
        for item in items:
            if item.depth >= depth:
                depth = item.depth + 1
        if depth > limits.NESTING_DEPTH:
            raise LimitError(f"it nests deeper than the limit of {limits.NESTING_DEPTH} levels")
        return self._item(opening, items, depth)

    def _item(self, token: Token, items: list[Item] | None, depth: int) -> Item:
        _, name, fields, milliseconds, second, fraction = token.parts
        clock = clocks.time_of_day(second) + int(fraction) * MS
        return Item(
            gotext.unquote(name), self._fields(fields), int(milliseconds) * MS, clock, items, depth
        )

    def _fields(self, text: str | None = None) -> dict[str, str]:
        return split_fields(text.replace(_FOLD, "\n"), self.field_start) if text else {}


def _legacy(
    header: str, name: str, started: str, total: int, steps: list[Item], complete: bool
) -> Block:
    wall, utc_offset = clocks.timestamp(started) or (0, None)
    name, identity = gotext.unquote(name), _identity(header)
    return _checked(Block(None, name, {}, identity, wall, utc_offset, total, steps, complete))


def _checked(block: Block) -> Block:
    if not block.wall_start or not 0 <= block.total < _LONGEST:
        raise BlockError("its date or total time is impossible")
    return block


def _identity(header: str) -> str:
    return " ".join(header.rstrip(":").split())
