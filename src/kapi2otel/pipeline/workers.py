"""Running the steps of a plan in this process or on several cores, with the same results."""

import gc
import math
import multiprocessing
import os
import pickle
import queue
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Generic, TypeVar

from kapi2otel import limits
from kapi2otel.errors import Error

Shared = TypeVar("Shared")
Tag = TypeVar("Tag")
Task = TypeVar("Task")
Result = TypeVar("Result")

# A worker takes about as long to start as this much log takes to convert.
_BYTES_THAT_PAY_FOR_A_WORKER = 4 * limits.MIB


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


def collect_less_often() -> None:
    """Each batch makes many short-lived objects and no cycles, so looking for them is waste."""
    gc.set_threshold(100_000)


class Workers(Generic[Shared]):
    """Processes with a pipe each, or none at all for one job.

    ProcessPoolExecutor's workers share one pipe, and it hangs if one is killed while writing to it.
    """

    def __init__(self, jobs: int, shared: Shared) -> None:
        self._jobs, self._shared = jobs, shared
        self._threads = ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes: list[multiprocessing.process.BaseProcess] = []

    def __enter__(self) -> "Workers[Shared]":
        if self._jobs == 1:
            return self
        # Not fork: it is unsafe beside the sender's thread and gRPC, and absent on Windows.
        context = multiprocessing.get_context("spawn")
        with _signals_ignored():
            for _ in range(self._jobs):
                ours, theirs = context.Pipe()
                with theirs:
                    arguments = (theirs, self._shared)
                    process = context.Process(target=_serve, args=arguments, daemon=True)
                    process.start()
                self._processes.append(process)
                self._idle.put(ours)
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown(cancel_futures=True)

    def map(
        self,
        step: Callable[[Shared, Task], Result],
        tasks: Iterable[tuple[Tag, Task]],
        is_last_for_now: Callable[[Tag], bool],
    ) -> Iterator[tuple[Tag, Result]]:
        """Yield each task's tag and result, in order. `step` must be a module's own function."""
        running: deque[tuple[Tag, Callable[[], Result]]] = deque()
        most_ahead = 2 * self._jobs if self._processes else 0
        for tag, task in tasks:
            running.append((tag, self._start(step, task)))
            while running and (len(running) > most_ahead or is_last_for_now(tag)):
                done, result = running.popleft()
                yield done, result()
        for done, result in running:
            yield done, result()

    def _start(self, step: Callable[[Shared, Task], Result], task: Task) -> Callable[[], Result]:
        if not self._processes or not task:
            return lambda: step(self._shared, task)
        reply = self._threads.submit(self._exchange, pickle.dumps((step, task)))
        return lambda: _unpacked(reply.result())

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


def _unpacked(reply: bytes) -> Any:
    result = pickle.loads(reply)
    if isinstance(result, Error):
        raise result
    return result


def _serve(connection: Connection, shared: object) -> None:
    collect_less_often()
    with suppress(EOFError, OSError):  # the parent is gone
        while True:
            step, task = connection.recv()
            try:
                connection.send(step(shared, task))
            except Error as error:
                connection.send(error)
