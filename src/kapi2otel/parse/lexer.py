"""The grammar's lexer.

It matches the grammar's own terminals, as Lark's lexer would. It differs in handing on the
parenthesised parts of each match, and in counting no lines or columns, which halves its time.
"""

import re
from collections.abc import Iterator
from typing import Any

from lark.common import LexerConf
from lark.exceptions import LexError
from lark.lexer import Lexer


class Token:
    __slots__ = ("parts", "type")
    # Lark copies these from the last token to its end marker.
    start_pos = end_pos = line = end_line = column = end_column = 0

    type: str
    parts: tuple[Any, ...]  # the whole text, and then each part


class PartsLexer(Lexer):
    def __init__(self, configuration: LexerConf) -> None:
        terminals = sorted(configuration.terminals, key=lambda terminal: -terminal.priority)
        patterns = [f"({terminal.pattern.to_regexp()})" for terminal in terminals]
        self._match = re.compile("|".join(patterns), re.ASCII).match
        self._terminals: dict[int | None, tuple[str, range]] = {}
        first = 1
        for terminal, pattern in zip(terminals, patterns, strict=True):
            groups = range(first, first + re.compile(pattern).groups)
            self._terminals[first] = (terminal.name, groups)
            first = groups.stop

    def lex(self, texts: list[str]) -> Iterator[Token]:  # type: ignore[override]
        (text,) = texts
        position, end = 0, len(text)
        while position < end:
            match = self._match(text, position)
            if match is None:
                raise LexError(f"no terminal matches at character {position}")
            token = Token()
            token.type, groups = self._terminals[match.lastindex]
            token.parts = match.group(*groups)
            position = match.end()
            yield token
