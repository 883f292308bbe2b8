"""The `--state` file. Every later release must open what this one writes: see docs/delivery.md."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import filelock

from kapi2otel.errors import Error
from kapi2otel.files import replacing
from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.model.places import LINE
from kapi2otel.otlp.batches import OtlpSignal
from kapi2otel.sources.bookmarks import Checkpoint, State

_FORMAT = "kapi2otel-state"
_VERSION = 2


class StateFile:
    def __init__(self, path: Path, settings: dict[str, str], notify: Notify) -> None:
        """`settings` decide what is sent and where, and are keyed by their flags."""
        self._settings, self._notify = settings, notify
        self._path = path
        self._has_new_settings = False
        self._lock = filelock.FileLock(f"{path}.lock", timeout=0)
        self._saved = State([], [])
        self._skips_logs = False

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

    def load(self) -> None:
        try:
            document = json.loads(self._path.read_bytes())
            if document["format"] != _FORMAT:
                raise ValueError
            if document["version"] > _VERSION:
                raise Error(f"{self._path} was written by a newer kapi2otel. Upgrade this one.")
            # Version 1 differs only in having no second list.
            lists = document["files"], document.get("spans_only", [])
            self._saved = State(*([_read_checkpoint(item) for item in items] for items in lists))
            self._compare(dict(document.get("settings", self._settings)))
        except FileNotFoundError:
            self._save(self._saved)  # learn now, not after sending, that it cannot be written
        except OSError as error:
            raise Error(f"cannot read {self._path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise Error(
                f"{self._path} is damaged, or is not a state file; it was left as it is. "
                "Restore it, or delete it to send everything again under the same ids."
            ) from None

    def resume_from(self, may_take_logs: Callable[[], bool]) -> State:
        """Return where to carry on: with log records that were left behind, if they can go now."""
        ahead = self._saved.spans_delivered
        self._skips_logs = bool(ahead) and not may_take_logs()
        return State(ahead, []) if self._skips_logs else self._saved

    def advance(self, checkpoints: list[Checkpoint], undelivered: set[OtlpSignal]) -> None:
        """Record these checkpoints for what was delivered. Log records never go ahead of spans."""
        if "traces" in undelivered:
            return
        logs_are_behind = self._skips_logs or "logs" in undelivered
        state = (
            State(self._saved.delivered, checkpoints) if logs_are_behind else State(checkpoints, [])
        )
        if state != self._saved or self._has_new_settings:
            self._save(state)

    def _compare(self, earlier: dict[str, str]) -> None:
        changes = []
        for flag in earlier | self._settings:
            before, now = (each.get(flag, "not given") for each in (earlier, self._settings))
            changes += [f"{flag} was {before} and is {now}"] if before != now else []
        self._has_new_settings = bool(changes)
        if changes and any(self._saved):
            text = (
                f"{self._path} is from a run with other settings: {'; '.join(changes)}. What that "
                "run read is not sent again. To send it all, use another state file."
            )
            self._notify(Notice(Trouble.NOTE, text))

    def _save(self, state: State) -> None:
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "settings": self._settings,
            "files": list(map(_written_checkpoint, state.delivered)),
            "spans_only": list(map(_written_checkpoint, state.spans_delivered)),
        }
        # The lock makes a fixed name safe, and a fixed name leaves no litter after `kill -9`.
        with replacing(self._path, temporary=Path(f"{self._path}.tmp")) as file:
            file.write(json.dumps(document).encode())
            file.flush()
            os.fsync(file.fileno())
        self._saved, self._has_new_settings = state, False


def _written_checkpoint(checkpoint: Checkpoint) -> dict[str, object]:
    return checkpoint._asdict() | {
        "sent": divmod(checkpoint.sent, LINE),
        "context": divmod(checkpoint.context, LINE),
    }


def _read_checkpoint(item: dict[str, object]) -> Checkpoint:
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
            return Checkpoint(name, size, sha256, head, sent, context, whole, held)
    raise ValueError
