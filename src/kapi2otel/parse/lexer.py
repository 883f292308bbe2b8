"""The grammar's lexer.

It matches the grammar's own terminals, as Lark's lexer would. It differs in handing on the
parenthesised parts of each match, and in counting no lines or columns, which halves its time.
"""

import re
from collections.abc import Iterable, Iterator

from lark.exceptions import LexError
from lark.lexer import TerminalDef


class Token:
    __slots__ = ("parts", "type")
    # Lark copies these from the last token to its end marker.
    start_pos = end_pos = line = end_line = column = end_column = 0

    type: str
    parts: tuple[str, ...]  # the whole text, and then each part


class Feed:
    """Tokens in the form that Lark's parser reads."""

    def __init__(self, tokens: Iterator[Token]) -> None:
        self._tokens = tokens

    def lex(self, parser_state: object) -> Iterator[Token]:
        return self._tokens


class Lexer:
    def __init__(self, terminals: Iterable[TerminalDef]) -> None:
        terminals = sorted(terminals, key=lambda terminal: -terminal.priority)
        # An empty group at the end tells which terminal matched. One around it would hide the
        # first character, by which the regex engine passes over an alternative.
        patterns = [f"{terminal.pattern.to_regexp()}()" for terminal in terminals]
        self._match = re.compile("|".join(patterns), re.ASCII).match
        self._terminals: dict[int | None, tuple[str, tuple[int, ...]]] = {}
        marker = 0
        for terminal, pattern in zip(terminals, patterns, strict=True):
            first, marker = marker + 1, marker + re.compile(pattern).groups
            self._terminals[marker] = (terminal.name, (0, *range(first, marker)))

    def tokens(self, text: str) -> Iterator[Token]:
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
