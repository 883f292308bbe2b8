"""The messages of a component's own life: its start, its lease, its end and what it ran out of."""

from kapi2otel.diagnose.rules.rule import ADDRESS, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_LEASE = r"(?P<subject>[\w.-]+/[\w.:-]*\w)"
_REFUSED_BY = (
    rf"dial tcp {ADDRESS}: (?:connect: )?"
    r"(?:connection refused|i/o timeout|no route to host|network is unreachable)"
)
_UNIT = r"\A(?P<subject>[\w.@-]+)\.service: "

LEASES = [
    Rule(
        Kind.LEASE_GIVEN_UP,
        "renew lease",
        pattern="context canceled",
        example="failed to renew lease a/b: context canceled",
    ),
    Rule(
        Kind.LEASE_LOST,
        "failed to renew lease",
        begins=True,
        pattern=_LEASE,
        example="failed to renew lease a/b: timed out waiting for the condition",
    ),
    Rule(
        Kind.LEASE_LOST,
        "Failed to renew lease",
        begins=True,
        pattern=f'lock="{_LEASE}',
        example='"Failed to renew lease" lock="a/b" err="context deadline exceeded"',
    ),
    Rule(Kind.LEASE_LOST, "leaderelection lost"),
    Rule(Kind.LEASE_LOST, "Leaderelection lost", example='"Leaderelection lost"'),
    Rule(Kind.LEASE_LOST, "election lost", example="problem running manager: leader election lost"),
    Rule(
        Kind.LEASE_TROUBLE,
        "error retrieving resource lock",
        pattern=f"{_LEASE}(?:.*{_REFUSED_BY})?",
        example='error retrieving resource lock a/b: Get "https://192.0.2.1:443/apis": dial '
        "tcp 192.0.2.1:443: connect: connection refused",
    ),
    Rule(
        Kind.LEASE_TROUBLE,
        "Error retrieving lease lock",
        pattern=rf"\A(?:.*{_REFUSED_BY})?",
        example='"Error retrieving lease lock" err="context deadline exceeded" lock="a/b"',
    ),
    Rule(
        Kind.LEASE_TROUBLE,
        "Failed to update",
        pattern=f"update l(?:ock|ease)(?! optim)(?:.*{_REFUSED_BY})?",
        example="Failed to update lock: context deadline exceeded",
    ),
]

ENDS = [
    Rule(
        Kind.EXHAUSTED,
        "too many open files",
        pattern=r"(?:accept4?|socket|open \S+): too many",
        reason="open_files",
        example="accept tcp [::]:6443: accept4: too many open files",
    ),
    Rule(
        Kind.EXHAUSTED,
        "http: Accept error",
        begins=True,
        pattern="too many open files",
        reason="open_files",
        example="http: Accept error: too many open files; retrying in 1s",
    ),
    Rule(
        Kind.EXHAUSTED,
        "no space left on device",
        pattern=r"\A(?!.*(?:inotify|fsnotify))",
        reason="disk_space",
        example="write /var/log/audit.log: no space left on device",
    ),
    Rule(
        Kind.EXHAUSTED,
        "database or disk is full",
        reason="disk_space",
        example="error in txn: database or disk is full",
    ),
    Rule(
        Kind.EXHAUSTED,
        "out of memory",
        pattern=r"\Afatal error|runtime: out of",
        reason="memory",
        example="fatal error: runtime: out of memory",
    ),
    Rule(
        Kind.EXHAUSTED,
        "Killed process",
        pattern=r"Killed process \d+ \((?P<subject>[\w.-]+)\)",
        reason="memory",
        example="Out of memory: Killed process 77 (kube-apiserver) total-vm:1kB",
    ),
    Rule(
        Kind.EXHAUSTED,
        "Failed with result",
        pattern=f"{_UNIT}.*oom-kill",
        reason="memory",
        example="k3s.service: Failed with result 'oom-kill'.",
    ),
    Rule(
        Kind.STOPPING,
        "command failed",
        pattern="finished without leader elect",
        example='"command failed" err="finished without leader elect"',
    ),
    Rule(
        Kind.CRASHED,
        "error creating storage factory",
        reason="etcd",
        example="Error creating leases: error creating storage factory: context deadline exceeded",
    ),
    Rule(
        Kind.CRASHED,
        "Unable to create storage backend",
        reason="etcd",
        example="Unable to create storage backend: config (&{etcd3})",
    ),
    Rule(
        Kind.CRASHED,
        "command failed",
        pattern=r'\A"?command failed',
        reason="start",
        example='"command failed" err="unknown flag: --a"',
    ),
    Rule(
        Kind.CRASHED,
        "PostStartHook",
        pattern=r"\APostStartHook \S+ failed",
        reason="start",
        example='PostStartHook "rbac/bootstrap-roles" failed: timed out',
    ),
    Rule(
        Kind.CRASHED,
        "Error building",
        pattern="Error building controller",
        reason="start",
        example='"Error building controllers" err="no such file or directory"',
    ),
    Rule(
        Kind.CRASHED,
        "Error starting controllers",
        reason="start",
        example='"Error starting controllers" err="invalid CIDR"',
    ),
    Rule(
        Kind.CRASHED,
        "Error:",
        begins=True,
        pattern=r"\AError: (?:unknown flag|invalid arg|failed to create listener|\[?--)",
        reason="start",
        example="Error: unknown flag: --a",
    ),
    Rule(Kind.CRASHED, "panic:", begins=True, example="panic: runtime error: index out of range"),
    Rule(Kind.CRASHED, "fatal error:", begins=True, example="fatal error: concurrent map writes"),
    Rule(
        Kind.CRASHED,
        "Main process exited",
        pattern=f"{_UNIT}Main process exited, code=(?!.*(?:SUCCESS|/TERM))",
        example="k3s.service: Main process exited, code=killed, status=9/KILL",
    ),
    Rule(
        Kind.CRASHED,
        "start operation timed out",
        pattern=_UNIT,
        reason="start_timed_out",
        example="k3s.service: start operation timed out. Terminating.",
    ),
    Rule(
        Kind.UNIT_STOPPED,
        "Deactivated successfully",
        pattern=_UNIT,
        example="k3s.service: Deactivated successfully.",
    ),
    Rule(
        Kind.UNIT_STOPPED,
        "Succeeded",
        pattern=f"{_UNIT}Succeeded",
        example="k3s.service: Succeeded.",
    ),
    Rule(
        Kind.UNIT_STOPPED,
        "Stopping Lightweight Kubernetes",
        begins=True,
        subject="k3s",
        example="Stopping Lightweight Kubernetes...",
    ),
    Rule(
        Kind.UNIT_STOPPED,
        "Stopping",
        begins=True,
        pattern=r"\AStopping (?P<subject>[\w.@-]+)\.service",
        example="Stopping etcd.service - a key-value store...",
    ),
    Rule(
        Kind.STOPPING,
        "Shutting down kubernetes service endpoint",
        begins=True,
        example="Shutting down kubernetes service endpoint reconciler",
    ),
    Rule(
        Kind.STOPPING,
        "[graceful-termination] shutdown event",
        begins=True,
        example='"[graceful-termination] shutdown event" name="ShutdownInitiated"',
    ),
    Rule(
        Kind.STOPPING, "Stopped listening on", begins=True, example="Stopped listening on [::]:6443"
    ),
    Rule(
        Kind.STOPPING,
        "Requested to terminate",
        begins=True,
        example='"Requested to terminate, exiting"',
    ),
    Rule(
        Kind.STOPPING,
        "Received SIGTERM",
        begins=True,
        example="Received SIGTERM or SIGINT signal, shutting down controller.",
    ),
    Rule(Kind.STOPPING, "Shutdown request received", begins=True),
]

