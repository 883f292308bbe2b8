"""Keeping track of how far each file has been handed on, so that a later run can carry on.

A resumed file is framed from its start again and the entries that were sent are dropped. That
costs a little time, and spares the state file from having to hold any reader's memory.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from kapi2otel.model.places import LINE, File, Origin
from kapi2otel.sources.inputs import Input

Place = tuple[File, int]
BEGINNING = -(LINE**2)  # before every position, in either reading order
_HEAD = 256
_START = 64  # enough to reach past the first time in a log
# A file whose checkpoint was forgotten is sent again. This is years of a busy node's rotations.
_MOST_CHECKPOINTS = 20_000


class Checkpoint(NamedTuple):
    """How far one file was sent. The file is whichever begins with the `size` bytes hashed here."""

    name: str  # for people only
    size: int
    sha256: str
    head_sha256: str  # of no more than the first 256 bytes, to rule most files out quickly
    sent: int  # everything before this position was acknowledged
    context: int  # entries from here on are read again, as unsent ones may join them
    whole: bool  # all `size` bytes were sent
    held: bool  # they ended in the middle of an entry, and `sent` stays before it


class State(NamedTuple):
    delivered: list[Checkpoint]  # how far both spans and log records were
    spans_delivered: list[Checkpoint]  # how far spans were, if log records fell behind


@dataclass(eq=False)
class Progress:
    file: File
    earlier: Checkpoint | None
    start: bytes  # its first few bytes when it was opened
    reached: int = BEGINNING  # every row before this position has been framed
    held_at: int | None = None  # the file ended in the middle of the entry that begins here
    has_ended: bool = False
    sent: int = BEGINNING
    context: int = BEGINNING
    size: int = 0
    head: bytes = b""
    hash: "hashlib._Hash" = field(default_factory=sha256)

    def __post_init__(self) -> None:
        if self.earlier:
            self.sent, self.context = self.earlier.sent, self.earlier.context

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.size += len(chunk)
            self.head += chunk[: _HEAD - len(self.head)]
            self.hash.update(chunk)
            yield chunk

    def checkpoint(self) -> Checkpoint:
        if self.earlier and self.size < self.earlier.size:
            return self.earlier
        held_at = self.sent if self.held_at is None else self.held_at
        return Checkpoint(
            name=self.file.name,
            size=self.size,
            sha256=self.hash.hexdigest(),
            head_sha256=sha256(self.head).hexdigest(),
            sent=min(self.sent, held_at),
            context=min(self.context, held_at),
            whole=self.has_ended and self.context >= self.reached,
            held=self.held_at is not None,
        )


class Bookmarks:
    def __init__(self, state: State) -> None:
        self._checkpoints = dict.fromkeys(state.delivered)  # the least recently seen first
        ahead = state.spans_delivered
        self._of_spans = Bookmarks(State(ahead, [])) if ahead else None
        self._spans_sent: dict[File, int] = {}
        self._reading: dict[File, Progress] = {}
        self._joins: list[list[Place]] = []
        # Checkpoints are found by the hash of their file's head, so that each look costs the same.
        self._by_head: dict[str, dict[Checkpoint, None]] = {}
        self._head_sizes = {_HEAD}
        self._by_start: dict[bytes, dict[File, Progress]] = {}
        for checkpoint in self._checkpoints:
            self._index(checkpoint)

    def covers(self, found: Input, *, is_last: bool = False) -> bool:
        """Tell whether a file holds nothing that is unread."""
        checkpoints, reading = self._candidates(found)
        ended = [progress.checkpoint() for progress in reading if progress.has_ended]
        checkpoint, is_all = _match(found, [*checkpoints, *ended])
        if checkpoint is None or not is_all:
            return False
        if checkpoint not in self._checkpoints:
            return True
        self._checkpoints[checkpoint] = self._checkpoints.pop(checkpoint)
        # An entry that was cut off may go on in the next file.
        return checkpoint.whole and (is_last or not checkpoint.held)

    def start(self, found: Input) -> Progress:
        # One that is still being read can turn up under a name that is not known as a rotation.
        checkpoints, others = self._candidates(found)
        reading = {progress.checkpoint(): progress for progress in others}
        checkpoint, _ = _match(found, [*checkpoints, *reading])
        if checkpoint in self._checkpoints:
            self._drop(checkpoint)
        elif checkpoint in reading and reading[checkpoint].has_ended:
            self._stop_reading(reading[checkpoint])
        progress = self._reading[found.file] = Progress(
            found.file, checkpoint, _head_of(found)[:_START]
        )
        self._by_start.setdefault(progress.start, {})[found.file] = progress
        if self._of_spans:
            self._spans_sent[found.file] = self._of_spans.start(found).sent
        return progress

    def has_sent_spans_of(self, origin: Origin) -> bool:
        return origin.already_sent or origin.position < self._spans_sent.get(origin.file, BEGINNING)

    def _candidates(self, found: Input) -> tuple[list[Checkpoint], list[Progress]]:
        """Return the saved checkpoints, and the files being read, that this file may begin like."""
        head = _head_of(found)
        hashes = {size: sha256(head[:size]).hexdigest() for size in self._head_sizes}
        checkpoints = [
            checkpoint
            for hashed in set(hashes.values())
            for checkpoint in self._by_head.get(hashed, ())
        ]
        starts = (head[:size] for size in range(min(len(head), _START) + 1))
        reading = [each for start in starts for each in self._by_start.get(start, {}).values()]
        return checkpoints, [each for each in reading if head.startswith(each.head)]

    def _index(self, checkpoint: Checkpoint) -> None:
        self._by_head.setdefault(checkpoint.head_sha256, {})[checkpoint] = None
        self._head_sizes.add(min(checkpoint.size, _HEAD))

    def _drop(self, checkpoint: Checkpoint) -> None:
        del self._checkpoints[checkpoint]
        _remove(self._by_head, checkpoint.head_sha256, checkpoint)

    def _stop_reading(self, progress: Progress) -> None:
        del self._reading[progress.file]
        _remove(self._by_start, progress.start, progress.file)

    def note_join(self, places: list[Place]) -> None:
        """Remember that these went out as one trace, for as long as a restart could split them."""
        self._joins.append(places)

    def snapshot(self, unfinished: Iterable[Place]) -> list[Checkpoint]:
        """Return the checkpoints that hold once everything handed on so far is acknowledged."""
        sent = {file: progress.reached for file, progress in self._reading.items()}
        _lower(sent, unfinished)
        context = dict(sent)
        self._joins = [
            places
            for places in self._joins
            if any(file in sent and position >= sent[file] for file, position in places)
        ]
        _lower(context, (place for places in self._joins for place in places))
        for file, progress in list(self._reading.items()):
            progress.sent = max(progress.sent, sent[file])
            progress.context = max(progress.context, context[file])
            if (checkpoint := progress.checkpoint()).whole:
                self._checkpoints[checkpoint] = None
                self._index(checkpoint)
                self._stop_reading(progress)
        while len(self._checkpoints) > _MOST_CHECKPOINTS:
            self._drop(next(iter(self._checkpoints)))
        checkpoints = [
            *self._checkpoints,
            *(progress.checkpoint() for progress in self._reading.values()),
        ]
        return [checkpoint for checkpoint in checkpoints if checkpoint.size]


def _remove(index: dict[Any, dict[Any, Any]], key: object, member: object) -> None:
    del index[key][member]
    if not index[key]:
        del index[key]


def _head_of(found: Input) -> bytes:
    head = b""
    for chunk in found.peek():
        head += chunk[: _HEAD - len(head)]
        if len(head) == _HEAD:
            break
    return head


def _lower(positions: dict[File, int], places: Iterable[Place]) -> None:
    for file, position in places:
        if file in positions and position < positions[file]:
            positions[file] = position


def _match(found: Input, checkpoints: list[Checkpoint]) -> tuple[Checkpoint | None, bool]:
    """Return the longest checkpoint that a file begins with, and whether that is the whole file."""
    candidates = [checkpoint for checkpoint in checkpoints if checkpoint.size]
    candidates.sort(
        key=lambda checkpoint: (checkpoint.size, checkpoint.whole, checkpoint.sent), reverse=True
    )
    best, running, size = None, sha256(), 0
    for chunk in found.peek() if candidates else ():
        if not candidates:
            return best, False
        while candidates and candidates[-1].size <= size + len(chunk):
            checkpoint, partial = candidates.pop(), running.copy()
            partial.update(chunk[: checkpoint.size - size])
            best = checkpoint if partial.hexdigest() == checkpoint.sha256 else best
        running.update(chunk)
        size += len(chunk)
    return best, best is not None and best.size == size
