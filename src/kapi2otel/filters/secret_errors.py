"""Withholding the values that an error about a Secret quotes.

A refused write quotes what was sent, and may quote the whole stored object. Its keys can have any
name, so no value is let through, whatever it looks like.
"""

import re

from kapi2otel.filters.credentials import closing_quote
from kapi2otel.model.text import MASK

_ABOUT_A_SECRET = re.compile(
    r'[Kk]ind\\*"?[=:] ?\\*"?Secret\b|\bSecret (?:in version )?\\*"|\bstringData\b'
    r'|\bsecrets \\*"[^"]*" is forbidden'
)
# A quotation after one of these is the name of something, or the error itself.
_NAMING = re.compile(
    r"(?:\b(?:[Ss]ecrets?|User|resource|group|namespaces?|webhook|[Pp]olicy|binding|node|field"
    r"|version|Get|Post|Put|Patch|Delete) |\b(?:err|error|msg|logger)=|\{(?:s|msg):)\Z"
)
_VALUE = re.compile(
    r"""(?<=[\s(\[:=,])(?P<quote>\\*["'`])(?!\[masked)"""
    # Nothing tells where one of these ends.
    r"""|(?:[Vv]alue:|\bgot\b|\bnumber(?= \d)|denied (?:the )?request:) ?+(?!\\*"|\[masked)"""
    r"""|(?=\{(?!(?:s|msg):\\*")|map\[|\.\.\.\|)"""
)
_AFTER_A_QUOTATION = ":,;.)] \n"


def is_about_a_secret(text: str) -> bool:
    return ("Secret" in text or "secrets" in text or "stringData" in text) and bool(
        _ABOUT_A_SECRET.search(text)
    )


def without_values(text: str) -> str:
    """Keep the words of an error, and mask all that it quotes."""
    kept, reached, searched = "", 0, 0
    while found := _VALUE.search(text, searched):
        start, quote = found.end(), found["quote"]
        if quote and _NAMING.search(text, max(0, found.start() - 20), found.start()):
            searched = start
            continue
        kept += text[reached:start] + MASK
        if not quote:
            return kept
        reached = closing_quote(text, start, quote)
        searched = reached + len(quote)
        if text[searched : searched + 1] not in _AFTER_A_QUOTATION:  # the value had a quote in it
            return kept
    return kept + text[reached:]
