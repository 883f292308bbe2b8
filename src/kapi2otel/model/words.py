"""Numbers, times and causes as people read them."""

import re

from kapi2otel.model.records import LogRecord
from kapi2otel.model.units import MS, SECOND, utc

CAUSE_WORDS = {
    "etcd": "waiting for etcd",
    "webhook": "waiting for webhooks",
    "cache": "in the watch cache",
    "serialize": "encoding and writing responses",
    "client": "waiting for request bodies",
    "encryption": "encrypting and decrypting",
    "queue": "queued by priority and fairness",
    "auth": "in authentication and authorisation",
    "server": "in the server's own work",
    "unknown": "not explained by the input",
}


WHY_NO_BLOCKS = (
    "From Kubernetes 1.31 the apiserver prints Trace blocks only at -v=2 or higher, so their "
    "absence does not show that it was fast; its audit log can stand in. Earlier releases print "
    "one for each request of 500 ms or more."
)


def format_duration(nanoseconds: float) -> str:
    milliseconds, seconds = nanoseconds / MS, nanoseconds / SECOND
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    if seconds < 100:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def format_length(nanoseconds: int) -> str:
    """Return the length of an episode, roughly."""
    seconds = max(1, round(nanoseconds / SECOND))
    if seconds < 100:
        return counted(seconds, "second")
    if seconds < 100 * 60:
        return counted(round(seconds / 60), "minute")
    return f"{seconds / 3600:,.1f} hours".replace(".0 ", " ")


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def moment(time: int) -> str:
    return f"{utc(time):%Y-%m-%d %H:%M:%S.%f}"[:-3]


def period(first: int, last: int) -> str:
    start, end = moment(first)[:19], moment(last)[:19]
    return f"{start} to {end[11:] if start[:10] == end[:10] else end} UTC"


def listed(phrases: list[str]) -> str:
    """Join those that are not empty, as in "a, b and c"."""
    phrases = [phrase for phrase in phrases if phrase]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def some(names: list[str], most: int = 3) -> str:
    """List a few names, and count the rest."""
    if len(names) <= most:
        return listed(names)
    return listed([*names[: most - 1], f"{len(names) - most + 1:,} others"])


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def rate(per_minute: float) -> str:
    for number, unit in ((per_minute, "a minute"), (60 * per_minute, "an hour")):
        if number >= 1:
            return f"{number:,.0f} {unit}"
    return "less than one an hour"


def user(name: str) -> str:
    """Leave out what every service account's name begins with."""
    return name.removeprefix("system:serviceaccount:").removeprefix("kube-system:")


_WRAPPER = re.compile(r'"Unhandled Error" err=')


def gist(log: LogRecord) -> str:
    """Return a record's message and its error on one line."""
    error = str(log.attributes.get("err") or log.attributes.get("error") or "")
    text = log.body[:2_000].partition("\n")[0]
    if text.endswith(("{", "[", ":")):  # it goes on below
        text = log.body[:2_000]
    if error and (_WRAPPER.match(text) or text == "Unhandled Error"):
        text = error
    elif error and ("err=" not in text or text.endswith("=<")):
        text = f"{text.removesuffix(' err=<')}: {error}"  # a JSON line's body is only its message
    return " ".join(text.split())


# What a cut leaves of a word. A path or a name that is longer than this is cut where it is.
_LAST_WORD, _FIRST_WORD = re.compile(r" \S{0,40}$"), re.compile(r"^\S{0,40} ")


_LONG_ID = re.compile(r"([0-9a-f]{8})(?:[0-9a-f]{24,}|(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


def shortened(text: str, length: int) -> str:
    """Cut long ids, and then the middle, since a Go error ends with its cause."""
    if len(text) <= length:
        return text
    text = _LONG_ID.sub(r"\1…", text)
    if len(text) <= length:
        return text
    head, tail = text[: length // 2], text[-length // 2 :]
    return f"{_LAST_WORD.sub('', head)} … {_FIRST_WORD.sub('', tail)}"
