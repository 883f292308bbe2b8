"""The signs of trouble that a record can show."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from kapi2otel.model.units import MS

Kind = Literal[
    "etcd",
    "webhook",
    "heavy_client",
    "throttled",
    "aggregated_api",
    "restart",
    "leader_lost",
    "timeouts",
]


class Sign(Enum):
    # etcd, as an apiserver sees it
    ETCD_ERROR = auto()
    ETCD_UNREACHABLE = auto()
    ETCD_DEADLINE = auto()
    ETCD_CANCELLED = auto()
    ETCD_UNHEALTHY = auto()
    ETCD_WAIT = auto()
    # etcd, as a member sees it
    SLOW_SYNC = auto()
    LATE_HEARTBEAT = auto()
    SLOW_APPLY = auto()
    SLOW_READ = auto()
    LARGE_READ = auto()
    SLOW_RAFT = auto()
    LEADER_GONE = auto()
    NEW_LEADER = auto()
    DEFRAGMENTING = auto()
    DEFRAGMENTED = auto()
    MEMBER_STARTED = auto()
    # Other servers that the apiserver calls
    WEBHOOK_LINE = auto()
    WEBHOOK_FAILED = auto()
    WEBHOOK_SLOW = auto()
    API_LINE = auto()
    API_REFUSED = auto()
    # Clients
    COSTLY_LIST = auto()
    THROTTLED = auto()
    # A component's life
    STARTED = auto()
    STARTING_UP = auto()
    STOPPING = auto()
    CRASHED = auto()
    LEASE_LOST = auto()
    LEASE_TROUBLE = auto()
    LEASE_CALL = auto()
    # One timeout leaves several of these, so each is counted by itself
    POST_TIMEOUT = auto()
    ABORTED = auto()
    HANDLER_TIMEOUT = auto()
    TIMED_OUT = auto()
    CLIENT_LEFT = auto()
    # Requests, whatever the cause
    SLOW = auto()
    FAILED = auto()
    HARMLESS = auto()  # looks like one of the above


class Signal(NamedTuple):
    """What the signal table made of a record's text."""

    sign: Sign
    subject: str = ""
    detail: str = ""  # a word of ours, such as a reason
    outcome: str = ""  # likewise, such as a webhook's "open" or "closed"
    took: int = 0


COSTLY = 100 * MS  # for a list


def is_notable(verb: str, resource: str, status: int, duration: int) -> bool:
    """Tell whether a fast request may show a sign, and so needs a record of its own."""
    return status >= 429 or resource == "priorityclasses" or (verb == "list" and duration >= COSTLY)
