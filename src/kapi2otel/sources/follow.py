"""Following a rotated set as it grows.

Files are known by their content, never by name or inode, since rotation reuses both. The `covered`
callback says whether a file's content has all been read, in this run or an earlier one.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.sources import names
from kapi2otel.sources.compression import CHUNK, Damaged, decompress, is_compressed
from kapi2otel.sources.inputs import Input, read_range

# The same bytes at the start of a file, and before the place reached, prove it the same file.
_PROOF = 1024
# A compressed file that is cut short is taken to be still in the making for this long.
_COMPRESSING_SECONDS = 30

_Signature = tuple[int, int, int, int]


def _signature(status: os.stat_result) -> _Signature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def follow_set(
    set_name: str, covered: Callable[[Input], bool], grows: Callable[[Input], bool], notify: Notify
) -> Iterator[Input | None]:
    """Yield the files of a set while it has any, oldest first, or None while none has news.

    The newest is read as it is written, if `grows` finds it to be of a form that is appended to.
    """
    finished: set[_Signature] = set()
    while listing := _list(set_name):
        finished &= set(listing.values())
        path = next((p for p, signature in listing.items() if signature not in finished), None)
        if path is None or not listing[path][2]:
            finished.update([listing[path]] if path else [])
            yield None
            continue
        try:
            file = open(path, "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            continue
        except OSError as error:
            notify(
                Notice(
                    Trouble.PARTIAL, f"{path}: {error.strerror}. It is tried again when it changes."
                )
            )
            finished.add(listing[path])
            continue
        with file:
            status = os.fstat(file.fileno())
            # A rotation between listing and opening would put the files out of order.
            if _names_and_inodes(_list(set_name)) != _names_and_inodes(listing):
                continue
            found = Input(path, status.st_size, status.st_mtime, lambda: read_range(file))  # noqa: B023
            is_packed = is_compressed(file.read(16))
            if is_packed and _is_being_compressed(found):
                yield None
            elif path == list(listing)[-1] and not is_packed and grows(found):
                found.live = _Tail(file, path, set_name).chunks
                yield found
            else:
                finished.add(_signature(status))
                if not covered(found):
                    yield found


def members_of(set_name: str) -> list[str]:
    """List the files of a rotated set, oldest first."""
    folder, stem = os.path.split(set_name)
    try:
        entries = os.listdir(folder or ".")
    except FileNotFoundError:
        return []
    start = stem.removesuffix(".log")
    ranked = [(names.rotation(entry), entry) for entry in entries if entry.startswith(start)]
    paths = [os.path.join(folder, entry) for (name, _), entry in sorted(ranked) if name == stem]
    return list(filter(os.path.isfile, paths))


def _list(set_name: str) -> dict[str, _Signature]:
    listing = {}
    for path in members_of(set_name):
        with suppress(FileNotFoundError):
            listing[path] = _signature(os.stat(path))
    return listing


def _names_and_inodes(listing: dict[str, _Signature]) -> list[tuple[str, int]]:
    return [(path, signature[1]) for path, signature in listing.items()]


def _is_being_compressed(found: Input) -> bool:
    try:
        for _ in decompress(found.stored()):
            pass
    except Damaged:
        return time.time() - found.modified < _COMPRESSING_SECONDS
    return False


class _Tail:
    """Reads the newest file of a set until another takes its place."""

    def __init__(self, file: IO[bytes], path: str, set_name: str) -> None:
        self._file, self._path, self._set_name = file, path, set_name
        self._offset = 0
        self._first = self._last = b""

    def chunks(self) -> Iterator[bytes]:
        is_replaced = False
        while True:
            chunk = self._read(self._file, self._offset, CHUNK)
            # Checked after the read, so that no byte of a successor can pass for this file's.
            if not self._is_same(self._file):
                yield from self._rest_of_the_copy()
                return
            if chunk:
                self._offset += len(chunk)
                self._first += chunk[: _PROOF - len(self._first)]
                self._last = (self._last + chunk)[-_PROOF:]
                yield chunk
            elif is_replaced:
                return
            elif not (is_replaced := self._is_replaced()):  # if it is, one more read gets its tail
                yield b""

    @staticmethod
    def _read(file: IO[bytes], offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    def _is_same(self, file: IO[bytes]) -> bool:
        return (
            self._read(file, 0, len(self._first)) == self._first
            and self._read(file, self._offset - len(self._last), len(self._last)) == self._last
        )

    def _is_replaced(self) -> bool:
        """The writer may go on with a renamed file until it has written to the new one."""
        own = os.fstat(self._file.fileno())
        listing = _list(self._set_name)
        if not listing:
            return own.st_nlink == 0
        device, inode, size, _ = list(listing.values())[-1]
        return (device, inode) != (own.st_dev, own.st_ino) and (size > 0 or own.st_nlink == 0)

    def _rest_of_the_copy(self) -> Iterator[bytes]:
        """After a copytruncate, what was not read yet is in the copy."""
        for path in members_of(self._set_name):
            with suppress(OSError), open(path, "rb", buffering=0) as copy:
                if path != self._path and self._is_same(copy):
                    yield from read_range(copy, self._offset)
                    return
