"""What a run counts, and what it tells the user on the way."""

from collections import Counter
from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Count(StrEnum):
    FILES = auto()
    FILES_PASSED_OVER = auto()
    FILES_ALREADY_SENT = auto()
    ENTRIES = auto()
    BLOCKS_READ = auto()
    AUDIT_EVENTS = auto()
    ETCD_SPANS = auto()
    ETCD_TRACES = auto()
    ETCD_TRACES_JOINED = auto()
    # By --where: requests and lines, and the requests that pass every filter but are no spans
    MATCHED = auto()
    MATCHED_LINES = auto()
    FAST_EVENTS = auto()
    FAST_LINES = auto()
    TRACES = auto()
    SPANS = auto()
    REQUESTS = auto()
    BLOCKS = auto()
    NESTED = auto()
    STEPS = auto()
    INCOMPLETE = auto()
    LOG_RECORDS = auto()
    METRIC_POINTS = auto()
    UNPARSED = auto()
    MASKED = auto()
    ACCEPTED_SPANS = auto()
    ACCEPTED_LOG_RECORDS = auto()
    ACCEPTED_METRIC_POINTS = auto()
    UNACKNOWLEDGED = auto()  # of the rejected: the server failed, and a later run may succeed
    REJECTED_SPANS = auto()
    REJECTED_LOG_RECORDS = auto()
    REJECTED_METRIC_POINTS = auto()


class Sent(NamedTuple):
    """What a signal's items are called, and how they are counted."""

    key: str  # in the summary's JSON
    noun: str
    accepted: Count
    rejected: Count


SENT = {
    "traces": Sent("spans", "span", Count.ACCEPTED_SPANS, Count.REJECTED_SPANS),
    "logs": Sent(
        "log_records", "log record", Count.ACCEPTED_LOG_RECORDS, Count.REJECTED_LOG_RECORDS
    ),
    "metrics": Sent(
        "metric_points", "metric point", Count.ACCEPTED_METRIC_POINTS, Count.REJECTED_METRIC_POINTS
    ),
}


class LeftOut(StrEnum):
    """Why an entry became neither a span nor a record, in the words of the summary."""

    OUTSIDE_THE_WINDOW = "outside --since and --until"
    TOO_SHORT = "shorter than --min-duration"
    NO_MATCH = "not matched by --where"
    LOGS_NOT_WANTED = "log records not asked for"
    TRACES_NOT_WANTED = "traces not asked for"
    FAST_AUDIT_EVENT = "audit event of a fast request or a stream"
    EARLY_AUDIT_EVENT = "audit event of an early stage"
    ALREADY_SENT = "already sent"
    NO_LOG_STORE = "the endpoint takes no logs"
    COPY = "a copy of an entry in another file"
    PAST_THE_QUOTA = "a 5xx or 429 past the number that become spans in a minute"
    TITLE = "title"
    TOO_LONG = "past a limit"


BY_THE_USER = (LeftOut.OUTSIDE_THE_WINDOW, LeftOut.TOO_SHORT, LeftOut.NO_MATCH)

Counts = Counter[Count | LeftOut]


class Trouble(Enum):
    NOTE = auto()
    UNPARSED = auto()  # text was not understood, but is kept
    PARTIAL = auto()  # some input is missing from the result
    FAILED = auto()  # a named input could not be used


class Notice(NamedTuple):
    """Something that the user should hear about. The run goes on."""

    kind: Trouble
    text: str


Notify = Callable[[Notice], None]
