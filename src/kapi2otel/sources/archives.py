"""The members of tar and zip bundles. No member's name is ever used as a path."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import IO

from kapi2otel.sources.compression import CHUNK, Damaged, is_compressed
from kapi2otel.sources.inputs import Input, Spool, read_range
from kapi2otel.sources.scratch import ScratchFile

# Given a member's name and first bytes, tells whether it is worth keeping.
Wanted = Callable[[str, bytes], bool]
_READ = 32 * 1024
_SAMPLE = 8 * CHUNK
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError),
    *(RuntimeError, ValueError),  # encrypted, or packed by a method that Python lacks
)


class Spreadsheet(Exception):
    """The zip is a workbook."""


def is_archive(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06")) or head[257:262] == b"ustar"


def members(bundle: Input, head: bytes, spool: Spool, wanted: Wanted) -> Iterator[Input]:
    """Yield the files in a bundle whose content begins with `head`."""
    file = None
    if bundle.path and not is_compressed(next(bundle.stored())):
        file = open(bundle.path, "rb")  # noqa: SIM115 - open for as long as its members are
    if head.startswith(b"PK"):
        return _zip_members(bundle, file or _copy_of(bundle))
    return _tar_members(bundle, file, spool, wanted)


def _copy_of(bundle: Input) -> IO[bytes]:
    """A zip's index is at its end, so it cannot be read as a stream."""
    copy = ScratchFile()
    for chunk in bundle.read():
        copy.append(chunk)
    return copy.file


def _zip_members(bundle: Input, file: IO[bytes]) -> Iterator[Input]:
    try:
        archive = zipfile.ZipFile(file)
    except _ZIP_ERRORS:
        raise Damaged("the zip's index is missing or damaged") from None
    if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
        raise Spreadsheet
    for member in archive.infolist():
        if not member.is_dir():
            try:
                modified = datetime(*member.date_time, tzinfo=UTC).timestamp()
            except ValueError:
                modified = bundle.modified
            read = partial(_read_zip_member, archive, member)
            yield Input(f"{bundle.name}/{member.filename}", member.file_size, modified, read)


def _read_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with archive.open(member) as file:
            yield from iter(partial(file.read, CHUNK), b"")
    except _ZIP_ERRORS as error:
        reason = "it is encrypted" if member.flag_bits & 1 else error
        raise Damaged(f"it cannot be read from its zip ({reason})") from None


def _tar_members(
    bundle: Input, file: IO[bytes] | None, spool: Spool, wanted: Wanted
) -> Iterator[Input]:
    stream = _Stream(bundle.read())
    try:
        with tarfile.open(fileobj=file or stream, mode="r:" if file else "r|") as archive:
            for member in archive:
                if not member.isfile():
                    continue
                name = f"{bundle.name}/{member.name.removeprefix('./')}"
                if file and not member.issparse():
                    start = member.offset_data
                    read = partial(read_range, file, start, start + member.size)
                    yield Input(name, member.size, member.mtime, read)
                    continue
                # Logs are read side by side and more than once, which a compressed stream cannot
                # offer in linear time. So they are kept, compressed again, as the stream goes by.
                chunks = _read_tar_member(archive, member)
                sample = _take(chunks, _SAMPLE)
                content = chain([sample], _then_damage(chunks, member.size - len(sample)))
                yield spool.keep(name, member.mtime, content if wanted(name, sample) else [])
    except tarfile.TarError as error:
        raise stream.damage or Damaged(f"the tar is cut short or damaged ({error})") from None
    if stream.damage:
        raise stream.damage


def _read_tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    file = archive.extractfile(member)
    try:
        while file and (chunk := file.read(_READ)):
            yield chunk
    except tarfile.TarError:
        return


def _take(chunks: Iterator[bytes], size: int) -> bytes:
    taken = bytearray()
    while len(taken) < size and (chunk := next(chunks, b"")):
        taken += chunk
    return bytes(taken)


def _then_damage(chunks: Iterator[bytes], expected: int) -> Iterator[bytes]:
    for chunk in chunks:
        expected -= len(chunk)
        yield chunk
    if expected:
        raise Damaged("it is cut short")


class _Stream(io.RawIOBase):
    """Chunks as a file that ends where they are damaged."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._current = io.BytesIO()
        self.damage: Damaged | None = None

    def read(self, size: int = -1) -> bytes:
        if data := self._current.read(size):
            return data
        try:
            self._current = io.BytesIO(next(self._chunks, b""))
        except Damaged as damage:
            self.damage = damage
            # tarfile drops a read that it cannot fill. Zeros fill it, and readers ignore them.
            self._current = io.BytesIO(bytes(2 * _READ))
        return self._current.read(size)
