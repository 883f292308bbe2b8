"""An input is a run of bytes with a name: a file, a member of a bundle, or a pipe."""

import os
import queue
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Protocol

from kapi2otel import limits
from kapi2otel.errors import InputError
from kapi2otel.model.places import File
from kapi2otel.model.text import valid_unicode
from kapi2otel.sources.compression import CHUNK, Damaged, decompress, is_compressed, squeeze
from kapi2otel.sources.scratch import ScratchFile

STDIN = "stdin"
# How often a quiet live input is looked at.
POLL_SECONDS = 0.2

_BINARY = getattr(os, "O_BINARY", 0)
_serials = count()
_READERS = ThreadPoolExecutor(2)


@dataclass(eq=False)
class Input:
    name: str
    size: int  # as stored; of a pipe, what was read ahead
    modified: float
    stored: Callable[[], Iterator[bytes]]
    # A live input is read once, through this. `stored` then gives only what it held at first.
    live: Callable[[], Iterator[bytes]] | None = None
    path: str | None = None  # if it is a file of its own
    in_chunks_of: Callable[[int], Iterator[bytes]] | None = None  # `stored`, with a choice of size
    bytes_read: int = 0

    def __post_init__(self) -> None:
        self.file = File(valid_unicode(self.name), next(_serials))

    def peek(self) -> Iterator[bytes]:
        """Yield the content that is there now, as often as asked, and without complaint."""
        try:
            yield from filter(None, decompress(self.stored()))
        except Damaged:
            return

    def tail(self) -> bytes | None:
        """Return the last of the content, if that takes no reading of the rest."""
        if self.path is None or is_compressed(next(self.stored(), b"")):
            return None
        with open(self.path, "rb") as file:
            file.seek(max(0, self.size - CHUNK))
            return file.read(CHUNK)

    def read(self, size: int = CHUNK) -> Iterator[bytes]:
        """Yield the content, in chunks of at most `size`. Many inputs must each hold little."""
        size = min(size, CHUNK)
        stored = self.in_chunks_of(size) if self.in_chunks_of else (self.live or self.stored)()
        for chunk in decompress(self._counted(stored), size):
            for start in range(0, len(chunk) or 1, size):
                yield chunk[start : start + size]

    def _counted(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        self.bytes_read = 0
        for chunk in chunks:
            self.bytes_read += len(chunk)
            yield chunk


class Seekable(Protocol):
    def seek(self, offset: int, /) -> object: ...
    def read(self, size: int, /) -> bytes: ...


def read_range(
    file: Seekable, start: int = 0, end: int | None = None, size: int = CHUNK
) -> Iterator[bytes]:
    """Yield part of a file that others may be reading in turn."""
    while end is None or start < end:
        try:
            file.seek(start)
            chunk = file.read(size if end is None else min(size, end - start))
        except OSError as error:
            raise Damaged(f"reading it failed ({error.strerror})") from None
        if not chunk:
            if end is not None:
                raise Damaged("it is cut short")
            return
        start += len(chunk)
        yield chunk


def one_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Read and unpack each chunk in another thread, while the one before it is in use."""
    coming = _READERS.submit(next, chunks, None)
    while (chunk := coming.result()) is not None:
        coming = _READERS.submit(next, chunks, None)
        yield chunk


def open_path(path: str) -> Input:
    """Open a file, `-` for standard input, or a named pipe."""
    name = STDIN if path == "-" else path
    try:
        descriptor = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | _BINARY)
        status = os.fstat(descriptor)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Check the path and its permissions.") from None
    if not stat.S_ISREG(status.st_mode):
        return _open_pipe(name, descriptor)
    if path == "-":
        file, start = os.fdopen(descriptor, "rb", 0), os.lseek(descriptor, 0, os.SEEK_CUR)
        return Input(name, status.st_size, status.st_mtime, lambda: read_range(file, start))
    os.close(descriptor)
    read = partial(_read_path, path, status)
    return Input(name, status.st_size, status.st_mtime, read, path=path, in_chunks_of=read)


def _read_path(path: str, expected: os.stat_result, size: int = CHUNK) -> Iterator[bytes]:
    # Opened afresh for each pass, since a bundle can hold more files than a process may keep open.
    try:
        with open(path, "rb", buffering=0) as file:
            if not os.path.samestat(os.fstat(file.fileno()), expected):
                raise Damaged("it was rotated during the run; run the command again")
            yield from read_range(file, size=size)
    except OSError as error:
        raise Damaged(f"opening it failed ({error.strerror})") from None


def _open_pipe(name: str, descriptor: int) -> Input:
    chunks = _read_in_background(descriptor)
    ahead = bytearray()
    deadline = float("inf")
    has_ended = False
    for chunk in chunks:
        if chunk and not ahead:
            deadline = time.monotonic() + limits.PIPE_LOOKAHEAD_SECONDS
        ahead += chunk
        # A pipe that has fallen quiet is live, and its user is waiting.
        patience = 0 if chunk else limits.PIPE_LOOKAHEAD_SECONDS / 2
        if len(ahead) >= limits.PIPE_LOOKAHEAD_BYTES or time.monotonic() + patience >= deadline:
            break
    else:
        has_ended = True

    def stored() -> Iterator[bytes]:
        return (bytes(ahead[start : start + CHUNK]) for start in range(0, len(ahead), CHUNK))

    live = None if has_ended else lambda: chain(stored(), chunks)
    return Input(name, len(ahead), time.time(), stored, live)


def _read_in_background(descriptor: int) -> Iterator[bytes]:
    """Yield what a pipe brings, and an empty chunk whenever it stays quiet."""
    arrived: queue.Queue[bytes | OSError] = queue.Queue(maxsize=8)

    def pump() -> None:
        try:
            while chunk := os.read(descriptor, CHUNK):
                arrived.put(chunk)
            arrived.put(b"")
        except OSError as error:
            arrived.put(error)
        finally:
            os.close(descriptor)

    threading.Thread(target=pump, daemon=True).start()
    while True:
        try:
            chunk = arrived.get(timeout=POLL_SECONDS)
        except queue.Empty:
            yield b""
            continue
        if isinstance(chunk, OSError):
            raise Damaged(f"reading it failed ({chunk.strerror})")
        if not chunk:
            return
        yield chunk


class Spool:
    """One nameless temporary file for content that could otherwise be read only once."""

    def __init__(self) -> None:
        self._scratch: ScratchFile | None = None

    def keep(self, name: str, modified: float, chunks: Iterable[bytes]) -> Input:
        scratch = self._scratch = self._scratch or ScratchFile()
        start = scratch.size
        for chunk in squeeze(chunks):
            scratch.append(chunk)
        end = scratch.size
        read = partial(read_range, scratch.file, start, end)
        return Input(name, end - start, modified, read, in_chunks_of=read)


class Stop:
    """Set from a signal handler, so it takes no lock."""

    def __init__(self) -> None:
        self._requested_at: float | None = None

    def request(self) -> None:
        self._requested_at = self._requested_at or time.monotonic()

    def is_requested(self, *, for_seconds: float = 0) -> bool:
        at = self._requested_at
        return at is not None and time.monotonic() - at >= for_seconds
