"""What a file's name says: which rotated set it is in, and which process wrote it."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import zip_longest
from pathlib import PurePath

from kapi2otel.model.places import APISERVER, Source
from kapi2otel.model.text import valid_unicode

COMPONENTS = (
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"),
    *("cloud-controller-manager", "openshift-apiserver", "coredns", "etcd"),
)

_EKS_AUDIT = "kube-apiserver-audit-"
_OTHER_NAMES = {"kube-audit": APISERVER, "kube-audit-admin": APISERVER}  # AKS's categories
_COMPRESSED = re.compile(r"\.(?:gz|zst|zstd|xz|bz2)$")
_DATE = r"\d{4}-?\d\d-?\d\d(?:[-T_.]?\d\d(?:[-:]?\d\d){0,2}(?:\.\d{1,7})?)?"
_ROTATED = re.compile(
    rf"(?P<stem>.+?)(?:\.(?P<number>\d{{1,4}})|[.-](?P<date>{_DATE})(?P<extension>\.log)?)"
)
# An address is not a rotation number.
_ENDS_IN_ADDRESS = re.compile(r"(?<![\d.])\d+\.\d+\.\d+\.\d+$")
_SEVERITY_COPY = re.compile(r"\.(?:WARNING|ERROR|FATAL)(?=\.\d{8}-|$)")

# A file's name that says what is in it, but not whose it is.
_SAYS_NOTHING = re.compile(r"\d+|logs?|current|previous|stdout|stderr")
_SAYS_APISERVER = re.compile(r"(?:^|[-_.])(?:kube-?)?api-?server(?![a-z]|-operator)")
_SAYS_NO_MORE = re.compile(
    rf"(?:{'|'.join(COMPONENTS)}|apiserver|(?:kube-(?:apiserver-)?)?audit|current|previous|logs|k3s)"
    r"(?:\.(?:log|txt|jsonl?))?"
)
_A_HOST = re.compile(r"(?:^|-)(?:cp|master|control-?plane|node|ip)(?:-[a-z]$|-?\d)|control-plane$")
# Another server that is built like kube-apiserver, or the pod of a Deployment.
_AN_ADD_ON = re.compile(
    r"(?:^|/)(?P<name>(?:cdi|virt|calico|tigera|oauth|catalog|[a-z-]*metrics)-apiserver(?=[-./])"
    r"|(?!kube-apiserver|apiserver)[a-z][a-z0-9-]*?"
    r"(?=-[b-df-hj-np-tv-z2-9]{8,10}-[b-df-hj-np-tv-z2-9]{5}[./]))"
    r"[^/]*(?:/[^/]*)?$"
)
_POD_PATHS = [
    re.compile(pattern)
    for pattern in (
        r"(?:^|/)(?P<namespace>[a-z0-9-]+)_(?P<pod>[a-z0-9.-]+)_[0-9a-f-]+"
        r"/(?P<container>[a-z0-9-]+)/\d+\.log",
        r"(?:^|/)(?P<pod>[a-z0-9.-]+)_(?P<namespace>[a-z0-9-]+)"
        r"_(?P<container>[a-z0-9-]+)-[0-9a-f]{64}\.log",
        r"(?:^|/)namespaces/(?P<namespace>[^/]+)/pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/",
    )
]


@lru_cache(maxsize=20_000)
def rotation(name: str) -> tuple[str, tuple[int, int, str]]:
    """Return a file's name less its rotation suffix, and a key that sorts a set oldest first."""
    bare = _COMPRESSED.sub("", name)
    match = None if _ENDS_IN_ADDRESS.search(bare) else _ROTATED.fullmatch(bare)
    if match is None:
        return bare, (1, 0 if bare == name else -1, "")
    stem = match["stem"] + (match["extension"] or "")
    return stem, (0, -int(match["number"] or 0), match["date"] or "")


def info_file_of(name: str) -> str | None:
    """klog copies each record into the file of every lower severity. Name the one that has all."""
    return _SEVERITY_COPY.sub(".INFO", name) if _SEVERITY_COPY.search(name) else None


def short_names(paths: Collection[str]) -> dict[str, str]:
    """Name each log by its file, or else by no more folders than tell it from those alike."""
    alike: dict[str, list[PurePath]] = {}
    for path in paths:
        alike.setdefault(PurePath(path).name, []).append(PurePath(path))
    folders = {
        path.parent: name
        for several in alike.values()
        if len(several) > 1
        for path, name in zip(several, _telling_folders(several), strict=True)
    }
    names = {}
    for path in paths:
        file, parent = PurePath(path).name, PurePath(path).parent
        folder = folders.get(parent) or (parent.name if _A_HOST.search(parent.name) else "")
        if folder and _SAYS_NO_MORE.fullmatch(file):
            names[path] = folder
        else:
            names[path] = f"{folder}/{file}" if folder and len(alike[file]) > 1 else file
    return {path: valid_unicode(name) for path, name in names.items()}


def _telling_folders(paths: list[PurePath]) -> list[str]:
    levels = list(zip_longest(*(path.parent.parts for path in paths), fillvalue=""))
    telling = [level for level in levels if len(set(level)) > 1]
    enough = [level for level in telling if len(set(level)) == len(paths) and all(level)]
    return ["/".join(filter(None, parts)) for parts in zip(*(enough[:1] or telling), strict=True)]


def source_of(set_name: str, input_name: str) -> Source:
    path = PurePath(set_name)
    for pattern in _POD_PATHS:
        if match := pattern.search(path.as_posix()):
            return identify(Source(input_name), match.groupdict())
    add_on = _AN_ADD_ON.search(path.as_posix())
    return Source(input_name, _component_in(path.name) or (add_on["name"] if add_on else ""))


def program_name(set_name: str) -> str:
    """Name a program after its file, or after its folder where that is called 0.log or the like."""
    path = PurePath(set_name)
    stem = path.name.partition(".")[0] or path.name
    name = (path.parent.name or stem) if _SAYS_NOTHING.fullmatch(stem) else stem
    return valid_unicode(_component_in(name) or name)


def says_apiserver(name: str) -> bool:
    return _SAYS_APISERVER.search(name) is not None


def host_in(set_name: str) -> str:
    """Return the innermost folder that is named like a host, if there is one."""
    return next(filter(_A_HOST.search, reversed(PurePath(set_name).parent.parts)), "")


def identify(source: Source, facts: dict[str, str]) -> Source:
    """Add what a path or an envelope says of a process, and what follows from that."""
    known = {key: value[:253] for key, value in facts.items() if value and key in Source._fields}
    pod = known.get("pod", "")
    if pod.startswith(_EKS_AUDIT):  # the same replica as the stream without that word
        pod = known["pod"] = pod.replace("-audit", "", 1)
    if component := known.get("component") or known.get("container") or _component_in(pod):
        component = _OTHER_NAMES.get(component, component)
        # GKE drops the prefix, but an add-on's container may be called `apiserver` too.
        is_kubes = f"kube-{component}" in COMPONENTS
        if is_kubes and _AN_ADD_ON.search(f"{pod}/"):
            component = f"{pod.partition('-')[0]}-{component}"
        elif is_kubes:
            component = f"kube-{component}"
        known["component"] = component
    return source._replace(**known)


def _component_in(name: str) -> str:
    found = next((component for component in COMPONENTS if name.startswith(component)), "")
    return "" if name.startswith(f"{found}-operator") else found