STARTS = [
    Rule(
        Kind.STARTED,
        "Starting k3s",
        begins=True,
        pattern=r"k3s (?P<version>v1\.[\w.+-]+)?",
        subject="k3s",
        example="Starting k3s v1.30.6+k3s1 (1829eaae)",
    ),
    Rule(
        Kind.STARTED,
        "Starting rke2",
        begins=True,
        pattern=r"rke2 (?P<version>v1\.[\w.+-]+)?",
        subject="rke2",
        example="Starting rke2 v1.30.6+rke2r1 (1829eaae)",
    ),
    Rule(
        Kind.STARTED,
        "Version:",
        begins=True,
        pattern=r"\AVersion: (?P<version>v1\.[\w.+-]+)",
        example="Version: v1.30.3",
    ),
    Rule(
        Kind.STARTED,
        "Starting",
        begins=True,
        pattern=r'\A"?Starting"? version="(?P<version>v1\.[\w.+-]+)',
        example='"Starting" version="v1.30.3"',
    ),
    Rule(
        Kind.STARTED,
        "Starting Kubernetes Scheduler",
        begins=True,
        pattern=r'Scheduler(?:.*version="(?P<version>v1\.[\w.+-]+))?',
        example='"Starting Kubernetes Scheduler" version="v1.30.3"',
    ),
    Rule(
        Kind.PREPARING,
        "Generated self-signed cert",
        begins=True,
        example="Generated self-signed cert in-memory",
    ),
    Rule(
        Kind.PREPARING,
        "external host was not specified",
        begins=True,
        example="external host was not specified, using 192.0.2.1",
    ),
    Rule(Kind.PREPARING, "FLAG: --help", begins=True, example='FLAG: --help="false"'),
    Rule(Kind.SERVING, "Serving securely on", begins=True, example="Serving securely on [::]:6443"),
]

# These come last, since a server's errors quote those of its own calls.
OF_CLIENTS = [
    Rule(
        Kind.BAD_CERTIFICATE,
        "certificate has expired",
        pattern=rf"https://{ADDRESS}/apis?/",
        reason="certificate_expired",
        example='Get "https://192.0.2.1:6443/api/v1/pods": x509: certificate has expired or '
        "is not yet valid",
    ),
    # Prometheus has such paths too, and so has the server behind an APIService.
    Rule(
        Kind.UNREACHABLE,
        "dial tcp",
        pattern=r"\A(?!.*missing response from).*?https://[^/ ]+/apis?/(?!v1/query)"
        f".*{_REFUSED_BY}",
        example='Get "https://192.0.2.1:6443/api/v1/pods": dial tcp 192.0.2.1:6443: connect: '
        "connection refused",
    ),
]


# A client only repeats what a server told it, but these are its own.
KINDS = {rule.evidence for rule in (*LEASES, *ENDS, *STARTS, *OF_CLIENTS)}
