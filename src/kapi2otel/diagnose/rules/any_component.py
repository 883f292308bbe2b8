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
        text="renew lease",
        pattern="context canceled",
        evidence=Kind.LEASE_GIVEN_UP,
        example="failed to renew lease a/b: context canceled",
    ),
    Rule(
        text="failed to renew lease",
        begins=True,
        pattern=_LEASE,
        evidence=Kind.LEASE_LOST,
        signal="leader_lost",
        example="failed to renew lease a/b: timed out waiting for the condition",
    ),
    Rule(
        text="Failed to renew lease",
        begins=True,
        pattern=f'lock="{_LEASE}',
        evidence=Kind.LEASE_LOST,
        signal="leader_lost",
        example='"Failed to renew lease" lock="a/b" err="context deadline exceeded"',
    ),
    Rule(
        text="leaderelection lost",
        evidence=Kind.LEASE_LOST,
        signal="leader_lost",
        example="leaderelection lost",
    ),
    Rule(
        text="Leaderelection lost",
        evidence=Kind.LEASE_LOST,
        signal="leader_lost",
        example='"Leaderelection lost"',
    ),
    Rule(
        text="election lost",
        evidence=Kind.LEASE_LOST,
        signal="leader_lost",
        example="problem running manager: leader election lost",
    ),
    Rule(
        text="error retrieving resource lock",
        pattern=f"{_LEASE}(?:.*{_REFUSED_BY})?",
        evidence=Kind.LEASE_TROUBLE,
        signal="leader_lost",
        example='error retrieving resource lock a/b: Get "https://192.0.2.1:443/apis": dial '
        "tcp 192.0.2.1:443: connect: connection refused",
    ),
    Rule(
        text="Error retrieving lease lock",
        pattern=rf"\A(?:.*{_REFUSED_BY})?",
        evidence=Kind.LEASE_TROUBLE,
        signal="leader_lost",
        example='"Error retrieving lease lock" err="context deadline exceeded" lock="a/b"',
    ),
    Rule(
        text="Failed to update",
        pattern=f"update l(?:ock|ease)(?! optim)(?:.*{_REFUSED_BY})?",
        evidence=Kind.LEASE_TROUBLE,
        signal="leader_lost",
        example="Failed to update lock: context deadline exceeded",
    ),
]

ENDS = [
    Rule(
        text="too many open files",
        pattern=r"(?:accept4?|socket|open \S+): too many",
        evidence=Kind.EXHAUSTED,
        reason="open_files",
        signal="exhausted",
        example="accept tcp [::]:6443: accept4: too many open files",
    ),
    Rule(
        text="http: Accept error",
        begins=True,
        pattern="too many open files",
        evidence=Kind.EXHAUSTED,
        reason="open_files",
        signal="exhausted",
        example="http: Accept error: too many open files; retrying in 1s",
    ),
    Rule(
        text="no space left on device",
        pattern=r"\A(?!.*(?:inotify|fsnotify))",
        evidence=Kind.EXHAUSTED,
        reason="disk_space",
        signal="exhausted",
        example="write /var/log/audit.log: no space left on device",
    ),
    Rule(
        text="database or disk is full",
        evidence=Kind.EXHAUSTED,
        reason="disk_space",
        signal="exhausted",
        example="error in txn: database or disk is full",
    ),
    Rule(
        text="out of memory",
        pattern=r"\Afatal error|runtime: out of",
        evidence=Kind.EXHAUSTED,
        reason="memory",
        signal="exhausted",
        example="fatal error: runtime: out of memory",
    ),
    Rule(
        text="Killed process",
        pattern=r"Killed process \d+ \((?P<subject>[\w.-]+)\)",
        evidence=Kind.EXHAUSTED,
        reason="memory",
        signal="exhausted",
        example="Out of memory: Killed process 77 (kube-apiserver) total-vm:1kB",
    ),
    Rule(
        text="Failed with result",
        pattern=f"{_UNIT}.*oom-kill",
        evidence=Kind.EXHAUSTED,
        reason="memory",
        signal="exhausted",
        example="k3s.service: Failed with result 'oom-kill'.",
    ),
    Rule(
        text="command failed",
        pattern="finished without leader elect",
        evidence=Kind.STOPPING,
        example='"command failed" err="finished without leader elect"',
    ),
    Rule(
        text="error creating storage factory",
        evidence=Kind.CRASHED,
        reason="etcd",
        signal="restart",
        example="Error creating leases: error creating storage factory: context deadline exceeded",
    ),
    Rule(
        text="Unable to create storage backend",
        evidence=Kind.CRASHED,
        reason="etcd",
        signal="restart",
        example="Unable to create storage backend: config (&{etcd3})",
    ),
    Rule(
        text="command failed",
        pattern=r'\A"?command failed',
        evidence=Kind.CRASHED,
        reason="start",
        signal="restart",
        example='"command failed" err="unknown flag: --a"',
    ),
    Rule(
        text="PostStartHook",
        pattern=r"\APostStartHook \S+ failed",
        evidence=Kind.CRASHED,
        reason="start",
        signal="restart",
        example='PostStartHook "rbac/bootstrap-roles" failed: timed out',
    ),
    Rule(
        text="Error building",
        pattern="Error building controller",
        evidence=Kind.CRASHED,
        reason="start",
        signal="restart",
        example='"Error building controllers" err="no such file or directory"',
    ),
    Rule(
        text="Error starting controllers",
        evidence=Kind.CRASHED,
        reason="start",
        signal="restart",
        example='"Error starting controllers" err="invalid CIDR"',
    ),
    Rule(
        text="Error:",
        begins=True,
        pattern=r"\AError: (?:unknown flag|invalid arg|failed to create listener|\[?--)",
        evidence=Kind.CRASHED,
        reason="start",
        signal="restart",
        example="Error: unknown flag: --a",
    ),
    Rule(
        text="panic:",
        begins=True,
        evidence=Kind.CRASHED,
        signal="restart",
        example="panic: runtime error: index out of range",
    ),
    Rule(
        text="fatal error:",
        begins=True,
        evidence=Kind.CRASHED,
        signal="restart",
        example="fatal error: concurrent map writes",
    ),
    Rule(
        text="Main process exited",
        pattern=f"{_UNIT}Main process exited, code=(?!.*(?:SUCCESS|/TERM))",
        evidence=Kind.CRASHED,
        signal="restart",
        example="k3s.service: Main process exited, code=killed, status=9/KILL",
    ),
    Rule(
        text="Deactivated successfully",
        pattern=_UNIT,
        evidence=Kind.STOPPING,
        example="k3s.service: Deactivated successfully.",
    ),
    Rule(
        text="Succeeded",
        pattern=f"{_UNIT}Succeeded",
        evidence=Kind.STOPPING,
        example="k3s.service: Succeeded.",
    ),
    Rule(
        text="Stopping Lightweight Kubernetes",
        begins=True,
        evidence=Kind.STOPPING,
        reason="k3s",
        example="Stopping Lightweight Kubernetes...",
    ),
    Rule(
        text="Stopping",
        begins=True,
        pattern=r"\AStopping (?P<subject>[\w.@-]+)\.service",
        evidence=Kind.STOPPING,
        example="Stopping etcd.service - a key-value store...",
    ),
    Rule(
        text="Shutting down kubernetes service endpoint",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example="Shutting down kubernetes service endpoint reconciler",
    ),
    Rule(
        text="[graceful-termination] shutdown event",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example='"[graceful-termination] shutdown event" name="ShutdownInitiated"',
    ),
    Rule(
        text="Stopped listening on",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example="Stopped listening on [::]:6443",
    ),
    Rule(
        text="Requested to terminate",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example='"Requested to terminate, exiting"',
    ),
    Rule(
        text="Received SIGTERM",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example="Received SIGTERM or SIGINT signal, shutting down controller.",
    ),
    Rule(
        text="Shutdown request received",
        begins=True,
        evidence=Kind.STOPPING,
        signal="restart",
        example="Shutdown request received",
    ),
]

