"""The `--state` file. Every later release must open what this one writes: see docs/delivery.md."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import filelock

from kapi2otel.delivery.files import replacing
from kapi2otel.errors import Error
from kapi2otel.model.places import LINE
from kapi2otel.sources.bookmarks import Mark

_FORMAT = "kapi2otel-state"
_VERSION = 1


class StateFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = filelock.FileLock(f"{path}.lock", timeout=0)
        self._saved: list[Mark] | None = None

    def __enter__(self) -> "StateFile":
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise Error(
                f"{self._path} is in use by another kapi2otel. Stop it, or use another state file."
            ) from None
        except OSError as error:
            raise Error(f"cannot lock {self._path}: {error.strerror}. Check its folder.") from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def load(self) -> list[Mark]:
        try:
            document = json.loads(self._path.read_bytes())
            if document["format"] != _FORMAT:
                raise ValueError
            if document["version"] > _VERSION:
                raise Error(f"{self._path} was written by a newer kapi2otel. Upgrade this one.")
            self._saved = [_read_mark(item) for item in document["files"]]
        except FileNotFoundError:
            self.save([])  # learn now, not after sending, that it cannot be written
        except OSError as error:
            raise Error(f"cannot read {self._path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise Error(
                f"{self._path} is damaged, or is not a state file; it was left as it is. "
                "Restore it, or delete it to send everything again under the same ids."
            ) from None
        return self._saved or []

    def save(self, marks: Iterable[Mark]) -> None:
        if (marks := list(marks)) == self._saved:
            return
        files = [
            mark._asdict()
            | {"sent": divmod(mark.sent, LINE), "context": divmod(mark.context, LINE)}
            for mark in marks
        ]
        # The lock makes a fixed name safe, and a fixed name leaves no litter after `kill -9`.
        with replacing(self._path, temporary=Path(f"{self._path}.tmp")) as file:
            file.write(
                json.dumps({"format": _FORMAT, "version": _VERSION, "files": files}).encode()
            )
            file.flush()
            os.fsync(file.fileno())
        self._saved = marks


def _read_mark(item: dict[str, object]) -> Mark:
    match item:
        case {
            "name": str(name),
            "size": int(size),
            "sha256": str(sha256),
            "head_sha256": str(head),
            "sent": [int(line), int(column)],
            "context": [int(context_line), int(context_column)],
            "whole": bool(whole),
            "held": bool(held),
        } if size >= 0:
            sent, context = line * LINE + column, context_line * LINE + context_column
            return Mark(name, size, sha256, head, sent, context, whole, held)
    raise ValueError
