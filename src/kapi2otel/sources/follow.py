"""Following a rotated set as it grows.

Files are known by their content, never by name or inode, since rotation reuses both. The `covered`
callback says whether a file's content has all been read, in this run or an earlier one.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.sources.compression import CHUNK, Damaged, decompress, is_compressed
from kapi2otel.sources.folders import Folders, Handle, Signature, signature_of
from kapi2otel.sources.inputs import Input, Seekable, read_range

# The same bytes at the start of a file, and before the place reached, prove it the same file.
_PROOF = 1024
# A compressed file that is cut short is taken to be still in the making for this long.
_COMPRESSING_SECONDS = 30


def follow_set(
    set_name: str,
    folders: Folders,
    covered: Callable[[Input], bool],
    grows: Callable[[Input], bool],
    notify: Notify,
) -> Iterator[Input | None]:
    """Yield the files of a set while it has any, oldest first, or None while none has news.

    The newest is read as it is written, if `grows` finds it to be of a form that is appended to.
    """
    finished: set[Signature] = set()
    while listing := folders.listing(set_name):
        finished &= set(listing.values())
        path = next((p for p, signature in listing.items() if signature not in finished), None)
        if path is None or not listing[path][2]:
            finished.update([listing[path]] if path else [])
            yield None
            continue
        try:
            file = Handle(path, set_name, folders)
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
        with closing(file):
            status = file.status
            # A rotation between listing and opening would put the files out of order.
            if _names_and_inodes(folders.listing(set_name)) != _names_and_inodes(listing):
                continue
            found = Input(path, status.st_size, status.st_mtime, lambda: read_range(file))  # noqa: B023
            is_packed = is_compressed(file.read(16))
            if is_packed and _is_being_compressed(found):
                yield None
            elif path == list(listing)[-1] and not is_packed and grows(found):
                found.live = _Tail(file, path, set_name, folders).chunks
                yield found
            else:
                finished.add(signature_of(status))
                if not covered(found):
                    yield found


def _names_and_inodes(listing: dict[str, Signature]) -> list[tuple[str, int]]:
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

    def __init__(self, file: Handle, path: str, set_name: str, folders: Folders) -> None:
        self._file, self._path, self._set_name = file, path, set_name
        self._folders = folders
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
    def _read(file: Seekable, offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    def _is_same(self, file: Seekable) -> bool:
        return (
            self._read(file, 0, len(self._first)) == self._first
            and self._read(file, self._offset - len(self._last), len(self._last)) == self._last
        )

    def _is_replaced(self) -> bool:
        """The writer may go on with a renamed file until it has written to the new one."""
        own, is_deleted = self._file.status, self._file.is_deleted()
        listing = self._folders.listing(self._set_name)
        if not listing:
            return is_deleted
        device, inode, size, _ = list(listing.values())[-1]
        return (device, inode) != (own.st_dev, own.st_ino) and (size > 0 or is_deleted)

    def _rest_of_the_copy(self) -> Iterator[bytes]:
        """After a copytruncate, what was not read yet is in the copy."""
        for path in self._folders.members(self._set_name):
            with suppress(OSError), open(path, "rb", buffering=0) as copy:
                if path != self._path and self._is_same(copy):
                    yield from read_range(copy, self._offset)
                    return
