"""From the command line's inputs to the logs among them, grouped into rotated sets."""

import glob
import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.errors import InputError
from kapi2otel.formats import clocks
from kapi2otel.formats.catalog import SIGN_OF_A_LOG
from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.model.places import CONTROL_PLANE, Source
from kapi2otel.sources import archives, names
from kapi2otel.sources.compression import Damaged, decompress
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.folders import Folders
from kapi2otel.sources.inputs import Input, Spool, open_path

# Manifests and pages often quote a log line. They are read only if they are named.
_NOT_LOGS = (".yaml", ".yml", ".html", ".go", ".py", ".sh", ".tmp")
_CONTROL = re.compile(rb"[\x01-\x08\x0b\x0e-\x1a\x1c-\x1f]")
# OTLP, a summary or report, a state file, a page, Markdown, a table of requests and a store.
_OWN_OUTPUT = re.compile(
    rb'\{\s*"(?:resource(?:Spans|Logs|Metrics)|schema_version)"|\{"format": "kapi2otel-state"'
    rb'|<!doctype html>|<!-- kapi2otel|time,duration_ms,|\{"time":"[^"]*","duration_ms":'
    rb"|(?s:.{8})DUCK"
)
_LAST_WORDS = re.compile(rb"(?:Error|panic|fatal error): ")
_STAMPED_LINE = re.compile(rb"(?m)^" + clocks.STAMPED_LINE.encode())
# A journal can begin with a long boot.
_SEARCHED_IN_A_FOLDER = 8 * limits.MIB


class RotatedSet(NamedTuple):
    name: str
    source: Source
    inputs: list[Input]  # oldest first
    is_by_itself: bool = True  # it was named, or is the only log of its folder or bundle


class Finder:
    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._spool = Spool()
        self._unusable: list[Notice] = []
        self.passed_over: list[str] = []
        self._stamped: list[Input] = []  # files in no known form, whose lines begin with a time

    def find(self, arguments: Iterable[str], *, rereadable: bool = False) -> list[RotatedSet]:
        """Raise InputError if an input is missing, or if there is no log among them."""
        arguments = list(arguments)
        logs: list[Input] = []
        folder_of: dict[Input, str] = {}  # or bundle, for a log that was not named
        for path, folder in list(list_files(arguments)):
            named = not folder
            try:
                found = open_path(path)
            except InputError as error:
                if named:
                    raise
                self._notify(Notice(Trouble.PARTIAL, str(error)))
                continue
            if rereadable and found.live:
                if found.size < limits.PIPE_LOOKAHEAD_BYTES:
                    text = f"waiting for {found.name} to end. For a live log, add --speed 1."
                    self._notify(Notice(Trouble.NOTE, text))
                found = self._spool.keep(found.name, found.modified, found.read())
            inside = list(self._logs_in(found, 0, named=named))
            logs += inside
            folder_of |= {log: folder or path for log in inside if folder or log is not found}
        if not logs:
            logs, folder_of = self._stamped, dict.fromkeys(self._stamped, ".")
            self.passed_over = sorted(set(self.passed_over) - {log.name for log in logs})
        if not logs and len(self._unusable) == 1:
            raise InputError(self._unusable[0].text)
        for notice in self._unusable:
            self._notify(notice)
        if not logs:
            raise InputError(f"found no Kubernetes log in {', '.join(arguments)}. {_WHAT_TO_GIVE}")
        return self._group(logs, folder_of)

    def _logs_in(self, found: Input, depth: int, *, named: bool) -> Iterator[Input]:
        try:
            head = _head(found)
            if not archives.is_archive(head):
                if reason := why_not_a_log(found, head, named=named):
                    self._pass_over(found, reason, named=named, harmless=not head.strip())
                    if _has_stamped_lines(head) and not found.name.endswith(_NOT_LOGS):
                        self._stamped.append(found)
                else:
                    yield found
            elif depth >= limits.ARCHIVE_DEPTH:
                raise Damaged(f"it is packed more than the limit of {depth} times over")
            else:
                for member in archives.members(found, head, self._spool, _may_hold_a_log):
                    yield from self._logs_in(member, depth + 1, named=False)
        except archives.Spreadsheet:
            reason = "is a spreadsheet. Save it as CSV, and give that."
            self._pass_over(found, reason, named=named, harmless=False)
        except Damaged as damage:
            self._unusable.append(Notice(Trouble.PARTIAL, f"{found.name}: {damage}. Get it again."))

    def _pass_over(self, found: Input, reason: str, *, named: bool, harmless: bool) -> None:
        self.passed_over.append(found.name)
        if named:
            self._unusable.append(
                Notice(Trouble.NOTE if harmless else Trouble.FAILED, f"{found.name} {reason}")
            )

    def _group(self, logs: list[Input], folder_of: dict[Input, str]) -> list[RotatedSet]:
        sets: dict[str, list[Input]] = {}
        first_info: dict[str, str] = {}
        for name in sorted(log.name for log in logs if ".INFO" in log.name):
            first_info.setdefault(name.rpartition(".INFO")[0], name)
        for log in sorted(logs, key=lambda log: names.rotation(log.name)):
            info = names.info_file_of(log.name)
            # Dates in the names show whether the INFO files reach back that far.
            if info and first_info.get(info.rpartition(".INFO")[0], f"{info}~") <= info:
                self.passed_over.append(log.name)
            else:
                sets.setdefault(names.rotation(log.name)[0], []).append(log)
        short_names = names.short_names(sets)
        alone = _by_themselves({name: folder_of.get(logs[-1], "") for name, logs in sets.items()})
        return [
            RotatedSet(name, names.source_of(name, short_names[name]), inputs, name in alone)
            for name, inputs in sets.items()
        ]


