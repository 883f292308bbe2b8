"""Running the command in a process that is forked from one that has imported it already.

It has its own streams, environment and exit code, as a new process would, but starts in a
hundredth of the time.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from kapi2otel.cli import COMMANDS

SMALL_BATCH = 40_000

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(f"kapi2otel.cli.{name}" for name in COMMANDS),
        *("kapi2otel.delivery.http", "kapi2otel.report.page.render"),
        "pytest",  # each new process imports the main module again
    ]
)


@contextmanager
def running_forked(arguments, prepare):
    """Run a command until the block ends, and then kill it. `prepare` is called in it first."""
    reading, _ = _FORKS.Pipe(duplex=False)
    settings = list(map(str, arguments)), dict(os.environ), os.getcwd(), prepare
    process = _FORKS.Process(target=_main, args=(reading, [os.devnull] * 2, *settings))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def save_often():
    """Make the position in a state file move many times within one short run."""
    from kapi2otel.pipeline import deliver
    from kapi2otel.sources import inputs

    inputs.CHUNK, deliver._FLUSH_SECONDS = 3000, 0


def small_batches():
    """Make a short log take as many reads and requests as a long one does."""
    from kapi2otel.pipeline import deliver
    from kapi2otel.sources import inputs

    inputs.CHUNK = deliver.BATCH_BYTES = SMALL_BATCH


def short_waits():
    """Make it retry, and give up on an endpoint that has never answered, ten times sooner."""
    from kapi2otel.delivery import sender

    sender._FIRST_BACKOFF /= 10
    for outcome in sender._FIRST_CONTACT_SECONDS:
        sender._FIRST_CONTACT_SECONDS[outcome] /= 10


def run_forked(arguments, input, env, cwd=None, prepare=None):
    with tempfile.TemporaryDirectory() as folder:
        reading, writing = _FORKS.Pipe(duplex=False)
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        settings = arguments, env, cwd or os.getcwd(), prepare
        process = _FORKS.Process(target=_main, args=(reading, outputs, *settings))
        process.start()
        reading.close()
        try:
            with writing, open(writing.fileno(), "wb", closefd=False) as pipe:
                pipe.write(input)
        except BrokenPipeError:  # it had no use for its input
            pass
        process.join(120)
        process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_bytes() for path in outputs)
        )


def _main(stdin, outputs, arguments, env, cwd, prepare=None):
    from kapi2otel.cli import main

    if prepare:
        prepare()
    os.dup2(stdin.fileno(), 0)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    sys.modules["__main__"] = ModuleType("__main__")  # or its workers would import pytest
    sys.argv = ["kapi2otel", *arguments]
    main()
