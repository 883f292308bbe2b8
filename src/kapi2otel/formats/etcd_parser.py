"""Parsing the pieces of etcd's log that grammar/etcd.lark describes."""

from functools import cache
from typing import Any

from lark import Lark, LarkError, Transformer, v_args

from kapi2otel.formats import gotext
from kapi2otel.formats.grammar import grammar_text
from kapi2otel.model.facts import EtcdStep


@v_args(inline=True)
class _Builder(Transformer[Any, Any]):
    def title(self, number: str, operation: str) -> tuple[int, str]:
        return int(number), str(operation)

    def field(self, key: str, value: str = "") -> tuple[str, str]:
        return str(key), str(value)

    def detail(self, *fields: tuple[str, str]) -> dict[str, str]:
        return dict(fields)

    def step(self, number: str, name: str, detail: dict[str, str] | None, took: str) -> EtcdStep:
        return EtcdStep(name[1:-2], detail or {}, gotext.duration(took) or 0)

    def slow_call(
        self, prefix: str | None, request: str, response: str | None, took: str
    ) -> dict[str, str]:
        """The names are those of the same message in JSON."""
        return {
            "prefix": str(prefix or ""),
            "request": gotext.unquote(request),
            "response": gotext.unquote(response or '""'),
            "took": str(took),
        }


@cache
def _parser() -> Lark:
    rules = ["title", "detail", "step", "slow_call"]
    return Lark(grammar_text("etcd"), parser="lalr", start=rules, transformer=_Builder())


def parse(rule: str, text: object) -> Any:
    """Return what the builder makes of a text, or None if it does not fit the rule."""
    try:
        return _parser().parse(text, start=rule) if isinstance(text, str) else None
    except LarkError:
        return None
