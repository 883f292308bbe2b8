"""Writing to a terminal. Text from a log is never taken for markup."""

from rich.console import Console
from rich.text import Text

from kapi2otel.model.text import printable

COLOURS = {
    "etcd": "dark_orange",
    "webhook": "medium_purple",
    "cache": "green3",
    "serialize": "dodger_blue1",
    "client": "dark_cyan",
    "encryption": "hot_pink",
    "queue": "gold3",
    "auth": "light_salmon3",
    "server": "steel_blue",
    "unknown": "grey58",
}
_WIDEST = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def new_console() -> Console:
    console = _Console(highlight=False, markup=False, emoji=False)
    console.width = max(60, min(console.width, _WIDEST))
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def indented(console: Console, text: Text, indent: int, bullet: str = "") -> None:
    for line in text.wrap(console, console.width - indent, overflow="fold"):
        line.rstrip()
        console.print(Text.assemble((bullet.ljust(indent), "dim"), line))
        bullet = ""
