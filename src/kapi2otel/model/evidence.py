"""The kinds of evidence that a message or a request can be."""

from enum import StrEnum, auto

import msgspec


class EvidenceKind(StrEnum):
    # etcd, as an apiserver sees it
    ETCD_ERROR = auto()  # etcd answered with an error
    ETCD_UNREACHABLE = auto()  # a connection to a member failed
    ETCD_DEADLINE = auto()  # a call to etcd ran out of time
    ETCD_CANCELLED = auto()  # a call to etcd was given up, perhaps by the client
    ETCD_UNHEALTHY = auto()  # the health check of etcd failed
    ETCD_WAIT = auto()  # a slow request spent most of its time in etcd
    # etcd, as a member sees it
    SLOW_SYNC = auto()  # writing its log to disk took over a second
    LATE_HEARTBEAT = auto()
    SLOW_APPLY = auto()  # a write was slow to apply
    SLOW_READ = auto()
    LARGE_READ = auto()  # a slow read of very many keys
    SLOW_RAFT = auto()  # a read waited for the other members
    LEADER_GONE = auto()
    NEW_LEADER = auto()
    LEADER_KNOWN = auto()  # it follows a leader again
    HANDOVER = auto()  # the leader passed its office on, as it does before a clean stop
    CAMPAIGN = auto()  # it stood for election
    PEER_UNREACHABLE = auto()
    DEFRAGMENTING = auto()
    DEFRAGMENTED = auto()
    MEMBER_ID = auto()  # it named its own id as it started
    # Storage, other than etcd's health
    STORAGE_ERROR = auto()  # an object cannot be decrypted or decoded, or the SQL store failed
    SLOW_SQL = auto()
    # Other servers that the apiserver calls
    WEBHOOK_FAILED = auto()
    WEBHOOK_ECHO = auto()  # the same failure, as another line repeats it
    WEBHOOK_SLOW = auto()
    API_UNAVAILABLE = auto()  # an aggregated API does not answer
    NODE_UNREACHABLE = auto()  # a kubelet, or the tunnel to the nodes, does not answer
    BAD_CERTIFICATE = auto()  # of etcd or the apiserver, as the other end found
    # Clients
    COSTLY_LIST = auto()  # a list with no limit that took a while
    THROTTLED = auto()  # a 429 from priority and fairness
    UNAUTHENTICATED = auto()  # a 401 says who was refused, and a line says why
    FORBIDDEN = auto()  # a 403 from an authorizer
    DENIED = auto()  # by an admission policy, webhook or quota
    WATCH_CLOSED = auto()  # by the watch cache, since it could not keep up
    WATCHES_ENDED = auto()  # all those of a resource at once
    UNREACHABLE = auto()  # a client could not connect to the apiserver
    # A component's life
    PREPARING = auto()  # a line that comes before the version does, perhaps long before
    STARTED = auto()
    STARTING_UP = auto()  # a request that an apiserver makes only as it starts
    SERVING = auto()  # its start is complete
    STOPPING = auto()
    UNIT_STOPPED = auto()  # as systemd says
    CRASHED = auto()
    EXHAUSTED = auto()  # it ran out of files, memory or disk space
    LEASE_LOST = auto()
    LEASE_GIVEN_UP = auto()  # its renewal was cancelled, so the leader left of its own accord
    LEASE_TROUBLE = auto()  # one attempt to read or renew a lease failed
    LEASE_CALL = auto()  # the same, or a very slow attempt, as the apiserver saw it
    LAST_RENEWAL = auto()  # of a lease, before a long pause
    NODE_MARKED = auto()  # by Kubernetes, in that pause

    # One timeout leaves several of these, so each is counted by itself
    POST_TIMEOUT = auto()
    ABORTED = auto()
    HANDLER_TIMEOUT = auto()
    TIMED_OUT = auto()
    CLIENT_LEFT = auto()
    # Whatever the cause
    SLOW = auto()
    FAILED = auto()  # a 5xx that no rule explains
    NOW_FAILING = auto()  # any error that no rule explains, of a stream that surged
    SAYS_IT_FAILED = auto()  # a line at the info level that no rule knows
    HARMLESS = auto()  # it looks like trouble, and is routine


# A request whose error is of one of these kinds was refused by a failing webhook.
WEBHOOK_FAILURES = (EvidenceKind.WEBHOOK_FAILED, EvidenceKind.WEBHOOK_ECHO)


class Match(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a rule made of a message."""

    kind: EvidenceKind
    subject: str = ""  # the webhook, lease or the like that it is about
    reason: str = ""  # a word of ours
    policy: str = ""  # of a webhook that failed: "open" or "closed"
    address: str = ""  # that could not be reached
    version: str = ""  # that started
    took: int = 0
    is_presumed: bool = False
