"""Where an entry comes from: the process that wrote it, and its place in a file."""

from typing import NamedTuple

APISERVER = "kube-apiserver"
ETCD = "etcd"
OWN_SERVICE = "kapi2otel"  # of episodes, so that they stand apart from requests
MINIKUBE = "minikube"  # the program on the host, whose lines `minikube logs` holds too
ALL_IN_ONE = ("k3s", "rke2", "k0s", "microk8s.daemon-kubelite")
SERVES_THE_API = (APISERVER, "k3s", "k0s", "microk8s.daemon-kubelite", "openshift-apiserver")
CONTROLLERS = ("kube-controller-manager", "kube-scheduler")
CONTROL_PLANE = (APISERVER, ETCD, *CONTROLLERS, *ALL_IN_ONE)
LOOPBACK = ("127.", "localhost", "[::1]")  # how such an address begins

# A position orders the text of a file: the line number, then the column or event in that line.
# It is negated in a newest-first file, so that it always rises in reading order.
LINE = 1 << 40


def line_of(position: int) -> int:
    return abs(position) // LINE


def column_of(position: int) -> int:
    """Return where an entry begins in a line that holds several, or 0 for the first."""
    return position % LINE + 1 if position > 0 and position % LINE else 0


def place_name(file: str, line: int, column: int) -> str:
    return f"{file}:{line}:{column}" if column else f"{file}:{line}"


class Source(NamedTuple):
    """The process that wrote an entry, as far as the input reveals it."""

    input_name: str = ""
    component: str = ""
    version: str = ""
    pod: str = ""
    namespace: str = ""
    container: str = ""
    node: str = ""
    cluster: str = ""
    label: str = ""  # the words of a prefix that no table explains

    @property
    def service(self) -> str:
        return self.component or APISERVER

    @property
    def instance(self) -> str:
        return self.pod or self.node or self.input_name


class File(NamedTuple):
    name: str
    serial: int  # a followed name stands for one file after another


class Origin(NamedTuple):
    """An entry, less its text."""

    logged_at: int
    source: Source
    file: File
    position: int
    already_sent: bool = False
