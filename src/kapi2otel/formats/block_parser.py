"""A block's text to a Block, through grammar/trace.lark."""

from typing import Any

from kapi2otel import limits
from kapi2otel.errors import BlockError, LimitError
from kapi2otel.formats import clocks, gotext
from kapi2otel.formats.grammar import Grammar, Token, grammar_text
from kapi2otel.model.facts import Block, Item
from kapi2otel.model.units import DAY, MS, SLOW

FOLD = "\u2028"  # stands for a line break inside a value
_LONGEST = 10 * 365 * DAY


class _Builder:
    """Builds the model as the parser goes, so that no tree is made.

    A method in capitals is given a terminal as it is read, and the others the parts of a rule.
    """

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
                _fields(fields),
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
        # END is left out only if the tail is below the threshold.
        is_tail_short = bool(steps) and tail <= max(SLOW, total // 2)
        block = _legacy(
            header, name, started, total, steps, type(parts[-1]) is int or is_tail_short
        )
        return block._replace(number=int(number), fields=_fields(fields))

    def LEGACY_STEP(self, token: Token) -> Item:
        _, end, duration, text, *fields = token.parts
        return Item(
            text, _fields(*fields), gotext.duration(duration) or 0, gotext.duration(end) or 0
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
            gotext.unquote(name), _fields(fields), int(milliseconds) * MS, clock, items, depth
        )


def _fields(text: str | None = None) -> dict[str, str]:
    if not text:
        return {}
    fields: dict[str, str] = {}
    last = ""
    for token in _FIELDS.tokens(text):
        parts = token.parts
        if len(parts) > 3:  # a known order, which is the whole list
            fields = dict(zip(parts[1::2], parts[2::2]))  # noqa: B905 - `strict` is slow
            fields.pop(None, None)  # type: ignore[call-overload]  # its optional keys
        elif parts[1] in fields or len(fields) >= limits.ATTRIBUTES:
            fields[last] += parts[0]
        else:
            fields[last := parts[1]] = parts[2]
    if FOLD in text:
        return {key: value.replace(FOLD, "\n") for key, value in fields.items()}
    return fields


def _legacy(
    header: str, name: str, started: str, total: int, steps: list[Item], complete: bool
) -> Block:
    wall, utc_offset = clocks.timestamp(started) or (0, None)
    name, identity = gotext.unquote(name), _identity(header)
    return _checked(Block(None, name, {}, identity, wall, utc_offset, total, steps, complete, True))


def _checked(block: Block) -> Block:
    if not block.wall_start or not 0 <= block.total < _LONGEST:
        raise BlockError("its date or total time is impossible")
    return block


def _identity(header: str) -> str:
    return " ".join(header.rstrip(":").split())


_TEXT = grammar_text("trace") + grammar_text("block_patterns")
GRAMMAR = Grammar(_TEXT, _Builder(), "fields", "pattern")
_FIELDS = GRAMMAR.scanner_for("fields")


def parse(text: str) -> Block:
    """Raise LarkError unless the text is a block with one of its lines on each line."""
    block: Block = GRAMMAR.parse(text)  # type: ignore[assignment]
    return block
