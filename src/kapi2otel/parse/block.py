"""A Trace block's text to a Block, through the grammar in grammar/trace.lark."""

import html
import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Transformer, UnexpectedInput

from kapi2otel import gotext, limits
from kapi2otel.errors import BlockError, LimitError
from kapi2otel.model import MS, Block, Item
from kapi2otel.parse import clocks
from kapi2otel.parse.fields import split_fields

_FOLD = "\u2028"
# Each unreadable line costs another parse, so after this many the rest is given up at once.
_RETRIES = 8
# A legacy block omits END only if its tail is below the threshold of the usual traces.
_LEGACY_THRESHOLD = 500 * MS
_LONGEST = 10 * 365 * 24 * 3600 * 1000 * MS
_OLDEST_LINE = re.compile(r'\s++(?=(?:"[^"\n]{1,500}" )?\[[\d.]+\S{1,30}\] \[[\d.]+\S{1,30}\] )')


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
        return _parser().parse(text), []  # type: ignore[return-value]
    except UnexpectedInput:
        return _read_damaged(_undo_pasting(text).split("\n"))


def _one_line_each(text: str) -> str:
    """Restore line breaks that were collapsed, and fold those inside values."""
    if text.startswith("Trace "):
        return _OLDEST_LINE.sub("\n", re.sub(r"\s+", " ", text))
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
    return re.sub(r'(?<=[:)\]D])(?:\\n)?[ "`|,;]{0,8}$', "", text, flags=re.MULTILINE)


def _read_damaged(lines: list[str]) -> tuple[Block, list[str]]:
    left_out: list[str] = []
    while True:
        try:
            block: Block = _parser().parse("\n".join(lines))  # type: ignore[assignment]
        except UnexpectedInput as error:
            # Every line starts with its newline, so an error there belongs to the next line.
            index = min(max(error.line, 1), len(lines)) - 1
            if error.column > len(lines[index]) and _is_whole(lines[index]):
                index = min(index + 1, len(lines) - 1)
            if index == 0:
                raise BlockError("its header is cut short or changed") from None
            end = index + 1 if len(left_out) < _RETRIES else len(lines)
            left_out += [line.replace(_FOLD, "\n") for line in lines[index:end]]
            del lines[index:end]
        else:
            return block._replace(complete=block.complete and not left_out), left_out


def _is_whole(line: str) -> bool:
    return line.endswith((":", ")", "]", "END")) or "s] [" in line


@cache
def _parser() -> Lark:
    builder = _Builder()
    # NEXT_KEY appears in no rule, so Lark would drop it.
    grammar = grammar_text() + "\nnext_key: NEXT_KEY\n"
    keys = Lark(grammar, parser="lalr", start="next_key").get_terminal("NEXT_KEY")
    builder.next_key = re.compile(f",({keys.pattern.to_regexp()[1:-1]}):")
    return Lark(grammar, parser="lalr", transformer=builder, maybe_placeholders=True)


class _Builder(Transformer[Any, Block]):
    """Builds the model as the parser reduces, so that no tree is made."""

    next_key: re.Pattern[str]

    def block(self, parts: list[Any]) -> Block:
        trace, name, fields, start_and_total, *body, end = parts
        items = [item for item in body if item is not None]
        printed_total = int(start_and_total[41 : start_and_total.rindex("m")]) * MS
        return _checked(
            number=int(trace[6:-2]),
            name=_name(name),
            fields=self._fields(fields),
            identity=_identity(trace, name, fields, start_and_total),
            wall_start=clocks.block_start(start_and_total[2:26]),
            utc_offset=None,
            total=_offsets(end)[0] if end else printed_total,
            items=items,
            complete=end is not None and len(items) == len(body),
        )

    def step(self, parts: list[Any]) -> Item:
        name, fields, timing = parts
        return Item(_name(name), self._fields(fields), *_timing(timing))

    def nested(self, parts: list[Any]) -> Item:
        name, fields, timing, *items = parts
        depth = 1 + max([item.depth for item in items], default=0)
        if depth > limits.NESTING_DEPTH:
            raise LimitError(f"it nests deeper than the limit of {limits.NESTING_DEPTH} levels")
        return Item(_name(name), self._fields(fields), *_timing(timing), items, depth)

    unclosed = nested

    def unopened(self, parts: list[Any]) -> None:
        return None

    def legacy_block(self, parts: list[Any]) -> Block:
        trace, name, fields, start, printed_total, *steps = parts
        total = gotext.duration(printed_total[14:].rstrip("):")) or 0
        tail = total - steps[-1].clock if steps else total
        block = _legacy(name, start, total, steps, _identity(trace, name, fields, start))
        return block._replace(
            number=int(trace[6:-2]),
            fields=self._fields(fields),
            complete=bool(steps) and tail <= max(_LEGACY_THRESHOLD, total // 2),
        )

    def legacy_step(self, parts: list[Any]) -> Item:
        offsets, text, *fields = parts
        end, duration = _offsets(offsets)
        return Item(str(text), self._fields(*fields), duration, end)

    oldest_step = legacy_step

    def oldest_block(self, parts: list[Any]) -> Block:
        name, start, *steps = parts
        total = steps[-1].clock if steps else 0
        return _legacy(name, start, total, steps, _identity("", name, None, start))

    def _fields(self, text: str | None = None) -> dict[str, str]:
        return split_fields(text[1:].replace(_FOLD, "\n"), self.next_key) if text else {}


def _legacy(name: str, start: str, total: int, steps: list[Item], identity: str) -> Block:
    moment = clocks.timestamp(start.split(" ", 2)[2])
    ended = bool(steps) and steps[-1].name == "END"
    return _checked(
        number=None,
        name=_name(name),
        fields={},
        identity=identity,
        wall_start=moment.wall if moment else None,
        utc_offset=moment.utc_offset if moment else None,
        total=total,
        items=steps[:-1] if ended else steps,
        complete=ended,
    )


def _checked(*, wall_start: int | None, total: int, **rest: Any) -> Block:
    if wall_start is None or not 0 <= total < _LONGEST:
        raise BlockError("its date or total time is impossible")
    return Block(wall_start=wall_start, total=total, **rest)


def _name(token: str) -> str:
    return gotext.unquote(token.lstrip())


def _identity(trace: str, name: str, fields: str | None, start: str) -> str:
    return " ".join(f"{trace}{name}{fields or ''}{start}".rstrip(":").split())


def _timing(token: str) -> tuple[int, int]:
    """Read ` 700ms (09:26:54.103)`."""
    return int(token[:-17]) * MS, clocks.time_of_day(token[-13:-1])


def _offsets(token: str) -> tuple[int, int]:
    """Read the last `[1.2s] [304ms]` in a token."""
    _, first, second = token.rsplit("[", 2)
    end, duration = first[:-2], second[: second.index("]")]
    offset = gotext.duration(end) or 0
    return offset, offset if duration == end else gotext.duration(duration) or 0