# The reason "early" marks a line that comes before the version does, perhaps long before.
STARTS = [
    Rule(
        text="Starting k3s",
        begins=True,
        pattern=r"k3s (?P<subject>v1\.[\w.+-]+)?",
        evidence=Kind.STARTED,
        reason="k3s",
        example="Starting k3s v1.30.6+k3s1 (1829eaae)",
    ),
    Rule(
        text="Starting rke2",
        begins=True,
        pattern=r"rke2 (?P<subject>v1\.[\w.+-]+)?",
        evidence=Kind.STARTED,
        reason="rke2",
        example="Starting rke2 v1.30.6+rke2r1 (1829eaae)",
    ),
    Rule(
        text="Version:",
        begins=True,
        pattern=r"\AVersion: (?P<subject>v1\.[\w.+-]+)",
        evidence=Kind.STARTED,
        example="Version: v1.30.3",
    ),
    Rule(
        text="Starting",
        begins=True,
        pattern=r'\A"?Starting"? version="(?P<subject>v1\.[\w.+-]+)',
        evidence=Kind.STARTED,
        example='"Starting" version="v1.30.3"',
    ),
    Rule(
        text="Starting Kubernetes Scheduler",
        begins=True,
        pattern=r'Scheduler(?:.*version="(?P<subject>v1\.[\w.+-]+))?',
        evidence=Kind.STARTED,
        example='"Starting Kubernetes Scheduler" version="v1.30.3"',
    ),
    Rule(
        text="Generated self-signed cert",
        begins=True,
        evidence=Kind.STARTED,
        reason="early",
        example="Generated self-signed cert in-memory",
    ),
    Rule(
        text="external host was not specified",
        begins=True,
        evidence=Kind.STARTED,
        reason="early",
        example="external host was not specified, using 192.0.2.1",
    ),
    Rule(
        text="FLAG: --help",
        begins=True,
        evidence=Kind.STARTED,
        reason="early",
        example='FLAG: --help="false"',
    ),
    Rule(
        text="Serving securely on",
        begins=True,
        evidence=Kind.SERVING,
        example="Serving securely on [::]:6443",
    ),
]

# These come last, since a server's errors quote those of its own calls.
OF_CLIENTS = [
    Rule(
        text="certificate has expired",
        pattern=rf"https://{ADDRESS}/apis?/",
        evidence=Kind.BAD_CERTIFICATE,
        reason="certificate_expired",
        signal="authentication",
        example='Get "https://192.0.2.1:6443/api/v1/pods": x509: certificate has expired or '
        "is not yet valid",
    ),
    Rule(
        text="dial tcp",
        # Prometheus has such paths too, and so has the server behind an APIService.
        pattern=r"\A(?!.*missing response from).*?https://[^/ ]+/apis?/(?!v1/query)"
        f".*{_REFUSED_BY}",
        evidence=Kind.UNREACHABLE,
        signal="apiserver_unreachable",
        example='Get "https://192.0.2.1:6443/api/v1/pods": dial tcp 192.0.2.1:6443: connect: '
        "connection refused",
    ),
]