def _by_themselves(folder_of: dict[str, str]) -> set[str]:
    """Return the logs that were named, or that have nothing but audit logs beside them."""
    others = Counter(
        folder for name, folder in folder_of.items() if "audit" not in os.path.basename(name)
    )
    return {name for name, folder in folder_of.items() if not folder or others[folder] <= 1}


_WHAT_TO_GIVE = "Give a kube-apiserver log, an audit log, or a directory or bundle that holds one."


def list_files(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each file once, with the directory that it was found in, unless it was named."""
    seen: set[str] = set()
    for argument in arguments:
        matches = [] if os.path.exists(argument) else sorted(glob.glob(argument))
        for match in matches or [argument]:
            is_folder = os.path.isdir(match)
            for path in _walk(match) if is_folder else [match]:
                if (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    yield path, match if is_folder else ""


def _walk(folder: str) -> list[str]:
    paths, visited = [], set()
    for top, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(top)) in visited:
            folders.clear()
        else:
            visited.add(real)
            paths += [os.path.join(top, name) for name in files]
            folders.sort(key=lambda name: (os.path.islink(os.path.join(top, name)), name))
    # A file goes before the links to it, as its own path says more.
    return sorted(filter(os.path.isfile, paths), key=lambda path: (os.path.islink(path), path))


def _head(found: Input) -> bytes:
    try:
        return next(filter(None, decompress(found.stored())), b"")
    except Damaged:
        if found.live:  # only the part that was read ahead is cut short
            return b""
        raise


def is_own_output(head: bytes) -> bool:
    return bool(_OWN_OUTPUT.match(head))


def why_not_a_log(found: Input, head: bytes, *, named: bool) -> str | None:
    if not named and (found.name.endswith(_NOT_LOGS) or is_own_output(head)):
        return "is not a log."
    if head.startswith(b"LPKSHHRH"):
        return "is a binary journal. Export it with: journalctl --file FILE -o short-iso"
    if _is_binary(head):  # before the search below, which may go through all of it
        return f"is binary, not a log. {_WHAT_TO_GIVE}"
    if found.live:
        return None  # its first lines may be yet to come
    most = None if named else _SEARCHED_IN_A_FOLDER
    is_a_log = (named and _has_stamped_lines(head)) or _has_sign_of_a_log(found.peek(), most)
    if is_a_log or _has_only_last_words(found, head):
        return None
    if not head.strip():
        return "is empty. Check the command that made it; kubectl logs may need --previous."
    return f"has no klog line, Trace block, audit event or line with a time. {_WHAT_TO_GIVE}"


def _has_only_last_words(found: Input, head: bytes) -> bool:
    """A component may die before it has logged a line. Then only its path says what it is."""
    is_a_component = names.source_of(found.name, "").component in CONTROL_PLANE
    return is_a_component and _LAST_WORDS.search(head) is not None


def _has_stamped_lines(head: bytes) -> bool:
    lines = head[:65_536].splitlines()[:100]
    stamped = sum(bool(_STAMPED_LINE.match(line)) for line in lines)
    return stamped > len(lines) // 4 and not (is_own_output(head) or _is_binary(head))


def _is_binary(head: bytes) -> bool:
    sample = head[:4096]
    return len(_CONTROL.findall(sample)) > 16 + 0.03 * len(sample)


def _has_sign_of_a_log(chunks: Iterable[bytes], most: int | None) -> bool:
    searched, overlap = 0, ""
    for text in decode(chunks):
        if SIGN_OF_A_LOG.search(overlap + text):
            return True
        searched, overlap = searched + len(text), text[-500:]
        if most is not None and searched >= most:
            break
    return False


def _may_hold_a_log(name: str, sample: bytes) -> bool:
    member = Input(name, len(sample), 0, lambda: iter([sample]))
    head = next(member.peek(), b"")
    is_a_log = _has_stamped_lines(head) or why_not_a_log(member, head, named=False) is None
    return is_a_log or archives.is_archive(head)


class Watcher:
    """Finds the rotated sets to follow, as they appear."""

    def __init__(self, arguments: list[str], notify: Notify) -> None:
        self._arguments, self._notify = arguments, notify
        self.folders = Folders()
        self._unreadable: set[str] = set()
        self._not_logs: dict[str, int] = {}  # and how much of each was looked at
        for argument in arguments:
            if not os.path.isdir(argument) and not glob.has_magic(argument):
                open_path(argument)  # raises the usual error, if there is one

    def new_sets(self, known: Container[str]) -> list[RotatedSet]:
        files = {path: at for path, at in list_files(self._arguments) if os.path.isfile(path)}
        alone = _by_themselves({names.rotation(path)[0]: at for path, at in files.items()})
        self._not_logs = {path: size for path, size in self._not_logs.items() if path in files}
        short_names = names.short_names({names.rotation(path)[0] for path in files})
        found: dict[str, RotatedSet] = {}
        for path, folder in files.items():
            # A link's target is rotated in its own folder.
            name = names.rotation(os.path.realpath(path) if os.path.islink(path) else path)[0]
            if name in known or name in found or names.info_file_of(path):
                continue
            with suppress(Damaged):  # it is being rotated or compressed; the next look finds it
                if (opened := self._open(path)) and self._is_log(opened, named=not folder):
                    inputs = list(filter(None, map(self._open, self.folders.members(name))))
                    shown = names.rotation(path)[0]
                    source = names.source_of(shown, short_names[shown])
                    found[name] = RotatedSet(name, source, inputs or [opened], shown in alone)
        return list(found.values())

    def _open(self, path: str) -> Input | None:
        try:
            return open_path(path)
        except InputError as error:
            if os.path.exists(path) and path not in self._unreadable:
                self._unreadable.add(path)
                self._notify(Notice(Trouble.PARTIAL, str(error)))
            return None

    def _is_log(self, found: Input, *, named: bool) -> bool:
        size = min(found.size, _SEARCHED_IN_A_FOLDER)
        if self._not_logs.get(found.name) == size:
            return False
        self._not_logs[found.name] = size
        head = _head(found)
        if archives.is_archive(head) or why_not_a_log(found, head, named=named):
            return False
        del self._not_logs[found.name]
        return True


def is_a_log(path: str) -> bool:
    """Tell whether a file holds a log, or may, going by its content and then by its name."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False
    with suppress(InputError):
        found = open_path(path)
        head = next(found.peek(), b"")
        if is_own_output(head):
            return False
        if archives.is_archive(head) or why_not_a_log(found, head, named=True) is None:
            return True
    return names.rotation(path)[0].endswith(".log")
