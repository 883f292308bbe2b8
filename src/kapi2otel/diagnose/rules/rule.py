"""A rule that says what a message is evidence of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kapi2otel.model.evidence import EpisodeKind, EvidenceKind

QUOTE = r'\\*"'  # an error may be quoted in another, and that in a third
ADDRESS = r"(?P<address>[\w.-]+:\d+|\[[\w:.%]+\]:\d+)"

CERTIFICATE_REASONS = {
    "clock_skew": (" is before ",),
    "certificate_expired": ("certificate has expired", "expired certificate"),
    "certificate_untrusted": ("x509: ", "bad certificate", "unknown certificate authority"),
}


@dataclass(frozen=True, kw_only=True)
class Rule:
    text: str  # whole words that the message holds
    begins: bool = False  # it begins with them. Only such a rule applies to an info line
    pattern: str = ""  # that it also matches. Its groups are named for fields of Match
    evidence: EvidenceKind
    reason: str = ""
    # Or the first of these reasons of which the message holds a text. One without texts fits all.
    reasons: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    signal: EpisodeKind | None = None  # for `kapi2otel.signal`, if the line is trouble by itself
    example: str  # a test checks that this rule is the first to fit it
