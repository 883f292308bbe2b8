"""Watching many files at little cost: shared listings, and few open descriptors."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from kapi2otel import limits
from kapi2otel.model.units import MS
from kapi2otel.sources import names

# A folder's time of change is as coarse as the kernel's tick, or on some file systems a second.
_SETTLED = 50 * MS
_TRUSTED = 1_000 * MS

Signature = tuple[int, int, int, int]


def signature_of(status: os.stat_result) -> Signature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _Listing(NamedTuple):
    changed: int
    taken: int
    sets: dict[str, list[str]]


class Folders:
    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}
        self.open_files = 0

    def members(self, set_name: str) -> list[str]:
        """List the files of a rotated set, oldest first."""
        folder, stem = os.path.split(set_name)
        try:
            names_in_set = self._sets_in(folder or ".").get(stem, [])
        except FileNotFoundError:
            self._listings.pop(folder, None)
            return []
        return list(filter(os.path.isfile, (os.path.join(folder, name) for name in names_in_set)))

    def listing(self, set_name: str) -> dict[str, Signature]:
        listing = {}
        for path in self.members(set_name):
            with suppress(FileNotFoundError):
                listing[path] = signature_of(os.stat(path))
        return listing

    def _sets_in(self, folder: str) -> dict[str, list[str]]:
        now, changed = time.time_ns(), os.stat(folder).st_mtime_ns
        known = self._listings.get(folder)
        if known and known.changed == changed and changed + _SETTLED < known.taken > now - _TRUSTED:
            return known.sets
        sets: dict[str, list[str]] = {}
        for (stem, _), name in sorted((names.rotation(name), name) for name in os.listdir(folder)):
            sets.setdefault(stem, []).append(name)
        self._listings[folder] = _Listing(changed, now, sets)
        return sets


class Handle:
    """A followed file. Past a number of them, it is found and opened anew for each read."""

    def __init__(self, path: str, set_name: str, folders: Folders) -> None:
        self._path, self._set_name, self._folders = path, set_name, folders
        self._file: IO[bytes] | None = open(path, "rb", buffering=0)  # noqa: SIM115
        self.status = os.fstat(self._file.fileno())
        self._offset = 0
        folders.open_files += 1
        if folders.open_files > limits.OPEN_INPUTS:
            self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
            self._folders.open_files -= 1

    def seek(self, offset: int) -> None:
        self._offset = offset

    def read(self, size: int) -> bytes:
        with self._opened() as file:
            if file is None:
                return b""
            file.seek(self._offset)
            return file.read(size)

    def is_deleted(self) -> bool:
        with self._opened() as file:
            return file is None or os.fstat(file.fileno()).st_nlink == 0

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes] | None]:
        file = self._file or self._open_if_same(self._path)
        if file is None:
            members = self._folders.members(self._set_name)
            file = next(filter(None, map(self._open_if_same, members)), None)
        try:
            yield file
        finally:
            if file and file is not self._file:
                file.close()

    def _open_if_same(self, path: str) -> IO[bytes] | None:
        with suppress(OSError):
            file = open(path, "rb", buffering=0)  # noqa: SIM115
            if os.path.samestat(os.fstat(file.fileno()), self.status):
                self._path = path
                return file
            file.close()
        return None
