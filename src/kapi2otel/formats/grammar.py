"""Loading the files in grammar/, and the lexer that Lark is given for them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import lark.lexer
from lark import Lark
from lark.common import LexerConf
from lark.exceptions import LexError


def grammar_text(name: str) -> str:
    """Return a grammar: from inside an installed wheel, or else from the source tree."""
    package = Path(__file__).parents[1]
    folder = package / "grammar"
    if not folder.is_dir():
        folder = package.parents[1] / "grammar"
    return (folder / f"{name}.lark").read_text(encoding="utf-8")


class Token:
    __slots__ = ("parts", "type")
    # Lark copies these from the last token to its end marker.
    start_pos = end_pos = line = end_line = column = end_column = 0

    type: str
    parts: tuple[str, ...]  # the whole text, and then each parenthesised part


class Scanner:
    """Matches terminals as Lark's own lexer would.

    It differs in handing on the parts of each match, and in counting no lines or columns, which
    halves its time.
    """

    def __init__(self, terminals: Iterable[lark.lexer.TerminalDef]) -> None:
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


class _Scanned(lark.lexer.Lexer):
    """Lark is handed tokens rather than text."""

    def __init__(self, configuration: LexerConf) -> None:
        pass

    def lex(self, tokens: Iterator[Any]) -> Iterator[Any]:  # type: ignore[override]
        return tokens


class Grammar:
    """A grammar whose rule `start` is parsed, and whose other start rules name terminals."""

    def __init__(self, text: str, builder: object, *other_rules: str) -> None:
        self._lark = Lark(
            text,
            parser="lalr",
            lexer=_Scanned,
            start=["start", *other_rules],
            transformer=builder,
        )
        self.scanner = self.scanner_for("start")

    def parse(self, text: str) -> object:
        return self._lark.parse(self.scanner.tokens(text), "start")

    def pattern(self, terminal: str) -> str:
        return self._lark.get_terminal(terminal).pattern.to_regexp()

    def scanner_for(self, rule: str) -> Scanner:
        """Return a scanner of the terminals that a rule can reach."""
        reached, size = {rule}, 0
        while len(reached) > size:
            size = len(reached)
            for other in self._lark.rules:
                if other.origin.name in reached:
                    reached.update(symbol.name for symbol in other.expansion)
        return Scanner(terminal for terminal in self._lark.terminals if terminal.name in reached)
