"""The `--state` file. Every later release must open what this one writes: see docs/delivery.md."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import filelock

from kapi2otel.delivery.files import replacing
from kapi2otel.errors import Error
from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.model.places import LINE
from kapi2otel.sources.bookmarks import Mark

_FORMAT = "kapi2otel-state"
_VERSION = 1


class StateFile:
    def __init__(self, path: Path, settings: dict[str, str], notify: Notify) -> None:
        """`settings` decide what is sent and where, and are keyed by their flags."""
        self._settings, self._notify = settings, notify
        self._path = path
        self._has_new_settings = False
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
            self._compare(dict(document.get("settings", self._settings)))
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

    def _compare(self, earlier: dict[str, str]) -> None:
        changes = []
        for flag in earlier | self._settings:
            before, now = (each.get(flag, "not given") for each in (earlier, self._settings))
            changes += [f"{flag} was {before} and is {now}"] if before != now else []
        self._has_new_settings = bool(changes)
        if changes and self._saved:
            text = (
                f"{self._path} is from a run with other settings: {'; '.join(changes)}. What that "
                "run read is not sent again. To send it all, use another state file."
            )
            self._notify(Notice(Trouble.NOTE, text))

    def save(self, marks: Iterable[Mark]) -> None:
        if (marks := list(marks)) == self._saved and not self._has_new_settings:
            return
        files = [
            mark._asdict()
            | {"sent": divmod(mark.sent, LINE), "context": divmod(mark.context, LINE)}
            for mark in marks
        ]
        # The lock makes a fixed name safe, and a fixed name leaves no litter after `kill -9`.
        with replacing(self._path, temporary=Path(f"{self._path}.tmp")) as file:
            document = {"format": _FORMAT, "version": _VERSION, "settings": self._settings}
            file.write(json.dumps(document | {"files": files}).encode())
            file.flush()
            os.fsync(file.fileno())
        self._saved, self._has_new_settings = marks, False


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
