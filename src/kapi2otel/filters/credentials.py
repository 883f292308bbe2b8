"""Finding the credentials in a text: by their own shape, or by the name in front of them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kapi2otel.model.routes import QUERY_KEYS
from kapi2otel.model.text import MASK

BODY = r"(?:Request|Response) Body"
IS_STATUS = r'\{\\*"kind\\*":\\*"Status\\*"'
_IN_A_VARIABLE = ("pass", "secret", "token", "key")
_VARIABLE = rf"[A-Z_]{{0,60}}(?:{'|'.join(_IN_A_VARIABLE).upper()})\w{{0,60}}"


class _Shape(NamedTuple):
    hints: tuple[str, ...]  # in lower case; a text that has none of them is not searched
    pattern: re.Pattern[str]  # its first group stays, and the rest of the match is masked


_SHAPES = [
    _Shape(hints, re.compile(pattern))
    for hints, pattern in (
        # client-go prints bodies from -v=8. One that is cut or in hex does not show its kind.
        ((" body",), rf'(?s)({BODY}(?::[ \n]|" (?:\w+="[^"]*" )*body=))(?!"?{IS_STATUS}).+'),
        # A query holds whatever the client put there, so only Kubernetes' own keys are spared.
        (
            ("?", "&", "\\u0026"),
            rf"((?:\?|&|\\u0026)(?!(?:{'|'.join(QUERY_KEYS)})=)[\w.%\[\]-]{{1,100}}=)"
            r"""(?:(?!: \(|: )[^\s&"\\])+""",
        ),
        # A password may hold a slash. A port and a path, as in :6443/users/a@b, are none.
        (("@",), r'(://[^\s/:@\[]{0,200}:)(?!\d{1,5}/)[^\s"]{1,500}(?=@)'),
        (("@",), r"(https?://)[^\s/:@]{1,500}(?=@)"),
        (("@",), r"(\w:)[^\s:@]{1,500}(?=@(?:tcp|unix)\()"),  # MySQL's, as kine is given it
        (('auth"', "auth\\"), r'("auth\\*": ?\\*")[\w+/=-]{8,}'),  # in a Docker configuration
        # A variable as Go's %v prints it, and one whose value stands before its name.
        (_IN_A_VARIABLE, rf"(\{{{_VARIABLE} )[^{{}}\n]{{1,500}}(?= nil\}})"),
        (_IN_A_VARIABLE, rf'("value": ?")(?:[^"\\]|\\.){{1,2000}}+(?=", ?"name": ?"{_VARIABLE}")'),
        (("bearer ",), r"(\b[Bb]earer )(?=[A-Za-z]*[\d._=-][\w.=-])[\w.~+/=-]{8,}"),
        (("eyj",), r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
        (("key-----",), r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).+?(?=-----END|\Z)"),
    )
]

# The name of a credential holds one of these.
_STEMS = ("pass", "pwd", "secret", "token", "key", "credential", "authorization", "cookie")
_ANY_STEM = re.compile("|".join(_STEMS))
_PASSWORDS = ("password", "passwd", "passphrase")
_ENDINGS = (*_PASSWORDS, "token", "apikey", "secretkey", "accesskey", "privatekey")
_KINDS_OF_KEY = {"api", "secret", "access", "private", "signing", "encryption", "account", "auth"}
_KINDS_OF_KEY |= {"client", "license", "master", "session", "shared", "app", "certificate"}
_QUALIFIERS = {"value", "string", "data", "base", "b", "plain"}  # as in client-key-data
# What a variable such as DB_PASSWORD_FILE may say of a credential, without holding it.
_ABOUT_ONE = {"file", "path", "dir", "name", "url", "ref", "id", "ttl", "length", "enabled", "type"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_QUOTE = r"""\\*+["']"""
_GAP = r"(?:[\s,+-]|\\+[nt]|\\+u00a0){0,40}"  # in a struct, in YAML or in a diff
_NEW_LINE = r"(?:\n|\\+n)"
_AFTER_STEM = re.compile(
    rf"(?P<name>[\w.-]{{0,40}}+)(?P<closed>{_QUOTE})?(?:"
    rf"(?P<paired>{_GAP}(?:{_QUOTE})?(?<![\w-])[Vv]alue(?:{_QUOTE})?[:=]\s*"
    r"|\]?: (?:Invalid|Unsupported|Duplicate) value: )"
    r"|(?P<equals>(?: =>?|=>) | ?=>?|%3[Dd]|>(?=[^<\s]+</))|(?P<colon> ?:(?!/)[ \t]*)"
    r"|(?P<space>,? +|,(?=\\*\")"
    rf"|,?{_NEW_LINE}{_GAP}(?=\\*\")))"
    rf"(?:\[\]string\{{|\[(?!masked))?(?P<quote>{_QUOTE})?"
    r"(?P<scheme>(?i:bearer|basic|negotiate|digest|token) (?=\S))?"
)
# A refused update prints a diff, with the new value under the old one.
_NEW_VALUE = re.compile(
    rf"(?:{_QUOTE})?,?{_NEW_LINE}\+{_GAP}"
    rf"(?:(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})?: *|(?={_QUOTE}))(?P<quote>{_QUOTE})?"
)
_IN_PIECES = re.compile(r"(?s)strings\.Join\(\{.*?(?:\}, \\*\"|\Z)")  # a long value in a diff
_NAME_START = re.compile(r"[\w.-]*")  # read backwards
_QUOTES = {mark: re.compile(rf"(?<!\\)(\\*+){mark}") for mark in "\"'`"}
_UNQUOTED = re.compile(r"""(?:(?![,;&][\w-]+ ?[:=]|\\+[n"])[^\s"])*""")
_UP_TO_VALUE_FROM = re.compile(r"[^\n{}]{0,500}?(?=[ ,]ValueFrom:)")
_REST_OF_LINE = re.compile(r"""(?:(?!\\+[n"])[^\n"])*""")
_NO_VALUE = re.compile(r"(?:true|false|null|nil)\b|<nil>|[\[<]masked|[{(&]|\(\*")
# What follows "token: " or "--token " in a sentence, such as the beginning of an error.
_PROSE = re.compile(r"[A-Za-z][a-z'/]*[.,]?|[A-Z]{1,5}|\d{1,5}|\S+:")
_ABOUT_A_FLAG = {"flag", "option", "is", "was", "has", "must", "cannot", "and", "or", "to", "not"}
_AN_OBJECT = re.compile(r"[a-z0-9.]+(?:[/-][a-z0-9.]+)+")

HINTS = {*_STEMS, *(hint for shape in _SHAPES for hint in shape.hints if "key" not in hint)}


def folded(text: str) -> str:
    """Return the text in lower case, with every character at its place."""
    return text.encode("latin-1", "replace").lower().decode("latin-1")


def masked(text: str) -> str:
    lower = folded(text)
    for hints, pattern in _SHAPES:
        if any(map(lower.__contains__, hints)):
            text, count = pattern.subn(lambda match: match[1] + MASK, text)
            lower = folded(text) if count else lower
    pieces, reached = [], 0
    for start, end in _named_values(text, lower):
        pieces += [text[reached:start], MASK]
        reached = end
    return "".join([*pieces, text[reached:]]) if pieces else text


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    while words and words[-1] in _QUALIFIERS:
        words.pop()
    *others, last = words or [""]
    if name.isupper() and not {*_PASSWORDS, "secret", "token"}.isdisjoint(others):
        return last not in _ABOUT_ONE
    if last == "key":  # by itself it is a key in a map, or in etcd
        return bool(others) and (others[-1] in _KINDS_OF_KEY or others[0] == "x" or name.isupper())
    if last == "authorization":  # an access line times its filter as fl_authorization
        return others in ([], ["proxy"], ["http"])
    if last == "secret":  # by itself it names an object more often than not
        return name.isupper() or others[-1:] not in ([], ["pull"], ["tls"])
    return last.endswith(_ENDINGS) or last in ("pass", "pwd", "cookie", "credential", "credentials")


def _named_values(text: str, lower: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value that follows the name of a credential."""
    reached = 0
    for stem in _ANY_STEM.finditer(lower):
        place = stem.start()
        if place >= reached and (found := _AFTER_STEM.match(text, place)):
            before = text[max(0, place - 100) : place][::-1]
            start = place - _length(_NAME_START, before, 0)
            end = _end_of_value(text, start, found)
            if end > found.end() and not _NO_VALUE.match(text, found.end()):
                yield found.end(), (reached := end)
            if (found["paired"] or found["space"]) and end and (new := _NEW_VALUE.match(text, end)):
                yield new.end(), (reached := _end_of_new_value(text, new))


def _end_of_new_value(text: str, found: re.Match[str]) -> int:
    if found["quote"]:
        return closing_quote(text, found.end(), found["quote"])
    return found.end() + _length(_REST_OF_LINE, text, found.end())


def _length(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return len(found[0]) if found else 0


def _end_of_value(text: str, name_start: int, found: re.Match[str]) -> int:
    """Return where the value after a name ends, or 0 if it is no credential."""
    name, start = text[name_start : found.end("name")], found.end()
    word = text[start : start + _length(_UNQUOTED, text, start)].rstrip(",;})]'\\")
    is_credential = is_credential_name(name) or (
        name.lower().lstrip("-") == "secret" and not _AN_OBJECT.fullmatch(word)
    )
    if not is_credential or (found["space"] and not _is_a_flags_value(name, word)):
        return 0
    if found["quote"]:
        return closing_quote(text, start, found["quote"])
    if found["paired"]:
        if length := _length(_IN_PIECES, text, start) or _length(_UP_TO_VALUE_FROM, text, start):
            return start + length
    before = text[max(0, name_start - 40) : name_start]
    goes_on = text.startswith(" ", start + len(word))
    if found["colon"] and not found["scheme"] and before.endswith((":", "/")):
        # It ends a longer name, as in system:serviceaccount:vault-token:agent. One in quotes may
        # be a key such as "a.example/token", or a URL that an error follows.
        if not found["closed"] or (goes_on and _PROSE.fullmatch(word)):
            return 0
    if found["colon"] and not found["scheme"] and not found["closed"]:
        is_password = name.lower().endswith(_PASSWORDS)
        begins_a_line = before.rstrip(" \t").endswith(("\n", "\\n"))
        if begins_a_line and (is_password or name.lower().endswith("cookie")):
            return start + _length(_REST_OF_LINE, text, start)
        if found["colon"].endswith(" ") and _PROSE.fullmatch(word) and (goes_on or not is_password):
            return 0
    if name.lower().endswith(("cookie", "authorization")) and found["colon"] and "=" in word:
        return start + _length(_REST_OF_LINE, text, start)
    return start + len(word)


def _is_a_flags_value(name: str, word: str) -> bool:
    return name.startswith("--") and not word.startswith("-") and word not in _ABOUT_A_FLAG


def closing_quote(text: str, start: int, opening: str) -> int:
    """Find the quote that is escaped as often as the opening one. A cut value has none."""
    escapes = len(opening) - 1
    for quote in _QUOTES[opening[-1]].finditer(text, start):
        if len(quote[1]) % (2 * escapes + 2) == escapes:
            return quote.end() - len(opening)
    return len(text)
