"""Digesting batches on several cores.

The parent reads, frames and dates; batches are the same whatever the number of jobs, and their
digests come back in order. Joins are made in the parent, so no boundary can part a request.
"""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import fields
from itertools import starmap
from operator import attrgetter
from pathlib import Path
from typing import Any

from kapi2otel import limits
from kapi2otel.errors import WorkerError
from kapi2otel.model import Entry
from kapi2otel.pipeline.digest import Digest, Plan, digest
from kapi2otel.pipeline.finish import prepare
from kapi2otel.pipeline.merge import Batch
from kapi2otel.tuning import collect_less_often

# A worker takes about as long to start as this much log takes to convert.
_BYTES_THAT_PAY_FOR_A_WORKER = 4 * limits.MIB
# Tuples pickle several times faster than objects.
_as_tuple = attrgetter(*(field.name for field in fields(Entry)))


def choose_jobs(size: int) -> int:
    return max(1, min(usable_cores(), size // _BYTES_THAT_PAY_FOR_A_WORKER))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return max(1, min(cores, math.ceil(quota / period)))
    return cores


def digest_all(batches: Iterable[Batch], plan: Plan, jobs: int) -> Iterator[tuple[Batch, Digest]]:
    if jobs == 1:
        for batch in batches:
            yield batch, digest(batch.entries, plan)
        return
    # Not fork: it is unsafe beside the sender's thread and gRPC, and absent on Windows.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker)
    running: deque[tuple[Batch, Future[Digest]]] = deque()
    try:
        for batch in batches:
            with _interrupts_held_back():
                work = pool.submit(_work, list(map(_as_tuple, batch.entries)), plan)
            running.append((batch, work))
            while running and (len(running) > 2 * jobs or not batch.entries):
                done, work = running.popleft()
                yield done, work.result()
        for done, work in running:
            yield done, work.result()
    except BrokenProcessPool:
        raise WorkerError(
            "a worker process died, perhaps for lack of memory. Try --jobs 1."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _interrupts_held_back() -> Iterator[None]:
    """A worker inherits this, so Ctrl-C cannot reach it while it is still importing."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_less_often()
    threading.Thread(target=_exit_with_the_parent, daemon=True).start()


def _exit_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(rows: list[tuple[Any, ...]], plan: Plan) -> Digest:
    result = digest(list(starmap(Entry, rows)), plan)
    for piece in result.pieces:
        if piece.role in ("handler", "alone"):
            prepare(piece, plan)
    return result
