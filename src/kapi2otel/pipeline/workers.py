"""Digesting batches on several cores.

The parent reads, frames and dates; batches are the same whatever the number of jobs, and their
digests come back in order. Joins are made in the parent, so no boundary can part a request.
"""

import math
import multiprocessing
import os
import pickle
import queue
import signal
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import fields
from itertools import starmap
from multiprocessing.connection import Connection
from operator import attrgetter
from pathlib import Path

from kapi2otel import limits
from kapi2otel.errors import Error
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
    running: deque[tuple[Batch, Future[bytes]]] = deque()
    with _Pool(jobs, plan) as pool:
        for batch in batches:
            running.append((batch, pool.submit(batch.entries)))
            while running and (len(running) > 2 * jobs or not batch.entries):
                done, work = running.popleft()
                yield done, pickle.loads(work.result())
        for done, work in running:
            yield done, pickle.loads(work.result())


class _Pool:
    """Workers with a pipe each.

    ProcessPoolExecutor's workers share one, and it hangs if one is killed while writing to it.
    """

    def __init__(self, jobs: int, plan: Plan) -> None:
        # Not fork: it is unsafe beside the sender's thread and gRPC, and absent on Windows.
        context = multiprocessing.get_context("spawn")
        self._threads = ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes = []
        with _signals_ignored():
            for _ in range(jobs):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_serve, args=(theirs, plan), daemon=True)
                    process.start()
                self._processes.append(process)
                self._idle.put(ours)

    def __enter__(self) -> "_Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown(cancel_futures=True)

    def submit(self, entries: list[Entry]) -> Future[bytes]:
        return self._threads.submit(self._exchange, pickle.dumps(list(map(_as_tuple, entries))))

    def _exchange(self, request: bytes) -> bytes:
        connection = self._idle.get()
        try:
            connection.send_bytes(request)
            return connection.recv_bytes()
        except (EOFError, OSError):
            raise Error(
                "a worker process died, perhaps for lack of memory. Try --jobs 1."
            ) from None
        finally:
            self._idle.put(connection)


@contextmanager
def _signals_ignored() -> Iterator[None]:
    """Workers inherit this, so a signal to the whole group is left for the parent to handle."""
    handlers = {n: signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _serve(connection: Connection, plan: Plan) -> None:
    collect_less_often()
    with suppress(EOFError, OSError):  # the parent is gone
        while True:
            result = digest(list(starmap(Entry, connection.recv())), plan)
            for piece in result.pieces:
                if piece.role in ("handler", "alone"):
                    prepare(piece, plan)
            connection.send(result)
