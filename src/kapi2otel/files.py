"""Writing an output file whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kapi2otel.errors import Error


@contextmanager
def replacing(path: Path, *, temporary: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is complete. `-` is standard output."""
    with naming_failures(path):
        if str(path) == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as file:
                yield file
        else:
            target = path.resolve()
            temporary = temporary or target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
            try:
                with temporary.open("wb") as file:
                    with suppress(FileNotFoundError):
                        shutil.copymode(target, temporary)
                    yield file
                os.replace(temporary, target)
            finally:
                temporary.unlink(missing_ok=True)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(
            f"cannot write {path}: {error.strerror}. Any earlier version of it is unchanged."
        ) from None
